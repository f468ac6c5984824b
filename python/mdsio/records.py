"""Files of records: appending them to a dataset, and splitting them."""

import json
import os
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from . import _arguments, _core
from .stream import optional_count
from .writer import _Unset, writer_settings

_FORMATS = ("auto", "json", "text", "csv", "file")
_CSV_OPTIONS = ("separator", "quoting", "header_line", "names")

Patterns = str | Sequence[str]


def _texts(name: str, given: Patterns | None) -> list[str]:
    return [
        _arguments.text(name, each) for each in ([given] if isinstance(given, str) else given or [])
    ]


def input_locations(inputs: _arguments.Path | Iterable[_arguments.Path]) -> list[str]:
    is_one = isinstance(inputs, str | bytes | os.PathLike) or not isinstance(inputs, Iterable)
    given: Any = [inputs] if is_one else inputs
    return [_arguments.location("an input", each) for each in given]


def reading_settings(
    format: str,
    include: Patterns | None,
    exclude: Patterns | None,
    field: str | None,
    csv: Mapping[str, Any] | None,
    storage: Mapping[str, Any] | None,
) -> dict[str, Any]:
    """How to read the inputs, in the form that the extension takes."""
    csv = csv or {}
    for key in csv:
        _arguments.choice("a key of csv", key, _CSV_OPTIONS)
    texts = {"field": field, "separator": csv.get("separator"), "quoting": csv.get("quoting")}
    return {
        name: None if text is None else _arguments.text(name, text) for name, text in texts.items()
    } | {
        "format": _arguments.choice("format", format, _FORMATS),
        "include": _texts("include", include),
        "exclude": _texts("exclude", exclude),
        "header_line": optional_count("header_line", csv.get("header_line")),
        "names": _texts("names", csv.get("names")),
        "storage": _arguments.storage(storage),
    }


def ingest(
    out: _arguments.Path,
    inputs: _arguments.Path | Iterable[_arguments.Path],
    *,
    columns: Mapping[str, str] | Sequence[str] | None = None,
    compression: str | _Unset | None = _Unset.UNSET,
    hashes: Sequence[str] | None = None,
    size_limit: int | str | _Unset | None = _Unset.UNSET,
    max_samples: int | str | None = None,
    piece_size: int | str | None = None,
    tail: str = "fill",
    job: str | None = None,
    on_error: str = "fail",
    max_rejects: int | None = None,
    evolve: bool = False,
    dry_run: bool = False,
    force: bool = False,
    format: str = "auto",
    include: Patterns | None = None,
    exclude: Patterns | None = None,
    field: str | None = None,
    csv: Mapping[str, Any] | None = None,
    storage_options: Mapping[str, Any] | None = None,
    input_storage_options: Mapping[str, Any] | None = None,
) -> dict[str, Any]:
    """Appends the rows of `inputs` that the dataset does not have yet, as `mds append` does.

    Returns what ``mds append --json`` prints. The settings of the shards are those of `MDSWriter`,
    but a new dataset is compressed with zstd by default.

    Args:
        inputs: Files, folders, URLs, or "-".
        columns: The keys to keep, with their encodings or as a list. By default all, inferred.
        job: A name under which a pipe resumes by its count of rows, instead of its content.
        on_error: "fail" stops at a bad row; "reject" sets it aside in a rejects file, and raises
            for a file that cannot be read only after the others have been taken.
        max_rejects: Set up to so many bad rows aside, and stop at the next.
        evolve: Let the columns grow for a new key, a null or a wider number.
        dry_run: Read and report, but write nothing.
        force: Also add the rows that the dataset has already.
        format: "json", "text" or "csv", where names and first bytes should not decide; "file" for
            one sample from each file.
        include: Shell patterns for the files to take from folders.
        exclude: Shell patterns for the files to pass over.
        field: The key of a JSON document whose list holds the rows.
        csv: "separator", "quoting", "header_line" or "names", where the file should not decide.
        input_storage_options: Endpoint and credentials for inputs that are URLs. By default
            `storage_options`, if `out` is local or has the same scheme.
    """
    if isinstance(columns, list | tuple):
        columns = dict.fromkeys(columns, "")
    settings = writer_settings(
        columns=columns,
        compression=compression,
        hashes=hashes,
        size_limit=size_limit,
        max_samples=max_samples,
        piece_size=piece_size,
        tail=tail,
        job=job,
        storage_options=storage_options,
    )
    report = _core.ingest(
        _arguments.location("out", out),
        input_locations(inputs),
        settings,
        reading_settings(format, include, exclude, field, csv, input_storage_options),
        _arguments.choice("on_error", on_error, ("fail", "reject")) == "reject",
        optional_count("max_rejects", max_rejects),
        bool(force),
        bool(evolve),
        bool(dry_run),
    )
    return dict(json.loads(report))


def partition(
    input: _arguments.Path,
    out: _arguments.Path,
    *,
    parts: int,
    stratify: str | None = None,
    format: str = "auto",
    include: Patterns | None = None,
    exclude: Patterns | None = None,
    field: str | None = None,
    csv: Mapping[str, Any] | None = None,
    storage_options: Mapping[str, Any] | None = None,
    input_storage_options: Mapping[str, Any] | None = None,
) -> dict[str, Any]:
    """Splits the rows of `input` into JSON Lines files in the folder `out`, like `mds partition`.

    Returns what ``mds partition --json`` prints.

    Args:
        parts: How many; fewer are made where one would be empty.
        stratify: A key whose values are each spread evenly over the parts.
    """
    report = _core.partition(
        _arguments.location("input", input),
        _arguments.location("out", out),
        _arguments.count("parts", parts),
        None if stratify is None else _arguments.text("stratify", stratify),
        reading_settings(format, include, exclude, field, csv, input_storage_options),
        _arguments.storage(storage_options),
    )
    return dict(json.loads(report))
