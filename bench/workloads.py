"""The four seeded datasets that every benchmark uses. All have an `id` and 64 MiB shards."""

import gzip
import random
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

Row = dict[str, Any]
SHARD_BYTES = 64 << 20
DICTIONARY = "/usr/share/dictd/gcide.dict.dz"  # Debian's dict-gcide


@dataclass(frozen=True)
class Workload:
    columns: dict[str, str]
    compression: str | None
    samples: int
    make: Callable[[int], list[Row]]

    def rows(self, share: float = 1.0) -> list[Row]:
        return self.make(int(self.samples * share))


def as_columns(rows: list[Row]) -> Row:
    """Arrow arrays of the text and bytes, and NumPy arrays of the rest."""
    import pyarrow

    columns = {name: [row[name] for row in rows] for name in rows[0]}
    return {
        name: pyarrow.array(values) if isinstance(values[0], str | bytes) else np.array(values)
        for name, values in columns.items()
    }


def _text(count: int) -> list[Row]:
    with gzip.open(DICTIONARY, "rt", errors="ignore") as file:
        prose = file.read()
    rng = random.Random(0)
    rows: list[Row] = []
    at = 0
    for i in range(count):
        size = rng.randint(200, 3800)
        at = at if at + size <= len(prose) else 0
        rows.append({"id": i, "text": prose[at : at + size]})
        at += size
    return rows


def _tokens(count: int) -> list[Row]:
    tokens = np.random.default_rng(0).integers(0, 50_257, (count, 2048), np.uint16)
    return [{"id": i, "tokens": tokens[i]} for i in range(count)]


def _small(count: int) -> list[Row]:
    rng = random.Random(0)
    return [
        {
            "id": i,
            "score": rng.randrange(1 << 20) / (1 << 20),  # Exact as a float32.
            "url": f"https://site{rng.randrange(10_000)}.example/page/{rng.getrandbits(40):x}",
        }
        for i in range(count)
    ]


def _blobs(count: int) -> list[Row]:
    rng = np.random.default_rng(0)
    sizes = rng.integers(50_000, 150_001, count)
    return [{"id": i, "blob": rng.bytes(int(size))} for i, size in enumerate(sizes)]


WORKLOADS = {
    "text": Workload({"id": "int", "text": "str"}, "zstd", 128_000, _text),
    "tokens": Workload({"id": "int", "tokens": "ndarray:uint16:2048"}, None, 64_000, _tokens),
    "small": Workload({"id": "int", "score": "float32", "url": "str"}, "zstd", 500_000, _small),
    "blobs": Workload({"id": "int", "blob": "bytes"}, None, 5_000, _blobs),
}
