"""Makes `Accelerator.prepare()`, and so `transformers.Trainer`, leave each rank its own share.

Accelerate takes an iterable dataset for the whole job's, and deals its batches out among the ranks.
It has no hook for a dataset that does this itself. So importing this module wraps two of its
functions, which act as before for any loader without a StreamingDataset.
"""

import copy
import dataclasses
import functools
import inspect
import math
import weakref
from collections.abc import Iterator, Mapping
from typing import Any

import accelerate.accelerator
from accelerate import PartialState, data_loader

from .._counting_loader import Count, CountingLoader
from .._iterators import Guarded
from .._progress import Progress
from .._stack import caller, frames
from .._wrappers import datasets_in, is_plain
from ..dataset import StreamingDataset
from ..errors import InvalidArgument

#: What the training loop has had of each dataset. `skip_first_batches()` makes a second loader.
_counts: "weakref.WeakKeyDictionary[StreamingDataset, Count]" = weakref.WeakKeyDictionary()


class _PreparedLoader(data_loader.DataLoaderShard):  # type: ignore[misc]
    """Takes the epoch from the dataset, skips batches unread, and has a checkpoint."""

    def __init__(
        self, dataset: Any, *args: Any, use_stateful_dataloader: bool = False, **kwargs: Any
    ) -> None:
        super().__init__(dataset, *args, **kwargs)
        self.base_dataloader.__class__ = CountingLoader
        self.base_dataloader._prepare()
        self._dataset: StreamingDataset = self._datasets[0]
        self._saves_position = use_stateful_dataloader
        self.use_stateful_dataloader = use_stateful_dataloader or len(self._datasets) == 1
        self._used = _counts.setdefault(self._dataset, Count())
        self._skipped: int = self.skip_batches

    def __iter__(self) -> Iterator[Any]:
        progress = self._dataset._progress
        if is_plain(self.dataset) and self.batch_size:  # Another loader may have had it since.
            self._dataset._set_batches(self.batch_size, self._dataset.replication)
        self.skip_batches = self._skipped
        if self._skipped:
            state = progress.state(upcoming=True)
            if state.position > 0:  # The checkpoint and the skip say the same.
                self.skip_batches = 0
                progress.set_epoch(state.epoch)
            elif is_plain(self.dataset):
                self.skip_batches = 0
                progress.seek(state.epoch, self._skipped * (self.batch_size or 1))
        self.iteration = progress.upcoming_counter().start.epoch  # It goes to set_epoch().
        return Guarded(super().__iter__())

    def set_epoch(self, epoch: int) -> None:
        super().set_epoch(epoch)
        if not hasattr(self.dataset, "set_epoch"):
            for dataset in self._datasets:
                dataset.set_epoch(epoch)

    def begin(self) -> None:
        super().begin()
        self.remainder = self._last_step_without_padding()

    def _last_step_without_padding(self) -> int:
        """What `gather_for_metrics()` cuts the last step to. 0 if the padding is not at its end."""
        dataset = self._dataset
        _, processes, on_node = dataset._progress.core().world()
        is_in_order = not dataset.shuffle or dataset.num_streams == 1
        if self.drop_last or not (is_plain(self.dataset) and is_in_order):
            return 0
        if not on_node == processes == dataset._progress.core().ranks():
            return 0
        return int(dataset.epoch_size % self.total_batch_size)

    @property
    def total_batch_size(self) -> int:
        return int(self.batch_size or 1) * self._dataset._progress.core().ranks()

    def _update_state_dict(self) -> None:
        """Accelerate calls this before it fetches one batch ahead, and at the end."""
        vars(self._used).update(vars(self._count))

    def state_dict(self) -> dict[str, Any]:
        if self._saves_position or not caller("accelerate.checkpointing"):
            return dict(self._checkpoint(self._used))
        # A loop that did not ask for the position skips the used batches itself, so it gets back
        # only the epoch.
        state = dict(self._checkpoint(dataclasses.replace(self._used, problem=None)))
        return state if self._used.is_finished else state | {"sample_in_epoch": 0}

    def load_state_dict(self, state_dict: Mapping[str, Any]) -> None:
        self.base_dataloader.load_state_dict(state_dict)


def _new_loader(kind: type, dataset: Any = None, *_: Any, **__: Any) -> Any:
    is_ours = (
        kind is data_loader.DataLoaderShard
        and not isinstance(dataset, data_loader.IterableDatasetShard)
        and datasets_in(dataset)
    )
    return object.__new__(_PreparedLoader if is_ours else kind)


def _replicas(mesh: Any) -> int:
    """How many neighbouring ranks Accelerate gives the same batches."""
    names = getattr(mesh, "mesh_dim_names", None) or ()
    return math.prod(mesh[name].size() for name in ("tp", "cp") if name in names)


def _is_dealt_by_accelerate(datasets: list[StreamingDataset], options: dict[str, Any]) -> bool:
    """Whether each process is to see all of the data. If so, this sets the datasets up for that."""
    processes = PartialState().num_processes
    if processes == 1:
        return False
    if all(dataset._progress.core().ranks() == 1 for dataset in datasets):
        return True
    if is_plain(options["dataloader"].dataset) or options["dispatch_batches"] is False:
        return False
    # It may drop or join samples. The ranks would then take unequal steps, and one would hang.
    for dataset in datasets:
        dataset._set_batches(dataset.batch_size or 1, dataset._progress.core().world()[1])
    return True


_prepare = data_loader.prepare_data_loader


@functools.wraps(_prepare)
def _prepare_data_loader(*args: Any, **kwargs: Any) -> Any:
    call = inspect.signature(_prepare).bind(*args, **kwargs)
    call.apply_defaults()
    options = dict(call.arguments)
    given = options["dataloader"]
    datasets = datasets_in(given.dataset)
    if not datasets:
        return _prepare(*args, **kwargs)
    if _is_dealt_by_accelerate(datasets, options):
        if isinstance(given, CountingLoader):
            given._count.refusal = (
                "Accelerate deals out this loader's batches and does not count them. Resume with "
                "skip_first_batches(), or pass dispatch_batches=False"
            )
        return _prepare(*args, **kwargs)

    replicas = _replicas(options.get("torch_device_mesh"))
    ranks = PartialState().num_processes // replicas
    loader = copy.copy(given)
    if options["split_batches"] and given.batch_size:
        if given.batch_size % ranks:
            raise InvalidArgument(f"with split_batches, batch_size must be a multiple of {ranks}")
        vars(loader)["batch_size"] = given.batch_size // ranks
    for dataset in datasets:
        size = dataset.batch_size
        if size is None or is_plain(given.dataset):
            size = loader.batch_size or size or 1
        needs_replicas = replicas > 1 and dataset._progress.core().ranks() == ranks * replicas
        dataset._set_batches(size, replicas if needs_replicas else dataset.replication)

    options.update(dataloader=loader, num_processes=1, process_index=0)
    options.update(split_batches=False, dispatch_batches=False)
    options.pop("torch_device_mesh", None)
    if isinstance(given, CountingLoader):
        options["use_stateful_dataloader"] = True  # So that save_state() takes its position.
        given._count = _counts.setdefault(datasets[0], Count())
    return _prepare(**options)


def before_iteration() -> None:
    """Accelerate's own loaders give their epoch only to a dataset that no wrapper hides."""
    for frame in frames("accelerate.data_loader", function="__iter__"):
        loader = frame.f_locals["self"]
        if type(loader) in (data_loader.DataLoaderDispatcher, data_loader.DataLoaderShard):
            for dataset in datasets_in(loader.dataset):
                dataset._catch_up(loader.iteration)


def check_iteration(progress: Progress) -> None:
    for frame in frames("accelerate.data_loader"):
        dealer = frame.f_locals.get("self")
        deals = type(dealer) in (data_loader.DataLoaderDispatcher, data_loader.IterableDatasetShard)
        if deals and PartialState().num_processes > 1 and progress.core().ranks() > 1:
            raise InvalidArgument(
                "Accelerate deals out the batches of a dataset that reads only one rank's share, "
                "so the other shares would be lost. Write `import mdsio.integrations.accelerate` "
                "before prepare(). If a wrapper hides the dataset from it, give the dataset "
                "world_size=1"
            )


if hasattr(data_loader, "DataLoaderAdapter"):  # Since 0.34.
    data_loader.prepare_data_loader = _prepare_data_loader
    accelerate.accelerator.prepare_data_loader = _prepare_data_loader
    data_loader.DataLoaderShard.__new__ = staticmethod(_new_loader)
