"""Measures mdsio beside its peers. With no part named, all run, for over an hour.

`stream` and `mixing` have options of their own: see `./run bench stream --help`.
"""

import argparse
import os
import subprocess
import sys
import tempfile
from importlib.metadata import version
from pathlib import Path

import columnar
import peers
import remote
import variations
from harness import Harness
from workloads import WORKLOADS

BENCH = Path(__file__).parent
#: The parts that are programs of their own.
PROGRAMS = ("shuffle", "mixing", "stream", "open", "views", "packing", "append", "spark", "commit")
PARTS = ("peers", "columnar", "native", "cores", "codecs", "columns", "scale", "remote", *PROGRAMS)


def describe_machine() -> str:
    lines = Path("/proc/cpuinfo").read_text().splitlines()
    model = next((line.split(":")[1] for line in lines if line.startswith("model name")), "")
    return (
        f"{len(os.sched_getaffinity(0))} cores of{model}; Python {sys.version.split()[0]}, "
        f"Mosaic {version('mosaicml-streaming')}, LitData {version('litdata')}"
    )


def main() -> None:
    first, *rest = sys.argv[1:] or [""]
    if first in ("stream", "mixing") and not set(rest) <= set(PARTS):
        print(describe_machine(), flush=True)
        os.execv(sys.executable, [sys.executable, str(BENCH / f"{first}.py"), *rest])

    parser = argparse.ArgumentParser(prog="./run bench", description=__doc__)
    parser.add_argument("parts", nargs="*", metavar="PART", help=", ".join(PARTS))
    parser.add_argument("--workload", action="append", choices=WORKLOADS, help="only this one")
    parser.add_argument("--job", action="append", choices=columnar.WAYS, help="for columnar")
    parser.add_argument("--share", type=float, default=1.0, help="this share of the samples")
    parser.add_argument(
        "--cold-memory", action="store_true", help="do not use and free memory before each run"
    )
    parser.add_argument("--plot", type=Path, default=BENCH.parent / "build/bench.png")
    args = parser.parse_args()
    if unknown := set(args.parts) - set(PARTS):
        parser.error(f"unknown part {unknown.pop()!r}; the parts are {', '.join(PARTS)}")
    workloads = args.workload or list(WORKLOADS)

    print(describe_machine(), flush=True)
    # Not the temporary folder, which is often memory and would make fsync free.
    with tempfile.TemporaryDirectory(dir=BENCH.parent / "build") as folder:
        harness = Harness(Path(folder), args.share, warms_memory=not args.cold_memory)
        runs = {
            "peers": lambda: peers.run(harness, workloads, args.plot),
            "columnar": lambda: columnar.run(harness, workloads, args.job or list(columnar.WAYS)),
            "native": lambda: variations.native(harness, workloads),
            "cores": lambda: variations.cores(harness, workloads),
            "codecs": lambda: variations.codecs(harness),
            "columns": lambda: variations.columns(harness, workloads),
            "scale": lambda: variations.scale(harness, workloads),
            "remote": lambda: remote.run(harness),
        }
        for part in args.parts or PARTS:
            if part in PROGRAMS:
                print(flush=True)
                subprocess.run([sys.executable, BENCH / f"{part}.py"], check=True)
            else:
                runs[part]()


if __name__ == "__main__":
    main()
