"""Times jobs of one library, each in a new process, and checks their content.

Imports and making the rows are not timed.
"""

import functools
import gc
import itertools
import json
import mmap
import os
import signal
import sys
import time
from array import array
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

import libraries
from workloads import WORKLOADS, Row, as_columns

KEEP_EVERY = 64  # Of the ids, all are checked; of the values, these.
MOST_SECONDS = 300  # A peer whose download has failed may wait for ever.
TAKEN = 1000
WARM_BYTES = 512 << 20  # No workload is larger.


@dataclass(frozen=True)
class Trial:
    library: str
    job: str  # write, read, batches, take, or first: the first batch of 32.
    workload: str
    dataset: str
    cache: str = ""
    codec: str | None = None
    piece_size: int | None = None
    way: str = ""  # How a columnar peer does the job.
    copies: int = 1  # The dataset is the workload so many times over.
    share: float = 1.0
    cores: int = 0  # 0 means all.
    as_columns: bool = False  # Write with one call of write_batch().
    warms_memory: bool = True
    environment: dict[str, str] = field(default_factory=dict)


def _write(trial: Trial, library: Any, rows: list[Row]) -> Callable[[], None]:
    every = itertools.chain.from_iterable([rows] * trial.copies)
    write = library.write_batches if trial.as_columns else library.write
    write(trial.dataset, every, WORKLOADS[trial.workload].columns, trial.codec)
    return lambda: None  # The trials that read it check it.


def _check(trial: Trial, ids: Any, kept: list[Row], whole: bool = True) -> None:
    rows = WORKLOADS[trial.workload].rows(trial.share)
    ids = np.asarray(ids)
    if whole and not np.array_equal(np.sort(ids), np.repeat(np.arange(len(rows)), trial.copies)):
        raise SystemExit("the epoch does not hold each sample once")
    if np.array_equal(ids, np.arange(len(ids))) or not kept:
        raise SystemExit("the epoch is not shuffled")
    for sample in kept:
        for name, wanted in rows[int(sample["id"])].items():
            got = sample[name]
            if not (
                got == wanted if isinstance(wanted, str | bytes) else np.array_equal(got, wanted)
            ):
                raise SystemExit(f"column {name} of sample {sample['id']} is wrong")


def _read(trial: Trial, library: Any, _: list[Row]) -> Callable[[], None]:
    ids, kept = array("q"), []  # Millions of Python ints would cost more than some jobs do.
    touch = trial.workload == "blobs"
    for sample in library.samples(trial.dataset, trial.cache):
        number = sample["id"]
        ids.append(number)
        if touch:
            sample["blob"][::4096]
        if not number % KEEP_EVERY:
            kept.append(sample)
    return lambda: _check(trial, ids, kept)


def _rows_of(batch: Any, columns: dict[str, str]) -> list[Row]:
    def listed(column: Any) -> Any:
        method = getattr(column, "to_list", None) or getattr(column, "to_pylist", None)
        return method() if method else column

    values = [listed(batch[name]) for name in columns]
    return [dict(zip(columns, row, strict=True)) for row in zip(*values, strict=True)]


def _batches(trial: Trial, library: Any, _: list[Row]) -> Callable[[], None]:
    columns = WORKLOADS[trial.workload].columns
    first = trial.job == "first"
    ids, kept = [], []
    source = iter(library.batches(trial.dataset, trial.cache, 32 if first else libraries.BATCH))
    for step, batch in enumerate(source):
        values = {name: batch[name] for name in columns}
        ids.append(np.asarray(values["id"]).copy())
        if not step % KEEP_EVERY:
            kept.append(values)
        if first:
            break

    def check(_unfinished: Any = source) -> None:  # Closing a loader is not part of the time.
        samples = [row for values in kept for row in _rows_of(values, columns)]
        _check(trial, np.concatenate(ids), samples, whole=not first)

    return check


def _take(trial: Trial, library: Any, _: list[Row]) -> Callable[[], None]:
    workload = WORKLOADS[trial.workload]
    ids = _chosen(int(workload.samples * trial.share))
    batch = library.take(trial.dataset, ids)
    values = {name: batch[name] for name in workload.columns}

    def check() -> None:
        if not np.array_equal(values["id"], ids):
            raise SystemExit("other samples were taken")
        _check(trial, ids, _rows_of(values, workload.columns), whole=False)

    return check


@functools.cache
def _chosen(samples: int) -> Any:
    return np.random.default_rng(1).choice(samples, min(TAKEN, samples), replace=False)


def memory(name: str) -> int:
    return int(Path("/proc/self/status").read_text().split(f"{name}:")[1].split()[0]) << 10


def _warm_memory(size: int) -> None:
    """Uses and frees so much memory, which the job is then given first.

    A virtual machine's host may take back what has been free for seconds, and is slow to return it.
    Without this, a job's time depends on how much the one before it freed, and when.
    """
    with mmap.mmap(-1, size, flags=mmap.MAP_PRIVATE) as memory:
        memory.madvise(mmap.MADV_HUGEPAGE)
        memory[:: mmap.PAGESIZE] = bytes(size // mmap.PAGESIZE)


def _measure(trial: Trial, library: Any) -> dict[str, float]:
    os.environ.update(trial.environment, MDSIO_CACHE=trial.cache)
    if trial.cores:
        os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[: trial.cores])
    rows = WORKLOADS[trial.workload].rows(trial.share) if trial.job == "write" else []
    if trial.as_columns:
        rows = [as_columns(rows)]
    job = {"write": _write, "read": _read, "take": _take}.get(trial.job, _batches)
    library.way, library.piece_size = trial.way, trial.piece_size
    _chosen(int(WORKLOADS[trial.workload].samples * trial.share))
    os.sync()
    if trial.warms_memory:
        _warm_memory(WARM_BYTES * (trial.copies + 1))
    Path("/proc/self/clear_refs").write_text("5")  # Resets the peak.
    before = memory("VmRSS")
    start = time.perf_counter()
    check = job(trial, library, rows)
    result = {"seconds": time.perf_counter() - start, "memory": memory("VmHWM") - before}
    check()
    return result


def main() -> None:
    """Imports one library, which takes seconds, and then forks for each trial on standard input."""
    results = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)
    # The columnar peers start threads as they are imported, which a fork would lose.
    library = libraries.load(sys.argv[1]) if sys.argv[1] in libraries.FORKABLE else None
    gc.freeze()  # Or a collection in the child would copy every page of the imports.
    for line in sys.stdin:
        if os.fork() == 0:
            signal.alarm(MOST_SECONDS)
            result = _measure(Trial(**json.loads(line)), library or libraries.load(sys.argv[1]))
            print(json.dumps(result), file=results, flush=True)
            return
        print(os.waitstatus_to_exitcode(os.wait()[1]), file=results, flush=True)


if __name__ == "__main__":
    main()
