"""Writing and appending."""

import enum
import json
import sys
from collections.abc import Mapping, Sequence
from typing import Any, TypeVar

from . import _arguments, _core
from ._registry import writer_encoding
from ._write_batch import write_batch
from .errors import InvalidArgument

_Self = TypeVar("_Self", bound="_BaseWriter")


class _Unset(enum.Enum):
    """An argument that was left out, where None has a meaning of its own."""

    UNSET = enum.auto()

    def __repr__(self) -> str:
        return "<default>"


def _columns(columns: Any) -> dict[str, str]:
    if not isinstance(columns, Mapping):
        raise InvalidArgument('columns must be a dict such as {"id": "int", "text": "str"}')
    return {
        _arguments.text("a column's name", name): writer_encoding(
            _arguments.text(f"the encoding of column {name!r}", encoding)
        )
        for name, encoding in columns.items()
    }


def _hashes(hashes: Any) -> list[str]:
    return [
        _arguments.text("a hash", name)
        for name in ([hashes] if isinstance(hashes, str) else hashes)
    ]


def _show_progress(shards: int, samples: int, size: int) -> None:
    line = f"Stored {shards:,} shards, {samples:,} samples, {size / 2**20:,.1f} MiB"
    print(line, end="\r" if sys.stderr.isatty() else "\n", file=sys.stderr, flush=True)


def writer_settings(**arguments: Any) -> dict[str, Any]:
    """Checks the arguments that all writers share, and drops those that were left out."""
    checks: dict[str, Any] = {
        "columns": _columns,
        "compression": lambda value: _arguments.text("compression", value or ""),
        "hashes": _hashes,
        "size_limit": lambda value: _arguments.size("size_limit", value or 0),
        "max_samples": lambda value: _arguments.count("max_samples", value),
        "piece_size": lambda value: _arguments.size("piece_size", value),
        "mode": lambda value: _arguments.choice("mode", value, ("create", "append", "overwrite")),
        "tail": lambda value: _arguments.choice("tail", value, ("fill", "new")),
        "job": lambda value: _arguments.name("job", value),
        "auto_commit": bool,
        "keep_local": bool,
        "retry": lambda value: min(_arguments.count("retry", value), 1000),
        "max_workers": lambda value: min(_arguments.count("max_workers", value), 1000),
    }
    settings: dict[str, Any] = {
        "storage": _arguments.storage(arguments.pop("storage_options", None))
    }
    for name, value in arguments.items():
        if name not in checks:
            raise InvalidArgument(f"unknown argument {name!r}")
        if value is not _Unset.UNSET and (
            value is not None or name in ("compression", "size_limit")
        ):
            settings[name] = checks[name](value)
    return settings


class _BaseWriter:
    """What MDSWriter and PartWriter share."""

    def __init__(self, writer: _core.Writer, given: Mapping[str, str] | None) -> None:
        self._writer = writer
        self._stored_columns = _columns(writer.columns())
        #: The encoding of each column.
        self.columns = writer.columns() | dict(given or {})

    def get_config(self) -> dict[str, Any]:
        """The settings that each new shard records, with the keys of an entry of index.json."""
        return dict(json.loads(self._writer.config()))

    def write(self, sample: Mapping[str, Any]) -> None:
        """Adds a sample. A value that its column cannot hold is an error; writing can go on."""
        if self._writer.write(sample):
            before, self._stored_columns = self._stored_columns, _columns(self._writer.columns())
            grown = self._stored_columns.items() - before.items()
            self.columns = self.columns | dict(sorted(grown))

    def count(self, counter: str, amount: int = 1) -> None:
        """Adds to a counter in the dataset's report, such as "tokens".

        The amount is committed with the samples written before this call, so count a sample after
        writing it.
        """
        self._writer.count(_arguments.text("counter", counter), _arguments.count("amount", amount))

    def write_batch(self, batch: Any) -> None:
        """Adds many samples: all of them, or after a refused value none.

        `batch` is a dict of arrays or lists, a `Batch`, a pandas DataFrame, or anything with the
        Arrow stream interface. A stream that is not held in memory is taken a record batch at a
        time; if one after the first fails, the writer publishes nothing more.
        """
        write_batch(self._writer, self._stored_columns, batch)

    def __enter__(self: _Self) -> _Self:
        return self


class MDSWriter(_BaseWriter):
    """Writes samples to a dataset, in a folder or a bucket.

    Readers see nothing before `commit()` or `finish()`, unless a job commits by itself. After an
    exception in the `with` block, nothing more is published. In an append, the columns,
    compression, hashes and size limit that are left out come from the last shard.

    Args:
        out: A folder, a URL, or a pair (local folder, URL).
        columns: The encoding of each column, such as ``{"id": "int", "text": "str"}``.
        keep_local: With a pair, also keep the new shards and the index in the local folder.
        compression: "zstd", "zstd:7", "lz4", "gz", "bz2", "br", "snappy", or None, the default.
        hashes: By default ``["xxh3_64"]``. An empty list means none.
        size_limit: Bytes in a shard before compression, by default "64mb". None means 4 GiB.
        mode: "create", the default, fails if a dataset exists; "append" adds to it or creates it;
            "overwrite" replaces it at the commit.
        tail: "fill" writes the last shard again with the new samples; "new" starts a new shard.
        max_samples: Also cut shards by count.
        piece_size: For zstd and lz4: the bytes that random access decompresses at a time, a power
            of two from "1kb" to "1mb", the default. Smaller pieces compress less well.
        job: A name that makes the write resumable; see `resume_from`. Implies "append".
        auto_commit: Whether a job commits its full shards as they are stored.
        storage_options: Endpoint and credentials for this dataset.
        exist_ok: "overwrite", where neither mode nor job is given.
        retry: How many times a shard whose upload failed is sent again.
        max_workers: Shards on their way to the store at once.
        progress_bar: Report each stored shard on standard error.
        evolve: Let the columns grow for a new key, a None, a missing key or a wider number.
            Readers see None where an older shard lacks a column.
    """

    def __init__(
        self,
        *,
        out: _arguments.Out,
        columns: Mapping[str, str] | None = None,
        keep_local: bool = False,
        compression: str | _Unset | None = _Unset.UNSET,
        hashes: Sequence[str] | None = None,
        size_limit: int | str | _Unset | None = _Unset.UNSET,
        mode: str | None = None,
        tail: str = "fill",
        max_samples: int | str | None = None,
        job: str | None = None,
        auto_commit: bool = True,
        storage_options: Mapping[str, Any] | None = None,
        exist_ok: bool = False,
        retry: int = 2,
        max_workers: int | None = None,
        progress_bar: bool = False,
        evolve: bool = False,
        piece_size: int | str | None = None,
    ) -> None:
        settings = writer_settings(
            columns=columns,
            keep_local=keep_local,
            compression=compression,
            hashes=hashes,
            size_limit=size_limit,
            mode="overwrite" if exist_ok and mode is None and job is None else mode,
            tail=tail,
            max_samples=max_samples,
            piece_size=piece_size,
            job=job,
            auto_commit=auto_commit,
            storage_options=storage_options,
            retry=retry,
            max_workers=max_workers,
        )
        settings["evolve"] = bool(evolve)
        dataset, settings["local"] = _arguments.split_out(out)
        if progress_bar:
            settings["on_progress"] = _show_progress
        self._ends_line = progress_bar
        self._aborted = False
        writer = _core.Writer(dataset, settings)
        # The index cannot show that a class of the user's has taken over a built-in name.
        if (redefined := _columns(writer.columns())) != writer.columns():
            writer.abort()
            writer = _core.Writer(dataset, settings | {"columns": redefined})
        super().__init__(writer, columns)

    @property
    def resume_from(self) -> int:
        """How many samples earlier runs of the job stored, which the producer must skip."""
        return self._writer.resume_from()

    @property
    def cursor(self) -> str | None:
        """What the job last gave to `commit()` or `finish()`."""
        return self._writer.cursor()

    def commit(self, cursor: str | None = None) -> None:
        """Publishes all samples so far. `cursor` needs a job with ``auto_commit=False``."""
        self._writer.commit(None if cursor is None else _arguments.text("cursor", cursor))

    def finish(self, cursor: str | None = None) -> None:
        """Commits and closes. A second call does nothing."""
        self._writer.finish(None if cursor is None else _arguments.text("cursor", cursor))
        if self._ends_line and sys.stderr.isatty():
            print(file=sys.stderr)
        self._ends_line = False

    def abort(self) -> None:
        """Closes without publishing more, and removes the shards that were not published."""
        self._aborted = True
        self._writer.abort()

    def __exit__(self, kind: type[BaseException] | None, *_: object) -> None:
        try:
            if kind is None and not self._aborted:
                self.finish()
        finally:
            self._writer.abort()
