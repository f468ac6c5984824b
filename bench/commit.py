"""The time of one commit on a local disk, by the number of shards."""

import json
import sys
import tempfile
import time
from collections.abc import Sequence
from pathlib import Path

import mdsio
from harness import mebibytes, print_table, seconds
from mdsio.distributed import DistributedWrite, PartWriter
from workloads import WORKLOADS

SHARDS_PER_TASK = 10
RUNS = 3
WORKLOAD = WORKLOADS["small"]


def _one_shard(write: DistributedWrite) -> str:
    with PartWriter(write.plan, 0) as part:
        part.write(WORKLOAD.make(1)[0])
        return part.finish()


def _receipts(write: DistributedWrite, folder: Path, shards: int) -> list[str]:
    """As from many tasks. The shards are copies of a small one: a commit reads none of them."""
    model = _one_shard(write)
    entry = json.loads(model)["shards"][0]
    data = (folder / entry["zip"]["basename"]).read_bytes()
    receipts = []
    for task in range(shards // SHARDS_PER_TASK):
        entries = []
        for number in range(task * SHARDS_PER_TASK, (task + 1) * SHARDS_PER_TASK):
            entries.append(json.loads(json.dumps(entry).replace(".00000.", f".{number:05}.")))
            (folder / entries[-1]["zip"]["basename"]).write_bytes(data)
        receipts.append(json.dumps({**json.loads(model), "partition": task, "shards": entries}))
    return receipts


def _measure(folder: Path, shards: int) -> list[str]:
    write = DistributedWrite(folder, columns=WORKLOAD.columns, compression="zstd")
    receipts = _receipts(write, folder, shards)
    start = time.perf_counter()
    write.commit(receipts, len(receipts))
    create = time.perf_counter() - start

    opens, appends = [], []
    for _ in range(RUNS):
        start = time.perf_counter()
        write = DistributedWrite(folder, mode="append")
        opens.append(time.perf_counter() - start)
        receipt = _one_shard(write)
        start = time.perf_counter()
        write.commit([receipt], 1)
        appends.append(time.perf_counter() - start)
    if mdsio.LocalDataset(folder).num_samples != shards + RUNS:
        raise RuntimeError("the dataset does not have the samples that were committed")
    size = (folder / "index.json").stat().st_size
    times = map(seconds, (create, min(opens), min(appends)))
    return [f"{shards:,}", mebibytes(size) if size > 2**21 else f"{size / 2**20:.1f}", *times]


def main(counts: Sequence[int] = (1000, 10_000, 100_000)) -> None:
    # Not the temporary folder, which is often memory and would make fsync free.
    with tempfile.TemporaryDirectory(dir=Path(__file__).parents[1] / "build") as folder:
        print_table(
            "One commit, in seconds, with fsync and a check that each new shard is there",
            ["shards", "index, MiB", "commit all", "open to append", "commit one more"],
            (_measure(Path(folder, str(count)), count) for count in counts),
        )


if __name__ == "__main__":
    main(*([list(map(int, sys.argv[1:]))] if sys.argv[1:] else []))
