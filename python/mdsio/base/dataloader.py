"""Mosaic's import path for `StreamingDataLoader`."""

from ..dataloader import StreamingDataLoader

__all__ = ["StreamingDataLoader"]
