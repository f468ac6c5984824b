"""Runs the ranks of one node over a remote dataset, and watches from outside what they hold."""

import contextlib
import itertools
import multiprocessing
import os
import re
import signal
import tempfile
import time
import warnings
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from multiprocessing.connection import Connection, wait
from pathlib import Path
from typing import Any

from torch.utils.data import DataLoader, IterableDataset

import libraries
import mdsio
from harness import servers
from trial import memory

BATCH = 32
WATCH_SECONDS = 0.25


class Refused(Exception):
    """mdsio raised an error of its own in a rank."""


@dataclass(frozen=True)
class Job:
    url: str
    library: str = "mdsio"  # Or "LitData", or "nothing" for a DataLoader over a trivial dataset.
    settings: dict[str, Any] = field(default_factory=dict)
    ranks: int = 1
    workers: int = 0  # Of each rank's DataLoader. With none, mdsio is read by batches().
    in_step: bool = False  # The ranks meet after each batch, as in training.
    epochs: int = 1
    start: int = 0  # Resumes after so many samples.
    steps: int | None = None  # Stops after so many batches.
    # A forked process does not count the libraries that its parent has loaded as resident.
    start_method: str = "fork"


@dataclass
class Report:
    """Of one rank. Of a node, the sum of the samples and the largest of each other field."""

    samples: int = 0
    seconds: float = 0  # From before the dataset is opened.
    first_seconds: float = 0
    first_bytes: int = 0  # What the server had sent at the first batch.
    imported_rss: int = 0
    opened_rss: int = 0
    peak_rss: int = 0


class _Trivial(IterableDataset[int]):
    def __iter__(self) -> Iterator[int]:
        return itertools.count()


def _open(job: Job, litdata: Any, cache: str) -> Callable[[], Iterator[int]]:
    """Returns what iterates over the batch sizes of an epoch. Workers pass on only those."""
    loader: Any = DataLoader
    data: Any = _Trivial()
    if job.library == "LitData":
        # It has no plain HTTP, but to S3's path style the server's folders are buckets.
        endpoint, _, folder = job.url.rpartition("/")
        os.environ.update(
            AWS_ENDPOINT_URL=endpoint, AWS_ACCESS_KEY_ID="none", AWS_SECRET_ACCESS_KEY="none"
        )
        loader = litdata.StreamingDataLoader
        data = litdata.StreamingDataset(
            f"s3://{folder}", cache_dir=cache, shuffle=True, **job.settings
        )
    elif job.library == "mdsio":
        data = mdsio.StreamingDataset(
            remote=job.url, shuffle=True, batch_size=BATCH, **job.settings
        )
        if job.start:
            data.load_state_dict(data.state_dict(job.start))
        if not job.workers:
            return lambda: map(len, data.batches())
    batches = loader(data, batch_size=BATCH, num_workers=job.workers, collate_fn=len)
    return lambda: iter(batches)


def _read(job: Job, cache: str, barrier: Any) -> Report:
    litdata = libraries.LitData().module if job.library == "LitData" else None
    report = Report(imported_rss=memory("VmRSS"))
    start = time.perf_counter()
    epoch = _open(job, litdata, cache)
    report.opened_rss = memory("VmRSS")
    sizes = itertools.chain.from_iterable(epoch() for _ in range(job.epochs))
    for size in itertools.islice(sizes, job.steps):
        if not report.samples:
            report.first_seconds = time.perf_counter() - start
            report.first_bytes = servers.counts_at(job.url).bytes
        report.samples += size
        if job.in_step:
            barrier.wait()
    report.seconds = time.perf_counter() - start
    if job.workers and job.steps:
        time.sleep(4 * WATCH_SECONDS)  # However short the run, its workers are seen all together.
    report.peak_rss = memory("VmHWM")
    return report


def _rank(job: Job, rank: int, cache: str, barrier: Any, results: Connection) -> None:
    os.environ["MDSIO_CACHE"] = cache
    if job.ranks > 1:
        os.environ.update(RANK=str(rank), LOCAL_RANK=str(rank))
        os.environ.update(WORLD_SIZE=str(job.ranks), LOCAL_WORLD_SIZE=str(job.ranks))
    warnings.filterwarnings("ignore", "This DataLoader will create")  # More workers than cores.
    os.dup2(2, 1)  # Standard output is for the tables.
    try:
        results.send(_read(job, cache, barrier))
    except mdsio.Error as error:
        # A worker's error comes with its traceback.
        results.send(Refused(str(error).rpartition("mdsio.errors.")[2].strip()))


def _with_children(pids: list[int]) -> list[int]:
    found = list(pids)
    for pid in pids:
        with contextlib.suppress(OSError):
            found += map(int, Path(f"/proc/{pid}/task/{pid}/children").read_text().split())
    return found


def threads(pids: list[int], _cache: str) -> int:
    count = 0
    for pid in pids:
        with contextlib.suppress(OSError):
            count += len(os.listdir(f"/proc/{pid}/task"))
    return count


@contextlib.contextmanager
def _stopped(pids: list[int]) -> Iterator[None]:
    def send(number: int) -> None:
        for pid in pids:
            with contextlib.suppress(ProcessLookupError):
                os.kill(pid, number)

    send(signal.SIGSTOP)
    try:
        yield
    finally:
        send(signal.SIGCONT)


def held_bytes(pids: list[int], cache: str) -> int:
    """Of the distinct files of the cache that are mapped or open, removed ones included."""
    mapping = re.compile(rf"^(\w+)-(\w+) \S+ (\w+) \S+ (\d+) +{re.escape(cache)}/", re.MULTILINE)
    sizes: dict[int, int] = {}
    maps = []
    # Among running readers this would take seconds, and add up the files of different moments.
    with _stopped(pids):
        for pid in pids:
            with contextlib.suppress(OSError):
                maps.append(Path(f"/proc/{pid}/maps").read_text())
    for low, high, offset, inode in mapping.findall("".join(maps)):
        end = int(offset, 16) + int(high, 16) - int(low, 16)
        sizes[int(inode)] = max(sizes.get(int(inode), 0), end)
    for pid in pids:
        with contextlib.suppress(OSError):
            for name in os.listdir(f"/proc/{pid}/fd"):
                with contextlib.suppress(OSError):
                    if os.readlink(link := f"/proc/{pid}/fd/{name}").startswith(f"{cache}/"):
                        stat = os.stat(link)
                        sizes[stat.st_ino] = max(sizes.get(stat.st_ino, 0), stat.st_size)
    return sum(sizes.values())


def disk_bytes(_pids: list[int], cache: str) -> int:
    """Of the cache's folder. The names come first, so that no file counts beside its successor."""
    files = [f"{folder}/{name}" for folder, _, names in os.walk(cache) for name in names]
    total = 0
    for file in files:
        with contextlib.suppress(OSError):
            total += os.lstat(file).st_blocks * 512
    return total


Gauge = Callable[[list[int], str], int]


def run(job: Job, scratch: Path, *gauges: Gauge) -> tuple[Report, list[int]]:
    """Runs the job with an empty cache below `scratch`. Also gives the peak of each gauge."""
    context: Any = multiprocessing.get_context(job.start_method)
    barrier = context.Barrier(job.ranks)
    results, sender = context.Pipe(duplex=False)  # A report is short enough to be written whole.
    reports: list[Report] = []
    peaks = [0] * len(gauges)
    with tempfile.TemporaryDirectory(dir=scratch.resolve()) as cache:
        ranks = [
            context.Process(target=_rank, args=(job, rank, cache, barrier, sender))
            for rank in range(job.ranks)
        ]
        for rank in ranks:
            rank.start()
        try:
            while len(reports) < job.ranks:
                if wait([results], WATCH_SECONDS):
                    if isinstance(report := results.recv(), Refused):
                        raise report
                    reports.append(report)
                elif any(rank.exitcode for rank in ranks):
                    raise RuntimeError(f"a rank of {job} failed")
                pids = _with_children([rank.pid for rank in ranks])
                peaks = [max(p, gauge(pids, cache)) for p, gauge in zip(peaks, gauges, strict=True)]
        except BaseException:
            for rank in ranks:
                rank.terminate()  # Its workers notice, and end.
            raise
        finally:
            for rank in ranks:
                rank.join()
    largest = {name: max(vars(report)[name] for report in reports) for name in vars(reports[0])}
    return Report(**largest | {"samples": sum(report.samples for report in reports)}), peaks
