"""Indexing by a number, a slice, a list or an array, for a class that can get one item."""

from typing import Any

import numpy as np

from ..errors import InvalidArgument

__all__ = ["Array"]


class Array:
    """Indexing by numbers, slices, lists and arrays, for a class with `size` and `get_item()`."""

    @property
    def size(self) -> int:
        raise NotImplementedError

    def get_item(self, idx: int) -> Any:
        raise NotImplementedError

    def __getitem__(self, at: Any) -> Any:
        if isinstance(at, int | np.integer):
            number = int(at)
            return self.get_item(number + self.size if -self.size <= number < 0 else number)
        if isinstance(at, slice):
            return [self.get_item(number) for number in range(self.size)[at]]
        if isinstance(at, list | np.ndarray):
            return [self[each] for each in at]
        raise InvalidArgument(f"items cannot be looked up by a {type(at).__name__}")
