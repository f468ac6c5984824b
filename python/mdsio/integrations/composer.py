"""Composer counts the samples itself, and ends an epoch only when its loader does.

So a checkpoint at the last batch must resume with an empty rest, and one that Composer saves after
it has set its count back to 0 is of the next epoch.
"""

import warnings
from types import FrameType

from .. import _core
from .._counting_loader import CountingLoader
from .._wrappers import is_plain
from ..dataset import StreamingDataset
from ..errors import InvalidArgument


def checkpoint(save: FrameType, dataset: StreamingDataset, samples: int) -> _core.EpochState:
    """`save` is the call in which Composer's State asks for it."""
    trainer, progress = save.f_locals["self"], dataset._progress
    if int(trainer.timestamp.batch_in_epoch) == 0:
        return progress.state(upcoming=True)
    loader = trainer.train_dataloader
    if is_plain(dataset):
        return progress.state().advanced(samples, True)
    if isinstance(loader, CountingLoader):
        if loader._count.problem:
            raise InvalidArgument(loader._count.problem)
    else:
        warnings.warn(
            f"{type(dataset).__name__} overrides __iter__, and the checkpoint is right only if "
            "that yields one item for each sample. Use mdsio.StreamingDataLoader, which checks it",
            RuntimeWarning,
            stacklevel=3,
        )
    return progress.state().advanced(samples, True)
