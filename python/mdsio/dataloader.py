"""A DataLoader that counts its batches, and so can give a checkpoint."""

from collections.abc import Iterator, Mapping
from typing import Any

from . import _torch
from ._handle import checkpoint_of
from .dataset import StreamingDataset
from .errors import InvalidArgument


class StreamingDataLoader(_torch.DataLoader[Any]):
    """Takes the arguments of a DataLoader, and adds `state_dict()` and `load_state_dict()`.

    It counts batches, so it does not matter what the collate function makes of them.
    """

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        #: In this iteration, on this rank.
        self.num_samples_yielded = 0
        self._steps = 0
        self._began_at: int | None = None  # The dataset's `_moves` when this iteration began.
        self._is_waiting = False  # For the first batch of an iteration.
        self._is_finished = False
        dataset = self.dataset
        if not isinstance(dataset, StreamingDataset):
            return
        if dataset.batch_size != (self.batch_size or 1):
            raise InvalidArgument(
                f"the loader's batch_size is {self.batch_size}, but the dataset's is "
                f"{dataset.batch_size}; give both the same, or a checkpoint would resume in the "
                "wrong place"
            )
        if self.num_workers > 1 and not getattr(self, "in_order", True):
            raise InvalidArgument("a checkpoint needs the batches in order; leave in_order=True")

    def __iter__(self) -> Iterator[Any]:  # type: ignore[override]
        self.num_samples_yielded = self._steps = 0
        self._is_waiting, self._is_finished = True, False
        return self._count()

    def _count(self) -> Iterator[Any]:
        dataset = self.dataset
        if not isinstance(dataset, StreamingDataset):
            yield from super().__iter__()
            return
        self._began_at = dataset._moves
        length = 0
        for batch in super().__iter__():
            if self._is_waiting:
                self._is_waiting = False
                length = dataset._progress.core().length(dataset._progress.state())
            self._steps += 1
            self.num_samples_yielded = min(self._steps * (self.batch_size or 1), length)
            yield batch
        self._is_waiting, self._is_finished = False, True

    def state_dict(self) -> dict[str, Any] | None:
        """A checkpoint after the batches yielded so far. None for another kind of dataset."""
        dataset = self.dataset
        if not isinstance(dataset, StreamingDataset):
            return None
        progress = dataset._progress
        if self._is_waiting or self._began_at != dataset._moves:
            return dataset.state_dict(0, False) | checkpoint_of(progress.state(upcoming=True))
        samples = self._steps * (self.batch_size or 1)
        used = progress.core().progress(progress.state(), samples, self._is_finished)
        return dataset.state_dict(used, False)

    def load_state_dict(self, obj: Mapping[str, Any]) -> None:
        """Makes the next iteration go on from a checkpoint."""
        if isinstance(self.dataset, StreamingDataset):
            self.dataset.load_state_dict(obj)
