"""mdsio against itself: on one core, with lz4, on ten times the data, and from C++."""

import math
import shutil
import subprocess
from collections.abc import Iterator, Sequence

from harness import Harness, mebibytes, print_table, ratio, seconds

JOBS = ("write", "read", "batches")


def cores(harness: Harness, workloads: Sequence[str]) -> None:
    def rows() -> Iterator[list[object]]:
        for job in JOBS:
            for workload in workloads:
                trials = (harness.trial("mdsio", job, workload, cores=n) for n in (1, 2))
                one, two = (result.seconds for result in harness.measure(trials))
                yield [job, workload, seconds(one), seconds(two), ratio(one / two)]

    print_table("One core against two", ["Job", "Workload", "1 core", "2 cores", "Gain"], rows())


def codecs(harness: Harness) -> None:
    def rows() -> Iterator[list[object]]:
        for codec in (None, "lz4", "zstd"):
            trials = (harness.trial("mdsio", job, "text", codec=codec) for job in JOBS)
            times = [result.seconds for result in harness.measure(trials)]
            files = harness.dataset("mdsio", "text", codec=codec).iterdir()
            yield [
                codec or "none",
                *map(seconds, times),
                mebibytes(sum(f.stat().st_size for f in files)),
            ]

    print_table("The text workload by codec", ["Codec", *JOBS, "MiB"], rows())


def columns(harness: Harness, workloads: Sequence[str]) -> None:
    def rows() -> Iterator[list[object]]:
        for workload in workloads:
            trials = (
                harness.trial("mdsio", "write", workload, as_columns=way) for way in (False, True)
            )
            loop, batch = (result.seconds for result in harness.measure(trials, enough=math.inf))
            harness.check(workload)
            yield [workload, seconds(loop), seconds(batch), ratio(loop / batch)]

    print_table("Rows against columns", ["Workload", "write()", "write_batch()", "Gain"], rows())


def scale(harness: Harness, workloads: Sequence[str]) -> None:
    def rows() -> Iterator[list[object]]:
        for workload in workloads:
            for job in JOBS:
                trials = (harness.trial("mdsio", job, workload, copies=n) for n in (1, 10))
                once, tenfold = harness.measure(trials, enough=math.inf)
                growth = tenfold.seconds / once.seconds
                yield [
                    job,
                    workload,
                    seconds(once.seconds),
                    seconds(tenfold.seconds),
                    ratio(growth),
                    mebibytes(tenfold.memory),
                ]
            shutil.rmtree(harness.dataset("mdsio", workload, copies=10))

    header = ["Job", "Workload", "1×", "10×", "Growth", "Peak MiB at 10×"]
    print_table("Ten times the data", header, rows())


def native(harness: Harness, workloads: Sequence[str]) -> None:
    print("\nThe C++ API alone\n", flush=True)
    datasets = [f"{name}={harness.dataset('mdsio', name)}" for name in workloads]
    subprocess.run(["bench_native", str(harness.folder / "native"), *datasets], check=True)
