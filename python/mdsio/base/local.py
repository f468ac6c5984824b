"""Mosaic's import path for `LocalDataset`."""

from ..local import LocalDataset

__all__ = ["LocalDataset"]
