"""Every job on every workload, beside both peers and the floor."""

import subprocess
import time
from collections.abc import Iterator, Sequence
from pathlib import Path

from harness import LIBRARIES, RUNS, Harness, lead_verdict, mebibytes, print_table, ratio, seconds

#: How many times as fast as the faster peer each job should be.
TARGETS = {
    "write": {"text": 2.5, "tokens": 3, "small": 6, "blobs": 2.5},
    "read": {"text": 2.5, "tokens": 4, "small": 6, "blobs": 1},
    "batches": {"text": 3.5, "tokens": 12, "small": 40, "blobs": 5},
}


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


def _plot(ratios: dict[str, tuple[float, float]], file: Path) -> None:
    import matplotlib

    matplotlib.use("agg")
    from matplotlib import pyplot

    figure, axes = pyplot.subplots(figsize=(7, 4.2), layout="constrained")
    measured, targets = zip(*ratios.values(), strict=True)
    axes.barh(list(ratios), measured, color="#4477aa", label="measured")
    for job, (lead, target) in ratios.items():
        axes.text(max(lead, target) * 1.08, job, ratio(lead), va="center")
    axes.scatter(targets, list(ratios), marker="|", s=160, color="black", label="target", zorder=3)
    axes.set(xscale="log", xlabel="times as fast as the faster of Mosaic and LitData")
    axes.set_xlim(0.5, max(measured) * 2)
    axes.invert_yaxis()
    axes.legend(loc="upper right")
    figure.savefig(file, dpi=100)


def run(harness: Harness, workloads: Sequence[str], plot: Path) -> None:
    ratios: dict[str, tuple[float, float]] = {}

    def rows() -> Iterator[list[object]]:
        for job, targets in TARGETS.items():
            for workload in workloads:
                results = harness.measure(harness.trial(name, job, workload) for name in LIBRARIES)
                ours, mosaic, litdata = (result.seconds for result in results)
                lead, target = min(mosaic, litdata) / ours, targets[workload]
                ratios[f"{job} {workload}"] = (lead, target)
                yield [
                    job,
                    workload,
                    *map(seconds, (ours, mosaic, litdata, _floor(harness, job, workload))),
                    ratio(mosaic / ours),
                    ratio(lead),
                    lead_verdict(target, lead),
                    mebibytes(results[0].memory),
                ]

    header = [
        "Job",
        "Workload",
        *LIBRARIES,
        "Floor",
        "vs Mosaic",
        "vs faster",
        "Target",
        "Peak MiB",
    ]
    print_table("Seconds, and how many times as fast mdsio is", header, rows())
    _plot(ratios, plot)
    print(f"\nThe plot is in {plot}")
