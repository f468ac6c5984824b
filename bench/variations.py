"""mdsio against itself: on one core, with lz4, on ten times the data, and from C++."""

import math
import shutil
import subprocess
from collections.abc import Iterator, Sequence

from harness import Harness, mebibytes, print_table, seconds

JOBS = ("write", "read", "batches")


def cores(harness: Harness, workloads: Sequence[str]) -> None:
    def rows() -> Iterator[list[object]]:
        for job in JOBS:
            for workload in workloads:
                one, two = (
                    harness.measure("mdsio", job, workload, cores=n).seconds for n in (1, 2)
                )
                yield [job, workload, seconds(one), seconds(two), f"{one / two:.1f}×"]

    print_table("One core against two", ["Job", "Workload", "1 core", "2 cores", "Gain"], rows())


def codecs(harness: Harness) -> None:
    def rows() -> Iterator[list[object]]:
        for codec in (None, "lz4", "zstd"):
            times = [harness.measure("mdsio", job, "text", codec=codec).seconds for job in JOBS]
            files = harness.dataset("mdsio", "text", codec=codec).iterdir()
            yield [
                codec or "none",
                *map(seconds, times),
                mebibytes(sum(f.stat().st_size for f in files)),
            ]

    print_table("The text workload by codec", ["Codec", *JOBS, "MiB"], rows())


def scale(harness: Harness, workloads: Sequence[str]) -> None:
    def rows() -> Iterator[list[object]]:
        for workload in workloads:
            for job in JOBS:
                # Both sizes get all three runs, or the larger would be judged by its first alone.
                once, tenfold = (
                    harness.measure("mdsio", job, workload, math.inf, copies=n) for n in (1, 10)
                )
                times = (seconds(once.seconds), seconds(tenfold.seconds))
                growth = f"{tenfold.seconds / once.seconds:.1f}×"
                yield [job, workload, *times, growth, mebibytes(tenfold.memory)]
            shutil.rmtree(harness.dataset("mdsio", workload, copies=10))

    header = ["Job", "Workload", "1×", "10×", "Growth", "Peak MiB at 10×"]
    print_table("Ten times the data", header, rows())


def native(harness: Harness, workloads: Sequence[str]) -> None:
    print("\nThe C++ API alone\n", flush=True)
    datasets = [f"{name}={harness.dataset('mdsio', name)}" for name in workloads]
    subprocess.run(["bench_native", str(harness.folder / "native"), *datasets], check=True)
