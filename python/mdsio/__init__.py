"""Write, append to, merge and stream training datasets in the MDS format."""

from . import errors
from ._core import __version__
from .errors import Error
from .merge import merge_index
from .writer import MDSWriter

__all__ = [
    "Error",
    "MDSWriter",
    "__version__",
    "errors",
    "merge_index",
]
