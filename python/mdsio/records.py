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
    """Appends the rows of files to a dataset, or creates it, as `mds append` does.

    It takes each row once: inputs are known by their content, and progress is committed with each
    full shard. So the same call can be repeated, after a crash or when files have been added or
    have grown. See docs/ingest.md.

    Args:
        out: The dataset's folder or URL.
        inputs: One or more files, folders or URLs, or "-" for standard input. They may hold JSON,
            text, CSV, Parquet, Arrow, WebDataset tars or images. Parquet and Arrow need pyarrow.
        columns: The keys to keep, as a dict with their encodings or as a list. By default the
            dataset's, or for a new one all keys. Encodings that are not known are inferred, which
            takes one more pass over the inputs.
        compression: As for `MDSWriter`. By default the dataset's, and "zstd" for a new one. None
            turns it off.
        hashes: As for `MDSWriter`. By default the dataset's, or `["xxh3_64"]`.
        size_limit: The most bytes in a shard before compression. By default the dataset's, or
            "64mb". None leaves the format's limit of 4 GiB.
        max_samples: The most samples in a shard; by default any number.
        piece_size: The bytes that random access decompresses at a time, as for `MDSWriter`. By
            default the dataset's, or "1mb".
        tail: "fill" writes the last shard again with the new rows. "new" starts a new shard, which
            suits frequent small appends.
        job: A name under which a pipe resumes by its count of rows, instead of by its content. That
            needs no room in `$TMPDIR`. Each stream of rows needs a name of its own.
        on_error: "fail" stops at a bad row. "reject" sets it aside for `read_rejects()`, and raises
            for a file that cannot be read only after the others have been taken.
        max_rejects: Sets up to so many bad rows aside in this call, and stops at the next. It
            implies "reject".
        evolve: Lets the columns grow for a new key, a null or a wider number. The new inputs are
            then read twice.
        dry_run: Reads everything and reports, but writes nothing.
        force: Also adds the rows that the dataset has already.
        format: With "auto", each input's name and first bytes decide. "json", "text" and "csv"
            overrule them, and "file" makes one sample of each file.
        include: One or more shell patterns for the files to take from folders, such as `*.jsonl`. A
            pattern is for a file's name, or for its path below the folder if it has a "/".
        exclude: The same for the files to pass over.
        field: The key of a JSON document whose list holds the rows.
        csv: How CSV is written, where its first 64 KiB should not decide: "separator", a character;
            "quoting", which is "double", "backslash" or "none"; "header_line", from 1; or "names",
            the columns of a file without a header.
        storage_options: The settings of the dataset's store; see docs/object-stores.md#settings.
        input_storage_options: The same for inputs that are URLs. By default `storage_options`, if
            `out` is local or has their scheme.

    Returns:
        What `mds append --json` prints. Each row is "accepted", "rejected" (counted by reason) or
        among the "known_rows". Each file is among "inputs", "known_inputs", "empty_inputs",
        "failed" or "passed_over". "columns" are the dataset's.

    Raises:
        InvalidValue: A row is bad. The message names its file and line, and what was added before.
        NotFound: An input is missing.
    """
    if isinstance(columns, list | tuple):
        columns = dict.fromkeys(columns, "")
    settings = writer_settings(
        columns=columns,
        compression=None if compression == "none" else compression,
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
    """Splits rows into JSON Lines files, to append in parallel, as `mds partition` does.

    The rows go round-robin to part-00000.jsonl and so on, which appear at the end.

    Args:
        input: A file, a folder, a URL or "-", in any format that `ingest()` reads.
        out: The folder or URL for the parts.
        parts: How many, up to 10,000. Fewer are made where one would be empty.
        stratify: A key whose values are each spread evenly over the parts.
        format: The input's format, as for `ingest()`.
        include: Patterns for the files to take from a folder, as for `ingest()`.
        exclude: Patterns for the files to pass over.
        field: The key of a JSON document whose list holds the rows.
        csv: How CSV is written, as for `ingest()`.
        storage_options: The settings of the store of `out`; see docs/object-stores.md#settings.
        input_storage_options: The same for the input. By default `storage_options`, if `out` is
            local or has its scheme.

    Returns:
        What `mds partition --json` prints. "parts" has each one's "file" and "rows".

    Raises:
        AlreadyExists: `out` has parts already.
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
