"""Random access, weights, ranks and settings, in one process."""

import copy
import json
import pickle
import sys
from collections import Counter

import numpy as np
import pytest

import mdsio
from helpers import python, row, shard_counts, write_ids
from mdsio import LocalDataset, Stream, StreamingDataset
from mdsio.errors import CorruptData, InvalidArgument, NotFound
from reading import batch_ids, data, flat, ids, mix, other, shuffled

__all__ = ["data", "other"]


def test_without_shuffling_the_order_is_the_stored_one(data, other):
    dataset = mix(data, other, shuffle=False, batch_size=None)
    expected = [row(i) for i in [*range(200), *range(1000, 1100)]]
    assert list(dataset) == list(dataset) == expected


def test_each_iteration_is_the_next_epoch_and_only_the_seed_decides_it(data):
    dataset = shuffled(data)
    iter(dataset)  # Trainers do this to see that they can.
    first, second = ids(dataset), ids(dataset)
    assert sorted(first) == sorted(second) == list(range(200))
    assert first != second
    assert dataset.next_epoch == 2
    assert ids(shuffled(data, batch_size=7)) == first != ids(shuffled(data, shuffle_seed=1))
    dataset.set_epoch(1)
    assert ids(dataset) == second


@pytest.mark.parametrize("kind", [StreamingDataset, LocalDataset])
def test_random_access(data, kind):
    dataset = kind(local=data)
    assert dataset[7] == dataset.get_item(np.int64(7)) == dataset[np.array(7)] == row(7)
    assert dataset[-1] == row(199)
    assert ids(dataset[195:]) == [195, 196, 197, 198, 199]
    assert ids(dataset[::-80]) == [199, 119, 39]
    assert ids(dataset[[5, -1, 5]]) == ids(dataset.take(np.array([5, -1, 5]))) == [5, 199, 5]
    assert dataset[np.array([[1, 2], [3, 4]])] == [[row(1), row(2)], [row(3), row(4)]]
    assert dataset.take([]) == []
    for number in (200, -201, 2**70):
        with pytest.raises(IndexError, match=f"no sample {number} in a dataset of 200"):
            dataset[number]
    for wrong in ("id", 1.5):
        with pytest.raises(InvalidArgument, match="cannot be looked up"):
            dataset[wrong]
    with pytest.raises(InvalidArgument, match="whole numbers"):
        dataset.take([0.5])


def test_batches_follow_the_order_of_iteration_and_can_be_loaded_elsewhere(data, other):
    expected = ids(mix(data, other))
    assert flat(batch_ids(mix(data, other, batch_size=32).batches())) == expected
    dataset = mix(data, other, batch_size=32)
    unloaded = list(dataset.batches(load=False))
    assert not unloaded[0].is_ready
    elsewhere = pickle.loads(pickle.dumps(dataset))
    assert flat(batch_ids(map(elsewhere.load, unloaded))) == expected


@pytest.mark.parametrize(
    ("weights", "options", "counts"),
    [
        (({"proportion": 0.7}, {"proportion": 0.3}), {}, (210, 90)),
        (({"proportion": 1}, {"proportion": 3}), {"epoch_size": "1k"}, (250, 750)),
        (({"proportion": 1}, {"proportion": 0}), {}, (300, 0)),
        (({"repeat": 0.25}, {"repeat": 2.5}), {}, (50, 250)),
        (({"choose": 17}, {}), {}, (17, 100)),
        (({}, {}), {"epoch_size": 30}, (20, 10)),
    ],
)
def test_weights_count_as_in_mosaic(data, other, weights, options, counts):
    from streaming import Stream as MosaicStream

    dataset = mix(data, other, weights, **options)
    assert len(dataset) == dataset.epoch_size == sum(counts)
    got = ids(dataset)
    assert (sum(i < 1000 for i in got), sum(i >= 1000 for i in got)) == counts

    theirs = [MosaicStream(local=str(data), **weight) for weight in weights]
    size = sum(counts) if options else None
    MosaicStream.apply_weights(theirs, np.array([200, 100]), size, 0)
    for ours, stream in zip(dataset.streams, theirs, strict=True):
        assert ours.choose == stream.choose
        assert (ours.proportion, ours.repeat) == pytest.approx((stream.proportion, stream.repeat))
    assert StreamingDataset(streams=dataset.streams, **options).epoch_size == sum(counts)


def test_which_samples_a_partly_used_stream_gives(data):
    def epochs(**options):
        dataset = StreamingDataset(streams=[Stream(local=data, choose=10)], **options)
        return ids(dataset), ids(dataset)

    first, second = epochs(shuffle=False)
    assert first == second == sorted(set(first))
    assert len(first) == 10
    first, second = epochs(shuffle=True)
    assert set(first) != set(second)
    first, second = epochs(shuffle=True, sampling_method="fixed")
    assert set(first) == set(second)
    first, _ = epochs(shuffle=True, sampling_granularity=10)
    assert len(set(np.searchsorted(np.cumsum(shard_counts(data)), first, "right"))) == 1


def test_stratified_batches_all_have_the_same_make_up(data, other):
    weights = ({"proportion": 0.7}, {"proportion": 0.3})
    dataset = mix(data, other, weights, batching_method="stratified", batch_size=16)
    batches = batch_ids(dataset.batches())
    assert {sum(i < 1000 for i in batch) for batch in batches[:-1]} == {11}
    assert len(flat(batches)) == 300
    assert sum(i < 1000 for i in flat(batches)) == dataset.streams[0].choose


@pytest.mark.parametrize("method", ["per_stream", "device_per_stream"])
def test_batches_of_one_stream_drop_nothing(data, other, method):
    options = {"batching_method": method, "batch_size": 8, "world_size": 2}
    datasets = [mix(data, other, rank=rank, **options) for rank in range(2)]
    ranks = [batch_ids(dataset.batches()) for dataset in datasets]
    assert [len(flat(batches)) for batches in ranks] == [len(datasets[0])] * 2
    assert set(flat(flat(ranks))) == {*range(200), *range(1000, 1100)}
    groups = map(flat, zip(*ranks, strict=True)) if method == "per_stream" else flat(ranks)
    assert {len({i < 1000 for i in group}) for group in groups} == {1}


def test_exact_gives_1003_samples_to_32_ranks_once_each(tmp_path):
    write_ids(tmp_path, range(1003))
    for exact, total in [(True, 1003), (False, 1024)]:
        ranks = [shuffled(tmp_path, rank=r, world_size=32, exact=exact) for r in range(32)]
        got = [ids(dataset) for dataset in ranks]
        assert list(map(len, got)) == list(map(len, ranks))
        assert len(flat(got)) == total
        assert set(flat(got)) == set(range(1003))


def test_lanes_need_not_fit_the_nodes_or_the_samples(data, tmp_path):
    options = {"num_canonical_nodes": 128, "world_size": 12, "ranks_per_node": 2, "exact": True}
    got = flat(ids(shuffled(data, rank=rank, **options)) for rank in range(12))
    assert sorted(got) == list(range(200))
    write_ids(tmp_path / "two", range(2))
    assert sorted(ids(shuffled(tmp_path / "two", num_canonical_nodes=64))) == [0, 1]


def test_the_rank_comes_from_the_environment_unless_it_is_given(data, monkeypatch):
    expected = ids(shuffled(data, rank=5, world_size=8, ranks_per_node=4))
    for name, value in {"RANK": "5", "WORLD_SIZE": "8", "LOCAL_WORLD_SIZE": "4"}.items():
        monkeypatch.setenv(name, value)
    dataset = shuffled(data)
    assert (len(dataset), dataset.num_samples, dataset.num_canonical_nodes) == (25, 200, 2)
    assert ids(dataset) == expected
    assert len(shuffled(data, world_size=1)) == len(LocalDataset(data)) == 200
    monkeypatch.setenv("RANK", "five")
    with pytest.raises(InvalidArgument, match=r'\$RANK is "five"'):
        shuffled(data)


def test_a_rank_is_never_guessed(data, monkeypatch):
    given = shuffled(data, world_size=2)
    with pytest.warns(RuntimeWarning, match="reading the samples of rank 0: the job has 2 ranks"):
        assert ids(given) == ids(shuffled(data, rank=0, world_size=2))
    monkeypatch.setenv("WORLD_SIZE", "2")
    for dataset in (given, shuffled(data), pickle.loads(pickle.dumps(shuffled(data)))):
        assert (len(dataset), dataset[150]["id"]) == (100, 150)
        for epoch in (dataset, dataset.batches()):
            with pytest.raises(InvalidArgument, match="2 ranks, but nothing says which one"):
                list(epoch)
    with pytest.raises(InvalidArgument, match="nothing says which one"):
        len(shuffled(data, exact=True))


@pytest.mark.parametrize("ranks_per_node", [1, 2, 4])
def test_replicas_get_the_same_samples(data, ranks_per_node):
    options = {"world_size": 4, "ranks_per_node": ranks_per_node, "replication": 2}
    got = [ids(shuffled(data, rank=rank, **options)) for rank in range(4)]
    assert (got[0], got[2]) == (got[1], got[3])
    assert sorted(got[0] + got[2]) == list(range(200))


def test_a_subset_keeps_its_order_and_its_numbers(data, other):
    chosen = [150, 3, 199, 3, 77]
    weights = ({"indices": chosen}, {"indices": range(0, 100, 50)})
    dataset = mix(data, other, weights, shuffle=False)
    assert ids(dataset) == ids(dataset[:]) == [*chosen, 1000, 1050]
    batch = next(mix(data, other, weights, batch_size=7).batches())
    assert sorted(batch["id"]) == sorted([*chosen, 1000, 1050])
    assert ids(dataset.take(batch.indices)) == batch["id"].tolist()
    assert ids(mix(data, other, ({"indices": []}, {"indices": {4}}))) == [1004]


def test_split_columns_and_revision(tmp_path):
    write_ids(tmp_path / "train", range(50))
    write_ids(tmp_path / "train", range(50, 300), mode="append")
    dataset = StreamingDataset(local=tmp_path, split="train", columns=["id"], batch_size=2)
    assert dataset[3] == {"id": 3}
    assert next(iter(dataset)) == {"id": 0}
    assert list(next(dataset.batches()).columns) == ["id"]
    assert (dataset.size, dataset.streams[0].revision) == (300, 2)
    old = StreamingDataset(streams=[Stream(local=tmp_path, revision=1)], split="train")
    old.refresh()
    assert ids(old) == list(range(50))
    assert old.samples_per_shard.sum() == 50
    assert old.samples_per_shard.min() > 0


def test_an_empty_dataset_has_empty_epochs(tmp_path):
    write_ids(tmp_path, [])
    dataset = shuffled(tmp_path)
    dataset.load_state_dict(dataset.state_dict(0, False))
    assert (len(dataset), list(dataset), list(dataset.shards)) == (0, [], [])


def test_a_cache_limit_shrinks_the_windows_of_cached_streams_only(tmp_path):
    write_ids(tmp_path / "data", range(4000))
    cached = {"remote": tmp_path / "data", "local": tmp_path / "cache", "shuffle": True}
    with pytest.warns(UserWarning, match="shuffle_block_size shrinks.*order_version=2"):
        dataset = StreamingDataset(**cached, cache_limit=60_000)
        assert 200 < dataset.shuffle_block_size < 500
    assert sorted(ids(dataset)) == list(range(4000))
    assert StreamingDataset(**cached, cache_limit="1gb").shuffle_block_size == 4_000_000
    assert shuffled(tmp_path / "data", cache_limit=60_000).shuffle_block_size == 4_000_000


@pytest.mark.parametrize(
    ("weights", "options", "message"),
    [
        (({"proportion": 1}, {"repeat": 2}), {}, "give every stream a proportion"),
        (({"proportion": 1, "choose": 2}, {}), {}, "only one of proportion, repeat and choose"),
        (({"proportion": 0}, {"proportion": 0}), {}, "raise at least one"),
        (({"repeat": float("nan")}, {}), {}, "repeat must be a finite number"),
        (({"repeat": 1e300}, {}), {}, "lower epoch_size, repeat or choose"),
        (({"choose": -1}, {}), {}, "choose must be between"),
        (({"choose": 5, "indices": []}, {}), {}, "has no samples, but its weight asks for 5"),
        (({"repeat": 2}, {}), {"epoch_size": 10}, "leave epoch_size out"),
        (({"indices": [200]}, {}), {}, "indices holds 200, but there are only 200 samples"),
        (({"indices": [True, False]}, {}), {}, "indices must be a flat list of whole numbers"),
        (({"revision": 9}, {}), {}, "there is no revision 9"),
        (({"split": "../data"}, {}), {}, "must be a subfolder"),
        (({}, {}), {"columns": ["label"]}, 'no column "label"; the columns are id=int, text=str'),
        (({}, {}), {"columns": "id"}, "columns must be a list"),
        (({}, {}), {"batch_size": 0}, "batch_size is 0"),
        (({}, {}), {"batching_method": "mixed"}, "one of random, stratified"),
        (({}, {}), {"batching_method": "per_stream", "exact": True}, "use random batching"),
        (({}, {}), {"shuffle_algo": "py9"}, "shuffle_algo must be one of"),
        (({}, {}), {"shuffle_block_size": 0}, "at least 1"),
        (({}, {}), {"sampling_granularity": 0}, "at least 1"),
        (({}, {}), {"num_canonical_nodes": 10**9}, "must be from 1 to 65536"),
        (({}, {}), {"rank": 2, "world_size": 2}, "set rank and world_size"),
        (({}, {}), {"replication": 2, "world_size": 3}, "must divide the world size of 3"),
        (({}, {}), {"local": "x"}, "either streams, or remote and local"),
        (({}, {}), {"stream_name": "delta"}, "pass streams"),
        (({}, {}), {"validate_hash": "sha1"}, "sha1"),
    ],
)
def test_a_wrong_setting_says_what_to_change(data, other, weights, options, message):
    with pytest.raises(InvalidArgument, match=message):
        mix(data, other, weights, **options)


def remove_checks(folder):
    """Leaves the dataset as Mosaic writes one by default."""
    index = json.loads((folder / "index.json").read_text())
    for shard in index["shards"]:
        shard["raw_data"]["hashes"] = {}
    (folder / "index.json").write_text(json.dumps(index))


def test_other_faults_name_their_place(data, tmp_path):
    with pytest.raises(NotFound, match="nothing: there is no dataset here"):
        mix(data, tmp_path / "nothing")
    with pytest.raises(InvalidArgument, match="cache_limit"):
        StreamingDataset(remote=data, local=tmp_path / "cache", cache_limit=100)
    with pytest.raises(InvalidArgument, match="needs batch_size"):
        list(StreamingDataset(local=data, world_size=2))
    shard = data / "shard.00000.mds"
    shard.write_bytes(shard.read_bytes().replace(b"sample 3 ", b"sample \xff "))
    with pytest.raises(CorruptData, match=r"shard\.00000\.mds: the shard is damaged"):
        list(StreamingDataset(local=data))
    remove_checks(data)
    with pytest.raises(CorruptData, match=r"shard\.00000\.mds: sample 3 .*text"):
        list(StreamingDataset(local=data))


def test_text_is_decoded_wherever_its_first_wide_character_is(tmp_path):
    texts = ["a" * size for size in range(200)]
    texts += [text[:at] + "é" + text[at:] for text in texts for at in range(len(text) + 1)]
    with mdsio.MDSWriter(out=tmp_path, columns={"text": "str"}) as writer:
        writer.write_batch({"text": texts})
    assert [sample["text"] for sample in StreamingDataset(local=tmp_path)] == texts


@pytest.mark.parametrize("size", [1, 7, 8, 63, 64, 65, 130])
def test_a_stray_byte_is_found_anywhere_in_a_text(tmp_path, size):
    with mdsio.MDSWriter(out=tmp_path, columns={"text": "str"}) as writer:
        writer.write({"text": "a" * size})
    shard = tmp_path / "shard.00000.mds"
    remove_checks(tmp_path)
    head = shard.read_bytes()[:-size]
    for at in range(size):
        shard.write_bytes(head + b"a" * at + b"\x80" + b"a" * (size - at - 1))
        with pytest.raises(CorruptData, match=f'column "text": .* in position {at}:'):
            StreamingDataset(local=tmp_path)[0]


def test_pickled_columns_must_be_allowed_or_left_out(tmp_path):
    with mdsio.MDSWriter(out=tmp_path, columns={"id": "int", "thing": "pkl"}) as writer:
        writer.write({"id": 1, "thing": {2, 3}})
    with pytest.raises(ValueError, match="allow_unsafe_types"):
        StreamingDataset(local=tmp_path)
    assert StreamingDataset(local=tmp_path, columns=["id"])[0] == {"id": 1}
    assert StreamingDataset(local=tmp_path, allow_unsafe_types=True)[0]["thing"] == {2, 3}

    write_ids(tmp_path, range(3), mode="overwrite")
    dataset = StreamingDataset(local=tmp_path, batch_size=1)
    with mdsio.MDSWriter(out=tmp_path, columns={"thing": "pkl"}, mode="overwrite") as writer:
        writer.write({"thing": {2, 3}})
    with pytest.raises(ValueError, match="allow_unsafe_types"):
        dataset.refresh()


def test_a_copy_has_the_same_revision_and_an_epoch_of_its_own(data):
    dataset = shuffled(data)
    ids(dataset)
    write_ids(data, range(200, 300), mode="append")
    copies = [pickle.loads(pickle.dumps(dataset)), copy.deepcopy(dataset)]
    assert ids(copies[0]) == ids(copies[1]) == ids(dataset)
    assert copies[0].num_samples == 200


def test_plain_iteration_runs_no_python_code_per_sample(data):
    samples = iter(shuffled(data))
    next(samples)
    calls = Counter()
    sys.setprofile(lambda frame, event, arg: calls.update([event]))
    rest = list(samples)
    sys.setprofile(None)
    assert len(rest) == 199
    assert calls["call"] <= 2


def test_torch_is_imported_only_for_datasets_and_is_not_needed(data):
    script = """
import sys, mdsio, mdsio.base.util
stream = mdsio.Stream(local=sys.argv[1])
assert not {"torch", "multiprocessing"} & sys.modules.keys()
sys.modules["torch"] = None
from mdsio import *
dataset = StreamingDataset(streams=[stream], shuffle=True, batch_size=4)
print(len(list(dataset)), dataset.state_dict(8, False)["sample_in_epoch"])
print(len(LocalDataset(sys.argv[1])))
StreamingDataLoader(dataset)
"""
    done = python("-c", script, data, status=1)
    assert done.stdout.split() == ["200", "8", "200"]
    assert "StreamingDataLoader needs PyTorch" in done.stderr
