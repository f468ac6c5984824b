"""Mosaic's import path for the writer and the shard readers."""

from collections.abc import Mapping
from typing import Any

from .base import FileInfo, Reader
from .index import get_index_basename
from .mds import MDSReader, MDSWriter

__all__ = ["FileInfo", "MDSReader", "MDSWriter", "Reader", "get_index_basename", "reader_from_json"]


def reader_from_json(dirname: str, split: str | None, obj: Mapping[str, Any]) -> MDSReader:
    """The reader for `obj`, an entry of the index.json in the folder `dirname`/`split`."""
    return MDSReader.from_json(dirname, split, obj)
