"""Finds the shard that holds a sample."""

import operator

import numpy as np
from numpy.typing import ArrayLike

from ..errors import OutOfRange

__all__ = ["Spanner"]


class Spanner:
    """`spanner[i]` is the number of sample i's shard, and the sample's number within it.

    Args:
        shard_sizes: The samples in each shard.
        span_size: Has no effect: a look-up is a binary search.
    """

    def __init__(self, shard_sizes: ArrayLike, span_size: int = 1024) -> None:
        self.shard_sizes = np.asarray(shard_sizes, np.int64)
        self.span_size = span_size
        self.shard_bounds = np.insert(self.shard_sizes.cumsum(), 0, 0)
        self.num_samples = int(self.shard_bounds[-1])

    def __getitem__(self, index: int) -> tuple[int, int]:
        number = operator.index(index)
        if not 0 <= number < self.num_samples:
            raise OutOfRange(f"there is no sample {number} among {self.num_samples}")
        shard = int(self.shard_bounds.searchsorted(number, "right")) - 1
        return shard, number - int(self.shard_bounds[shard])
