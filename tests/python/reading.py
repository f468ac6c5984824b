"""What the tests of datasets and loaders share."""

import json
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


def write_index(folder, shards, compression=None):
    """An index without files, which is all that the order needs. Shards are (samples, bytes)."""

    def file(i, suffix, size):
        name = f"shard.{i:05}.mds{suffix}"
        return {"basename": name, "bytes": size, "hashes": {"xxh64": f"{i:016x}"}}

    entries = [
        {
            "column_names": ["id"],
            "column_encodings": ["int"],
            "column_sizes": [8],
            "compression": compression,
            "format": "mds",
            "version": 2,
            "hashes": ["xxh64"],
            "size_limit": None,
            "samples": samples,
            "raw_data": file(i, "", size),
            "zip_data": file(i, f".{compression}", size // 2) if compression else None,
        }
        for i, (samples, size) in enumerate(shards)
    ]
    folder.mkdir(exist_ok=True)
    (folder / "index.json").write_text(json.dumps({"shards": entries, "version": 2}))
    return folder


def in_first_form(state):
    """A checkpoint as version 1 wrote it, with lists where version 2 has their text."""
    ours = state["mdsio"] | json.loads(state["mdsio"]["details"]) | {"version": 1}
    del ours["details"]
    return state | {"mdsio": ours}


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
