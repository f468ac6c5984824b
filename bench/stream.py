"""Memory, downloads and speed on datasets far larger than the machine, counted at a web server.

The datasets are nominal: two real shards under many names. Sizes are before compression, and are
written as 8e9 or 67108864. Settings are the defaults, with shuffle=True and batch_size=32.
"""

import argparse
import dataclasses
import json
import math
import os
import subprocess
import tempfile
import time
from collections.abc import Iterator
from importlib import import_module
from pathlib import Path
from typing import Any

import node
from harness import apart, mebibytes, print_table, seconds, servers
from node import BATCH, Job, Report

nominal = import_module("servers.nominal")

PARTS = ("memory", "downloads", "speed", "mosaic")
ROWS = {"tokens": nominal.TOKENS, "blobs": nominal.BLOBS}
WINDOW = 512 << 20
STORE = {"delay": 0.05, "rate": 80e6}  # What one connection to a cloud's store gets.
CORES = len(os.sched_getaffinity(0))
#: LitData's DataLoader workers, and the chunks that each downloads ahead. The quickest counts.
LITDATA_SETTINGS = ((0, 16), (CORES, 8), (2 * CORES, 4))

Row = list[object]


def gigabytes(size: float) -> str:
    return f"{size / 1e9:,.4g}" if size < 1e12 else f"{size / 1e9:,.0f}"


def layout(job: Job) -> str:
    if job.ranks == 1:
        return "1 process"
    return f"{job.ranks} × {job.workers}, {'in step' if job.in_step else 'free'}"


class Bench:
    def __init__(self, folder: Path, options: argparse.Namespace) -> None:
        self.folder = folder
        self.options = options
        self.kinds: list[str] = options.rows or list(ROWS)
        self._datasets: dict[str, Any] = {}
        self.alone = Job("", settings=dict(options.set))
        free = dataclasses.replace(self.alone, ranks=options.ranks, workers=options.workers)
        self.in_step = dataclasses.replace(free, in_step=True)
        layouts = {"alone": self.alone, "in-step": self.in_step, "free": free}
        self.layouts = [layouts[name] for name in options.layout or layouts]

    def dataset(self, kind: str, size: int, writer: str = "mdsio") -> Any:
        real = self.folder / f"{writer.lower()}-{kind}"
        if not real.exists():
            apart(nominal.write_real, real, ROWS[kind], writer, self.options.shard_size)
        name = f"{real.name}-{size}"
        if name not in self._datasets:
            self._datasets[name] = apart(nominal.repeat, real, self.folder / name, size)
        return self._datasets[name]

    def read(
        self, data: Any, job: Job, *gauges: node.Gauge, slow: bool = False, **changes: Any
    ) -> tuple[Report, list[int], Any]:
        """Also gives the gauges' peaks and the server's counts. Raises if samples are amiss."""
        with servers.CountingServer(self.folder, **(STORE if slow else {})) as server:
            job = dataclasses.replace(job, url=f"{server.url}/{data.folder.name}", **changes)
            report, peaks = node.run(job, self.folder, *gauges)
            counts = server.counts()
        wanted = data.samples * job.epochs - job.start
        if job.steps:
            wanted = min(wanted, job.steps * job.ranks * BATCH)
        padding = (job.ranks - 1) * job.epochs  # Each rank gets as many as the others.
        if not wanted <= report.samples <= wanted + padding:
            raise RuntimeError(f"{job} gave {report.samples:,} samples, not {wanted:,}")
        return report, peaks, counts

    def limited(self, job: Job) -> Job:
        settings = job.settings | {"cache_limit": self.options.cache_limit}
        return dataclasses.replace(job, settings=settings)

    def steps(self, kind: str, job: Job) -> int:
        return math.ceil(int(self.options.read) / (int(ROWS[kind].size) * BATCH * job.ranks))

    def memory_alone(self) -> Iterator[Row]:
        for kind in self.kinds:
            for size in self.options.nominal:
                data, steps = self.dataset(kind, size), self.steps(kind, self.alone)
                report, _, counts = self.read(data, self.alone, steps=steps, start_method="spawn")
                sizes = (
                    counts.index_bytes,
                    report.imported_rss,
                    report.opened_rss,
                    report.peak_rss,
                )
                yield [kind, gigabytes(size), *map(mebibytes, sizes), seconds(report.seconds)]

    def memory_of_node(self) -> Iterator[Row]:
        size = self.options.nominal[0]
        trivial = self.dataset(self.kinds[0], size)
        _, (others,), _ = self.read(trivial, self.in_step, node.threads, library="nothing", steps=8)
        for kind in self.kinds:
            for job in self.layouts:
                if job.ranks > 1:
                    gauges, steps = (node.held_bytes, node.threads), self.steps(kind, job)
                    data = self.dataset(kind, size)
                    report, (held, threads), _ = self.read(data, job, *gauges, steps=steps)
                    cells = [mebibytes(held), threads - others, threads, seconds(report.seconds)]
                    yield [kind, gigabytes(size), layout(job), *cells]

    def memory(self) -> None:
        read = f"{gigabytes(self.options.read)} GB"
        if self.alone in self.layouts:
            print_table(
                f"Resident MiB of one process that reads {read}, with torch and mapped files",
                ["Rows", "Dataset GB", "Index", "Imported", "Opened", "Peak", "Seconds"],
                self.memory_alone(),
            )
        if self.layouts != [self.alone]:
            header = ["Rows", "Dataset GB", "Readers       ", "Cache held MiB"]
            print_table(
                f"Peaks of all ranks and workers together, which read {read}",
                [*header, "Our threads", "All threads", "Seconds"],
                self.memory_of_node(),
            )

    def epoch(self, kind: str, data: Any, job: Job, **changes: Any) -> Row:
        label: Row = [kind, layout(job), job.settings.get("cache_limit", "default")]
        try:
            report, (disk,), counts = self.read(data, job, node.disk_bytes, **changes)
        except node.Refused as error:
            return [*label, f"refused: {error}", "", "", ""]
        share = f"{counts.bytes / data.stored_bytes:.3f}×"
        return [*label, share, f"{counts.requests:,}", mebibytes(disk), seconds(report.seconds)]

    def resumed(self, kind: str, job: Job) -> Row:
        data = self.dataset(kind, self.options.epoch)
        step = BATCH * job.ranks
        start = data.samples // 2 // step * step
        report, _, counts = self.read(data, self.limited(job), start=start)
        beyond = counts.bytes / data.stored_bytes - (1 - start / data.samples)
        extra = mebibytes(beyond * data.stored_bytes)
        windows = f"{beyond * data.raw_bytes / WINDOW:.2f}"
        return [kind, layout(job), extra, windows, seconds(report.seconds)]

    def first_batch(self, kind: str, job: Job) -> Row:
        data = self.dataset(kind, self.options.nominal[0])
        report, _, _ = self.read(data, job, slow=True, steps=1)
        return [kind, layout(job), mebibytes(report.first_bytes), seconds(report.first_seconds)]

    def print_epochs(self, title: str, rows: Iterator[Row]) -> None:
        header = ["Rows", "Readers       ", "Cache", "Downloaded", "Requests", "Peak cache MiB"]
        print_table(f"{title}: downloads over the stored bytes", [*header, "Seconds"], rows)

    def downloads(self) -> None:
        size, small = self.options.epoch, self.options.small
        cases = [(kind, job) for kind in self.kinds for job in self.layouts]
        in_order = [(kind, job) for kind, job in cases if job in (self.alone, self.in_step)]
        self.print_epochs(
            f"An epoch of {gigabytes(size)} GB",
            (self.epoch(kind, self.dataset(kind, size), self.limited(job)) for kind, job in cases),
        )
        self.print_epochs(
            f"Two epochs of {gigabytes(small)} GB, where 1× means that the second fetched nothing",
            (self.epoch(kind, self.dataset(kind, small), job, epochs=2) for kind, job in in_order),
        )
        print_table(
            f"The second half of {gigabytes(size)} GB, resumed with an empty cache of "
            f"{self.options.cache_limit}: downloads beyond that half",
            ["Rows", "Readers       ", "Stored MiB", "Windows of 512 MiB", "Seconds"],
            (self.resumed(*case) for case in in_order),
        )
        print_table(
            f"Until each rank has its first batch of {gigabytes(self.options.nominal[0])} GB, "
            "behind 50 ms and 80 MB/s a connection",
            ["Rows", "Readers       ", "Sent MiB", "Seconds"],
            (self.first_batch(*case) for case in in_order),
        )

    def mosaic(self) -> None:
        data = self.dataset("tokens", self.options.epoch, "Mosaic")
        jobs = [each for job in self.layouts for each in (job, self.limited(job))]
        self.print_epochs(
            f"An epoch of {gigabytes(self.options.epoch)} GB of Mosaic's own zstd shards",
            (self.epoch("tokens", data, job) for job in jobs),
        )

    def curl(self, data: Any, keep: bool) -> float:
        with (
            servers.CountingServer(self.folder, **STORE) as server,
            tempfile.TemporaryDirectory(dir=self.folder) as out,
        ):
            config = "".join(
                f'url = "{server.url}/{data.folder.name}/{name}"\n'
                f'output = "{f"{out}/{name}" if keep else os.devnull}"\n'
                for name in data.files
            )
            # Without --parallel-immediate it waits to learn whether one connection can multiplex.
            command = "curl -Z --parallel-immediate --no-progress-meter -f --noproxy * -K -"
            took = timed(command, config)
            if (sent := server.counts().bytes) != data.stored_bytes:
                raise RuntimeError(f"curl fetched {sent:,} bytes, not {data.stored_bytes:,}")
            return took

    def litdata(self, kind: str) -> Iterator[tuple[str, float]]:
        data = self.dataset(kind, self.options.speed, "LitData")
        ours = self.dataset(kind, self.options.speed)
        for workers, ahead in LITDATA_SETTINGS:
            job = Job("", "LitData", {"max_pre_download": ahead}, workers=workers)
            took = self.read(data, job, slow=True)[0].seconds * ours.samples / data.samples
            yield f"LitData, {workers} workers, {ahead} ahead", took

    def speed_rows(self, kind: str) -> Iterator[Row]:
        data = self.dataset(kind, self.options.speed)
        report, _, counts = self.read(data, self.alone, slow=True)

        def row(label: str, took: float, target: float | None = None) -> Row:
            lead = took / report.seconds
            verdict = f"{target}×{'' if lead >= target else ' missed'}" if target else ""
            rate = f"{data.raw_bytes / took / 1e6:,.0f}"
            return [kind, label, seconds(took), rate, f"{lead:.2f}×", verdict]

        yield row("mdsio", report.seconds)
        yield [kind, "  the server's CPU in that", seconds(counts.cpu_seconds), "", "", ""]
        floors = [self.curl(data, keep=False)]
        yield row("curl to /dev/null", floors[0])
        yield row("curl to files", self.curl(data, keep=True))
        if ROWS[kind].compression:
            files = "\0".join(str(data.folder / name.partition("-")[2]) for name in data.files)
            each = math.ceil(len(data.files) / CORES)
            floors.append(timed(f"xargs -0 -P{CORES} -n{each} zstd -qtf", files))
            yield row(f"zstd -t on {CORES} cores", floors[1])
        yield row("the slower of /dev/null and zstd", max(floors), 0.8)
        if not self.options.no_litdata:
            times = dict(self.litdata(kind))
            for label, took in times.items():
                yield row(label, took, 3 if took == min(times.values()) else None)

    def speed(self) -> None:
        print_table(
            f"An epoch of {gigabytes(self.options.speed)} GB behind 50 ms and 80 MB/s a connection",
            ["Rows", "Reader".ljust(32), "Seconds", "Raw MB/s", "mdsio's speed", "Target"],
            (row for kind in self.kinds for row in self.speed_rows(kind)),
        )


def timed(command: str, stdin: str) -> float:
    start = time.perf_counter()
    subprocess.run(command.split(), input=stdin, text=True, check=True)
    return time.perf_counter() - start


def setting(text: str) -> tuple[str, Any]:
    name, _, value = text.partition("=")
    try:
        return name, json.loads(value)
    except ValueError:
        return name, value


def byte_count(text: str) -> int:
    return int(float(text))


def main() -> None:
    parser = argparse.ArgumentParser(prog="./run bench stream", description=__doc__)
    add = parser.add_argument
    add("parts", nargs="*", metavar="PART", help=", ".join(PARTS))
    add("--rows", action="append", choices=ROWS, help="only 8 kB zstd, or 100 kB uncompressed")
    add("--layout", action="append", choices=("alone", "in-step", "free"), help="only this one")
    add("--nominal", type=byte_count, nargs="+", default=[400 * 10**9, 4 * 10**12], help="memory")
    add("--read", type=byte_count, default="6e9", help="memory: how much of it is read")
    add("--epoch", type=byte_count, default="16e9", help="downloads and mosaic: the dataset")
    add("--small", type=byte_count, default="4e9", help="downloads: the one that is read twice")
    add("--speed", type=byte_count, default="8e9", help="speed: the dataset")
    add("--shard-size", type=byte_count, default=nominal.SHARD_BYTES)
    add("--cache-limit", default="2gb", help="where the cache is limited")
    add("--ranks", type=int, default=8)
    add("--workers", type=int, default=4, help="of each rank")
    add("--no-litdata", action="store_true")
    add("--set", type=setting, action="append", default=[], help="such as shuffle_window=1gb")
    options = parser.parse_args()
    if unknown := set(options.parts) - set(PARTS):
        parser.error(f"unknown part {unknown.pop()!r}; the parts are {', '.join(PARTS)}")
    # Not the temporary folder, which is often memory.
    with tempfile.TemporaryDirectory(dir=Path(__file__).parents[1] / "build") as folder:
        bench = Bench(Path(folder), options)
        for part in options.parts or PARTS:
            getattr(bench, part)()


if __name__ == "__main__":
    main()
