"""Mosaic's import path for `Stream`."""

from ..stream import Stream

__all__ = ["Stream"]
