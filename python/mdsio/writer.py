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
        #: The encoding of each column. With `evolve` it follows their growth.
        self.columns: dict[str, str] = writer.columns() | dict(given or {})

    def get_config(self) -> dict[str, Any]:
        """The settings that each new shard records, with the keys of an entry of index.json."""
        return dict(json.loads(self._writer.config()))

    def write(self, sample: Mapping[str, Any]) -> None:
        """Adds one sample.

        Args:
            sample: A value for each column. Other keys are dropped, with one warning, unless the
                writer has `evolve`. `bytes` for any column are taken as already encoded.

        Raises:
            InvalidValue: A value is missing, or its column cannot hold it. The sample is not
                written, and writing can go on. Any other error ends the writer.
        """
        if self._writer.write(sample):
            before, self._stored_columns = self._stored_columns, _columns(self._writer.columns())
            grown = self._stored_columns.items() - before.items()
            self.columns = self.columns | dict(sorted(grown))

    def count(self, counter: str, amount: int = 1) -> None:
        """Adds to a counter in the dataset's report, which `dataset_info()` shows.

        The amount is committed with the samples written before this call, so count a sample after
        writing it.

        Args:
            counter: Any name, such as "tokens".
            amount: A whole number, not negative.
        """
        self._writer.count(_arguments.text("counter", counter), _arguments.count("amount", amount))

    def write_batch(self, batch: Any) -> None:
        """Adds many samples at once, which is quicker than `write()`. See docs/arrow.md.

        Args:
            batch: A dict of arrays or lists, a `Batch`, a pandas DataFrame, or anything with the
                Arrow stream interface. A stream that is not held in memory is taken a record batch
                at a time; if one after the first fails, the writer publishes nothing more.

        Raises:
            InvalidValue: A column cannot hold a value. No sample of the batch is written.
        """
        write_batch(self._writer, self._stored_columns, batch)

    def __enter__(self: _Self) -> _Self:
        return self


class MDSWriter(_BaseWriter):
    """Writes samples to a new or an existing dataset, in a folder or a bucket.

    Use it in a `with` block, whose end calls `finish()`. Readers see nothing before that or
    `commit()`, unless a job commits by itself. After an exception in the block, nothing more is
    published. Any number of processes may append to one dataset at once. See docs/writing.md.

    In an append, `columns`, `compression`, `hashes`, `size_limit` and `piece_size` default to those
    of the last shard.

    Args:
        out: A folder, a URL, or a pair (local folder, URL).
        columns: The encoding of each column, such as `{"id": "int", "text": "str"}`; see
            docs/writing.md#encodings. A new dataset needs it, unless `evolve` is set.
        keep_local: With a pair, also keeps the new shards and the index in the local folder.
        compression: "zstd" (levels 1 to 22), "lz4" (0 to 12), "gz" (0 to 9), "bz2" (1 to 9), "br"
            (0 to 11) or "snappy", with a level as in "zstd:7"; or None. By default None, or in an
            append the last shard's. Of compressed shards, only zstd and lz4 can be read in part,
            which shuffling and random access profit from. Mosaic cannot read lz4.
        hashes: The hashes that the index records for each shard. By default `["xxh3_64"]`, which
            costs next to nothing; an empty list means none. The others are "md5", "sha1", "sha224"
            to "sha512", "sha3_224" to "sha3_512", "blake2b", "blake2s", "xxh32", "xxh64", "xxh128"
            and "xxh3_128".
        size_limit: The most bytes in a shard before compression; by default "64mb". None leaves the
            format's limit of 4 GiB. Larger shards make a smaller index, but the writer holds
            several at a time.
        mode: "create", the default, refuses an existing dataset. "append" adds to it or creates it.
            "overwrite" replaces it at the commit, and then removes its files and no others.
        tail: In an append, "fill" writes the last shard again with the new samples, and leaves the
            old file for `collect_garbage()`. "new" starts a new shard and reads nothing, which
            suits frequent small appends.
        max_samples: The most samples in a shard; by default any number.
        job: A name that makes the write resumable after a crash; see `resume_from` and
            docs/writing.md#jobs. It implies "append".
        auto_commit: Whether a job commits its full shards as they are stored, about once a second
            at most. Turn it off to call `commit()` with a cursor instead.
        storage_options: The endpoint, credentials and time-outs for a URL; see
            docs/object-stores.md#settings. By default they come from the environment.
        exist_ok: Means `mode="overwrite"`, where neither `mode` nor `job` is given.
        retry: How many times a shard whose upload failed is sent again, on top of the store's own
            retries.
        max_workers: How many shards may be on their way to the store at once; `write()` waits when
            that many are. Each is held in memory. By default 2 to 8, by the cores and `size_limit`.
        progress_bar: Reports each stored shard on standard error.
        evolve: Lets the columns grow for a new key, a None, a missing key or a wider number. No old
            shard is rewritten, and readers see None where one lacks a column. See
            docs/writing.md#columns-that-grow.
        piece_size: Only for zstd and lz4: the bytes that random access decompresses at a time. It
            is a power of two from "1kb" to "1mb", the default. A few times a sample's size suits
            random access; smaller pieces compress less well, and slow writing and epochs.

    Raises:
        AlreadyExists: The mode is "create", and `out` has a dataset.
        InvalidArgument: The columns are missing, or without `evolve` differ from the dataset's.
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
        """How many samples earlier runs of the job stored, which the producer must skip.

        A job that has stored samples must read this or `cursor` before it writes.
        """
        return self._writer.resume_from()

    @property
    def cursor(self) -> str | None:
        """What the job last gave to `commit()` or `finish()`, or None."""
        return self._writer.cursor()

    def commit(self, cursor: str | None = None) -> None:
        """Publishes all samples so far, atomically and durably. The writer stays open.

        Args:
            cursor: Any text that says where the producer stands, which a later run of the job reads
                as `cursor`. It needs a job with `auto_commit=False`.

        Raises:
            Conflict: Another writer's change, or a gc, rules the commit out. Nothing was published.
            UnknownOutcome: The commit may or may not have been published. `dataset_log()` tells,
                and a job needs only a rerun.
        """
        self._writer.commit(None if cursor is None else _arguments.text("cursor", cursor))

    def finish(self, cursor: str | None = None) -> None:
        """Commits, with `cursor` as for `commit()`, and closes. A second call does nothing."""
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
