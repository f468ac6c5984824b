"""Making a view and adding a column, beside Mosaic; and opening a view of 10 billion samples."""

import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
import streaming

import mdsio
from harness import RUNS, apart, mebibytes, print_table, seconds, write_links
from mdsio import StreamingDataset
from trial import memory

ROWS, MOSAICS_ROWS = 10_000_000, 50_000
COLUMNS = {"id": "int", "score": "float64", "text": "str"}
SHARDS, SHARD_SIZE, BATCH = 200_000, 50_000, 32


def write_rows(folder: Path, count: int) -> None:
    rng = np.random.default_rng(0)
    with mdsio.MDSWriter(out=folder, columns=COLUMNS, compression="zstd") as writer:
        for first in range(0, count, 100_000):
            ids = np.arange(first, min(first + 100_000, count))
            texts = [f"a short text, number {i}" for i in ids % 7_500_000]
            writer.write_batch({"id": ids, "score": rng.random(len(ids)), "text": texts})


def best_time(work: Callable[[], object]) -> float:
    def once() -> float:
        start = time.perf_counter()
        work()
        return time.perf_counter() - start

    return min(once() for _ in range(RUNS))


def making(folder: Path) -> Iterator[list[object]]:
    """Mosaic has neither, so it loops over the samples, and writes them all again for a column."""
    data, small = folder / "rows", folder / "few"
    write_rows(data, ROWS)
    write_rows(small, MOSAICS_ROWS)
    theirs = streaming.StreamingDataset(local=str(small), batch_size=1024)

    def filter_in_mosaic() -> list[int]:
        return [i for i, sample in enumerate(theirs) if sample["score"] > 0.8]

    def dedup_in_mosaic() -> dict[str, int]:
        return {sample["text"]: i for i, sample in enumerate(theirs)}

    def rewrite_in_mosaic() -> None:
        options: Any = {"columns": COLUMNS | {"twice": "int"}, "compression": "zstd"}
        with streaming.MDSWriter(out=str(folder / "copy"), exist_ok=True, **options) as writer:
            for sample in theirs:
                writer.write(sample | {"twice": 2 * sample["id"]})

    def view(**definition: Any) -> Callable[[], object]:
        return lambda: mdsio.make_view(data, "v", replace=True, **definition)

    def add_column() -> None:
        mdsio.add_columns(
            data, {"twice": "int"}, inputs=["id"], function=lambda rows: {"twice": 2 * rows["id"]}
        )
        mdsio.remove_columns(data, ["twice"])

    jobs: dict[str, tuple[Callable[[], object], Callable[[], object]]] = {
        "view: score > 0.8": (view(where="score > 0.8"), filter_in_mosaic),
        "view: bucket(id) < 0.01": (view(where="bucket(id) < 0.01"), filter_in_mosaic),
        "view: unique text": (view(unique="text"), dedup_in_mosaic),
        "add a column": (add_column, rewrite_in_mosaic),
    }
    for label, (ours, mosaics) in jobs.items():
        rate, their_rate = ROWS / best_time(ours), MOSAICS_ROWS / best_time(mosaics)
        yield [label, f"{rate / 1e6:.1f}", f"{their_rate / 1e6:.3f}", f"{rate / their_rate:.0f}×"]


def write_nominal(folder: Path) -> None:
    """Every shard is a link to one real one. The view keeps a half of each."""
    write_rows(folder / "one", SHARD_SIZE)
    write_links(folder, SHARDS)
    firsts = range(0, SHARDS * SHARD_SIZE, SHARD_SIZE)
    mdsio.make_view(folder, "half", indices=[range(i, i + SHARD_SIZE // 2) for i in firsts])


def time_opening(folder: Path, view: str | None) -> tuple[float, int, float, int]:
    before, start = memory("VmRSS"), time.perf_counter()
    data = StreamingDataset(local=folder, view=view, shuffle=True, batch_size=BATCH)
    opened = time.perf_counter() - start, memory("VmHWM") - before
    batch = next(data.batches())
    assert len(batch) == BATCH
    assert not view or batch["id"].max() < SHARD_SIZE // 2
    return *opened, time.perf_counter() - start, memory("VmHWM") - before


def opening(folder: Path) -> Iterator[list[object]]:
    apart(write_nominal, folder)
    whole, half = (
        min(apart(time_opening, folder, view) for _ in range(RUNS)) for view in (None, "half")
    )
    for at, label in enumerate(["Open", "First shuffled batch"]):
        (took, peak), (view_took, view_peak) = whole[2 * at :][:2], half[2 * at :][:2]
        yield [
            label,
            *(seconds(took), seconds(view_took), f"{view_took / took:.2f}"),
            *(mebibytes(peak), mebibytes(view_peak), f"{view_peak / peak:.2f}"),
        ]


def main() -> None:
    with tempfile.TemporaryDirectory() as name:
        print_table(
            f"Millions of rows a second, over {ROWS:,} small rows ({MOSAICS_ROWS:,} for Mosaic)",
            ["Job                    ", "mdsio", "Mosaic", "Ratio"],
            making(Path(name)),
        )
    with tempfile.TemporaryDirectory() as name:
        print_table(
            f"A dataset of {SHARDS * SHARD_SIZE:,} samples, and a view of half of them",
            ["Until               ", "Seconds", "View", "Ratio", "MiB", "View", "Ratio"],
            opening(Path(name)),
        )


if __name__ == "__main__":
    main()
