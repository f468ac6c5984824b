"""`mds append` on JSON Lines and on a WebDataset tar, beside a Python loop into Mosaic."""

import io
import json
import shutil
import subprocess
import sys
import tarfile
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


def mosaic_tar_loop(source: str, out: str) -> None:
    """Prints its seconds, which leave out the imports."""
    from streaming import MDSWriter

    columns = {"__key__": "str", "cls": "int", "bin": "bytes"}
    start = time.perf_counter()
    writer = MDSWriter(out=out, columns=columns, size_limit=SHARD_BYTES)
    with writer, tarfile.open(source) as tar:
        sample: dict[str, object] = {}
        for member in tar:
            key, suffix = member.name.split(".")
            file = tar.extractfile(member)
            assert file is not None
            if suffix == "cls":
                sample = {"__key__": key, "cls": int(file.read())}
            else:
                writer.write(sample | {"bin": file.read()})
    print(time.perf_counter() - start)


def write_tar(copies: str, file: str) -> None:
    with tarfile.open(file, "w", format=tarfile.USTAR_FORMAT) as tar:
        for key, row in enumerate(WORKLOADS["blobs"].rows() * int(copies)):
            for suffix, content in {"cls": b"%d" % row["id"], "bin": row["blob"]}.items():
                member = tarfile.TarInfo(f"{key}.{suffix}")
                member.size = len(content)
                tar.addfile(member, io.BytesIO(content))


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


def tar_rows(folder: Path) -> Iterator[list[str]]:
    source, out = folder / "in.tar", folder / "out"
    for copies in (1, 4):
        subprocess.run([sys.executable, __file__, "tar", str(copies), source], check=True)
        samples = WORKLOADS["blobs"].samples * copies
        loop = [sys.executable, __file__, "mosaic-tar", source, out]
        peer = measure(loop, out, samples, own_clock=True)
        command = [BUILD / "bin/mds", "append", out, source, "--compression", "none"]
        ours = measure(command, out, samples)
        yield [
            "blobs",
            mebibytes(source.stat().st_size),
            "inferred",
            seconds(ours.seconds),
            seconds(peer.seconds),
            ratio(peer.seconds / ours.seconds),
            mebibytes(ours.memory),
        ]


def main() -> None:
    header = ["Workload", "Input MiB", "Columns ", "mdsio s", "Mosaic s", "Ratio", "Peak MiB"]
    # Not the temporary folder, which is often memory and would make fsync free.
    with tempfile.TemporaryDirectory(dir=BUILD) as folder:
        print_table("JSON Lines to a new zstd dataset", header, rows(Path(folder)))
        print_table("A WebDataset tar to an uncompressed dataset", header, tar_rows(Path(folder)))


if __name__ == "__main__":
    match sys.argv[1:]:
        case ["mosaic", *arguments]:
            mosaic_loop(*arguments)
        case ["mosaic-tar", *arguments]:
            mosaic_tar_loop(*arguments)
        case ["tar", *arguments]:
            write_tar(*arguments)
        case ["lines", *arguments]:
            write_lines(*arguments)
        case _:
            main()
