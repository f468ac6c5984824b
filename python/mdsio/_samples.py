"""Random access, which StreamingDataset and LocalDataset share."""

import operator
from collections.abc import Callable, Iterable, Sequence
from multiprocessing.context import get_spawning_popen
from typing import Any, Generic, TypeVar

import numpy as np
from numpy.typing import NDArray

from . import _core, _registry
from ._handle import Handle
from ._shards import Shards
from .base.spanner import Spanner
from .batch import Batch
from .errors import InvalidArgument, OutOfRange
from .stream import sample_numbers

_Value = TypeVar("_Value")


class derived(Generic[_Value]):
    """An attribute that follows the open dataset, and is worked out once for each of its states.

    Unlike a property it can be assigned to, which subclasses of Mosaic's dataset do.
    """

    def __init__(self, compute: Callable[[Any], _Value]) -> None:
        self._compute = compute
        self.__doc__ = compute.__doc__

    def __get__(self, samples: "Samples | None", owner: Any = None) -> _Value:
        if samples is None:
            return self  # type: ignore[return-value]
        known = samples._handle.derived()
        if self not in known:
            known[self] = self._compute(samples)
        value: _Value = known[self]
        return value


class Samples:
    _handle: Handle
    #: While a subclass's __getitem__ runs for an iteration: that iteration, which has the sample.
    _iteration: _core.SampleIterator | None = None

    @derived
    def num_samples(self) -> int:
        """The number of samples in all streams, whatever their weights."""
        return self._handle.core.size()

    @property
    def size(self) -> int:
        """The same as `num_samples`."""
        return self.num_samples

    @derived
    def shards(self) -> Shards:
        """The shards of all streams, as a sequence of `MDSReader` that read through the cache."""
        return Shards(self._handle.core, self._handle.streams)

    @derived
    def num_shards(self) -> int:
        """The number of shards in all streams."""
        return len(self.shards)

    @derived
    def samples_per_shard(self) -> NDArray[np.int64]:
        """The number of stored samples in each shard."""
        return self.shards.samples

    @derived
    def spanner(self) -> Spanner:
        """`spanner[i]` is the number of sample i's shard, and the sample's number within it."""
        return self.shards.spanner()

    def __getstate__(self) -> dict[str, Any]:
        # Without the user's encodings, a spawned worker would give bytes where its parent decodes.
        if _registry.registered and get_spawning_popen() is not None:
            return vars(self) | {"_registry_transfer": _registry.Transfer()}
        return vars(self).copy()

    def get_item(self, sample_id: int, retry: int = 7) -> Any:
        """One sample, as a dict. Subclasses override this or `__getitem__` to transform samples.

        Args:
            sample_id: The sample's number, from 0.
            retry: Has no effect: the stream's `download_retry` decides.

        Raises:
            OutOfRange: There is no such sample.
        """
        number = operator.index(sample_id)
        if not 0 <= number < 2**64:
            raise OutOfRange(f"there is no sample {number} in a dataset of {self.size} samples")
        return (self._iteration or self._handle.core).get(number)

    def __getitem__(self, at: Any) -> Any:
        """A sample as a dict, or a list of them.

        Args:
            at: The sample's number, or a slice, a list or an array of numbers. A negative one
                counts from the end.

        Raises:
            OutOfRange: There is no such sample.
        """
        if isinstance(at, int | np.integer):
            return self.get_item(int(at) + self.size if at < 0 and at >= -self.size else int(at))
        if isinstance(at, slice):
            numbers = range(self.size)[at]
            if self._overrides("get_item"):
                return [self.get_item(number) for number in numbers]
            return self.take(numbers)
        if hasattr(at, "tolist"):
            at = at.tolist()
            if isinstance(at, int):
                return Samples.__getitem__(self, at)
        if not isinstance(at, list | range):
            raise InvalidArgument(f"samples cannot be looked up by a {type(at).__name__}")
        if self._transforms() or not all(type(each) is int for each in at):
            return [self[each] for each in at]
        return self.take(at)

    def take(self, indices: Iterable[int]) -> list[dict[str, Any]]:
        """Many samples as dicts, fetched and decompressed in parallel.

        They are as stored: a subclass's `__getitem__` is not called.

        Args:
            indices: Their numbers, in the order wanted. A negative one counts from the end.

        Raises:
            OutOfRange: There is no such sample.
        """
        core = self._handle.core
        return core.take(sample_numbers("indices", indices, core.size()))

    def take_batch(self, indices: Iterable[int]) -> Batch:
        """Like `take()`, but gives the samples at `indices` as a `Batch`, which is quicker."""
        core = self._handle.core
        return Batch._wrap(core.take_batch(sample_numbers("indices", indices, core.size())))

    def __getitems__(self, indices: Sequence[int]) -> list[Any]:
        """The samples at `indices`. It lets a DataLoader with a sampler fetch a batch at once."""
        return [self[index] for index in indices] if self._transforms() else self.take(indices)

    def stored_number(self, index: int) -> int:
        """The number that sample `index` has in its stored dataset, as `delete_samples()` takes it.

        The two differ in a view, a subset or a mix.
        """
        return self._handle.core.stored_number(int(sample_numbers("index", [index], self.size)[0]))

    def __arrow_c_stream__(self, requested_schema: object = None) -> object:
        """All samples in their stored order, untransformed, for DuckDB, Polars or pandas.

        `requested_schema` is ignored.
        """
        return self._handle.core.scan().stream()

    def load(self, batch: Batch) -> Batch:
        """Reads the samples that a batch only names.

        Args:
            batch: From `batches(load=False)`, `documents()` or `Batch(indices)`. It may have been
                made in another process, for the same dataset.

        Returns:
            A batch with the dataset's columns, and with the tags and added columns of `batch`.
        """
        return Batch._wrap(self._handle.core.load(batch._native))

    def _overrides(self, name: str) -> bool:
        return getattr(getattr(self, name), "__func__", None) is not getattr(Samples, name)

    def _transforms(self) -> bool:
        return self._overrides("__getitem__") or self._overrides("get_item")
