"""The shards of a dataset, as code that was written for Mosaic looks at them."""

import operator
import os
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, overload

import numpy as np

from . import _core
from .base.format import FileInfo, MDSReader
from .base.spanner import Spanner
from .stream import Stream


class Shard(MDSReader):
    """Reads through its dataset, with the cache and the checks. A copy reads from `dirname`."""

    _fetch: Callable[[int], bytes] | None = None
    _allow_unsafe_types = False

    def decode_sample(self, data: bytes) -> dict[str, Any]:
        self.validate(self._allow_unsafe_types)
        return super().decode_sample(data)

    def _read(self, number: int) -> bytes:
        return self._fetch(number) if self._fetch else super()._read(number)

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_fetch": None}


class Shards(Sequence[Shard]):
    """Makes each Shard when it is asked for, since there can be a million."""

    def __init__(self, core: _core.Dataset, streams: list[Stream]) -> None:
        self._core = core
        self._streams = streams
        sizes = [np.frombuffer(core.shard_sizes(i), np.uint32) for i in range(len(streams))]
        self.samples = np.concatenate(sizes).astype(np.int64)
        self.per_stream = np.array([len(each) for each in sizes], np.int64)
        self.streams = np.repeat(np.arange(len(sizes), dtype=np.int64), self.per_stream)

    def __len__(self) -> int:
        return len(self.samples)

    @overload
    def __getitem__(self, at: int) -> Shard: ...
    @overload
    def __getitem__(self, at: slice) -> list[Shard]: ...
    def __getitem__(self, at: int | slice) -> Shard | list[Shard]:
        if isinstance(at, slice):
            return [self[i] for i in range(len(self))[at]]
        at = range(len(self))[at]
        number = int(self.streams[at])
        stream = self._streams[number]
        place = number, at - int(self.per_stream[:number].sum())
        entry = self._core.shard(*place)
        shard = Shard(
            dirname=stream.local and os.fspath(stream.local),
            split=stream.split,
            samples=int(self.samples[at]),
            column_names=[name for name, _, _ in entry["columns"]],
            column_encodings=[encoding for _, encoding, _ in entry["columns"]],
            column_sizes=[size for _, _, size in entry["columns"]],
            compression=entry["compression"] or None,
            hashes=entry["hashes"],
            size_limit=entry["size_limit"],
            raw_data=FileInfo(*entry["raw_data"]),
            zip_data=entry["zip_data"] and FileInfo(*entry["zip_data"]),
        )
        shard._fetch = partial(self._core.encoded_sample, *place)
        shard._allow_unsafe_types = entry["allow_unsafe_types"]
        return shard

    def spanner(self) -> Spanner:
        if all(stream.indices is None and not stream.view for stream in self._streams):
            return Spanner(self.samples)
        return _SubsetSpanner(self)


class _SubsetSpanner(Spanner):
    """For streams with `indices` or a view, which number their samples anew."""

    def __init__(self, shards: Shards) -> None:
        super().__init__(shards.samples)
        self._stored = Spanner(shards.samples)
        self._by_stream = Spanner([stream[-1] for stream in shards._core.streams()])
        self._starts = self.shard_bounds[shards.per_stream.cumsum() - shards.per_stream]
        self._core = shards._core
        self.num_samples = self._by_stream.num_samples

    def __getitem__(self, index: int) -> tuple[int, int]:
        stream, _ = self._by_stream[index]
        number = self._core.stored_number(operator.index(index))
        return self._stored[int(self._starts[stream]) + number]
