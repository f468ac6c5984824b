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
    """Describes a dataset, as `mds info` does. Reads no shard.

    Args:
        dataset: The dataset's folder or URL.
        storage_options: The settings of a URL's store; see docs/object-stores.md#settings.

    Returns:
        Among others its "revision", "samples", "shards", "columns", stored "bytes", "raw_bytes",
        "jobs", "tags", "views", "added_columns", "report" and "reclaimable_bytes".
    """
    return _report(_open(dataset, storage_options).info())


def dataset_log(dataset: Path, *, storage_options: _Storage = None) -> list[dict[str, Any]]:
    """Lists the last 1,000 commits, newest first, as `mds log` does.

    Args:
        dataset: The dataset's folder or URL.
        storage_options: The settings of a URL's store; see docs/object-stores.md#settings.

    Returns:
        For each, among others its "revision", "time" and "operation", the dataset's "samples" after
        it, and the first few "inputs" that it took.
    """
    return list(reversed(json.loads(_open(dataset, storage_options).log())))


def dataset_stats(
    dataset: Path, *, columns: Sequence[str] | None = None, storage_options: _Storage = None
) -> list[dict[str, Any]]:
    """Reads every sample, and gives statistics of each shard and column, as `mds stats` does.

    Args:
        dataset: The dataset's folder or URL.
        columns: The columns to look at; by default all but added ones.
        storage_options: The settings of a URL's store; see docs/object-stores.md#settings.

    Returns:
        Rows for `pandas.DataFrame`, each with "shard", "file", "column", "statistic" and "value".
        docs/upkeep.md#stats lists the statistics.
    """
    return list(
        json.loads(_open(dataset, storage_options).stats(_arguments.names("columns", columns)))
    )


def verify(
    dataset: Path, *, quick: bool = False, storage_options: _Storage = None
) -> dict[str, Any]:
    """Checks every hash, piece and sample, as `mds verify` does. See docs/upkeep.md#verify.

    Args:
        dataset: The dataset's folder or URL.
        quick: Only checks that each file exists and has its size, which downloads no shard.
        storage_options: The settings of a URL's store; see docs/object-stores.md#settings.

    Returns:
        A report with "ok", and in "bad" each missing or damaged shard. Those do not raise.
    """
    return _report(_open(dataset, storage_options).verify(bool(quick)))


def add_checksums(dataset: Path, *, storage_options: _Storage = None) -> dict[str, Any]:
    """Adds block checksums to the uncompressed shards that lack them, as `mds checksum` does.

    Readers can then check a part of such a shard. Neither the shards nor the index change.

    Args:
        dataset: The dataset's folder or URL.
        storage_options: The settings of a URL's store; see docs/object-stores.md#settings.

    Returns:
        A report with "ok", the number of shards that were "added" to, and in "bad" each missing or
        damaged shard. Those get no checksums, and do not raise.
    """
    return _report(_open(dataset, storage_options).checksum())


def collect_garbage(
    dataset: Path,
    *,
    older_than: timedelta = timedelta(days=7),
    dry_run: bool = False,
    storage_options: _Storage = None,
) -> dict[str, Any]:
    """Removes the files that a dataset no longer needs, as `mds gc` does.

    Those are replaced shards, old indexes, and shards that were never committed. What a tag holds
    stays. It is safe beside running writers. See docs/upkeep.md#gc.

    Args:
        dataset: The dataset's folder or URL.
        older_than: How long a file must have been unneeded. Readers and checkpoints of an older
            revision, and writers that have yet to commit, must finish within that time.
        dry_run: Lists the files, and removes nothing.
        storage_options: The settings of a URL's store; see docs/object-stores.md#settings.

    Returns:
        The removed "files" and their "bytes", and the "waiting_files" and "waiting_bytes" that are
        not old enough yet.
    """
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
    """Builds an index from the shards that a crashed writer left, as `mds reindex` does.

    It reads every shard. Damaged ones at the end are left out. See docs/upkeep.md#reindex.

    Args:
        folder: A folder or URL in which no writer is running.
        skip_bad: Goes on past a missing or damaged shard in the middle, instead of failing.
        evolve: Accepts shards whose columns have grown.
        dry_run: Reports what would be indexed, and changes nothing.
        storage_options: The settings of a URL's store; see docs/object-stores.md#settings.

    Returns:
        The numbers of "shards" and "samples", and the shards that were "left_out".

    Raises:
        AlreadyExists: The folder has a sound index.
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
    """Joins small shards, and rewrites those that lack a given setting, as `mds compact` does.

    Every sample keeps its number. The new shards replace the old in one commit, which leaves those
    for `collect_garbage()`. A setting that is left out is the last shard's, and causes no rewrite.
    See docs/upkeep.md#compact.

    Args:
        dataset: The dataset's folder or URL.
        compression: The codec for every shard, as for `MDSWriter`, or "none". With "zstd", shards
            that Mosaic compressed are rewritten so that they can be read in part.
        hashes: The hashes for every shard. An empty list means none.
        size_limit: Shards are joined up to this size, such as "64mb", and larger ones are split.
        piece_size: The piece size for every shard, as for `MDSWriter`.
        dry_run: Reports what would be rewritten, and changes nothing.
        storage_options: The settings of a URL's store; see docs/object-stores.md#settings.

    Returns:
        Among others the "old_shards" and "old_bytes" that were replaced, the "new_shards" and
        "new_bytes", and the "revision".

    Raises:
        Conflict: Another compact, delete or overwrite committed first. Nothing changed.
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
    """The rows that `ingest()` set aside, as `mds rejects` prints them.

    Args:
        dataset: The dataset's folder or URL.
        storage_options: The settings of a URL's store; see docs/object-stores.md#settings.

    Returns:
        For each its "file", "line", "reason", "error" and, unless it is of a table, the row.
    """
    return [json.loads(line) for line in _open(dataset, storage_options).rejects().splitlines()]


def purge_rejects(
    dataset: Path, *, dry_run: bool = False, storage_options: _Storage = None
) -> dict[str, Any]:
    """Removes the rejected rows of a dataset and its merged parts, at once and for good.

    The counts stay, and the rows still count as taken. See docs/upkeep.md#rejects.

    Args:
        dataset: The dataset's folder or URL.
        dry_run: Lists the files, and removes nothing.
        storage_options: The settings of a URL's store; see docs/object-stores.md#settings.

    Returns:
        The removed "files" and their "bytes". "remaining" names each copy that was left, and why.
    """
    return _report(_open(dataset, storage_options).purge(bool(dry_run)))
