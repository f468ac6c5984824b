"""The DataLoader for a StreamingDataset."""

from collections.abc import Mapping
from typing import Any

from ._counting_loader import CountingLoader
from .dataset import StreamingDataset
from .errors import InvalidArgument


class StreamingDataLoader(CountingLoader):
    """PyTorch's `DataLoader`, with checkpoints of its `StreamingDataset`.

    It counts the batches that it has yielded, so neither the workers' reading ahead nor the collate
    function affects a checkpoint.

    Args:
        *args: Those of `torch.utils.data.DataLoader`. The dataset may also be a wrapper around one
            `StreamingDataset`.
        **kwargs: Likewise. `batch_size` must be the dataset's, and `in_order` must stay True. Use
            no sampler and no `shuffle`: the dataset decides the order.

    Raises:
        InvalidArgument: `batch_size` or `in_order` rules out a checkpoint.
        ModuleNotFoundError: PyTorch is not installed.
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
