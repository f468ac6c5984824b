"""Runs trials, each in a new process, and prints tables."""

import dataclasses
import json
import math
import os
import shutil
import statistics
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from importlib import import_module
from multiprocessing import get_context
from pathlib import Path
from typing import Any

from libraries import OURS
from trial import Trial
from workloads import WORKLOADS

sys.path.append(str(Path(__file__).parents[1] / "tests/python"))
servers = import_module("servers")  # Shared with the tests.

LIBRARIES = ("mdsio", "Mosaic", "LitData")
RUNS = 3  # For the parts that time whole programs.
ROUNDS = 7
ENOUGH_SECONDS = 6.0  # A trial whose runs have taken this long sits out the other rounds.


@dataclass(frozen=True, order=True)
class Result:
    seconds: float
    memory: int  # The peak above that before the job, mapped files included.


class _Runner:
    """The process that runs one library's trials. It ends with this one."""

    def __init__(self, library: str, folder: Path) -> None:
        self._log = folder / f"{library}.log"
        own = Path(os.environ["MDSIO_TOOLS"], "peers-env/bin/python")
        python = sys.executable if library in (*LIBRARIES, OURS) else str(own)
        command = [python, str(Path(__file__).with_name("trial.py")), library]
        with self._log.open("a") as log:
            pipe = subprocess.PIPE
            self._process = subprocess.Popen(
                command, stdin=pipe, stdout=pipe, stderr=log, text=True
            )

    def run(self, trial: Trial) -> Result:
        assert self._process.stdin and self._process.stdout
        print(json.dumps(dataclasses.asdict(trial)), file=self._process.stdin, flush=True)
        answer = self._process.stdout.readline()
        if not answer.startswith("{"):
            raise RuntimeError(f"{trial} failed:\n{self._log.read_text()[-2000:].strip()}")
        self._process.stdout.readline()  # The exit status: the trial's process is gone.
        return Result(**json.loads(answer))


class Harness:
    def __init__(self, folder: Path, share: float, warms_memory: bool) -> None:
        self.folder = folder
        self._common: dict[str, Any] = {"share": share, "warms_memory": warms_memory}
        self._runners: dict[str, _Runner] = {}

    def trial(self, library: str, job: str, workload: str, **settings: Any) -> Trial:
        settings.setdefault("codec", WORKLOADS[workload].compression)
        name = f"{library}-{workload}-{settings['codec']}-{settings.get('copies', 1)}"
        name += f"-{settings.get('piece_size')}"
        settings.setdefault("dataset", str(self.folder / name))
        return Trial(library, job, workload, **self._common, **settings)

    def dataset(self, library: str, workload: str, **settings: Any) -> Path:
        """Written by that library, now if it is not there yet."""
        trial = self.trial(library, "write", workload, **settings)
        if not os.path.exists(trial.dataset):
            self._run(trial)
        return Path(trial.dataset)

    def check(self, workload: str) -> None:
        """Reads what mdsio wrote last, and raises if it is not the workload."""
        self._run(self.trial("mdsio", "read", workload))

    def repeat(
        self, trials: Iterable[Trial], enough: float = ENOUGH_SECONDS, rounds: int = ROUNDS
    ) -> list[list[Result]]:
        """The sorted runs of each. They take turns, so that a slow minute costs them all alike."""
        runs: list[tuple[Trial, list[Result]]] = [(trial, []) for trial in trials]
        for trial, _ in runs:
            is_stored = "://" in trial.dataset or os.path.exists(trial.dataset)
            if trial.job != "write" and not is_stored:
                self._run(dataclasses.replace(trial, job="write", cores=0))
        for _ in range(rounds):
            for trial, results in runs:
                if sum(result.seconds for result in results) < enough:
                    results.append(self._attempt(trial))
        return [sorted(results) for _, results in runs]

    def measure(self, trials: Iterable[Trial], enough: float = ENOUGH_SECONDS) -> list[Result]:
        """The median run of each."""
        return list(map(statistics.median_low, self.repeat(trials, enough)))

    def _attempt(self, trial: Trial) -> Result:
        """A peer that fails takes for ever."""
        try:
            return self._run(trial)
        except RuntimeError as error:
            if trial.library in ("mdsio", OURS):
                raise
            print(f"{trial.library} failed: {str(error).splitlines()[-1]}", file=sys.stderr)
            return Result(math.inf, 0)

    def _run(self, trial: Trial) -> Result:
        with tempfile.TemporaryDirectory(dir=self.folder) as scratch:
            trial = dataclasses.replace(trial, cache=f"{scratch}/cache")
            if trial.job == "write":
                shutil.rmtree(trial.dataset, ignore_errors=True)
            elif "://" not in trial.dataset:
                # The peers decompress into the dataset's folder, so each run gets links to it.
                fresh = shutil.copytree(trial.dataset, f"{scratch}/data", copy_function=_link_warm)
                trial = dataclasses.replace(trial, dataset=fresh)
            if trial.library not in self._runners:
                self._runners[trial.library] = _Runner(trial.library, self.folder)
            return self._runners[trial.library].run(trial)


def _link_warm(source: str, target: str) -> None:
    """Every library finds its files in the page cache."""
    os.link(source, target)
    with open(source, "rb", buffering=0) as file:
        while file.read(1 << 20):
            pass


def write_links(folder: Path, count: int) -> None:
    """Makes `folder` a dataset of `count` links to the zstd shard of its subfolder "one"."""
    (entry,) = json.loads((folder / "one/index.json").read_text())["shards"]
    shards = []
    for number in range(count):
        name = f"shard.{number:05}.mds"
        (folder / f"{name}.zstd").symlink_to(f"one/{entry['zip_data']['basename']}")
        raw, packed = {"basename": name}, {"basename": f"{name}.zstd"}
        shards.append(
            entry | {"raw_data": entry["raw_data"] | raw, "zip_data": entry["zip_data"] | packed}
        )
    (folder / "index.json").write_text(json.dumps({"shards": shards, "version": 2}))


def apart(function: Callable[..., Any], *args: Any) -> Any:
    """Calls it in a process of its own, so that its imports, threads and memory go with it."""
    with ProcessPoolExecutor(1, get_context("fork")) as process:
        return process.submit(function, *args).result()


def seconds(value: float | None) -> str:
    if value is None or math.isinf(value):
        return ""
    return f"{value:.3f}" if value < 1 else f"{value:.2f}"


def ratio(value: float) -> str:
    return "" if math.isinf(value) else f"{value:.1f}×"


def mebibytes(size: float) -> str:
    return f"{size / 2**20:,.0f}"


def print_table(title: str, header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """As Markdown, each row as soon as it is measured."""
    widths = [max(len(name), 7) for name in header]

    def line(cells: Iterable[object]) -> None:
        padded = (str(cell).ljust(width) for cell, width in zip(cells, widths, strict=True))
        print(f"| {' | '.join(padded)} |", flush=True)

    print(f"\n{title}\n")
    line(header)
    line("-" * width for width in widths)
    for row in rows:
        line(row)
