"""Spark's small workload to a dataset: Mosaic's dataframe_to_mds against ours, in one session."""

import logging
import os
import shutil
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from importlib import import_module
from pathlib import Path
from typing import Any

from streaming.base.converters import dataframe_to_mds as mosaic_dataframe_to_mds

# isort: split
# After PyTorch, which in a conda environment needs that environment's C++ runtime.
import pyarrow as pa
import pyarrow.parquet as pq

import mdsio
from harness import print_table, ratio, seconds
from mdsio.base.converters import dataframe_to_mds
from workloads import WORKLOADS, Row

ROOT = Path(__file__).parents[1]
RUNS = 3
PARTITIONS = 2


def _best(work: Callable[[], object], before: Callable[[], object] = lambda: None) -> float:
    """The first run is not counted: it starts the workers, and they import the library."""
    times = []
    for _ in range(1 + RUNS):
        before()
        start = time.perf_counter()
        work()
        times.append(time.perf_counter() - start)
    return min(times[1:])


def _convert(convert: Any, frame: Any, out: Path, rows: list[Row]) -> float:
    best = _best(
        lambda: convert(frame, mds_kwargs={"out": str(out), "compression": "zstd"}),
        lambda: shutil.rmtree(out, ignore_errors=True),
    )
    stored = mdsio.LocalDataset(out).take(range(len(rows)))
    if sorted(stored, key=lambda row: row["id"]) != rows:
        raise RuntimeError(f"{convert.__module__} did not store the rows")
    return best


def _floor(frame: Any) -> float:
    def count(batches: Iterator[Any]) -> Iterator[Any]:
        yield pa.record_batch({"rows": [sum(map(len, batches))]})

    return _best(lambda: frame.mapInArrow(count, "rows long").collect())


def main() -> None:
    sys.path.append(str(ROOT / "tests/python"))
    logging.getLogger("streaming").setLevel(logging.ERROR)
    if (runtime := Path(sys.prefix, "lib/libstdc++.so.6")).exists():
        os.environ["LD_PRELOAD"] = str(runtime)  # Spark's workers import pyarrow first.
    rows = WORKLOADS["small"].rows()
    schema = pa.schema({"id": pa.int64(), "score": pa.float32(), "url": pa.string()})
    # Not the temporary folder, which is often memory and would make fsync free.
    with tempfile.TemporaryDirectory(dir=ROOT / "build") as name:
        folder = Path(name)
        (folder / "input").mkdir()
        size = len(rows) // PARTITIONS
        for i in range(PARTITIONS):
            table = pa.Table.from_pylist(rows[i * size : (i + 1) * size], schema)
            pq.write_table(table, folder / f"input/{i}.parquet")
        with import_module("servers.engines").local_spark(folder, "2g") as spark:
            frame = spark.read.parquet(str(folder / "input"))
            mosaic = _convert(mosaic_dataframe_to_mds, frame, folder / "mosaic", rows)
            ours = _convert(dataframe_to_mds, frame, folder / "mdsio", rows)
            floor = _floor(frame)
    print_table(
        f"dataframe_to_mds from Parquet on two local Spark cores, in seconds, best of {RUNS}",
        ["workload", "Mosaic", "mdsio", "ratio", "Spark alone, to Arrow batches"],
        [["small", seconds(mosaic), seconds(ours), ratio(mosaic / ours), seconds(floor)]],
    )


if __name__ == "__main__":
    main()
