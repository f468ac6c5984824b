"""Inspecting, repairing and trimming a dataset. Each report is what the command's --json prints."""

import json
from collections.abc import Mapping, Sequence
from datetime import timedelta
from typing import Any

from . import _arguments, _core
from ._arguments import Path
from .errors import InvalidArgument

# Release 0.1.0 had these two here.
from .selections import delete_samples as delete_samples
from .selections import export_dataset as export_dataset

_Storage = Mapping[str, Any] | None


def _open(dataset: Path, storage_options: _Storage) -> _core.Upkeep:
    location = _arguments.location("dataset", dataset)
    return _core.Upkeep(location, _arguments.storage(storage_options))


def _report(text: str) -> dict[str, Any]:
    return dict(json.loads(text))


def dataset_info(dataset: Path, *, storage_options: _Storage = None) -> dict[str, Any]:
    """The revision, columns, sizes and reclaimable bytes. Reads no shard."""
    return _report(_open(dataset, storage_options).info())


def dataset_log(dataset: Path, *, storage_options: _Storage = None) -> list[dict[str, Any]]:
    """The recent commits, newest first."""
    return list(reversed(json.loads(_open(dataset, storage_options).log())))


def dataset_stats(
    dataset: Path, *, columns: Sequence[str] | None = None, storage_options: _Storage = None
) -> list[dict[str, Any]]:
    """One row for each shard, column and statistic, ready for ``pandas.DataFrame``."""
    return list(
        json.loads(_open(dataset, storage_options).stats(_arguments.names("columns", columns)))
    )


def verify(
    dataset: Path, *, quick: bool = False, storage_options: _Storage = None
) -> dict[str, Any]:
    """Checks every hash, piece and sample, or with `quick` only the files' sizes.

    A missing or damaged shard does not raise: look at the report's "ok" and "bad".
    """
    return _report(_open(dataset, storage_options).verify(bool(quick)))


def add_checksums(dataset: Path, *, storage_options: _Storage = None) -> dict[str, Any]:
    """Adds block checksums to the uncompressed shards that lack them. No shard changes.

    A missing or damaged shard gets none, and does not raise: look at the report's "ok" and "bad".
    """
    return _report(_open(dataset, storage_options).checksum())


def collect_garbage(
    dataset: Path,
    *,
    older_than: timedelta = timedelta(days=7),
    dry_run: bool = False,
    storage_options: _Storage = None,
) -> dict[str, Any]:
    """Removes the files that the dataset has not needed for `older_than`."""
    if not isinstance(older_than, timedelta):
        raise InvalidArgument(f"older_than must be a datetime.timedelta, not {older_than!r}")
    seconds = -(-older_than // timedelta(seconds=1))
    return _report(_open(dataset, storage_options).gc(seconds, bool(dry_run)))


def reindex(
    folder: Path,
    *,
    skip_bad: bool = False,
    evolve: bool = False,
    dry_run: bool = False,
    storage_options: _Storage = None,
) -> dict[str, Any]:
    """Builds the index of a folder from the shards that a crashed writer left.

    `evolve` accepts shards whose columns have grown.
    """
    return _report(
        _open(folder, storage_options).reindex(bool(skip_bad), bool(dry_run), bool(evolve))
    )


def compact(
    dataset: Path,
    *,
    compression: str | None = None,
    hashes: Sequence[str] | None = None,
    size_limit: int | str | None = None,
    piece_size: int | str | None = None,
    dry_run: bool = False,
    storage_options: _Storage = None,
) -> dict[str, Any]:
    """Joins small shards, and rewrites those that lack a setting given here.

    ``compression="none"`` decompresses. Every sample keeps its number.
    """
    return _report(
        _open(dataset, storage_options).compact(
            "" if compression == "none" else compression,
            None if hashes is None else _arguments.names("hashes", hashes),
            None if size_limit is None else _arguments.size("size_limit", size_limit),
            None if piece_size is None else _arguments.size("piece_size", piece_size),
            bool(dry_run),
        )
    )


def read_rejects(dataset: Path, *, storage_options: _Storage = None) -> list[dict[str, Any]]:
    """The rows that ingestion set aside, each with its file, line and reason."""
    return [json.loads(line) for line in _open(dataset, storage_options).rejects().splitlines()]


def purge_rejects(
    dataset: Path, *, dry_run: bool = False, storage_options: _Storage = None
) -> dict[str, Any]:
    """Removes the rejected rows of a dataset and its merged parts for good. The counts stay.

    The report's "remaining" names each copy that was left, and why.
    """
    return _report(_open(dataset, storage_options).purge(bool(dry_run)))
