"""What the tests of datasets and loaders share."""

from itertools import islice

import pytest

from helpers import write_ids
from mdsio import Stream, StreamingDataset


@pytest.fixture
def data(tmp_path):
    """The ids below 200, in six shards."""
    write_ids(tmp_path / "data", range(200))
    return tmp_path / "data"


@pytest.fixture
def other(tmp_path):
    """The ids from 1000 to 1099, compressed."""
    write_ids(tmp_path / "other", range(1000, 1100), compression="zstd")
    return tmp_path / "other"


def ids(samples, limit=None):
    return [sample["id"] for sample in islice(samples, limit)]


def batch_ids(batches, limit=None):
    return [batch["id"].tolist() for batch in islice(batches, limit)]


def flat(batches):
    return [number for batch in batches for number in batch]


def shuffled(folder, **options):
    return StreamingDataset(local=folder, **{"shuffle": True, "batch_size": 4, **options})


def mix(first, second, weights=({}, {}), **options):
    streams = [Stream(local=first, **weights[0]), Stream(local=second, **weights[1])]
    return StreamingDataset(streams=streams, **{"shuffle": True, "batch_size": 4, **options})
