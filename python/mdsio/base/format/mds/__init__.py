"""Mosaic's import path for the MDS format."""

from . import encodings
from .reader import MDSReader
from .writer import MDSWriter

__all__ = ["MDSReader", "MDSWriter", "encodings"]
