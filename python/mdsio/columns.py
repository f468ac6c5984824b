"""Adding columns to stored samples, without rewriting a shard."""

import hashlib
import json
import warnings
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import lru_cache, partial
from types import CodeType
from typing import Any

from . import _arguments, _core
from ._arguments import Path, column_names
from ._write_batch import write_batch
from .batch import Batch
from .errors import InvalidArgument
from .records import Patterns, input_locations, reading_settings
from .writer import writer_settings

_Storage = Mapping[str, Any] | None
_Function = Callable[[Batch], Any]


def _describe_code(value: Any) -> Any:
    if isinstance(value, CodeType):
        return value.co_code, value.co_names, [_describe_code(item) for item in value.co_consts]
    # A set of text is in another order in each process.
    return sorted(map(repr, value)) if isinstance(value, frozenset) else value


def _name_of(function: Any) -> str:
    """The function's name and a hash of its own code. What it calls or captures does not count."""
    while isinstance(function, partial):
        function = function.func
    named = function if hasattr(function, "__name__") else type(function)
    code = getattr(function, "__code__", None) or getattr(type(function).__call__, "__code__", None)
    digest = hashlib.sha256(repr(_describe_code(code)).encode()).hexdigest()
    return f"{named.__name__.strip('<>')}-{digest[:8]}"


@lru_cache(maxsize=1)
def _open_plan(dataset: str, plan: str, storage: str, unsafe: bool) -> _core.ColumnJob:
    """A scheduler sends a copy of the job with each task, and the index is read only once."""
    return _core.ColumnJob.from_plan(dataset, plan, json.loads(storage), unsafe)


class ColumnJob:
    """The work of `add_columns()`, for any scheduler: `run()` each of `parts()`, then `commit()`.

    It can be pickled wherever its function can. A finished part is stored with the dataset, so any
    process may run any part, any number of times. See docs/columns.md#on-a-cluster.

    Args:
        dataset: The dataset's folder or URL.
        columns: The new columns with their encodings.
        function: Gives their values for a `Batch`, as for `add_columns()`.
        inputs: The columns that the function reads; by default all.
        job: Names the way that the values are made, as for `add_columns()`.
        batch_size: The most samples that the function gets at a time.
        compression: The codec of the new columns' shards, as for `MDSWriter`, or None.
        allow_unsafe_types: Allows `pkl` inputs, which can run any code.
        storage_options: The settings of a URL's store; see docs/object-stores.md#settings.

    Raises:
        AlreadyExists: One of the columns exists, and another job made it.
    """

    def __init__(
        self,
        dataset: Path,
        columns: Mapping[str, str],
        *,
        function: _Function,
        inputs: Sequence[str] | None = None,
        job: str | None = None,
        batch_size: int = 1000,
        compression: str | None = "zstd",
        allow_unsafe_types: bool = False,
        storage_options: _Storage = None,
    ) -> None:
        if not callable(function):
            raise InvalidArgument(f"function must be callable, not {function!r}")
        self._dataset = _arguments.absolute(_arguments.location("dataset", dataset))
        self._function = function
        self._unsafe = bool(allow_unsafe_types)
        self._settings = writer_settings(
            columns=columns, compression=compression, storage_options=storage_options
        )
        self._opened: _core.ColumnJob | None = _core.ColumnJob.start(
            self._dataset,
            self._settings,
            column_names(inputs),
            _name_of(function) if job is None else _arguments.name("job", job),
            _arguments.count("batch_size", batch_size),
            self._unsafe,
        )
        self._plan = self._opened.plan()

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_opened": None}

    @property
    def _native(self) -> _core.ColumnJob:
        if self._opened is None:
            storage = self._settings["storage"]
            if all(isinstance(value, str) for value in storage.values()):
                return _open_plan(self._dataset, self._plan, json.dumps(storage), self._unsafe)
            self._opened = _core.ColumnJob.from_plan(
                self._dataset, self._plan, storage, self._unsafe
            )
        return self._opened

    def parts(self) -> list[range]:
        """The samples that are not done yet, in parts of about a shard."""
        return [range(*part) for part in self._native.parts()]

    def run(self, part: range) -> None:
        """Calls the function for the batches of `part`, one of `parts()`, and stores the values."""
        if not isinstance(part, range) or part.step != 1 or part.start < 0 or not part:
            raise InvalidArgument(f"a part is a range of samples, as parts() gives, not {part!r}")
        writer = _core.ColumnPart(self._native, part.start, part.stop)
        try:
            while (native := writer.next()) is not None:
                self._write(writer, Batch._wrap(native))
        finally:
            writer.abort()

    def _write(self, writer: _core.ColumnPart, batch: Batch) -> None:
        try:
            write_batch(writer, self._settings["columns"], self._function(batch))
        except Exception as error:
            first, last = batch.indices[0], batch.indices[-1]
            if hasattr(error, "add_note"):
                error.add_note(f"In the batch of samples {first} to {last} of {self._dataset}.")
            raise

    def commit(self) -> dict[str, Any]:
        """Makes the columns visible in one commit, and returns the report of `add_columns()`.

        Raises:
            InvalidArgument: A part is not done.
            Conflict: Samples were deleted meanwhile.
        """
        return dict(json.loads(self._native.commit()))


def add_columns(
    dataset: Path,
    columns: Mapping[str, str],
    *,
    function: _Function,
    inputs: Sequence[str] | None = None,
    job: str | None = None,
    workers: int | None = None,
    batch_size: int = 1000,
    compression: str | None = "zstd",
    allow_unsafe_types: bool = False,
    storage_options: _Storage = None,
) -> dict[str, Any]:
    """Computes columns for the samples that lack them, without rewriting a shard.

    They appear in one commit at the end. After an error or a crash, the same call goes on from the
    parts that were finished. After an append, it fills in the new samples. See docs/columns.md.

    Args:
        dataset: The dataset's folder or URL.
        columns: The new columns with their encodings, such as `{"tokens": "ndarray:uint16"}`.
        function: Takes a `Batch`, and gives a value of each column for each of its samples: a dict
            of arrays or lists, or anything else that `MDSWriter.write_batch()` takes.
        inputs: The columns that the function reads; by default all.
        job: Names the way that the values are made. Only a call with the same name resumes this one
            or extends its columns. By default it is a hash of the function's own code, which
            changes with the version of Python, but not with what the function calls or captures.
        workers: How many processes are forked; by default one for each core. With 1 the function
            runs in this process, as a model on a GPU needs.
        batch_size: The most samples that the function gets at a time.
        compression: The codec of the new columns' shards, as for `MDSWriter`, or None.
        allow_unsafe_types: Allows `pkl` inputs, which can run any code.
        storage_options: The settings of a URL's store; see docs/object-stores.md#settings.

    Returns:
        The "columns", how many "samples" got their values, and the new "revision".

    Raises:
        AlreadyExists: One of the columns exists, and another job made it.
        Conflict: Samples were deleted meanwhile.
    """
    from ._forked import run_parts  # Importing multiprocessing is slow.

    work = ColumnJob(
        dataset,
        columns,
        function=function,
        inputs=inputs,
        job=job,
        batch_size=batch_size,
        compression=compression,
        allow_unsafe_types=allow_unsafe_types,
        storage_options=storage_options,
    )
    count = _core.default_threads() if workers is None else _arguments.count("workers", workers)
    parts = work.parts()
    begin, end = work._native.samples()
    if (done := end - begin - sum(map(len, parts))) and job is None:
        warnings.warn(
            f"going on from an earlier call, which has done {done:,} of {end - begin:,} samples. "
            "If the function now gives other values, pass a new name as job= to begin anew",
            stacklevel=2,
        )
    run_parts(work.run, parts, count)
    return work.commit()


def add_columns_from_files(
    dataset: Path,
    inputs: Path | Iterable[Path],
    *,
    on: str | None = None,
    revision: int | str | None = None,
    columns: Mapping[str, str] | Sequence[str] | None = None,
    compression: str | None = "zstd",
    format: str = "auto",
    include: Patterns | None = None,
    exclude: Patterns | None = None,
    field: str | None = None,
    csv: Mapping[str, Any] | None = None,
    storage_options: _Storage = None,
    input_storage_options: _Storage = None,
) -> dict[str, Any]:
    """Adds columns whose values are in files, as `mds add-columns` does.

    They appear in one commit, and no shard is rewritten. See docs/columns.md#from-files.

    Args:
        dataset: The dataset's folder or URL.
        inputs: One or more files, folders or URLs, in any format that `ingest()` reads. They pass
            through `$TMPDIR`, uncompressed.
        on: The column that joins the rows to the samples, in any order. Each sample needs exactly
            one row. Without it, row i is for sample i.
        revision: The number or the tag of the revision that the rows were made for. It is an error
            if the samples have had other numbers since.
        columns: The keys to add, as a dict with their encodings or as a list. By default all but
            `on`, with inferred encodings.
        compression: The codec of the new columns' shards, as for `MDSWriter`, or None.
        format: The inputs' format, as for `ingest()`.
        include: Patterns for the files to take from folders, as for `ingest()`.
        exclude: Patterns for the files to pass over.
        field: The key of a JSON document whose list holds the rows.
        csv: How CSV is written, as for `ingest()`.
        storage_options: The settings of the dataset's store; see docs/object-stores.md#settings.
        input_storage_options: The same for inputs that are URLs, as for `ingest()`.

    Returns:
        The "columns", how many "samples" got their values, the "unused_rows" that no sample needed,
        and the new "revision".

    Raises:
        InvalidArgument: The rows do not match the samples. Nothing was added.
    """
    if isinstance(columns, list | tuple):
        columns = dict.fromkeys(columns, "")
    report = _core.add_columns_from_files(
        _arguments.location("dataset", dataset),
        input_locations(inputs),
        writer_settings(columns=columns, compression=compression, storage_options=storage_options),
        reading_settings(format, include, exclude, field, csv, input_storage_options),
        None if on is None else _arguments.name("on", on),
        _arguments.revision(revision),
    )
    return dict(json.loads(report))


def remove_columns(
    dataset: Path, columns: Sequence[str], *, storage_options: _Storage = None
) -> None:
    """Removes added columns, and leaves their files for `collect_garbage()`.

    Args:
        dataset: The dataset's folder or URL.
        columns: Their names. Those that were added together can only go together.
        storage_options: The settings of a URL's store; see docs/object-stores.md#settings.
    """
    location = _arguments.location("dataset", dataset)
    _core.remove_columns(location, column_names(columns), _arguments.storage(storage_options))
