"""Datasets of any nominal size: a few real shards, which a CountingServer serves under many names.

real = write_real(folder / "real", TOKENS)
data = repeat(real, folder / "large", 400 * 10**9)
with CountingServer(folder) as server:
    mdsio.StreamingDataset(remote=f"{server.url}/large")
"""

import json
from collections.abc import Iterator
from dataclasses import dataclass
from importlib import import_module
from pathlib import Path
from typing import Any

import numpy as np

REAL_SHARDS = 2
SHARD_BYTES = 64 << 20
COLUMNS = {"id": "int", "data": "bytes"}


@dataclass(frozen=True)
class Rows:
    size: int
    compression: str | None

    def make(self, count: int) -> Iterator[dict[str, Any]]:
        """Noise, or for a codec 32-bit tokens so unevenly frequent that zstd gets about 3×."""
        rng = np.random.default_rng(0)
        for number in range(count):
            if self.compression:
                data = (50_000 ** rng.random(self.size // 4) ** 3).astype(np.uint32).tobytes()
            else:
                data = rng.bytes(self.size)
            yield {"id": number, "data": data}


TOKENS = Rows(8192, "zstd")
BLOBS = Rows(100_000, None)


@dataclass(frozen=True)
class Nominal:
    folder: Path
    files: list[str]  # The shards, by the names in the index.
    samples: int
    raw_bytes: int
    stored_bytes: int  # Without the index and the block checksums.


def write_real(
    out: Path, rows: Rows, writer: str = "mdsio", shard_bytes: int = SHARD_BYTES
) -> Path:
    """Writes the real shards with "mdsio", "Mosaic" or "LitData". All get the same rows."""
    per_shard = (shard_bytes - 1024) // (rows.size + 32)  # Leaves room for each format's headers.
    samples = rows.make(REAL_SHARDS * per_shard)
    if writer == "LitData":
        cache = import_module("litdata.streaming").Cache(
            str(out), chunk_size=per_shard, compression=rows.compression
        )
        for sample in samples:
            cache[sample["id"]] = sample
        cache.done()
        cache.merge()
        return out
    with import_module({"mdsio": "mdsio", "Mosaic": "streaming"}[writer]).MDSWriter(
        out=str(out),
        columns=COLUMNS,
        compression=rows.compression,
        size_limit=per_shard * (rows.size + 16) + 1024,
        hashes=["xxh3_64"],
    ) as shards:
        for sample in samples:
            shards.write(sample)
    return out


def _copy_of_shard(entry: dict[str, Any], number: int) -> dict[str, Any]:
    """A cache knows a shard by its hashes, so each copy gets one more, which is not checked."""

    def renamed(file: dict[str, Any]) -> dict[str, Any]:
        hashes = file["hashes"] | {"md5": f"{number:032x}"}
        return file | {"basename": f"copy{number}-{file['basename']}", "hashes": hashes}

    return entry | {key: renamed(entry[key]) for key in ("raw_data", "zip_data") if entry[key]}


def repeat(real: Path, out: Path, size: int) -> Nominal:
    """Lists the shards of `real` in turn, until they hold `size` bytes before compression."""
    index = json.loads((real / "index.json").read_text())
    out.mkdir()
    for file in real.iterdir():
        if file.is_file() and file.name != "index.json":
            (out / file.name).symlink_to(file.absolute())

    is_litdata = "chunks" in index
    originals = index["chunks" if is_litdata else "shards"]
    entries, files = [], []
    samples = raw_bytes = stored_bytes = 0
    while raw_bytes < size:
        number = len(entries)
        entry = originals[number % len(originals)]
        if is_litdata:
            name, count, raw = entry["filename"], entry["chunk_size"], entry["chunk_bytes"]
            entries.append(entry | {"filename": f"copy{number}-{name}"})
        else:
            name = (entry["zip_data"] or entry["raw_data"])["basename"]
            count, raw = entry["samples"], entry["raw_data"]["bytes"]
            entries.append(_copy_of_shard(entry, number))
        files.append(f"copy{number}-{name}")
        samples += count
        raw_bytes += raw
        stored_bytes += (real / name).stat().st_size
    listed = index | {"chunks": entries} if is_litdata else {"version": 2, "shards": entries}
    (out / "index.json").write_text(json.dumps(listed))
    return Nominal(out, files, samples, raw_bytes, stored_bytes)
