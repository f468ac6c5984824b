"""A DataLoader that counts its batches, and so knows where its StreamingDataset stands."""

import math
from collections.abc import Callable, Generator, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

from . import _torch, integrations
from ._iterators import Guarded
from ._wrappers import datasets_in, is_plain
from .checkpoints import checkpoint_of
from .dataset import StreamingDataset
from .errors import InvalidArgument

_UNEVEN = (
    "the loader's batches are not those of its StreamingDataset, so counting them gives no "
    "position: {} drops, joins or holds back samples. Transform samples in __getitem__, and leave "
    "some out with Stream(indices=). If it only drops samples, torchdata's StatefulDataLoader can "
    "resume it"
)


@dataclass
class Count:
    """Of one iteration."""

    steps: int = 0
    began_at: int | None = None  # The dataset's `_moves`, once there has been a batch.
    is_finished: bool = False
    problem: str | None = None  # Why `steps` says nothing of the position.
    refusal: str | None = None  # Why there can be no checkpoint at all.


class _Probe:
    """A collate function that also tells whether each batch so far took one of the dataset's."""

    def __init__(self, collate: Callable[[Any], Any], dataset: StreamingDataset) -> None:
        self._collate, self._dataset = collate, dataset
        self._counter: Any = None
        self._batches = 0

    def __call__(self, samples: Any) -> tuple[Any, int]:
        """The batch, and the epoch if so, else -1."""
        counter = self._dataset._progress.counter
        self._batches = self._batches + 1 if counter is self._counter else 1
        self._counter = counter
        size = self._dataset.batch_size or 1
        is_even = (
            counter is not None
            and math.ceil(counter.samples / size) == self._batches
            and (counter.samples % size == 0 or counter.is_at_end)
        )
        return self._collate(samples), counter.start.epoch if counter and is_even else -1


class CountingLoader(_torch.DataLoader[Any]):
    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self._prepare()

    def _prepare(self) -> None:
        integrations.attach()
        #: The samples that this rank has had in this iteration.
        self.num_samples_yielded: int = 0
        self._count = Count()
        self._datasets = datasets_in(self.dataset)

    def _mismatch(self) -> str | None:
        """Why these settings rule out a checkpoint."""
        if len(self._datasets) > 1:
            return (
                "the loader's dataset reads several StreamingDatasets, and nothing says how far "
                "each has come. Give one dataset all the streams"
            )
        size = self._datasets[0].batch_size
        if size != (self.batch_size or 1) and (self.batch_size or is_plain(self.dataset)):
            return (
                f"the loader's batch_size is {self.batch_size}, but the dataset's is {size}; give "
                "both the same, or a checkpoint would resume in the wrong place"
            )
        if self.num_workers > 1 and not getattr(self, "in_order", True):
            return "a checkpoint needs the batches in order; leave in_order=True"
        return None

    def __iter__(self) -> Iterator[Any]:  # type: ignore[override]
        self.num_samples_yielded = 0
        vars(self._count).update(vars(Count()))
        if self._datasets and integrations.before_iteration(self._datasets[0]._progress):
            return iter(())
        return Guarded(self._counted())

    def _counted(self) -> Generator[Any, None, None]:
        if not self._datasets:
            yield from super().__iter__()
            return
        dataset, count = self._datasets[0], self._count
        count.problem = self._mismatch()
        moves, length, first_epoch = dataset._moves, 0, None
        is_probed, collate = not is_plain(self.dataset), self.collate_fn
        if is_probed:
            self.collate_fn = _Probe(collate, dataset)
        try:
            batches = super().__iter__()
        finally:
            self.collate_fn = collate
        for batch in batches:
            if is_probed:
                batch, epoch = batch
                first_epoch = epoch if first_epoch is None else first_epoch
                if epoch < 0 or epoch != first_epoch:
                    count.problem = count.problem or _UNEVEN.format(type(self.dataset).__name__)
            if count.steps == 0:
                count.began_at = moves
                length = dataset._progress.core().length(dataset._progress.state())
            count.steps += 1
            samples = count.steps * (dataset.batch_size or 1)
            self.num_samples_yielded = min(samples, length)
            if self.drop_last and not count.problem:
                count.is_finished = length - samples < (self.batch_size or 1)
            yield batch
        count.began_at, count.is_finished = moves, True

    def _checkpoint(self, count: Count) -> dict[str, Any] | None:
        if not self._datasets:
            return None
        if count.refusal or len(self._datasets) > 1:
            raise InvalidArgument(count.refusal or self._mismatch())
        dataset = self._datasets[0]
        progress = dataset._progress
        if count.began_at != dataset._moves:
            state = dataset.state_dict(0, False) | checkpoint_of(progress.state(upcoming=True))
            return integrations.as_stored(state)
        unused = integrations.batches_ahead(self)
        is_finished = count.is_finished and not unused
        if count.problem and not is_finished:
            raise InvalidArgument(count.problem)
        samples = max(count.steps - unused, 0) * (dataset.batch_size or 1)
        used = progress.core().progress(progress.state(), samples, is_finished)
        return integrations.as_stored(dataset.state_dict(used, False))

    def state_dict(self) -> dict[str, Any] | None:
        """A checkpoint after the batches yielded so far. None without a `StreamingDataset`.

        Raises:
            InvalidArgument: Within an epoch, if a subclass or a wrapper has dropped or joined
                samples; see docs/trainers.md#subclasses-and-wrappers.
        """
        return self._checkpoint(self._count)

    def load_state_dict(self, obj: Mapping[str, Any] | None) -> None:
        """Makes the next iteration go on from the checkpoint `obj`, on any ranks and workers."""
        # Release 0.1.0 saved None for a wrapper.
        if self._datasets and (obj is not None or self._datasets[0] is self.dataset):
            self._datasets[0].load_state_dict(obj)  # type: ignore[arg-type]
