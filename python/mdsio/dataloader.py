"""The DataLoader for a StreamingDataset."""

from collections.abc import Mapping
from typing import Any

from ._counting_loader import CountingLoader
from .dataset import StreamingDataset
from .errors import InvalidArgument


class StreamingDataLoader(CountingLoader):
    """Takes the arguments of a DataLoader, and adds `state_dict()` and `load_state_dict()`.

    It counts batches, so it does not matter what the collate function makes of them.
    """

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        if isinstance(self.dataset, StreamingDataset) and (mismatch := self._mismatch()):
            raise InvalidArgument(mismatch)

    def _get_batch_size(self, batch: Any) -> int:
        """For subclasses that were written for Mosaic. The loader itself has no need of it."""
        if isinstance(batch, Mapping):
            if not batch:
                raise InvalidArgument("the batch has no columns")
            return len(next(iter(batch.values())))
        return len(batch) if hasattr(batch, "shape") else len(batch[0])
