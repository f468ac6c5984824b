"""The main job, on text that every Python has: the source and the manual of its own library."""

import collections
import itertools
import json
import subprocess
import sysconfig
import tempfile
import time
from collections.abc import Iterable, Iterator
from pathlib import Path
from pydoc_data.topics import topics
from typing import Any

import mdsio
from mdsio import StreamingDataset

COLUMNS = {"kind": "str", "source": "str", "text": "str"}


def paragraphs(kind: str, texts: Iterable[tuple[str, str]]) -> Iterator[dict[str, str]]:
    for source, text in texts:
        for paragraph in filter(str.strip, text.split("\n\n")):
            yield {"kind": kind, "source": source, "text": paragraph}


def write(out: Path, samples: list[dict[str, str]], **options: Any) -> None:
    start = time.perf_counter()
    with mdsio.MDSWriter(out=out, **options) as writer:
        for sample in samples:
            writer.write(sample)
    elapsed = time.perf_counter() - start
    shards = json.loads((out / "index.json").read_text())["shards"]
    counts = [shard["samples"] for shard in shards]
    print(f"   {len(samples):,} samples in {elapsed * 1000:.0f} ms; the shards now hold {counts}")


def command(*args: str, cwd: Path) -> None:
    print(f"   $ {' '.join(args)}")
    output = subprocess.run(args, cwd=cwd, check=True, stdout=subprocess.PIPE, text=True).stdout
    for line in output.splitlines():
        print(f"   {line}")


def show(samples: Iterable[dict[str, Any]]) -> None:
    for sample in itertools.islice(samples, 5):
        start = " ".join(sample["text"].split())[:56]
        print(f"   {sample['kind']:6} {sample['source']:20.20} {start!r}")


def main(folder: Path) -> None:
    files = sorted(Path(sysconfig.get_path("stdlib")).glob("*.py"))
    code = list(paragraphs("code", ((f.name, f.read_text("utf-8", "replace")) for f in files)))
    manual = list(paragraphs("manual", topics.items()))
    corpus = folder / "corpus"
    settings = {"columns": COLUMNS, "compression": "zstd", "size_limit": "1mb"}

    print("1. A first delivery: paragraphs of Python's library")
    write(corpus / "code", code[: len(code) // 2], **settings)
    print("\n2. A second delivery is appended, and fills up the last shard")
    write(corpus / "code", code[len(code) // 2 :], mode="append")
    print("\n3. A second dataset: paragraphs of Python's manual")
    write(corpus / "manual", manual, **settings)

    print("\n4. Both are merged and checked")
    command("mds-merge-index", "corpus", cwd=folder)
    command("mds", "info", "corpus", cwd=folder)
    command("mds", "verify", "corpus", cwd=folder)

    print("\n5. One shuffled epoch of the merge")
    start = time.perf_counter()
    epoch = list(StreamingDataset(local=str(corpus), shuffle=True, batch_size=32))
    elapsed = time.perf_counter() - start
    show(epoch)
    if sorted(s["text"] for s in epoch) != sorted(s["text"] for s in code + manual):
        raise SystemExit("the epoch differs from what was written")
    print(f"   {len(epoch):,} samples in {elapsed * 1000:.0f} ms, each written sample once")

    print("\n6. The two as streams, weighted 70 to 30")
    streams = [
        mdsio.Stream(local=str(corpus / "code"), proportion=0.7),
        mdsio.Stream(local=str(corpus / "manual"), proportion=0.3),
    ]
    mix = list(
        itertools.islice(StreamingDataset(streams=streams, shuffle=True, batch_size=32), 1000)
    )
    show(mix)
    print(f"   The first 1,000 samples: {dict(collections.Counter(s['kind'] for s in mix))}")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(scratch))
