"""Mosaic's import path for its converter."""

from .dataframe_to_mds import dataframe_to_mds

__all__ = ["dataframe_to_mds"]
