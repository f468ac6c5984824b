"""Mosaic's import path for its helpers."""

from ..merge import merge_index

__all__ = ["clean_stale_shared_memory", "merge_index"]


def clean_stale_shared_memory() -> None:
    """Has nothing to do: mdsio uses no named shared memory, so none is ever left behind."""
