"""Mosaic's import path for its helpers."""

from .. import _arguments
from ..merge import merge_index

__all__ = ["bytes_to_int", "clean_stale_shared_memory", "merge_index", "number_abbrev_to_int"]


def bytes_to_int(bytes_str: int | str) -> int:
    """The bytes in a size such as "64mb"."""
    return _arguments.size("the size", bytes_str)


def number_abbrev_to_int(abbrev_str: int | str) -> int:
    """The value of a count such as "100k"."""
    return _arguments.count("the count", abbrev_str)


def clean_stale_shared_memory() -> None:
    """Has nothing to do: mdsio uses no named shared memory, so none is ever left behind."""
