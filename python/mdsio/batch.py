"""Samples gathered column by column, and what trainers do to them."""

from __future__ import annotations

import operator
from collections.abc import Iterable, Iterator, Mapping
from typing import Any, SupportsIndex, overload

import numpy as np
from numpy.typing import NDArray

from . import _core
from .errors import InvalidArgument
from .ragged import Ragged, column_state, position

Tag = bool | int | float | str


def _plain_tags(tags: Mapping[str, Any]) -> dict[str, Tag]:
    plain = {name: tag.item() if isinstance(tag, np.generic) else tag for name, tag in tags.items()}
    for name, tag in plain.items():
        if not isinstance(name, str) or not isinstance(tag, Tag):
            raise InvalidArgument(
                f"tag {name!r} is a {type(tag).__name__}; a tag has a str for its name, "
                "and is a bool, int, float or str"
            )
        if isinstance(tag, int) and not -(2**63) <= tag < 2**63:
            raise InvalidArgument(f"tag {name!r} does not fit in 64 bits")
    return plain


def _list_encoding(values: list[Any]) -> str | None:
    """The encoding of a list that makes a ragged column."""
    for kind, encoding in ((str, "str"), (bytes, "bytes")):
        if values and any(isinstance(value, kind) for value in values):
            return encoding
    if values and all(np.ndim(value) > 0 for value in values):
        dtypes = {np.asarray(value).dtype.name for value in values if np.size(value)}
        if len(dtypes) > 1:
            raise InvalidArgument(f"its arrays differ in dtype: {', '.join(sorted(dtypes))}")
        return f"ndarray:{dtypes.pop() if dtypes else np.asarray(values[0]).dtype.name}"
    return None


def _make_column(name: str, values: Any) -> _core.BatchColumn:
    if isinstance(values, Ragged):
        return values._column.renamed(name)
    if isinstance(values, list | tuple) and (encoding := _list_encoding(list(values))):
        if encoding.startswith("ndarray"):
            values = [np.asarray(value, encoding.partition(":")[2]) for value in values]
        return _core.BatchColumn.from_list(name, encoding, list(values))
    array = np.asarray(values)
    if array.ndim == 0 or array.dtype.kind not in "iuf":
        raise InvalidArgument(
            "it must be an array of integers or floats with a row for each sample, a Ragged, "
            f"or a list of str, bytes or arrays; this is {array.dtype} of shape {array.shape}"
        )
    array = np.ascontiguousarray(array, array.dtype.newbyteorder("="))
    shape = ",".join(map(str, array.shape[1:]))
    encoding = f"ndarray:{array.dtype.name}:{shape}" if shape else array.dtype.name
    return _core.BatchColumn.from_parts(name, encoding, len(array), array, [], [], [])


def _unpickle(
    indices: list[int],
    streams: list[int],
    is_ready: bool,
    states: list[tuple[Any, ...]],
    tags: dict[str, Tag],
    sample_tags: list[dict[str, Tag]],
) -> Batch:
    native = _core.Batch(indices, streams, []) if is_ready else _core.Batch(indices, streams)
    columns = [_core.BatchColumn.from_parts(*state) for state in states]
    return Batch._wrap(native.add_columns(columns).with_tags(tags, sample_tags))


class Batch:
    """Samples held column by column, as `batches()` and `take_batch()` give them.

    An operation returns a new batch, with the indices, streams and tags of its samples. Arrays are
    not copies: they share their memory with the batch and its slices, never with the dataset. A
    batch can be pickled. See docs/batches.md.

    The constructor makes a batch that only names its samples, for a dataset's `load()` to fill.

    Args:
        indices: The samples' numbers in the dataset.
        streams: The number of each one's stream; by default 0.
    """

    __slots__ = ("_core_batch", "_sample_tags", "_tags")
    _core_batch: _core.Batch
    # These are made at first use, and from then on overrule the core batch's.
    _tags: dict[str, Tag] | None
    _sample_tags: tuple[dict[str, Tag], ...] | None

    def __init__(self, indices: Iterable[int], streams: Iterable[int] | None = None) -> None:
        numbers = [operator.index(index) for index in indices]
        of_streams = [0] * len(numbers) if streams is None else list(map(operator.index, streams))
        if min(numbers + of_streams, default=0) < 0:
            raise InvalidArgument("the indices and streams of a batch cannot be negative")
        self._core_batch = _core.Batch(numbers, of_streams)
        self._tags = self._sample_tags = None

    @classmethod
    def _wrap(cls, native: _core.Batch) -> Batch:
        batch = cls.__new__(cls)
        batch._core_batch = native
        batch._tags = batch._sample_tags = None
        return batch

    @property
    def _native(self) -> _core.Batch:
        """The core batch, with the tags as they are now."""
        if self._tags is None and self._sample_tags is None:
            return self._core_batch
        of_samples = [_plain_tags(tags) for tags in self._sample_tags or ()]
        return self._core_batch.with_tags(_plain_tags(self.tags), of_samples)

    def __len__(self) -> int:
        """The number of samples."""
        return len(self._core_batch)

    @property
    def is_ready(self) -> bool:
        """Whether the dataset's columns are loaded."""
        return self._core_batch.is_ready

    @property
    def indices(self) -> NDArray[np.int64]:
        """Each sample's number in the dataset."""
        return self._core_batch.indices()

    @property
    def streams(self) -> NDArray[np.int32]:
        """The number of each sample's stream."""
        return self._core_batch.streams()

    @property
    def columns(self) -> list[str]:
        """The names of the columns."""
        return self._core_batch.names()

    @property
    def dtypes(self) -> dict[str, np.dtype[Any]]:
        """Each column's dtype: uint8 for one that holds neither numbers nor arrays."""
        return {name: self._column(name).values().dtype for name in self.columns}

    @property
    def cu_seqlens(self) -> NDArray[np.int32]:
        """For packed rows laid end to end: where each segment begins, and where the last one ends.

        A row's padding is a segment too.
        """
        return np.array(self._core_batch.cu_seqlens(), np.int32)

    def shapes(self, name: str) -> list[tuple[int, ...]]:
        """Each sample's shape in column `name`: () for a number, (length,) for text or bytes."""
        return Ragged(self._column(name)).shapes

    def nulls(self, name: str) -> NDArray[np.bool_]:
        """For each sample, whether it lacks the column `name` or has JSON's null in it."""
        return self._column(name).nulls()

    @property
    def tags(self) -> dict[str, Tag]:
        """Your own notes on the whole batch. Edit them in place; every operation keeps them."""
        if self._tags is None:
            self._tags = self._core_batch.tags()
        return self._tags

    @property
    def sample_tags(self) -> tuple[dict[str, Tag], ...]:
        """A dict of such notes for each sample."""
        if self._sample_tags is None:
            self._sample_tags = tuple(map(self._core_batch.sample_tags, range(len(self))))
        return self._sample_tags

    def _column(self, name: str) -> _core.BatchColumn:
        try:
            return self._core_batch.column(name)
        except InvalidArgument as error:
            raise KeyError(str(error)) from None

    def __contains__(self, name: object) -> bool:
        """Whether the batch has the column `name`."""
        return isinstance(name, str) and self._core_batch.contains(name)

    @overload
    def __getitem__(self, key: str) -> Any: ...
    @overload
    def __getitem__(self, key: SupportsIndex) -> dict[str, Any]: ...
    @overload
    def __getitem__(self, key: slice) -> Batch: ...
    def __getitem__(self, key: str | SupportsIndex | slice) -> Any:
        """A column, a sample or a part of the batch.

        Args:
            key: A name gives that column: a NumPy array if its values have a fixed size and no
                shard lacks it, else a `Ragged`. A position gives one sample as a dict, and a slice
                gives a batch.

        Raises:
            KeyError: There is no such column.
            OutOfRange: There is no such position.
        """
        if isinstance(key, str):
            column = self._column(key)
            return Ragged(column) if column.is_ragged else column.values()
        if isinstance(key, slice):
            span = range(len(self))[key]
            if span.step != 1:
                return self.select_samples(span)
            return Batch._wrap(self._native.slice(span.start, span.start + len(span)))
        at = position(key, len(self))
        return {name: self._column(name).item(at) for name in self.columns}

    def __iter__(self) -> Iterator[dict[str, Any]]:
        """The samples, as dicts."""
        return (self[i] for i in range(len(self)))

    def to_dict(self) -> dict[str, Any]:
        """Every column by its name."""
        return {name: self[name] for name in self.columns}

    def _positions(self, positions: Iterable[SupportsIndex]) -> list[int]:
        size = len(self)
        return [position(index, size) for index in positions]

    def select_samples(self, positions: Iterable[SupportsIndex]) -> Batch:
        """The samples at `positions` in this batch, which may repeat."""
        return Batch._wrap(self._native.select_samples(self._positions(positions)))

    def select_columns(self, names: str | Iterable[str]) -> Batch:
        """A batch with only the columns `names`, or with one. An unknown name is an error."""
        return Batch._wrap(
            self._native.select_columns([names] if isinstance(names, str) else list(names))
        )

    def select_keys(self, column: str, keys: Iterable[Any]) -> Batch:
        """The samples that have `keys` in `column`, in the order of the keys.

        It is an error if a key is given twice, or if not exactly one sample has it.
        """
        if isinstance(keys, str | bytes):
            raise InvalidArgument(f"keys must be a list, such as [{keys!r}]")
        return Batch._wrap(self._native.select_keys(column, list(keys)))

    def reorder(self, permutation: Iterable[SupportsIndex]) -> Batch:
        """The samples in the order of `permutation`, which names each position exactly once."""
        return Batch._wrap(self._native.reorder(self._positions(permutation)))

    def chunk(self, count: int) -> list[Batch]:
        """`count` slices whose sizes differ by at most one. An empty one is an error."""
        if count < 0:
            raise InvalidArgument(f"a batch cannot be cut into {count} chunks")
        return list(map(Batch._wrap, self._native.chunk(count)))

    def chunk_by_stream(self) -> list[Batch]:
        """One batch for each stream that has samples here, by rising stream number."""
        return list(map(Batch._wrap, self._native.chunk_by_stream()))

    @staticmethod
    def concat(batches: Iterable[Batch]) -> Batch:
        """The samples of all `batches`, one batch after the other.

        They need equal columns and dtypes, and no tag may have two values. Arrays of different
        shapes become ragged.
        """
        return Batch._wrap(_core.Batch.concat([batch._native for batch in batches]))

    def union(self, other: Batch) -> Batch:
        """The columns and tags of this batch and of `other`, which holds the same samples.

        A column or a tag that both have must be equal.
        """
        return Batch._wrap(self._native.union(other._native))

    def add_columns(self, columns: Mapping[str, Any]) -> Batch:
        """This batch with more columns.

        Args:
            columns: The values for each new name. An array with a row for each sample gives a
                column of fixed size. A `Ragged`, or a list of str, bytes or arrays, gives a ragged
                one.
        """
        made = []
        for name, values in columns.items():
            try:
                made.append(_make_column(name, values))
            except InvalidArgument as error:
                raise type(error)(f"cannot add column {name!r}: {error}") from None
        return Batch._wrap(self._native.add_columns(made))

    def __reduce__(self) -> tuple[Any, ...]:
        native = self._native
        of_samples = [native.sample_tags(i) for i in range(len(self))]
        return _unpickle, (
            self.indices.tolist(),
            self.streams.tolist(),
            self.is_ready,
            [column_state(native.column(name)) for name in self.columns],
            native.tags(),
            of_samples if any(of_samples) else [],
        )

    def __repr__(self) -> str:
        state = "" if self.is_ready else ", not loaded"
        return f"<Batch: {len(self)} samples, columns {self.columns}{state}>"
