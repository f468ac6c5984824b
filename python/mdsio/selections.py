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
    """Keeps a revision, by default the newest, readable through every later commit and gc."""
    call = _call(dataset, storage_options, revision)
    return dict(json.loads(_core.add_tag(call, _arguments.name("name", name))))


def remove_tag(dataset: Path, name: str, *, storage_options: _Storage = None) -> None:
    """Removes a tag, and leaves what only it held for gc."""
    _core.remove_tag(_call(dataset, storage_options), _arguments.name("name", name))


def revert(
    dataset: Path, to: int | str, *, dry_run: bool = False, storage_options: _Storage = None
) -> dict[str, Any]:
    """Restores a revision or a tag in a new commit. What came after it can be delivered anew."""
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
    """Stores a selection for `Stream(view=name)`, or extends it to the samples appended since.

    Args:
        where: An SQL expression that is true for the samples to keep.
        unique: A column or an expression. Only the first sample with each value is kept.
        indices: Instead, the samples' numbers in `revision`, by default the newest.
        replace: Makes the view anew if it exists. Its checkpoints then no longer fit.
    """
    call = _call(dataset, storage_options, revision, indices, where=where, unique=unique)
    return dict(json.loads(_core.make_view(call, _arguments.name("name", name), bool(replace))))


def remove_view(dataset: Path, name: str, *, storage_options: _Storage = None) -> None:
    """Removes a view. The samples stay."""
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
    """Deletes samples. Later ones move up. Each tag that still holds some gives a warning.

    Args:
        indices: Their numbers in `revision`, which is then needed.
        where: Instead, an SQL expression that is true for them.
        duplicates: A column or an expression. All but the first sample with each value are deleted.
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
    """Writes a .jsonl, .jsonl.gz, .jsonl.zst or .parquet file, and returns its number of rows."""
    call = _call(dataset, storage_options, revision, where=where, view=view) | {
        "columns": _arguments.names("columns", columns),
        "compression": compression,
        "json_as_text": bool(json_as_text),
    }
    return _core.export(call, _arguments.location("file", file), bool(overwrite))


class Scan:
    """Samples at one revision, with the Arrow stream interface. Each query reads them anew."""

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

    Args:
        columns: The columns to give. Added columns that are left out are not fetched.
        sample_numbers: Adds a first column with the samples' numbers: "sample", or of this name.
        json_as_text: Leaves `json` columns of numbers and text as JSON, as those of objects are.
    """
    call = _call(dataset, storage_options, revision, where=where, view=view) | {
        "columns": _arguments.names("columns", columns),
        "json_as_text": bool(json_as_text),
    }
    name = "sample" if sample_numbers is True else sample_numbers or ""
    return Scan(_core.scan(call, _arguments.text("sample_numbers", name)))
