"""Write, append to, merge and stream training datasets in the MDS format."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from . import base as base
from . import errors
from ._core import __version__
from .batch import Batch
from .checkpoints import next_step, skip_steps
from .columns import ColumnJob, add_columns, add_columns_from_files, remove_columns
from .errors import Error
from .merge import merge_index
from .pack import Pack, count_tokens
from .ragged import Ragged
from .records import ingest, partition
from .selections import (
    add_tag,
    delete_samples,
    export_dataset,
    make_view,
    remove_tag,
    remove_view,
    revert,
    scan,
)
from .stream import Stream
from .upkeep import (
    add_checksums,
    collect_garbage,
    compact,
    dataset_info,
    dataset_log,
    dataset_stats,
    purge_rejects,
    read_rejects,
    reindex,
    verify,
)
from .writer import MDSWriter

if TYPE_CHECKING:
    from .dataloader import StreamingDataLoader
    from .dataset import StreamingDataset
    from .local import LocalDataset

__all__ = [
    "Batch",
    "ColumnJob",
    "Error",
    "LocalDataset",
    "MDSWriter",
    "Pack",
    "Ragged",
    "Stream",
    "StreamingDataLoader",
    "StreamingDataset",
    "__version__",
    "add_checksums",
    "add_columns",
    "add_columns_from_files",
    "add_tag",
    "collect_garbage",
    "compact",
    "count_tokens",
    "dataset_info",
    "dataset_log",
    "dataset_stats",
    "delete_samples",
    "errors",
    "export_dataset",
    "ingest",
    "make_view",
    "merge_index",
    "next_step",
    "partition",
    "purge_rejects",
    "read_rejects",
    "reindex",
    "remove_columns",
    "remove_tag",
    "remove_view",
    "revert",
    "scan",
    "skip_steps",
    "verify",
]

# These import PyTorch where it is installed, which writing should not pay for.
_LAZY = {
    "LocalDataset": "local",
    "StreamingDataLoader": "dataloader",
    "StreamingDataset": "dataset",
}


def __getattr__(name: str) -> Any:
    if name not in _LAZY:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f".{_LAZY[name]}", __name__), name)


def __dir__() -> list[str]:
    return sorted({*globals(), *_LAZY})
