"""Mosaic's import paths, so that replacing `streaming` by `mdsio` is enough."""

from typing import TYPE_CHECKING, Any

import mdsio

if TYPE_CHECKING:
    from .. import LocalDataset, MDSWriter, Stream, StreamingDataLoader, StreamingDataset

__all__ = ["LocalDataset", "MDSWriter", "Stream", "StreamingDataLoader", "StreamingDataset"]


def __getattr__(name: str) -> Any:
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(mdsio, name)
