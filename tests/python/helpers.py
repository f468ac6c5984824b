"""What many tests need: small datasets, the commands, and Mosaic as a second reader."""

import json
import subprocess
import sys
from pathlib import Path

import mdsio

ROOT = Path(__file__).resolve().parents[2]
BIN = ROOT / "build/bin"
COLUMNS = {"id": "int", "text": "str"}


def row(i):
    return {"id": i, "text": f"sample {i} " + "x" * (i % 50)}


def write_ids(out, ids, **options):
    with mdsio.MDSWriter(out=out, **{"columns": COLUMNS, "size_limit": 2000, **options}) as writer:
        for i in ids:
            writer.write(row(i))


def index_of(folder):
    return json.loads((Path(folder) / "index.json").read_text())


def shard_counts(folder):
    return [shard["samples"] for shard in index_of(folder)["shards"]]


def contents(folder):
    """Every file below the folder, with its bytes."""
    files = sorted(path for path in Path(folder).rglob("*") if path.is_file())
    return {str(path.relative_to(folder)): path.read_bytes() for path in files}


def run(command, *args, status=0, **options):
    """Runs a program and checks its exit status. Its output is text unless `text=False`."""
    options = {"capture_output": True, "text": True, "timeout": 120, **options}
    done = subprocess.run([*map(str, command), *map(str, args)], check=False, **options)
    assert done.returncode == status, f"status {done.returncode}: {done.stderr}"
    return done


def mds(*args, **options):
    return run([BIN / "mds"], *args, **options)


def mds_merge_index(*args, **options):
    return run([BIN / "mds-merge-index"], *args, **options)


def python(*args, **options):
    return run([sys.executable], *args, **options)


def assert_ran_main_job(done):
    """`done` is the run of a program in tests/consumer."""
    ids = [int(line) for line in done.stdout.split()]
    assert sorted(ids) == list(range(300)) != ids


def other_machine(folder):
    """Builds other_machine.c there, for LD_PRELOAD."""
    library = folder / "other_machine.so"
    run(["gcc", "-shared", "-fPIC", "-o", library, Path(__file__).with_name("other_machine.c")])
    return library


def mosaic_read(folder):
    """All samples of a local dataset, as Mosaic's own shard readers decode them.

    Unlike its StreamingDataset, these use no shared memory and write nothing into the folder.
    """
    import tempfile

    from streaming.base.compression import decompress
    from streaming.base.format import reader_from_json

    samples = []
    with tempfile.TemporaryDirectory() as scratch:
        for entry in index_of(folder)["shards"]:
            stored = Path(folder, (entry["zip_data"] or entry["raw_data"])["basename"])
            raw = Path(scratch, entry["raw_data"]["basename"])
            raw.parent.mkdir(parents=True, exist_ok=True)
            raw.write_bytes(decompress(entry["compression"], stored.read_bytes()))
            reader = reader_from_json(scratch, None, entry)
            samples += [reader[i] for i in range(len(reader))]
    return samples


def mosaic_ids(folder):
    return [sample["id"] for sample in mosaic_read(folder)]
