"""Writing, a shuffled epoch and 1,000 random samples, beside the columnar formats."""

import dataclasses
from collections.abc import Iterator, Sequence
from pathlib import Path

from harness import Harness, Result, mebibytes, print_table, ratio, seconds
from libraries import OURS
from trial import Trial
from workloads import WORKLOADS

PEERS = ("Lance", "Vortex", "datasets", "ArrayRecord")
PIECE_SIZE = 4096  # For the compressed datasets that samples are taken from.
WAYS = {
    "write": [""],
    "batches": ["table 256", "table 16384", "direct 256", "direct 16384"],
    "take": ["direct", "table"],
}


def _quickest(harness: Harness, library: str, job: str, workload: str) -> Trial:
    trial = harness.trial(library, job, workload, codec=None)
    ways = [way for way in WAYS[job] if library != "ArrayRecord" or "table" not in way]
    # Thousands of small requests take these two many seconds.
    ways = [
        way for way in ways if way != "direct 256" or workload == "blobs" or library == "datasets"
    ]
    trials = [dataclasses.replace(trial, way=way) for way in ways]
    if len(trials) == 1:
        return trials[0]
    times = [runs[0] for runs in harness.repeat(trials, rounds=1)]
    return trials[times.index(min(times))]


def _cell(trial: Trial, runs: list[Result]) -> str:
    stored = sum(path.stat().st_size for path in Path(trial.dataset).rglob("*") if path.is_file())
    middle = runs[(len(runs) - 1) // 2]
    time = f"{middle.seconds:.4f}" if middle.seconds < 0.1 else seconds(middle.seconds)
    return f"{time} ({mebibytes(stored)}, {mebibytes(middle.memory)})"


def _lead(ours: list[Result], peers: Sequence[list[Result]]) -> str:
    """Of the medians, and then of the slowest and the quickest of our runs."""
    best = min(runs[(len(runs) - 1) // 2].seconds for runs in peers)
    middle, low, high = (best / ours[at].seconds for at in ((len(ours) - 1) // 2, -1, 0))
    return f"{middle:.2f}× ({low:.1f} to {ratio(high)})"


def _rows(harness: Harness, job: str, workload: str) -> Iterator[list[object]]:
    """datasets does not compress, so compressed workloads get a second row beside it alone."""
    codec = WORKLOADS[workload].compression
    piece_size = PIECE_SIZE if codec and job == "take" else None
    trials = [harness.trial(OURS, job, workload, piece_size=piece_size)]
    trials += [_quickest(harness, library, job, workload) for library in PEERS]
    if codec:
        trials.append(harness.trial(OURS, job, workload, codec=None))
    results = harness.repeat(trials, enough=3, rounds=5)
    cells = list(map(_cell, trials, results))
    label = [job.replace("batches", "epoch"), workload]
    if not codec:
        yield [*label, "none", *cells, _lead(results[0], results[1:])]
        return
    yield [*label, codec, *cells[:3], "", cells[4], _lead(results[0], results[1:3] + results[4:5])]
    yield [*label, "none", cells[5], "", "", cells[3], "", _lead(results[5], results[3:4])]


def run(harness: Harness, workloads: Sequence[str], jobs: Sequence[str]) -> None:
    libraries = (name.ljust(18) for name in ("mdsio", *PEERS))
    print_table(
        "Seconds (MiB stored, peak MiB), and how many times as fast as the fastest peer mdsio is",
        ["Job", "Workload", "Codec", *libraries, "Lead".ljust(21)],
        (row for job in jobs for workload in workloads for row in _rows(harness, job, workload)),
    )
