"""Mosaic's import path for `MDSWriter`."""

from ....writer import MDSWriter

__all__ = ["MDSWriter"]
