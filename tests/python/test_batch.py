"""Batch and Ragged, as `batches()` gives them."""

import copy
import gc
import pickle
import warnings

import numpy as np
import pytest
from PIL import Image

import mdsio
from mdsio import Batch, Ragged
from mdsio.errors import InvalidArgument, OutOfRange

COLUMNS = {
    "id": "int",
    "half": "float16",
    "grid": "ndarray:uint16:2,3",
    "tokens": "ndarray:int32",
    "any": "ndarray",
    "name": "str",
    "blob": "bytes",
    "doc": "json",
    "image": "png",
}


def sample(i):
    return {
        "id": i,
        "half": np.float16(i / 4),
        "grid": np.full((2, 3), i, np.uint16),
        "tokens": np.arange(i % 4, dtype=np.int32),
        "any": np.full((1 + i % 2, 1 + i % 3), i, np.float32),
        "name": f"né{i}",
        "blob": bytes([i]) * (i % 3),
        "doc": {"i": [i]},
        "image": Image.new("L", (2, 1), i),
    }


def assert_holds(batch, ids):
    assert batch.indices.tolist() == ids
    for got, i in zip(batch, ids, strict=True):
        for name, value in sample(i).items():
            assert np.array_equal(got[name], value), name
            assert name == "image" or type(got[name]) is type(value)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    out = tmp_path_factory.mktemp("batches")
    with mdsio.MDSWriter(out=out, columns=COLUMNS, compression="zstd", max_samples=16) as writer:
        for i in range(50):
            writer.write(sample(i))
    return str(out)


@pytest.fixture
def batch(folder):
    """Samples 0 to 6."""
    return next(iter(mdsio.StreamingDataset(local=folder, batch_size=7).batches()))


def test_batches_hold_what_iteration_gives(folder):
    def dataset():
        return mdsio.StreamingDataset(local=folder, batch_size=8, shuffle=True)

    batches = list(dataset().batches())
    assert [len(batch) for batch in batches] == [8] * 6 + [2]
    assert_holds(Batch.concat(batches), [row["id"] for row in dataset()])


def test_columns_are_arrays_or_ragged(batch):
    assert batch.columns == sorted(COLUMNS) == list(batch.to_dict())
    assert batch["id"].tolist() == list(range(7))
    assert batch["grid"].shape == (7, 2, 3)
    dtypes = {name: batch.dtypes[name] for name in ("id", "half", "any", "name")}
    assert dtypes == {"id": np.int64, "half": np.float16, "any": np.float32, "name": np.uint8}
    assert [batch.shapes(name)[1] for name in ("id", "grid", "any")] == [(), (2, 3), (2, 2)]
    tokens = batch["tokens"]
    assert isinstance(tokens, Ragged)
    assert tokens.offsets.tolist() == [0, 0, 1, 3, 6, 6, 7, 9]
    assert tokens.values.tolist() == [0, 0, 1, 0, 1, 2, 0, 0, 1]
    assert tokens.lengths.tolist() == [0, 1, 2, 3, 0, 1, 2]
    assert batch["name"].to_list() == [f"né{i}" for i in range(7)]
    assert batch["doc"][-1] == {"i": [6]}
    assert "id" in batch and "other" not in batch
    with pytest.raises(KeyError, match='no column "other"'):
        batch["other"]


def test_torch_takes_the_arrays_without_a_copy_and_they_outlive_the_batch(folder):
    import torch

    batches = iter(mdsio.StreamingDataset(local=folder, batch_size=7).batches())
    batch = next(batches)
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        grid, tokens = torch.from_numpy(batch["grid"]), torch.from_numpy(batch["tokens"].values)
    assert grid.data_ptr() == batch["grid"].ctypes.data
    assert np.shares_memory(batch[2:4]["tokens"].values, tokens.numpy())
    del batch
    assert len(list(batches)) == 7
    gc.collect()
    assert grid[:, 0, 0].tolist() == list(range(7))


@pytest.mark.parametrize("dimensions", [1, 2, 3])
def test_padding_agrees_with_numpy(dimensions):
    random = np.random.default_rng(dimensions)
    shapes = random.integers(1, 5, (20, dimensions))
    arrays = [random.random(shape).astype(np.float16) for shape in shapes]
    ragged = Batch(range(20)).add_columns({"x": arrays})["x"]
    room = [7, *shapes.max(axis=0)[1:]]
    gaps = [[(0, gap) for gap in room - shape] for shape in shapes]
    expected = [np.pad(a, gap, constant_values=-0.5) for a, gap in zip(arrays, gaps, strict=True)]
    np.testing.assert_array_equal(ragged.padded(-0.5, length=7), expected)


def test_padding(batch):
    assert batch[1:4]["tokens"].padded(-1).tolist() == [[0, -1, -1], [0, 1, -1], [0, 1, 2]]
    assert batch["tokens"].padded(length=5).shape == (7, 5)
    assert batch[1:3]["any"].padded().tolist() == [[[1, 1, 0], [1, 1, 0]], [[2, 2, 2], [0, 0, 0]]]
    assert batch[:0]["tokens"].padded().shape == (0, 0)
    with pytest.raises(InvalidArgument, match="does not fit length=2"):
        batch["tokens"].padded(length=2)
    for value in (-1, 0.5, float("nan")):
        with pytest.raises(InvalidArgument, match="uint8 cannot hold"):
            batch["blob"].padded(value)


@pytest.mark.parametrize("key", [np.s_[2:5], np.s_[-2:], np.s_[::-2], np.s_[5:2], np.s_[4:99]])
def test_slices_are_those_of_a_list(batch, key):
    assert_holds(batch[key], list(range(7))[key])


def test_selection(batch):
    assert_holds(batch.select_samples(np.array([6, -7, 6])), [6, 0, 6])
    assert_holds(batch.select_keys("name", ["né3", "né1"]), [3, 1])
    assert_holds(batch.select_keys("id", np.array([5, 2])), [5, 2])
    assert_holds(batch.reorder(range(6, -1, -1)), [6, 5, 4, 3, 2, 1, 0])
    assert batch.select_columns(["name", "id"]).columns == ["name", "id"]
    assert [len(part) for part in batch.chunk(3)] == [3, 2, 2]
    with pytest.raises(OutOfRange):
        batch[7]
    with pytest.raises(InvalidArgument, match="flatnonzero"):
        batch.select_samples(batch["id"] > 2)
    with pytest.raises(InvalidArgument, match="key 9 is not in the batch"):
        batch.select_keys("id", [9])


def test_streams(folder):
    streams = [mdsio.Stream(local=folder), mdsio.Stream(local=folder)]
    dataset = mdsio.StreamingDataset(streams=streams, batch_size=20, shuffle=True)
    first, second = next(iter(dataset.batches())).chunk_by_stream()
    assert set(first.streams) == {0} and set(second.streams) == {1}
    assert second.indices.tolist() == (second["id"] + 50).tolist()


def test_added_columns(batch):
    part = batch[:2]
    source = np.arange(12, dtype=">f4").reshape(2, 6)[:, ::2]
    more = part.add_columns(
        {
            "dense": source,
            "numbers": [1, 2],
            "texts": ["a", "bc"],
            "lists": [[], [1, 2]],
            "again": part["any"],
        }
    )
    source[:] = 0
    assert more["dense"].tolist() == [[0, 2, 4], [6, 8, 10]]
    assert more["numbers"].tolist() == [1, 2]
    assert more["texts"].to_list() == ["a", "bc"]
    assert more["lists"].padded(9).tolist() == [[9, 9], [1, 2]]
    assert more["again"].shapes == part["any"].shapes
    assert part.union(more.select_columns("texts")).columns == [*part.columns, "texts"]
    for wrong in (np.array([True, False]), 3, [1], ["a", 1], [None, None], [[1], [1.5]]):
        with pytest.raises(InvalidArgument, match="wrong"):
            part.add_columns({"wrong": wrong})


def test_tags_follow_their_samples_and_are_not_shared(batch):
    batch.tags.update(step=np.int64(3), ok=True, rate=1.0)
    batch.sample_tags[5]["note"] = "hard"
    part = batch[4:].reorder([1, 2, 0])
    assert part.sample_tags == ({"note": "hard"}, {}, {})
    assert [type(part.tags[name]) for name in ("step", "ok", "rate")] == [int, bool, float]
    part.tags["step"] = 4
    assert batch.tags["step"] == 3
    with pytest.raises(InvalidArgument, match='tag "step"'):
        Batch.concat([batch, part])
    part.tags["list"] = []
    with pytest.raises(InvalidArgument, match="tag 'list' is a list"):
        part.chunk(1)


@pytest.mark.parametrize("clone", [lambda x: pickle.loads(pickle.dumps(x)), copy.deepcopy])
def test_pickling(batch, clone):
    batch.tags["step"] = 1
    batch.sample_tags[3]["n"] = 2
    again = clone(batch[2:5])
    assert_holds(again, [2, 3, 4])
    assert (again.is_ready, again.tags, again.sample_tags[1]) == (True, {"step": 1}, {"n": 2})
    assert clone(batch["any"]).shapes == batch["any"].shapes
    assert clone(batch[:0]).columns == batch.columns


def test_a_planned_batch_is_split_sent_and_loaded_elsewhere(folder):
    driver = mdsio.StreamingDataset(local=folder, batch_size=10, shuffle=True)
    planned = next(iter(driver.batches(load=False)))
    assert not planned.is_ready and planned.columns == []
    with pytest.raises(KeyError, match="not loaded"):
        planned["id"]
    planned.tags["step"] = 1
    part = pickle.loads(pickle.dumps(planned.add_columns({"weight": np.arange(10)}).chunk(2)[1]))
    assert not part.is_ready
    loaded = mdsio.StreamingDataset(local=folder).load(part)
    assert_holds(loaded, planned.indices[5:].tolist())
    assert loaded.is_ready and loaded.tags == {"step": 1}
    assert loaded["weight"].tolist() == [5, 6, 7, 8, 9]


def test_pickled_columns_need_permission(tmp_path):
    with mdsio.MDSWriter(out=tmp_path / "data", columns={"x": "pkl"}) as writer:
        writer.write({"x": {1, 2}})

    def values(**settings):
        dataset = mdsio.StreamingDataset(local=str(tmp_path / "data"), batch_size=1, **settings)
        return next(iter(dataset.batches()))["x"].to_list()

    assert values(allow_unsafe_types=True) == [{1, 2}]
    with pytest.raises(InvalidArgument, match="allow_unsafe_types"):
        values()
