"""What code that was written for Mosaic relies on."""

import inspect

import pytest

import mdsio
from helpers import index_of, shard_counts
from mdsio import LocalDataset, Stream, StreamingDataset
from reading import data, ids, mix, other, shuffled

__all__ = ["data", "other"]


def test_every_keyword_is_in_the_signatures():
    import streaming

    for name in ("StreamingDataset", "Stream", "LocalDataset"):
        theirs = list(inspect.signature(getattr(streaming, name)).parameters)
        assert list(inspect.signature(getattr(mdsio, name)).parameters)[: len(theirs)] == theirs


def test_mosaics_defaults_can_all_be_passed(data):
    import streaming

    parameters = inspect.signature(streaming.StreamingDataset).parameters
    defaults = {name: parameter.default for name, parameter in parameters.items()}
    assert len(defaults) == 25
    given = {"streams": [], "local": str(data), "remote": str(data), "cache_limit": 100}
    assert ids(StreamingDataset(**defaults | given)) == list(range(200))


def test_import_paths():
    import torch

    from mdsio import base
    from mdsio.base import dataloader, dataset, format, local, stream, util

    assert base.StreamingDataset is dataset.StreamingDataset is StreamingDataset
    assert base.StreamingDataLoader is dataloader.StreamingDataLoader
    assert (stream.Stream, local.LocalDataset) == (base.Stream, base.LocalDataset)
    assert (format.MDSWriter, util.merge_index) == (base.MDSWriter, mdsio.merge_index)
    assert util.clean_stale_shared_memory() is None
    assert issubclass(StreamingDataset, torch.utils.data.IterableDataset)
    assert not issubclass(LocalDataset, torch.utils.data.IterableDataset)


def test_attributes(data, other):
    dataset = mix(data, other, rank=1, world_size=7)
    counts = shard_counts(data), shard_counts(other)
    assert (len(dataset), dataset.size, dataset.num_samples) == (43, 300, 300)
    assert dataset.samples_per_shard.tolist() == counts[0] + counts[1]
    assert dataset.stream_per_shard.tolist() == [0] * len(counts[0]) + [1] * len(counts[1])
    assert (dataset.streams[1].remote, dataset.streams[1].local) == (None, str(other))
    shard = dataset.shards[-1]
    assert (shard.column_names, shard.column_encodings) == (["id", "text"], ["int", "str"])
    ((raw, packed),) = shard.file_pairs
    entry = index_of(other)["shards"][-1]
    assert (vars(raw), vars(packed)) == (entry["raw_data"], entry["zip_data"])


@pytest.mark.parametrize("method", ["__getitem__", "get_item"])
def test_iteration_goes_through_an_override(data, other, method):
    def transform(self, at):
        sample = getattr(StreamingDataset, method)(self, at)
        return at, sample["id"], getattr(StreamingDataset, method)(self, 0)["id"]

    kind = type("Transformed", (StreamingDataset,), {method: transform})
    dataset = kind(streams=[Stream(local=data), Stream(local=other)], shuffle=True)
    dataset.epoch_size = dataset.num_samples = 300  # Subclasses set these.
    expected = [(i if i < 1000 else i - 800, i, 0) for i in ids(mix(data, other))]
    assert list(dataset) == expected


def test_naive_makes_one_window(data):
    assert ids(shuffled(data, shuffle_algo="naive", shuffle_block_size=5)) == ids(shuffled(data))
