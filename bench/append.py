"""`mds append` on JSON Lines, beside a Python loop of `json.loads` into Mosaic."""

import json
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator, Sequence
from pathlib import Path

from harness import RUNS, Result, mebibytes, print_table, ratio, seconds
from workloads import SHARD_BYTES, WORKLOADS

BUILD = Path(__file__).resolve().parents[1] / "build"


def mosaic_loop(workload: str, source: str, out: str) -> None:
    """Prints its seconds, which leave out the imports."""
    from streaming import MDSWriter

    columns = WORKLOADS[workload].columns
    start = time.perf_counter()
    writer = MDSWriter(out=out, columns=columns, compression="zstd", size_limit=SHARD_BYTES)
    with writer, open(source) as lines:
        for line in lines:
            writer.write(json.loads(line))
    print(time.perf_counter() - start)


def write_lines(workload: str, copies: str, file: str) -> None:
    with open(file, "w") as lines:
        text = "".join(json.dumps(row) + "\n" for row in WORKLOADS[workload].rows())
        lines.writelines([text] * int(copies))


def measure(command: Sequence[object], out: Path, samples: int, own_clock: bool = False) -> Result:
    """The best run. Its memory is the peak of the whole process."""
    results = []
    for _ in range(RUNS):
        shutil.rmtree(out, ignore_errors=True)
        start = time.perf_counter()
        done = subprocess.run(
            ["/usr/bin/time", "-f", "%M", *map(str, command)],
            capture_output=True,
            text=True,
            check=True,
        )
        taken = float(done.stdout) if own_clock else time.perf_counter() - start
        shards = json.loads((out / "index.json").read_text())["shards"]
        if sum(shard["samples"] for shard in shards) != samples:
            raise RuntimeError(f"{command} did not write {samples} samples")
        results.append(Result(taken, int(done.stderr.split()[-1]) << 10))
    return min(results)


def rows(folder: Path) -> Iterator[list[str]]:
    source, out = folder / "in.jsonl", folder / "out"
    for workload, copies in [("text", 1), ("small", 1), ("text", 4)]:
        subprocess.run(
            [sys.executable, __file__, "lines", workload, str(copies), source], check=True
        )
        samples = WORKLOADS[workload].samples * copies
        declared = ",".join(map("=".join, WORKLOADS[workload].columns.items()))
        loop = [sys.executable, __file__, "mosaic", workload, source, out]
        # The larger input only shows that memory does not follow it.
        peer = measure(loop, out, samples, own_clock=True) if copies == 1 else None
        for columns, options in [("inferred", []), ("declared", ["--columns", declared])]:
            ours = measure([BUILD / "bin/mds", "append", out, source, *options], out, samples)
            yield [
                workload,
                mebibytes(source.stat().st_size),
                columns,
                seconds(ours.seconds),
                seconds(peer.seconds) if peer else "",
                ratio(peer.seconds / ours.seconds) if peer else "",
                mebibytes(ours.memory),
            ]


def main() -> None:
    header = ["Workload", "Input MiB", "Columns ", "mdsio s", "Mosaic s", "Ratio", "Peak MiB"]
    # Not the temporary folder, which is often memory and would make fsync free.
    with tempfile.TemporaryDirectory(dir=BUILD) as folder:
        print_table("JSON Lines to a new zstd dataset", header, rows(Path(folder)))


if __name__ == "__main__":
    match sys.argv[1:]:
        case ["mosaic", *arguments]:
            mosaic_loop(*arguments)
        case ["lines", *arguments]:
            write_lines(*arguments)
        case _:
            main()
