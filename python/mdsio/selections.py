"""Choosing revisions and samples: tags, revert, views, deleting, exporting and querying.

Each report is what the command's --json prints. docs/selecting.md describes the expressions.
"""

import json
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from . import _arguments, _core
from ._arguments import Path
from .errors import InvalidArgument

_Storage = Mapping[str, Any] | None
_Revision = int | str | None
_Indices = Iterable[int | range]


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


def _all_ranges(indices: _Indices) -> NDArray[np.uint64]:
    if isinstance(indices, bytes | str) or not isinstance(indices, Iterable):
        raise InvalidArgument(f"indices must be a list of sample numbers, not {indices!r}")
    if hasattr(indices, "__array__"):
        array = np.asarray(indices)
        if array.ndim == 1 and array.dtype.kind in "iu" and ((array >= 0) & (array < 2**63)).all():
            numbers = array.astype(np.uint64)
            return np.stack([numbers, numbers + np.uint64(1)], axis=1)
    items = [indices] if isinstance(indices, range) else indices
    return np.array([pair for item in items for pair in _ranges(item)], np.uint64).reshape(-1, 2)


def _call(
    dataset: Path,
    storage: _Storage,
    revision: _Revision = None,
    indices: _Indices | None = None,
    **texts: str | None,
) -> dict[str, Any]:
    """The arguments of a call, in the form that the extension takes."""
    return {
        "dataset": _arguments.location("dataset", dataset),
        "storage": _arguments.storage(storage),
        "ranges": None if indices is None else _all_ranges(indices),
        **_arguments.revision(revision),
        **{
            key: None if text is None else _arguments.name(key, text) for key, text in texts.items()
        },
    }


def add_tag(
    dataset: Path, name: str, *, revision: _Revision = None, storage_options: _Storage = None
) -> dict[str, Any]:
    """Keeps a revision readable through every later commit and gc, as `mds tag` does.

    A tag costs a copy of the index, and keeps the shards that later commits replace, with any
    samples that they delete. See docs/versions.md#tags.

    Args:
        dataset: The dataset's folder or URL.
        name: What `revision=` then takes: up to 200 bytes of printable text that is no number and
            does not begin with "-".
        revision: The number or another tag of the revision; by default the newest.
        storage_options: The settings of a URL's store; see docs/object-stores.md#settings.

    Returns:
        The tag's "revision", "samples" and "time".

    Raises:
        AlreadyExists: Another revision has this tag. A tag never moves.
    """
    call = _call(dataset, storage_options, revision)
    return dict(json.loads(_core.add_tag(call, _arguments.name("name", name))))


def remove_tag(dataset: Path, name: str, *, storage_options: _Storage = None) -> None:
    """Removes a tag, and leaves what only it held for `collect_garbage()`.

    Args:
        dataset: The dataset's folder or URL.
        name: The tag.
        storage_options: The settings of a URL's store; see docs/object-stores.md#settings.
    """
    _core.remove_tag(_call(dataset, storage_options), _arguments.name("name", name))


def revert(
    dataset: Path, to: int | str, *, dry_run: bool = False, storage_options: _Storage = None
) -> dict[str, Any]:
    """Restores an earlier revision in a new commit, as `mds revert` does.

    Everything after it is undone, so `ingest()` takes those inputs again. Tags stay. See
    docs/versions.md#revert.

    Args:
        dataset: The dataset's folder or URL.
        to: The number or the tag of the revision.
        dry_run: Reports what would be undone, and changes nothing.
        storage_options: The settings of a URL's store; see docs/object-stores.md#settings.

    Returns:
        The "restored" and the new "revision", "samples_before" and "samples", "removed_views" and
        "removed_columns".

    Raises:
        NotFound: gc has removed a file of that revision.
    """
    return dict(json.loads(_core.revert(_call(dataset, storage_options, to), bool(dry_run))))


def make_view(
    dataset: Path,
    name: str,
    *,
    where: str | None = None,
    unique: str | None = None,
    indices: _Indices | None = None,
    revision: _Revision = None,
    replace: bool = False,
    storage_options: _Storage = None,
) -> dict[str, Any]:
    """Stores a selection of samples for `Stream(view=name)`, as `mds view` does.

    No sample is copied. Called again, with the same definition or none, it extends the view to the
    samples that were appended since. See docs/selecting.md#views.

    Args:
        dataset: The dataset's folder or URL.
        name: The view's name.
        where: An SQL expression that is true for the samples to keep, such as "score > 0.8"; see
            docs/selecting.md#expressions.
        unique: A column or an expression. Only the first sample with each value is kept.
        indices: Instead of those two, the samples' numbers or ranges of them. The view has each
            once, in their stored order, and is never extended.
        revision: The number or the tag of the revision in which `indices` were chosen; by default
            the newest.
        replace: Makes the view anew if it exists. Its checkpoints then no longer fit.
        storage_options: The settings of a URL's store; see docs/object-stores.md#settings.

    Returns:
        The "samples" in the view, out of how many it "covered", how many this call "added", and the
        "revision".

    Raises:
        AlreadyExists: The view has another definition.
        Conflict: A delete, a compact or another change to the view came first.
    """
    call = _call(dataset, storage_options, revision, indices, where=where, unique=unique)
    return dict(json.loads(_core.make_view(call, _arguments.name("name", name), bool(replace))))


def remove_view(dataset: Path, name: str, *, storage_options: _Storage = None) -> None:
    """Removes a view. The samples stay.

    Args:
        dataset: The dataset's folder or URL.
        name: The view's name.
        storage_options: The settings of a URL's store; see docs/object-stores.md#settings.
    """
    _core.remove_view(_call(dataset, storage_options), _arguments.name("name", name))


def delete_samples(
    dataset: Path,
    indices: _Indices | None = None,
    *,
    revision: _Revision = None,
    where: str | None = None,
    duplicates: str | None = None,
    dry_run: bool = False,
    storage_options: _Storage = None,
) -> dict[str, Any]:
    """Deletes samples in one commit, as `mds delete` does. Later samples move up.

    Only the shards that hold them are rewritten. Their bytes stay in the old files until
    `collect_garbage()` removes those, and in any tag that holds them, which gives a warning. See
    docs/upkeep.md#delete.

    Args:
        dataset: The dataset's folder or URL.
        indices: The samples' numbers, or ranges of them: `[5, range(10, 20)]`.
        revision: The number or the tag of the revision in which `indices` were chosen. They need
            it, so that a rerun cannot delete other samples.
        where: Instead of `indices`, an SQL expression that is true for the samples; see
            docs/selecting.md#expressions.
        duplicates: A column or an expression. All but the first sample with each value are deleted;
            with `where`, among those samples.
        dry_run: Reports what would be deleted, and changes nothing.
        storage_options: The settings of a URL's store; see docs/object-stores.md#settings.

    Returns:
        Among others how many were "deleted", the "samples" that are left, the new "revision" and
        the "holding_tags".

    Raises:
        Conflict: A delete, a compact or an overwrite has come since `revision`, or during the call.
        OutOfRange: `revision` has no such sample.
    """
    call = _call(dataset, storage_options, revision, indices, where=where, duplicates=duplicates)
    return dict(json.loads(_core.delete(call, bool(dry_run))))


def export_dataset(
    dataset: Path,
    file: Path,
    *,
    columns: Sequence[str] | None = None,
    revision: _Revision = None,
    where: str | None = None,
    view: str | None = None,
    compression: str | None = None,
    json_as_text: bool = False,
    overwrite: bool = False,
    storage_options: _Storage = None,
) -> int:
    """Writes the samples to a JSON Lines or Parquet file, as `mds export` does.

    The file appears whole or not at all. docs/upkeep.md#export lists the types.

    Args:
        dataset: The dataset's folder or URL.
        file: A path or URL that ends in .jsonl, .jsonl.gz, .jsonl.zst or .parquet. Parquet needs
            pyarrow.
        columns: The columns to write, in this order; by default all.
        revision: The number or the tag of the revision to read; by default the newest.
        where: An SQL expression that is true for the samples to write.
        view: Writes only the samples of this view.
        compression: For Parquet "zstd", the default, or such as "zstd:9", "snappy", "gzip",
            "brotli", "lz4" or "none". For JSON Lines it can only set the level of the name's codec.
        json_as_text: In Parquet, leaves `json` columns as JSON text. Finding their type instead can
            take another pass.
        overwrite: Replaces `file` if it exists.
        storage_options: The settings of a URL's store; see docs/object-stores.md#settings.

    Returns:
        The number of rows.

    Raises:
        AlreadyExists: `file` exists, and `overwrite` is not set.
    """
    call = _call(dataset, storage_options, revision, where=where, view=view) | {
        "columns": _arguments.names("columns", columns),
        "compression": compression,
        "json_as_text": bool(json_as_text),
    }
    return _core.export(call, _arguments.location("file", file), bool(overwrite))


class Scan:
    """What `scan()` returns: the samples of one revision, with the Arrow stream interface.

    Each query reads the shards anew, checks their hashes, and uses no cache.
    """

    def __init__(self, native: _core.ArrowScan) -> None:
        self._native = native

    def __arrow_c_schema__(self) -> object:
        return self._native.schema()

    def __arrow_c_stream__(self, requested_schema: object = None) -> object:
        return self._native.stream()


def scan(
    dataset: Path,
    *,
    columns: Sequence[str] | None = None,
    where: str | None = None,
    view: str | None = None,
    revision: _Revision = None,
    sample_numbers: bool | str = False,
    json_as_text: bool = False,
    storage_options: _Storage = None,
) -> Scan:
    """Offers a dataset to DuckDB, Polars, pandas or pyarrow, which read it in place.

    They cannot tell the stream what they need, so give `columns` and `where` to save work. See
    docs/selecting.md#duckdb-polars-and-pandas.

    Args:
        dataset: The dataset's folder or URL.
        columns: The columns to give; by default all. Added columns that are left out are not
            fetched.
        where: An SQL expression that is true for the samples to give.
        view: Gives only the samples of this view.
        revision: The number or the tag of the revision to read; by default the newest.
        sample_numbers: Adds a first column with the samples' numbers. True calls it "sample", and
            text gives it that name.
        json_as_text: Leaves `json` columns of numbers and text as JSON, as those of objects are.
            Otherwise the first and last shards decide their type, and another in between is an
            error.
        storage_options: The settings of a URL's store; see docs/object-stores.md#settings.
    """
    call = _call(dataset, storage_options, revision, where=where, view=view) | {
        "columns": _arguments.names("columns", columns),
        "json_as_text": bool(json_as_text),
    }
    name = "sample" if sample_numbers is True else sample_numbers or ""
    return Scan(_core.scan(call, _arguments.text("sample_numbers", name)))
