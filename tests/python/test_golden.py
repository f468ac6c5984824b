"""Orders and checkpoints of each version, which no change may alter.

Users' checkpoints rely on them. If a test here fails, fix the code: a new order takes a new
version and a new file, and these stay.
"""

import hashlib
import json
from itertools import islice
from pathlib import Path

import pytest

from mdsio import Stream, StreamingDataset
from reading import in_first_form, write_index

pytestmark = pytest.mark.filterwarnings("ignore:.*can only be read whole")

CASES = {
    f"{path.stem}: {name}": case
    for path in sorted(Path(__file__).parent.glob("golden/order-*.json"))
    for name, case in json.loads(path.read_text()).items()
}
each_case = pytest.mark.parametrize("case", CASES.values(), ids=CASES)

#: The samples in each shard. Only the indexes are written, which is all that the order needs.
SHARDS = {
    "small": [37, 0, 41, 5, 64, 1, 52],
    "tiny": [9, 4],
    "medium": [1000 + 37 * i for i in range(30)],
    "huge": [100_000_000 + i for i in range(100)],
}
#: The samples and the bytes of each shard, for order 2.
SIZED_SHARDS = {
    "tokens": [(8000 + 3 * i, (8000 + 3 * i) * 8200) for i in range(200)],
    "uneven": [(i * 37 % 300, 1000 + (i * 37 % 300) * 3 ** (i % 15)) for i in range(60)],
    "single": [(900, 50_000_000)],
    "short": [(40 + i, 3_000_000 + 50_000 * i) for i in range(20)],
}


def write_indexes(folder):
    for name, sizes in SHARDS.items():
        write_index(folder / name, [(samples, 200 + 12 * samples) for samples in sizes])
    for name, shards in SIZED_SHARDS.items():
        write_index(folder / name, shards)
    write_index(folder / "whole", SIZED_SHARDS["short"], compression="gz")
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
    state = checkpoint(folder, case)
    assert in_first_form(state) == case["checkpoint"]
    for saved in (case["checkpoint"], state):
        assert after(folder, case, saved) == case["resumed"]
