"""Write, append to, merge and stream training datasets in the MDS format."""

from . import errors
from ._core import __version__
from .batch import Batch
from .errors import Error
from .merge import merge_index
from .ragged import Ragged
from .writer import MDSWriter

__all__ = [
    "Batch",
    "Error",
    "MDSWriter",
    "Ragged",
    "__version__",
    "errors",
    "merge_index",
]
