"""Orders and checkpoints of version 1, which no change may alter.

Users' checkpoints rely on them. If a test here fails, fix the code: a new order takes a new
version and a new file, and this one stays.
"""

import hashlib
import json
from itertools import islice
from pathlib import Path

import pytest

from mdsio import Stream, StreamingDataset

CASES = json.loads((Path(__file__).parent / "golden/order-1.json").read_text())
each_case = pytest.mark.parametrize("case", CASES.values(), ids=CASES)

#: The samples in each shard. Only the indexes are written, which is all that the order needs.
SHARDS = {
    "small": [37, 0, 41, 5, 64, 1, 52],
    "tiny": [9, 4],
    "medium": [1000 + 37 * i for i in range(30)],
    "huge": [100_000_000 + i for i in range(100)],
}


def write_indexes(folder):
    for name, sizes in SHARDS.items():
        shards = [
            {
                "column_names": ["id"],
                "column_encodings": ["int"],
                "column_sizes": [8],
                "compression": None,
                "format": "mds",
                "version": 2,
                "hashes": ["xxh64"],
                "size_limit": None,
                "samples": samples,
                "raw_data": {
                    "basename": f"shard.{i:05}.mds",
                    "bytes": 200 + 12 * samples,
                    "hashes": {"xxh64": f"{i:016x}"},
                },
                "zip_data": None,
            }
            for i, samples in enumerate(sizes)
        ]
        (folder / name).mkdir()
        (folder / name / "index.json").write_text(json.dumps({"shards": shards, "version": 2}))
    return folder


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return write_indexes(tmp_path_factory.mktemp("golden"))


def make(folder, case, **changes):
    streams = [Stream(local=folder, **stream) for stream in case["streams"]]
    return StreamingDataset(streams=streams, **case["options"] | changes)


def summary(dataset):
    """Of the next epoch's first 400 batches."""
    batches = [batch.indices.tolist() for batch in islice(dataset.batches(load=False), 400)]
    digest = hashlib.sha256(json.dumps(batches).encode()).hexdigest()
    return {"first": batches[0][:6], "sha256": digest[:24]}


def checkpoint(folder, case):
    """Late in the second epoch, after a restart with another batch size."""
    dataset = make(folder, case)
    dataset.set_epoch(1)
    state = dataset.state_dict(dataset.epoch_size // 2, False)
    dataset = make(folder, case, batch_size=3)
    dataset.load_state_dict(state)
    next(dataset.batches(load=False))
    return dataset.state_dict(dataset.epoch_size // 5, False)


def after(folder, case, state):
    dataset = make(folder, case)
    dataset.load_state_dict(state)
    return [summary(dataset), summary(dataset)]


@each_case
def test_the_order_stays(folder, case):
    dataset = make(folder, case)
    assert [summary(dataset), summary(dataset)] == case["epochs"]


@each_case
def test_checkpoints_stay_and_resume_as_they_did(folder, case):
    assert checkpoint(folder, case) == case["checkpoint"]
    assert after(folder, case, case["checkpoint"]) == case["resumed"]
