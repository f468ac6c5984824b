"""A mix of datasets, streamed epoch by epoch in an order that can be resumed."""

import json
import operator
import warnings
from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from itertools import chain
from typing import Any

import numpy as np
from numpy.typing import NDArray

from . import _arguments, _core, _ranks, _schedule, _torch, integrations
from ._arguments import Path
from ._handle import Handle
from ._iterators import Batches, failing, get_transformed
from ._progress import Progress
from ._samples import Samples, derived
from ._stack import caller
from .batch import Batch
from .checkpoints import checkpoint_of, state_of
from .errors import InvalidArgument
from .integrations import torchdata
from .pack import Pack, settings_of
from .stream import Stream, optional_count

_SHUFFLE_ALGOS = ("py1e", "py1b", "py1br", "py1s", "py2s", "naive")
_BATCHING_METHODS = ("random", "stratified", "per_stream", "device_per_stream")
_ONE_WINDOW = 2**53
_COMPOSER = "composer.core.state"


class StreamingDataset(Samples, _torch.IterableDataset[Any]):
    """Streams the samples of one or more datasets, as dicts, in an order that can be resumed.

    Each iteration is the next epoch, and yields this rank's part of it. The constructor reads each
    stream's index; shards are fetched as they are needed. Where PyTorch is installed, this is an
    `IterableDataset`. To transform samples, override `__getitem__` in a subclass.

    Give either `streams`, or `remote` and `local` for a single one. `split`, `revision`, `view`,
    `storage_options`, `download_retry`, `download_timeout` and `validate_hash` apply to each stream
    that does not set its own. The settings cannot be changed later.

    docs/concepts.md defines the terms, and docs/shuffle.md describes the two orders.

    Args:
        streams: The datasets to mix, each with its weight. Their samples are numbered through the
            streams in this order.
        remote: The URL or folder of a single stream.
        local: The folder of a single stream, or with `remote` the folder for its cache. Any number
            of datasets and processes may share a cache. By default it is in `$MDSIO_CACHE`, or in
            the user's cache folder.
        split: A subfolder of `remote` and `local`, such as "train".
        revision: The number or the tag of the revision to read; by default the newest at opening.
        view: The name of a stored view, whose samples are read instead of all.
        columns: The columns to decode; by default all. Added columns that are left out are not
            fetched.
        allow_unsafe_types: Allows decoding `pkl` columns, which can run any code. It is not needed
            if `columns` leaves them out.
        storage_options: The endpoint, credentials and time-outs for URLs; see
            docs/object-stores.md#settings.
        batch_size: The samples in one rank's batch, and the same as the DataLoader's. It is needed
            for `batches()`, and with several ranks or workers.
        shuffle: Whether each epoch has a new random order. Otherwise the samples of each lane keep
            their stored order.
        shuffle_seed: Decides the order, together with the epoch; from 0 to 2^64 - 1. A checkpoint
            overrides it.
        shuffle_window: Chooses order 2, and says how many bytes all lanes together mix at a time;
            at least "1mb". By default 512 MiB and at least 64 MiB a lane, or 8 GiB for shards that
            can only be read whole. More mixes better. A node needs two to three times its lanes'
            part, in memory or in the cache.
        shuffle_block_size: Chooses order 1, and says about how many samples a lane shuffles
            together. By default 4,000,000 divided by the lanes, and at least 262,144. More mixes
            better, and needs room for twice as many samples in each lane. For large data,
            `shuffle_window` mixes better in less room.
        order_version: 1 or 2. By default 1, but 2 for a shuffle whose window in order 1 would be
            over 1 GiB, and with `pack` or `schedule`, which need it. A checkpoint keeps its own.
            Settings of both orders together are an error.
        shuffle_algo: "naive" chooses order 1 with each lane as one window, which mixes perfectly
            but needs room for all of the data. "py1e", "py1b", "py1br", "py1s" and "py2s" all mean
            mdsio's own shuffle.
        num_canonical_nodes: The number of lanes, up to 65,536: the interleaved parts of an epoch,
            each with shards of its own. By default the number of nodes; a checkpoint overrides it.
            Choose a multiple of each node count that the run may have, since with more nodes than
            lanes several nodes download the same shards. Each lane needs room for its part of the
            window.
        epoch_size: The samples that all ranks together get in an epoch, such as 50_000 or "50k". By
            default those of all streams. Streams are repeated or used in part to reach it. It rules
            out a stream's `repeat` and `choose`.
        sampling_method: For a stream that an epoch uses only in part: "balanced" takes another part
            in each shuffled epoch, and "fixed" always the same. Without shuffling it is always the
            same.
        sampling_granularity: How many samples of a partly used stream are taken at a time from one
            shard; at least 1. More needs fewer shards, but spreads the part less evenly. In order 2
            it has no effect on a "balanced" part that is shuffled.
        batching_method: How the streams share batches. "random" interleaves them evenly;
            "stratified" gives every full global batch the same make-up; "per_stream" makes every
            global batch of one stream; "device_per_stream" does that for every batch of a rank. No
            method drops a sample; see docs/reading.md#batching-methods.
        exact: For evaluation: every sample comes once, and ranks may differ by a batch. Otherwise a
            few samples are repeated, so that all ranks get equally many batches of equal size. With
            several streams it needs "random" or "stratified" batches.
        pack: Makes epochs of packed rows of tokens. `batch_size`, `epoch_size`, `choose`, `len()`
            and checkpoints then count rows, and proportions are shares of tokens. `dataset[i]` is
            still a document.
        schedule: Weights that change during a run, instead of the streams' own: `[(0, {"web": 0.8,
            "code": 0.2}), (900_000, {"code": 1})]`. Each stage has a position, and the weights from
            there on by the streams' names. Positions count the samples or rows of all ranks, from 0
            and through the epochs. See docs/packing.md#schedules.
        rank: This process's number among the ranks, from 0. By default `$RANK`, or else that of
            torch.distributed or jax.distributed. It may also be the data-parallel `DeviceMesh` or
            process group, or "slurm" or "mpi" to read that launcher's variables.
        world_size: The number of ranks. By default `$WORLD_SIZE`, or else that of torch.distributed
            or jax.distributed, or 1. With 1 this process reads everything, whatever the job.
        ranks_per_node: The ranks on one machine, which share its lanes. By default
            `$LOCAL_WORLD_SIZE`; where nothing tells, each rank counts as a node.
        replication: So many neighbouring ranks get the same samples, as tensor parallelism needs.
            It must divide the world size; by default 1.
        cache_limit: The most that the cache on disk may hold, such as "100gb". By default half of
            the disk's free space. It must hold the largest remote shard. With less than an epoch's
            data, each epoch downloads again; with less than the shuffle needs, its window shrinks.
            A dataset's own files are never removed.
        download_retry: How many times a failed request is tried again, 10 by default. See `Stream`.
        download_timeout: The seconds that a request may go without progress, 60 by default.
        validate_hash: A hash, such as "sha256", that every shard must have and match. See `Stream`.
        stream_config: More arguments for the one `Stream` that `remote` and `local` make.
        stream_name: Only "stream" is accepted.
        keep_zip: Has no effect: the cache chooses what to keep by its room.
        predownload: Has no effect: reading ahead follows the shuffle's window.
        partition_algo: "relaxed" or "orig". Has no effect: any number of nodes works.

    Raises:
        NotFound: A stream's location has no dataset.
        InvalidArgument: Settings conflict; a column, revision, tag or view does not exist; or a
            column holds pickles that are not allowed.
    """

    #: A subclass sets this if its `__iter__` keeps no sample in a buffer between two items.
    holds_no_samples: bool = False

    def __init__(
        self,
        *,
        streams: Sequence[Stream] | None = None,
        remote: Path | None = None,
        local: Path | None = None,
        split: str | None = None,
        download_retry: int | None = None,
        download_timeout: float | None = None,
        validate_hash: str | None = None,
        keep_zip: bool = False,
        epoch_size: int | str | None = None,
        predownload: int | None = None,
        cache_limit: int | str | None = None,
        sampling_method: str = "balanced",
        sampling_granularity: int = 1,
        partition_algo: str = "relaxed",
        num_canonical_nodes: int | None = None,
        batch_size: int | None = None,
        shuffle: bool = False,
        shuffle_algo: str = "py1e",
        shuffle_seed: int = 9176,
        shuffle_block_size: int | None = None,
        batching_method: str = "random",
        allow_unsafe_types: bool = False,
        replication: int | None = None,
        stream_name: str = "stream",
        stream_config: Mapping[str, Any] | None = None,
        columns: Sequence[str] | None = None,
        exact: bool = False,
        rank: Any = None,
        world_size: int | None = None,
        ranks_per_node: int | None = None,
        storage_options: Mapping[str, Any] | None = None,
        shuffle_window: int | str | None = None,
        order_version: int | None = None,
        view: str | None = None,
        revision: int | str | None = None,
        pack: Pack | None = None,
        schedule: _schedule.Schedule | None = None,
    ) -> None:
        self.predownload = predownload
        self.cache_limit = _arguments.size("cache_limit", cache_limit) if cache_limit else None
        self.sampling_method = _arguments.choice(
            "sampling_method", sampling_method, ("balanced", "fixed")
        )
        self.sampling_granularity = _arguments.count("sampling_granularity", sampling_granularity)
        self.partition_algo = _arguments.choice(
            "partition_algo", partition_algo, ("relaxed", "orig")
        )
        self.batch_size = optional_count("batch_size", batch_size)
        self.shuffle = bool(shuffle)
        self.shuffle_algo = _arguments.choice("shuffle_algo", shuffle_algo, _SHUFFLE_ALGOS)
        self.batching_method = _arguments.choice(
            "batching_method", batching_method, _BATCHING_METHODS
        )
        self.allow_unsafe_types = bool(allow_unsafe_types)
        self.replication = optional_count("replication", replication)

        defaults = {
            "split": split,
            "download_retry": download_retry,
            "download_timeout": download_timeout,
            "validate_hash": validate_hash,
            "keep_zip": keep_zip,
            "storage_options": storage_options,
            "view": view,
            "revision": revision,
        }
        chosen = _streams(streams, remote, local, stream_name, stream_config)
        block_size = optional_count("shuffle_block_size", shuffle_block_size)
        options = {
            "batch_size": 1 if self.batch_size is None else self.batch_size,
            "shuffle": self.shuffle,
            "shuffle_seed": _arguments.count("shuffle_seed", shuffle_seed),
            "shuffle_block_size": _ONE_WINDOW if shuffle_algo == "naive" else block_size,
            "shuffle_window": None
            if shuffle_window is None
            else _arguments.size("shuffle_window", shuffle_window),
            "order_version": optional_count("order_version", order_version),
            "num_canonical_nodes": optional_count(
                "num_canonical_nodes", num_canonical_nodes or None
            ),
            "epoch_size": optional_count("epoch_size", epoch_size or None),
            "sampling_method": self.sampling_method,
            "sampling_granularity": self.sampling_granularity,
            "batching_method": self.batching_method,
            "exact": bool(exact),
            "cache_limit": self.cache_limit,
            "replication": 1 if self.replication is None else self.replication,
            **_ranks.options(rank, world_size, ranks_per_node),
        }
        if pack is not None:
            options["pack"] = settings_of(pack)
        if schedule is not None:
            options["schedule"] = _schedule.stages_of(schedule)
        self._handle = Handle(
            [stream._with_defaults(defaults) for stream in chosen],
            options,
            _arguments.column_names(columns),
            self.allow_unsafe_types,
        )
        self._progress = Progress(self._handle)
        self._moves = 0  # The calls of load_state_dict() and set_epoch() so far.
        integrations.attach()

    @derived
    def _first_epoch(self) -> dict[str, Any]:
        return checkpoint_of(self._handle.core.outline(0))

    @derived
    def _stream_states(self) -> list[dict[str, Any]]:
        return list(json.loads(self._first_epoch["mdsio"]["details"])["streams"])

    @derived
    def epoch_size(self) -> int:
        """The samples that all ranks together get in an epoch, without padding."""
        return sum(stream["choose"] for stream in self._stream_states)

    @derived
    def length(self) -> int:
        """The samples that this rank gets in a whole epoch."""
        return self._handle.core.length(self._handle.core.outline(0))

    @derived
    def num_canonical_nodes(self) -> int:
        """The number of lanes in use."""
        return int(self._first_epoch["num_canonical_nodes"])

    @derived
    def shuffle_seed(self) -> int:
        """The seed in use, which is the checkpoint's once one is loaded."""
        return int(self._first_epoch["shuffle_seed"])

    @derived
    def shuffle_block_size(self) -> int:
        """In order 1, about how many samples a lane shuffles together, after any shrinking."""
        return int(self._first_epoch["mdsio"]["shuffle_block_size"])

    @property
    def order_version(self) -> int:
        """The order in use: 1 or 2."""
        self._progress.core()  # A copy learns of a loaded checkpoint only from the record.
        return int(self._first_epoch["mdsio"]["order"])

    @property
    def shuffle_window(self) -> int | None:
        """The bytes that all streams mix at a time. None in order 1, and without shuffling."""
        if self.order_version == 1 or not self.shuffle:
            return None
        return sum(stream["window"] for stream in self._stream_states)

    @derived
    def streams(self) -> list[Stream]:
        """Copies of the streams, with all three weights and the revision filled in."""
        draws = [stream["choose"] for stream in self._stream_states]
        core = self._handle.core
        opened = zip(self._handle.streams, core.streams(), core.items(), draws, strict=True)
        return [
            stream._derived(items, choose, sum(draws), revision)
            for stream, (*_, revision, _), items, choose in opened
        ]

    @derived
    def num_streams(self) -> int:
        """The number of streams."""
        return len(self._handle.streams)

    @derived
    def samples_per_stream(self) -> NDArray[np.int64]:
        """The number of samples in each stream, whatever its weight."""
        return np.array([stream[-1] for stream in self._handle.core.streams()], np.int64)

    @derived
    def sample_offset_per_stream(self) -> NDArray[np.int64]:
        """The number of each stream's first sample."""
        return np.cumsum(self.samples_per_stream) - self.samples_per_stream

    @derived
    def shards_per_stream(self) -> NDArray[np.int64]:
        """The number of shards in each stream."""
        return self.shards.per_stream

    @derived
    def shard_offset_per_stream(self) -> NDArray[np.int64]:
        """The number of each stream's first shard."""
        return np.cumsum(self.shards_per_stream) - self.shards_per_stream

    @derived
    def sample_offset_per_shard(self) -> NDArray[np.int64]:
        """The number of stored samples before each shard."""
        return np.cumsum(self.samples_per_shard) - self.samples_per_shard

    @derived
    def initial_physical_nodes(self) -> int:
        """The number of nodes that the run began on."""
        return int(self._first_epoch["initial_physical_nodes"])

    @derived
    def stream_per_shard(self) -> NDArray[np.int64]:
        """The number of each shard's stream."""
        return self.shards.streams

    @property
    def next_epoch(self) -> int:
        """The epoch of the next iteration, from 0. Assigning to it calls `set_epoch()`."""
        return self._progress.state(upcoming=True).epoch

    @next_epoch.setter
    def next_epoch(self, epoch: int) -> None:
        self.set_epoch(epoch)

    def __len__(self) -> int:
        """The samples that this rank gets in a whole epoch. `num_samples` counts all."""
        integrations.attach()
        self._progress.core()
        return self.length

    def __iter__(self) -> Iterator[Any]:
        """Yields this rank's part of the next epoch, or the rest of a loaded checkpoint's.

        Each sample passes through `__getitem__`. DataLoader workers take the rank's batches in
        turn, so their number does not change the order.

        Raises:
            InvalidArgument: A loaded checkpoint is of other data, or there are several ranks or
                workers and no `batch_size`.
        """
        # The epoch begins at the first next(), as in Mosaic: trainers call iter() just to see that
        # they can, and a persistent worker only passes on the errors of next().
        return chain.from_iterable(self._samples(self._progress.name_iteration()))

    def _begin(self, name: str | None) -> tuple[_core.Dataset, _core.SampleCounter, int]:
        worker, workers = _torch.worker() or (0, 1)
        integrations.check_iteration(self._progress)
        if self.batch_size is None and (workers > 1 or self._progress.core().world()[1] > 1):
            raise InvalidArgument(
                "several ranks or workers take whole batches in turn, so the dataset needs "
                "batch_size; give it that of the DataLoader"
            )
        if (warning := self._progress.core().check_rank()) and worker == 0:
            warnings.warn(warning, RuntimeWarning, stacklevel=3)
        return self._progress.begin(name)

    def _samples(self, name: str | None) -> Iterator[Iterator[Any]]:
        samples: Iterator[Any]
        try:
            core, counter, skip = self._begin(name)
            transforms = self._transforms()
            native = core.samples(counter, transforms, self._progress.report if name else None)
            native.skip(skip)
            samples = map(partial(self._transformed, native), native) if transforms else native
        except BaseException as error:
            samples = failing(error)
        yield samples

    def _transformed(self, numbers: _core.SampleIterator, number: int) -> Any:
        self._iteration = numbers
        try:
            return get_transformed(self, number)
        finally:
            self._iteration = None

    def batches(self, load: bool = True) -> Batches:
        """Iterates over the next epoch in `Batch` objects of `batch_size`: the quickest way.

        The samples and their order are those of iteration. Threads gather the batches ahead, so no
        DataLoader is needed. `__getitem__` is not called.

        Args:
            load: With False no shard is read, and the batches hold only indices, for `load()` to
                fill here or in another process.

        Returns:
            An iterator, whose `state_dict()` is a checkpoint after the batches so far.
        """
        if self.batch_size is None:
            raise InvalidArgument("batches() needs the dataset's batch_size")
        return Batches(self, bool(load))

    def sample_seed(self, index: int | None = None) -> int:
        """A 32-bit seed for the augmentation of the sample that iteration is at.

        It differs each time that the sample comes, and is the same after a resume on any layout.

        Args:
            index: In `__getitem__`, the sample's number. It decides the seed where no iteration is
                asking, as in `dataset[i]`.
        """
        if self._iteration:
            return self._iteration.counter.seeds()[-1]
        if index is not None:
            return _core.seed_of_index(self.shuffle_seed, operator.index(index) % 2**64)
        if not self._progress.counter or not self._progress.counter.samples:
            raise InvalidArgument(
                "no iteration has yielded a sample in this process; pass an index"
            )
        return self._progress.counter.seeds()[-1]

    def state_dict(
        self, num_samples: int | None = None, from_beginning: bool = False
    ) -> dict[str, Any]:
        """A checkpoint, for `load_state_dict()` on any number of ranks.

        Under a DataLoader with workers, use `StreamingDataLoader.state_dict()` instead.

        Args:
            num_samples: The samples that all ranks together have used. Replicas count once. By
                default, the checkpoint is after those that iteration has yielded in this process.
            from_beginning: Whether they are counted from the start of the epoch, and not from the
                start of this iteration, which may have resumed within it.

        Returns:
            A dict that holds only what JSON can, with the same keys in every state. It has no
            location and no credential.
        """
        if num_samples is None:
            if self._overrides_iteration() and not self.holds_no_samples:
                raise InvalidArgument(
                    f"{type(self).__name__} overrides __iter__, and a resume would lose any "
                    "samples that it holds back. If it has no buffer, write `holds_no_samples = "
                    "True` in the class. Otherwise add the buffer in a state_dict() of its own"
                )
            state = self._progress.own_state(upcoming=torchdata.is_between_epochs())
            return integrations.as_stored(checkpoint_of(state))
        used = _arguments.count("num_samples", num_samples)
        if from_beginning and (save := caller(_COMPOSER, function="_dataset_state_dict")):
            from .integrations import composer

            return checkpoint_of(composer.checkpoint(save, self, used))
        return checkpoint_of(self._progress.state().advanced(used, bool(from_beginning)))

    def load_state_dict(self, obj: Mapping[str, Any]) -> None:
        """Makes the next iteration go on from a checkpoint, and checks then that it fits.

        The ranks and workers may differ from the saved run's, and the data may have been moved or
        appended to; see docs/reading.md#checkpoints. A checkpoint at the end of an epoch starts the
        next one.

        Args:
            obj: The `state_dict()` of a dataset, of `batches()` or of a `StreamingDataLoader`.
        """
        state = state_of(obj)
        integrations.attach()
        if state.worker and (state.worker[0] or _torch.worker() or torchdata.is_loading()):
            self._progress.load_own(state)
        else:
            self._progress.load(state)
        if caller(_COMPOSER):
            self._progress.set_epoch(state.epoch)  # See integrations/composer.py.
        self._moves += 1

    def documents(self, checkpoint: Mapping[str, Any], step: int) -> Batch:
        """The samples that all ranks have in one step of a run with `pack` or `schedule`.

        Args:
            checkpoint: Any checkpoint of that run, from before or after the step.
            step: The step's number, as `mdsio.next_step()` counts.

        Returns:
            A batch with their `indices` and `streams`, which `load()` fills.
        """
        core = self._progress.core()
        return Batch._wrap(core.documents(state_of(checkpoint), _arguments.count("step", step)))

    def dry_run(self, positions: int | str | None = None) -> list[dict[str, Any]]:
        """Prints what the run takes of each stream in each stage. Reads no sample.

        After `load_state_dict()`, it describes the resumed run.

        Args:
            positions: How many samples or rows to cover, from the run's start. By default up to the
                end of the epoch in which the last stage begins.

        Returns:
            A dict for each stage and stream: "stream", the stage's "begin" and "end", and the
            "rows", "tokens" and "passes" that it takes.
        """
        start = self._progress.upcoming_counter().start
        rows = self._handle.core.dry_run(start, optional_count("positions", positions))
        uses = _schedule.uses_of(rows)
        print(_schedule.table_of(uses, "pack" in self._handle.options))
        used = {use["stream"] for use in uses}
        for stream in self._handle.streams:
            if stream.name and stream.name not in used:
                print(f"Nothing is taken from the stream {stream.name!r}.")
        return uses

    def _overrides_iteration(self) -> bool:
        """Without a checkpoint of its own."""
        kind, base = type(self), StreamingDataset
        return kind.__iter__ is not base.__iter__ and kind.state_dict is base.state_dict

    def _catch_up(self, epoch: int) -> None:
        """Takes the epoch of a trainer that has resumed, unless the user has chosen one."""
        if not self._moves and self.next_epoch < epoch:
            self._progress.set_epoch(epoch)

    def _set_batches(self, batch_size: int, replication: int | None) -> None:
        """Takes the settings of a trainer."""
        if (batch_size, replication) != (self.batch_size, self.replication):
            self._progress.set_batches(batch_size, replication or 1)
            self.batch_size, self.replication = batch_size, replication

    def set_epoch(self, epoch: int) -> None:
        """Makes the next iteration that of `epoch`, from 0.

        A loaded checkpoint of that epoch stays, so the call is safe at the top of a training loop.
        """
        self._progress.set_epoch(_arguments.count("epoch", epoch))
        self._moves += 1

    def refresh(self) -> None:
        """Moves each stream that names no revision to its newest, from the next epoch on.

        Every rank must call it.
        """
        self._progress.refresh()

    def counters(self) -> dict[str, float]:
        """What reading has cost this rank and its DataLoader workers so far.

        Returns:
            "bytes_fetched", "requests", "cache_hits", "cache_misses", "evictions", "bytes_decoded"
            and "wait_seconds"; see docs/cache.md#counters.
        """
        return self._progress.counters()


def _streams(
    streams: Sequence[Stream] | None,
    remote: Path | None,
    local: Path | None,
    name: str,
    config: Mapping[str, Any] | None,
) -> list[Stream]:
    if name != "stream":
        raise InvalidArgument(f"stream_name is {name!r}, but there is no registry; pass streams")
    if isinstance(streams, Stream | str) or not all(isinstance(s, Stream) for s in streams or ()):
        raise InvalidArgument("streams must be a list of mdsio.Stream")
    if bool(streams) == bool(remote or local):
        raise InvalidArgument("give either streams, or remote and local for a single stream")
    return list(streams or [Stream(**{**(config or {}), "remote": remote, "local": local})])
