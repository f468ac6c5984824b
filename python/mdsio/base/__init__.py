"""Mosaic's import paths, so that replacing `streaming` by `mdsio` is enough."""

from importlib import import_module
from importlib.util import find_spec
from typing import TYPE_CHECKING, Any

import mdsio

if TYPE_CHECKING:
    from .. import LocalDataset, MDSWriter, Stream, StreamingDataLoader, StreamingDataset

__all__ = ["LocalDataset", "MDSWriter", "Stream", "StreamingDataLoader", "StreamingDataset"]


def __getattr__(name: str) -> Any:
    """Imports a submodule at its first use, since some need PyTorch or Spark."""
    if name in __all__:
        return getattr(mdsio, name)
    if name.isidentifier() and not name.startswith("_") and find_spec(f"{__name__}.{name}"):
        return import_module(f"{__name__}.{name}")
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
