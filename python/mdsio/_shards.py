"""The shards of a dataset, as code that was written for Mosaic looks at them."""

import os
from collections.abc import Sequence
from dataclasses import dataclass
from typing import overload

import numpy as np

from . import _core
from .stream import Stream


@dataclass(frozen=True)
class FileInfo:
    basename: str
    bytes: int
    hashes: dict[str, str]


@dataclass(frozen=True)
class Shard:
    """An entry of index.json."""

    dirname: str | None
    split: str
    samples: int
    column_names: list[str]
    column_encodings: list[str]
    column_sizes: list[int | None]
    compression: str | None
    hashes: list[str]
    size_limit: int | None
    raw_data: FileInfo
    zip_data: FileInfo | None

    @property
    def file_pairs(self) -> list[tuple[FileInfo, FileInfo | None]]:
        return [(self.raw_data, self.zip_data)]

    @property
    def size(self) -> int:
        return self.samples

    def __len__(self) -> int:
        return self.samples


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
        entry = self._core.shard(number, at - int(self.per_stream[:number].sum()))
        return Shard(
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
