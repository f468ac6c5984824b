"""Packed rows, schedules and their checkpoints, which no change may alter. See test_golden.py."""

import hashlib
import json
from functools import partial
from pathlib import Path

import pytest

from mdsio import Stream, StreamingDataset
from packing import pack, run_job, write_documents

pytestmark = pytest.mark.filterwarnings("ignore:.*has been appended to")

CASES = json.loads(Path(__file__).with_name("golden").joinpath("packing-1.json").read_text())


def write_streams(folder):
    """A shard of "large" has several runs and blocks."""
    for name, count, longest, limit in [("large", 9000, 700, 5_000_000), ("small", 300, 90, 9000)]:
        lengths = [1 + i * i % longest for i in range(count)]
        write_documents(folder / name, lengths, count, size_limit=limit, mode="create")
    return folder


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return write_streams(tmp_path_factory.mktemp("golden"))


def maker(folder, case):
    streams = [Stream(local=folder / name, name=name) for name in ("large", "small")]
    packing = case["pack"] and pack(**case["pack"])
    return partial(StreamingDataset, streams=streams, pack=packing, **case["options"])


def digest(steps):
    return hashlib.sha256(repr(steps).encode()).hexdigest()[:16]


@pytest.mark.parametrize("case", CASES.values(), ids=CASES)
def test_the_steps_and_the_checkpoint_are_as_they_were(folder, case):
    make = maker(folder, case)
    assert digest(run_job(make, 60)[0]) == case["first"]
    # The lineage is that of this copy of the data.
    checkpoint = json.dumps(case["checkpoint"])
    for name in ("large", "small"):
        lineage = json.loads((folder / name / "index.json").read_text())["mdsio"]["lineage"]
        checkpoint = checkpoint.replace(f"<{name}>", lineage)
    assert digest(run_job(make, 60, ranks=2, checkpoint=json.loads(checkpoint))[0]) == case["rest"]
