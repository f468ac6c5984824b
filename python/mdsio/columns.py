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
    process may run any part, any number of times. Takes the arguments of `add_columns()`.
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
        """Calls the function for the batches of one part, and stores what it gives."""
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
        """Makes the columns visible, in one commit. Raises if a part is not done."""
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
    """Computes columns for the samples that lack them, and adds them in one commit.

    After an error or a crash, the same call goes on from the parts that were finished. After an
    append, it fills in the new samples.

    Args:
        columns: The new columns with their encodings.
        function: Takes a `Batch`, and gives a value of each column for each of its samples: a dict
            of arrays or lists, or anything else that `MDSWriter.write_batch()` takes.
        inputs: The columns that the function reads; by default all.
        job: Names the way that the values are made. Only a call with the same name resumes this one
            or extends its columns. By default it follows from the function's own code.
        workers: Forked processes; by default one for each core. With 1 the function runs in this
            process, as a model on a GPU needs.
        batch_size: The most samples in a batch.
        allow_unsafe_types: Allows pickled inputs, which can run any code.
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
    """Adds the columns of files, as `mds add-columns` does. They are read as `ingest()` reads them.

    Args:
        on: The column that joins the rows to the samples. Without it, row i is for sample i.
        revision: Fails if the samples have had other numbers since this revision or tag.
        columns: The keys to add, with their encodings or as a list. By default all, inferred.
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
    """Removes added columns. Those that were added together can only go together."""
    location = _arguments.location("dataset", dataset)
    _core.remove_columns(location, column_names(columns), _arguments.storage(storage_options))
