"""Time and memory from a large index to the first shuffled batch, beside json.load of that index.

The index has 200,000 shards of 50,000 samples. The shards that the run can reach are links to one
real shard. Each measurement runs in a process of its own.
"""

import json
import os
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import mdsio
from harness import RUNS, apart, mebibytes, print_table, seconds
from mdsio import StreamingDataset
from trial import memory

SHARDS = 200_000
SHARD_SIZE = 50_000
BATCH = 32


def make_dataset(folder: Path, compression: str | None) -> None:
    columns = {"id": "int", "text": "str"}
    with mdsio.MDSWriter(out=folder / "one", columns=columns, compression=compression) as writer:
        for number in range(SHARD_SIZE):
            writer.write({"id": number, "text": f"sample {number}"})
    (entry,) = json.loads((folder / "one/index.json").read_text())["shards"]
    real = folder / "one" / (entry["zip_data"] or entry["raw_data"])["basename"]

    def renamed(file: dict[str, Any] | None, number: int) -> dict[str, Any] | None:
        return file and file | {"basename": file["basename"].replace("00000", f"{number:05}")}

    shards = [
        entry | {key: renamed(entry[key], number) for key in ("raw_data", "zip_data")}
        for number in range(SHARDS)
    ]
    (folder / "index.json").write_text(json.dumps({"shards": shards, "version": 2}))

    data = StreamingDataset(local=folder, shuffle=True, batch_size=10_000)
    start = data.state_dict(0)
    (folder / "checkpoint").write_text(json.dumps(data.state_dict(data.epoch_size * 9 // 10)))
    reached: set[int] = set()
    for origin in (0, data.epoch_size * 9 // 10):
        for offset in range(0, 3 * data.shuffle_block_size, data.shuffle_block_size // 2):
            data.load_state_dict(start | {"sample_in_epoch": origin + offset})
            reached |= {int(i) // SHARD_SIZE for i in next(data.batches(load=False)).indices}
    for number in reached:
        os.link(real, folder / real.name.replace("00000", f"{number:05}"))


def parse_index(folder: Path) -> object:
    with (folder / "index.json").open() as file:
        return json.load(file)


def first_batch(folder: Path, resume: bool = False) -> object:
    data = StreamingDataset(local=folder, shuffle=True, batch_size=BATCH)
    if resume:
        data.load_state_dict(json.loads((folder / "checkpoint").read_text()))
    samples = iter(data)
    batch = [next(samples) for _ in range(BATCH)]
    assert data.num_samples == SHARDS * SHARD_SIZE
    assert all(sample["text"] == f"sample {sample['id']}" for sample in batch)
    return samples


def resumed_batch(folder: Path) -> object:
    return first_batch(folder, resume=True)


def timed(job: Callable[[Path], object], folder: Path) -> tuple[float, int]:
    before, start = memory("VmRSS"), time.perf_counter()
    kept = job(folder)  # Freeing it is not part of the job.
    result = time.perf_counter() - start, memory("VmHWM") - before
    del kept
    return result


def rows() -> Iterator[list[object]]:
    jobs = {"json.load": parse_index, "from the start": first_batch, "from 90%": resumed_batch}
    for compression in (None, "zstd"):
        with tempfile.TemporaryDirectory() as name:
            folder = Path(name)
            apart(make_dataset, folder, compression)
            best = {
                label: min(apart(timed, job, folder) for _ in range(RUNS))
                for label, job in jobs.items()
            }
            index = f"{mebibytes((folder / 'index.json').stat().st_size)} MiB"
            for label, (took, peak) in best.items():
                ratio = f"{took / best['json.load'][0]:.2f}"
                yield [label, compression or "none", index, seconds(took), ratio, mebibytes(peak)]


def main() -> None:
    print_table(
        f"From an index of {SHARDS:,} shards and {SHARDS * SHARD_SIZE:,} samples to a first batch",
        ["Job           ", "Codec", "Index", "Seconds", "Of json.load", "MiB above the imports"],
        rows(),
    )


if __name__ == "__main__":
    main()
