"""Files of records: appending them to a dataset, and splitting them."""

import json
import os
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from . import _arguments, _core
from .writer import _text, _Unset, writer_settings

_FORMATS = ("auto", "json", "text")


def ingest(
    out: _arguments.Path,
    inputs: _arguments.Path | Iterable[_arguments.Path],
    *,
    columns: Mapping[str, str] | Sequence[str] | None = None,
    compression: str | _Unset | None = _Unset.UNSET,
    hashes: Sequence[str] | None = None,
    size_limit: int | str | _Unset | None = _Unset.UNSET,
    max_samples: int | str | None = None,
    tail: str = "fill",
    job: str | None = None,
    on_error: str = "fail",
    force: bool = False,
    format: str = "auto",
    storage_options: Mapping[str, Any] | None = None,
    input_storage_options: Mapping[str, Any] | None = None,
) -> dict[str, Any]:
    """Appends the rows of `inputs` that the dataset does not have yet, as `mds append` does.

    Returns what ``mds append --json`` prints. The settings of the shards are those of `MDSWriter`,
    but a new dataset is compressed with zstd by default.

    Args:
        inputs: JSON Lines, JSON, text, Parquet or Arrow: files, folders, URLs, or "-".
        columns: The keys to keep, with their encodings or as a list. By default all, inferred.
        job: A name under which a pipe resumes by its count of rows, instead of its content.
        on_error: "fail" stops at a bad row; "reject" sets it aside in a rejects file.
        force: Also add the rows that the dataset has already.
        format: "json" or "text", where names and first bytes should not decide.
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
        tail=tail,
        job=job,
        storage_options=storage_options,
    )
    is_one = isinstance(inputs, str | bytes | os.PathLike) or not isinstance(inputs, Iterable)
    given: Any = [inputs] if is_one else inputs
    report = _core.ingest(
        _arguments.location("out", out),
        [_arguments.location("an input", each) for each in given],
        settings,
        _arguments.choice("format", format, _FORMATS),
        _arguments.storage(input_storage_options),
        _arguments.choice("on_error", on_error, ("fail", "reject")) == "reject",
        bool(force),
    )
    return dict(json.loads(report))


def partition(
    input: _arguments.Path,
    out: _arguments.Path,
    *,
    parts: int,
    stratify: str | None = None,
    format: str = "auto",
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
        None if stratify is None else _text("stratify", stratify),
        _arguments.choice("format", format, _FORMATS),
        _arguments.storage(input_storage_options),
        _arguments.storage(storage_options),
    )
    return dict(json.loads(report))
