"""Inspecting, repairing and trimming a dataset. Each report is what the command's --json prints."""

import json
from collections.abc import Iterable, Mapping, Sequence
from datetime import timedelta
from typing import Any

from . import _arguments, _core
from ._arguments import Path
from .errors import InvalidArgument

_Storage = Mapping[str, Any] | None


def _open(dataset: Path, storage_options: _Storage) -> _core.Upkeep:
    location = _arguments.location("dataset", dataset)
    return _core.Upkeep(location, _arguments.storage(storage_options))


def _report(text: str) -> dict[str, Any]:
    return dict(json.loads(text))


def _names(name: str, value: Sequence[str] | None) -> list[str]:
    if isinstance(value, str) or not all(isinstance(item, str) for item in value or ()):
        raise InvalidArgument(f"{name} must be a list of names, not {value!r}")
    return list(value or ())


def _ranges(item: int | range) -> list[tuple[int, int]]:
    # A mask would otherwise delete samples 0 and 1.
    if isinstance(item, str) or "bool" in f"{type(item)} {getattr(item, 'dtype', '')}":
        raise InvalidArgument(f"indices must be sample numbers or ranges, not {item!r}")
    if not isinstance(item, range):
        number = _arguments.count("a sample number", item)
        item = range(number, number + 1)
    if item and (min(item[0], item[-1]) < 0 or max(item[0], item[-1]) >= 2**63):
        raise InvalidArgument(f"sample numbers must be between 0 and 2**63, not {item!r}")
    return [(item.start, item.stop)] if item and item.step == 1 else [(i, i + 1) for i in item]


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
    return list(json.loads(_open(dataset, storage_options).stats(_names("columns", columns))))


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
    dry_run: bool = False,
    storage_options: _Storage = None,
) -> dict[str, Any]:
    """Joins small shards, and rewrites those that lack a setting given here.

    ``compression="none"`` decompresses. Every sample keeps its number.
    """
    return _report(
        _open(dataset, storage_options).compact(
            "" if compression == "none" else compression,
            None if hashes is None else _names("hashes", hashes),
            None if size_limit is None else _arguments.size("size_limit", size_limit),
            bool(dry_run),
        )
    )


def delete_samples(
    dataset: Path,
    indices: Iterable[int | range],
    *,
    revision: int,
    dry_run: bool = False,
    storage_options: _Storage = None,
) -> dict[str, Any]:
    """Deletes the samples that had these numbers in `revision`. Later samples move up."""
    if isinstance(indices, bytes | str) or not isinstance(indices, Iterable):
        raise InvalidArgument(f"indices must be a list of sample numbers, not {indices!r}")
    items = [indices] if isinstance(indices, range) else indices
    return _report(
        _open(dataset, storage_options).delete(
            [pair for item in items for pair in _ranges(item)],
            _arguments.count("revision", revision),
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


def export_dataset(
    dataset: Path,
    file: Path,
    *,
    columns: Sequence[str] | None = None,
    revision: int | None = None,
    compression: str | None = None,
    json_as_text: bool = False,
    overwrite: bool = False,
    storage_options: _Storage = None,
) -> int:
    """Writes a .jsonl, .jsonl.gz, .jsonl.zst or .parquet file, and returns its number of rows."""
    return _open(dataset, storage_options).export(
        _arguments.location("file", file),
        _names("columns", columns),
        None if revision is None else _arguments.count("revision", revision),
        compression,
        bool(json_as_text),
        bool(overwrite),
    )
