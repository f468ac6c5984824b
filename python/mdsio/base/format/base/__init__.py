"""Mosaic's import path for the base of its shard readers."""

from .reader import FileInfo, Reader

__all__ = ["FileInfo", "Reader"]
