"""A batch's column whose samples differ in size."""

from __future__ import annotations

import operator
from collections.abc import Iterator
from typing import Any, SupportsIndex

import numpy as np
from numpy.typing import NDArray

from . import _core
from .errors import InvalidArgument, OutOfRange


def position(index: SupportsIndex, size: int) -> int:
    """A sample's position, where a negative one counts from the end."""
    if isinstance(index, (bool, np.bool_)):
        raise InvalidArgument("a position cannot be a bool; for a mask use np.flatnonzero(mask)")
    at = operator.index(index)
    if not -size <= at < size:
        raise OutOfRange(f"there is no sample {at} in a batch of {size}")
    return at % size


def column_state(column: _core.BatchColumn) -> tuple[Any, ...]:
    """The arguments of BatchColumn.from_parts that make `column` again."""
    layout = column.offsets().tolist(), column.dims(), column.dim_offsets(), column.missing()
    return column.name, column.encoding, len(column), column.values(), *layout


def _unpickle(*state: Any) -> Ragged:
    return Ragged(_core.BatchColumn.from_parts(*state))


class Ragged:
    """A column of a `Batch` whose samples differ in size.

    It holds the values end to end: sample i is `values[offsets[i]:offsets[i + 1]]`. A column of
    arrays keeps its dtype. Any other holds its stored bytes as uint8, which indexing and
    `to_list()` decode. A sample that lacks the column has no values, and decodes as None.
    """

    __slots__ = ("_column",)

    def __init__(self, column: _core.BatchColumn) -> None:
        self._column = column

    @property
    def values(self) -> NDArray[Any]:
        """The values of all samples in one dimension, without a copy."""
        return self._column.values()

    @property
    def offsets(self) -> NDArray[np.int64]:
        """Where each sample begins in `values`, and where the last one ends."""
        return self._column.offsets()

    @property
    def lengths(self) -> NDArray[np.int64]:
        """The number of values in each sample."""
        return np.diff(self.offsets)

    @property
    def shapes(self) -> list[tuple[int, ...]]:
        """The shape of each sample."""
        return [tuple(self._column.shape(i)) for i in range(len(self))]

    @property
    def dtype(self) -> np.dtype[Any]:
        """The dtype of `values`."""
        return self.values.dtype

    @property
    def encoding(self) -> str:
        """The column's encoding, such as "str" or "ndarray:uint16"."""
        return self._column.encoding

    def __len__(self) -> int:
        """The number of samples."""
        return len(self._column)

    def __getitem__(self, index: SupportsIndex) -> Any:
        """The decoded value of the sample at `index`. A negative one counts from the end."""
        return self._column.item(position(index, len(self)))

    def __iter__(self) -> Iterator[Any]:
        return iter(self.to_list())

    def to_list(self) -> list[Any]:
        """Each sample's value, as iterating over the dataset gives it. Arrays are not copied."""
        return self._column.items()

    def _has_missing(self) -> bool:
        return any(self._column.missing() or ())

    def padded(self, value: float | None = None, length: int | None = None) -> NDArray[Any]:
        """A new array with a row for each sample, which is padded at its end.

        Args:
            value: The padding; by default 0. It must be given if a sample is null, whose whole row
                it fills.
            length: The length of a row; a longer sample is an error. By default that of the
                longest. Any further axis is as long as in the largest sample.
        """
        if value is None and self._has_missing():
            raise InvalidArgument(
                f"column {self._column.name!r} has nulls, which an array cannot show. Give "
                "padded() the value for them; batch.nulls(name) says where they are"
            )
        value = 0 if value is None else value
        if self.dtype.kind != "f":
            limits = np.iinfo(self.dtype)
            if not limits.min <= value <= limits.max or value != int(value):
                raise InvalidArgument(f"{self.dtype} cannot hold the padding value {value}")
        length = None if length is None else operator.index(length)
        return self._column.padded(self.dtype.type(value), length)

    def __reduce__(self) -> tuple[Any, ...]:
        return _unpickle, column_state(self._column)

    def __repr__(self) -> str:
        return f"<Ragged: {len(self)} samples of {self.encoding}>"
