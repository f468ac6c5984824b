"""Every job on every workload, beside both peers and the floor."""

import subprocess
import time
from collections.abc import Iterator, Sequence
from pathlib import Path

from harness import LIBRARIES, RUNS, Harness, mebibytes, print_table, ratio, seconds

JOBS = ("write", "read", "batches")


def _best_of(script: str, folder: Path) -> float:
    def once() -> float:
        start = time.perf_counter()
        subprocess.run(["bash", "-c", script], cwd=folder, check=True)
        return time.perf_counter() - start

    return min(once() for _ in range(RUNS))


def _floor(harness: Harness, job: str, workload: str) -> float | None:
    """What the codec or the disk alone takes, by the plain tools."""
    folder = harness.dataset("mdsio", workload)
    compressed = bool(list(folder.glob("*.zstd")))
    if job != "write":
        return _best_of("ls *.zstd | xargs -P2 -n1 zstd -qt", folder) if compressed else None
    if compressed:
        subprocess.run("zstd -qdc *.zstd > ../raw", shell=True, cwd=folder, check=True)
        return _best_of("zstd -q -T2 -3 -c ../raw > /dev/null", folder)
    blocks = sum(file.stat().st_size for file in folder.glob("*.mds")) >> 20
    return _best_of(
        f"dd if=/dev/zero of=../raw bs=1M count={blocks} conv=fsync status=none", folder
    )


def _plot(ratios: dict[str, float], file: Path) -> None:
    import matplotlib

    matplotlib.use("agg")
    from matplotlib import pyplot

    figure, axes = pyplot.subplots(figsize=(7, 4.2), layout="constrained")
    axes.barh(list(ratios), list(ratios.values()), color="#4477aa")
    for job, lead in ratios.items():
        axes.text(lead * 1.08, job, ratio(lead), va="center")
    axes.set(xscale="log", xlabel="times as fast as the faster of Mosaic and LitData")
    axes.set_xlim(1, max(ratios.values()) * 2)
    axes.invert_yaxis()
    figure.savefig(file, dpi=100)


def run(harness: Harness, workloads: Sequence[str], plot: Path) -> None:
    ratios: dict[str, float] = {}

    def rows() -> Iterator[list[object]]:
        for job in JOBS:
            for workload in workloads:
                results = harness.measure(harness.trial(name, job, workload) for name in LIBRARIES)
                ours, mosaic, litdata = (result.seconds for result in results)
                lead = ratios[f"{job} {workload}"] = min(mosaic, litdata) / ours
                yield [
                    job,
                    workload,
                    *map(seconds, (ours, mosaic, litdata, _floor(harness, job, workload))),
                    ratio(mosaic / ours),
                    ratio(lead),
                    mebibytes(results[0].memory),
                ]

    header = [
        "Job",
        "Workload",
        *LIBRARIES,
        "Floor",
        "vs Mosaic",
        "vs faster",
        "Peak MiB",
    ]
    print_table("Seconds, and how many times as fast mdsio is", header, rows())
    _plot(ratios, plot)
    print(f"\nThe plot is in {plot}")
