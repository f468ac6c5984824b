"""What a shard reader offers, apart from how it finds and decodes a sample."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from ...array import Array

__all__ = ["FileInfo", "JointReader", "Reader"]


@dataclass
class FileInfo:
    """One file of a shard as the index has it: its `basename`, `bytes` and `hashes`."""

    basename: str
    bytes: int
    hashes: dict[str, str]


class Reader(Array, ABC):
    """The samples of one shard, by their numbers within it."""

    samples: int
    raw_data: FileInfo
    zip_data: FileInfo | None

    @abstractmethod
    def get_sample_data(self, idx: int) -> bytes:
        """A sample as it is stored."""

    @abstractmethod
    def decode_sample(self, data: bytes) -> dict[str, Any]: ...

    def get_item(self, idx: int) -> dict[str, Any]:
        return self.decode_sample(self.get_sample_data(idx))

    @property
    def size(self) -> int:
        return self.samples

    def __len__(self) -> int:
        return self.samples

    def __iter__(self) -> Iterator[dict[str, Any]]:
        return map(self.__getitem__, range(self.samples))

    @property
    def file_pairs(self) -> list[tuple[FileInfo, FileInfo | None]]:
        return [(self.raw_data, self.zip_data)]

    def get_raw_size(self) -> int:
        return self.raw_data.bytes

    def get_zip_size(self) -> int | None:
        return self.zip_data.bytes if self.zip_data else None

    def get_max_size(self) -> int:
        """The bytes of both files."""
        return self.get_raw_size() + (self.get_zip_size() or 0)

    def get_persistent_size(self, keep_zip: bool) -> int:
        return self.get_max_size() if keep_zip else self.get_raw_size()


#: Mosaic's name for the readers whose shard is one file, as all of ours are.
JointReader = Reader
