"""Mosaic's import path for `StreamingDataset`."""

from ..dataset import StreamingDataset

__all__ = ["StreamingDataset"]
