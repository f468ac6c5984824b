"""Reads one shard in a local folder, with no index and no cache."""

import json
import operator
import os
import struct
from collections.abc import Mapping
from dataclasses import dataclass, fields
from functools import lru_cache
from typing import Any, TypeVar

from .... import _core
from ....errors import CorruptData, InvalidArgument, NotFound, OutOfRange
from ..base.reader import FileInfo, Reader

__all__ = ["MDSReader"]

_Self = TypeVar("_Self", bound="MDSReader")

_shard_columns = lru_cache(maxsize=64)(_core.ShardColumns)


@lru_cache(maxsize=2)
def _decompressed(folder: str, index: str, version: tuple[int, int]) -> list[bytes]:
    """The samples of the only shard of `index`. `version` tells a file from its replacement."""
    return _core.read_samples(folder, index)


def _read_in_place(path: str, number: int, samples: int) -> bytes:
    with open(path, "rb", buffering=0) as file:
        descriptor = file.fileno()
        size, table_end = os.fstat(descriptor).st_size, 4 * (samples + 2)
        if size < table_end or os.pread(descriptor, 4, 0) != struct.pack("<I", samples):
            raise CorruptData(f"{path}: the shard does not have the index's {samples} samples")
        begin, end = struct.unpack("<2I", os.pread(descriptor, 8, 4 * (number + 1)))
        if not table_end <= begin <= end <= size:
            raise CorruptData(f"{path}: sample {number} claims bytes {begin} to {end} of {size}")
        return os.pread(descriptor, end - begin, begin)


@dataclass
class MDSReader(Reader):
    """Reads the samples of one shard in a local folder, by their numbers within it.

    The fields are those of an entry of index.json, and the folder `dirname`/`split`. An
    uncompressed file is read a sample at a time, and its hashes are not checked. If there is only
    the compressed file, it is checked and decompressed whole; a process holds the last two. Pickles
    are opened without asking, so call `validate()` first for data that you do not trust.
    """

    dirname: str | None
    split: str
    column_encodings: list[str]
    column_names: list[str]
    column_sizes: list[int | None]
    compression: str | None
    hashes: list[str]
    raw_data: FileInfo
    samples: int
    size_limit: int | None
    zip_data: FileInfo | None

    def __post_init__(self) -> None:
        self.split = self.split or ""

    def __hash__(self) -> int:
        return hash((self.raw_data.basename, self.samples))

    @classmethod
    def from_json(
        cls: type[_Self], dirname: str, split: str | None, obj: Mapping[str, Any]
    ) -> _Self:
        """From an entry of index.json, which is copied."""
        if (obj.get("format"), obj.get("version")) != ("mds", 2):
            raise CorruptData(
                f"{dirname}: the shard has the format {obj.get('format')!r} and the version "
                f"{obj.get('version')!r}; only 'mds' 2 can be read"
            )

        def copy_of(name: str) -> Any:
            value = obj[name]
            if isinstance(value, Mapping):
                return FileInfo(value["basename"], value["bytes"], dict(value.get("hashes", {})))
            return list(value) if isinstance(value, list) else value

        try:
            entry = {field.name: copy_of(field.name) for field in fields(MDSReader)[2:]}
        except KeyError as error:
            raise CorruptData(f"{dirname}: the shard's entry has no {error}") from None
        return cls(dirname=dirname, split=split or "", **entry)

    def validate(self, allow_unsafe_types: bool) -> None:
        """Raises if a column holds pickles, unless they are allowed."""
        if not allow_unsafe_types:
            self._columns().refuse_pickles()

    def decode_sample(self, data: bytes) -> dict[str, Any]:
        return self._columns().decode(bytes(data))

    def get_item(self, idx: int) -> dict[str, Any]:
        data = self.get_sample_data(idx)
        try:
            return self.decode_sample(data)
        except CorruptData as error:
            path = os.path.join(self.dirname or "", self.split, self.raw_data.basename)
            raise CorruptData(f"{path}: sample {idx}: {error}") from None

    def get_sample_data(self, idx: int) -> bytes:
        number = operator.index(idx)
        if not 0 <= number < self.samples:
            raise OutOfRange(
                f"{self.raw_data.basename}: there is no sample {number} among {self.samples}"
            )
        return self._read(number)

    def _columns(self) -> _core.ShardColumns:
        return _shard_columns(
            tuple(self.column_names), tuple(self.column_encodings), tuple(self.column_sizes)
        )

    def _read(self, number: int) -> bytes:
        if self.dirname is None:
            raise InvalidArgument(f"{self.raw_data.basename}: the reader has no folder")
        folder = os.path.join(self.dirname, self.split)
        path = os.path.join(folder, self.raw_data.basename)
        try:
            if self.zip_data is None or os.path.exists(path):
                return _read_in_place(path, number, self.samples)
            path = os.path.join(folder, self.zip_data.basename)
            status = os.stat(path)
        except FileNotFoundError:
            raise NotFound(f"{path}: the shard is missing") from None
        return _decompressed(folder, self._index(), (status.st_ino, status.st_mtime_ns))[number]

    def _index(self) -> str:
        """An index.json with this shard alone."""
        entry = {field.name: getattr(self, field.name) for field in fields(MDSReader)[2:]}
        return json.dumps({"shards": [entry | {"format": "mds"}]}, default=vars)
