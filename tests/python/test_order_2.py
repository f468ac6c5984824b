"""Which order a run takes, how checkpoints keep it, and how its window fits the machine."""

import json
import os
import pickle
import re
import shlex
import subprocess
import sys
import warnings
from itertools import islice

import pytest
from torch.utils.data import DataLoader

import mdsio
from helpers import index_of, mds, other_machine, shard_counts
from mdsio import Stream, StreamingDataset
from mdsio.errors import InvalidArgument
from reading import batch_ids, flat, ids, in_first_form, shuffled, write_index

pytestmark = pytest.mark.filterwarnings("error::UserWarning", "ignore:.*has been appended to")

MIB = 1 << 20
SHARD = (8000, 64 * MIB)
COLUMNS = {"id": "int", "blob": "bytes"}


@pytest.fixture
def large(tmp_path):
    """6.25 GiB that are read in place."""
    return write_index(tmp_path / "large", [SHARD] * 100)


@pytest.fixture
def zipped(tmp_path):
    """2 GiB that need room, in shards so small that nobody looks for their pieces."""
    return write_index(tmp_path / "zipped", [(100, MIB)] * 2048, compression="zstd")


def write_blobs(out, numbers, **options):
    """Real shards of a few runs each. Later samples are larger."""
    with mdsio.MDSWriter(out=out, columns=COLUMNS, size_limit=3 * MIB, **options) as writer:
        for i in numbers:
            writer.write({"id": i, "blob": bytes(10_000 + 100 * i)})
    return out


@pytest.fixture
def blobs(tmp_path):
    return write_blobs(tmp_path / "blobs", range(400), compression="zstd")


def numbers(dataset, batches=None):
    return [batch.indices.tolist() for batch in islice(dataset.batches(load=False), batches)]


def resumed(dataset, state):
    dataset.load_state_dict(json.loads(json.dumps(state)))
    return dataset


def windows(state):
    return [
        (stream["unit"], stream["window"]) for stream in in_first_form(state)["mdsio"]["streams"]
    ]


@pytest.mark.parametrize(
    ("shards", "options", "version", "window"),
    [
        (100, {}, 2, 512 * MIB),
        (100, {"num_canonical_nodes": 16}, 2, 1024 * MIB),
        (17, {}, 2, 512 * MIB),
        (15, {}, 1, None),
        (15, {"order_version": 2}, 2, 512 * MIB),
        (15, {"shuffle_window": "100mb"}, 2, 100 * MIB),
        (100, {"order_version": 1}, 1, None),
        (100, {"shuffle_block_size": 1 << 20}, 1, None),
        (100, {"shuffle_algo": "naive"}, 1, None),
        (100, {"shuffle": False}, 1, None),
    ],
)
def test_which_order_a_new_run_takes(tmp_path, shards, options, version, window):
    dataset = shuffled(write_index(tmp_path, [SHARD] * shards), **options)
    assert (dataset.order_version, dataset.shuffle_window) == (version, window)
    assert dataset.state_dict(0)["mdsio"]["order"] == version


def test_much_data_in_small_samples_keeps_order_1(tmp_path):
    assert shuffled(write_index(tmp_path, [(1_000_000, 64 * MIB)] * 100)).order_version == 1


def test_streams_share_the_window_by_the_bytes_that_they_give(large):
    streams = [Stream(local=large, repeat=repeat) for repeat in (3, 1, 0)]
    state = StreamingDataset(streams=streams, shuffle=True).state_dict(0)
    assert windows(state) == [(MIB, 384 * MIB), (MIB, 128 * MIB), (MIB, 1)]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"order_version": 3}, "order_version is 3, but must be 1 or 2"),
        ({"order_version": 0}, "order_version is 0"),
        ({"shuffle_window": 1000}, "at least 1 MiB"),
        ({"shuffle_window": "wide"}, "shuffle_window"),
        ({"shuffle_window": "8mb", "order_version": 1}, "shuffle_window is for order 2"),
        ({"shuffle_window": "8mb", "shuffle_block_size": 10}, "shuffle_block_size .* order 1"),
        ({"order_version": 2, "shuffle_algo": "naive"}, "naive.* order 1"),
    ],
)
def test_wrong_and_conflicting_settings_are_refused(large, options, message):
    with pytest.raises(InvalidArgument, match=message):
        shuffled(large, **options)


def test_a_checkpoint_of_the_first_release_goes_on_in_order_1(large):
    old = shuffled(large, order_version=1)
    stream = {"lineage": mdsio.dataset_info(large)["lineage"], "samples": 800000, "choose": 800000}
    state = {
        "epoch": 0,
        "sample_in_epoch": 40,
        "num_canonical_nodes": 1,
        "shuffle_seed": 9176,
        "initial_physical_nodes": 1,
        "mdsio": {
            "version": 1,
            "order": 1,
            "epoch": 0,
            "shuffle": True,
            "shuffle_block_size": 4000000,
            "sampling_method": "balanced",
            "sampling_granularity": 1,
            "batching_method": "random",
            "streams": [stream],
        },
    }
    dataset = resumed(shuffled(large), state)
    assert numbers(dataset, 10) == numbers(old, 20)[10:]
    assert numbers(dataset, 10) == numbers(old, 10)
    assert dataset.order_version == 1
    assert in_first_form(dataset.state_dict(40)) == state | {
        "epoch": 1,
        "mdsio": state["mdsio"] | {"epoch": 1},
    }


def test_a_checkpoint_keeps_order_2_and_its_window_in_later_epochs(blobs):
    whole = shuffled(blobs, shuffle_window="3mb")
    dataset = resumed(shuffled(blobs), whole.state_dict(40))
    assert [ids(dataset), ids(dataset)] == [ids(whole)[40:], ids(whole)]
    assert (dataset.order_version, dataset.shuffle_window) == (2, 3 * MIB)


@pytest.mark.parametrize("setting", [{"shuffle_window": "64mb"}, {"order_version": 1}])
def test_other_settings_apply_from_the_next_epoch(large, setting):
    first, second = shuffled(large), shuffled(large, **setting)
    dataset = resumed(shuffled(large, **setting), first.state_dict(40))
    with pytest.warns(UserWarning, match=f"other settings.*{next(iter(setting))}"):
        assert numbers(dataset, 10) == numbers(first, 20)[10:]
    second.set_epoch(1)
    assert numbers(dataset, 10) == numbers(second, 10)


def test_refresh_keeps_the_order_as_the_data_grows(tmp_path):
    dataset = shuffled(write_index(tmp_path, [SHARD] * 10))
    write_index(tmp_path, [SHARD] * 100)
    dataset.refresh()
    for copy in (dataset, pickle.loads(pickle.dumps(dataset))):
        assert (len(copy), copy.order_version) == (800_000, 1)
    assert shuffled(tmp_path).order_version == 2


def test_a_quarter_in_each_epoch_gives_every_sample_after_four(blobs):
    dataset = shuffled(blobs, shuffle_window="3mb", epoch_size=100, num_canonical_nodes=3)
    seen = ids(dataset) + ids(dataset, 40)
    dataset = resumed(shuffled(blobs, epoch_size=100), dataset.state_dict(40))
    assert sorted(seen + ids(dataset) + ids(dataset) + ids(dataset)) == list(range(400))


@pytest.mark.parametrize("kind", ["all", "revision", "indices"])
def test_resuming_is_exact_on_another_layout_and_after_an_append(blobs, kind):
    stream = {
        "all": {},
        "revision": {"revision": mdsio.dataset_info(blobs)["revision"]},
        "indices": {"indices": [i * 7 % 400 for i in range(320)]},
    }[kind]

    def open_dataset(**options):
        streams = [Stream(local=blobs, **stream)]
        return StreamingDataset(streams=streams, shuffle=True, shuffle_window="4mb", **options)

    whole = open_dataset(batch_size=8, num_canonical_nodes=2)
    state = whole.state_dict(80)
    expected = batch_ids(whole.batches())
    ranks = [open_dataset(batch_size=4, world_size=2, rank=0)]
    before = shard_counts(blobs)
    write_blobs(blobs, range(900, 1000), mode="append", compression="zstd")
    assert shard_counts(blobs)[len(before) - 1] > before[-1]
    ranks.append(open_dataset(batch_size=4, world_size=2, rank=1))
    halves = [batch_ids(resumed(rank, state).batches()) for rank in ranks]
    assert [sorted(a + b) for a, b in zip(*halves, strict=True)] == list(map(sorted, expected[10:]))
    if kind == "revision":
        assert batch_ids(open_dataset(batch_size=8, num_canonical_nodes=2).batches()) == expected


@pytest.mark.parametrize(
    ("key", "value", "message"),
    [
        ("unit", None, '"unit" is missing'),
        ("window", None, '"window" is missing'),
        ("unit", 0, '"unit" must be from'),
        ("unit", 2**33, '"unit" must be from'),
        ("window", 0, '"window" must be from'),
        ("window", "512mb", '"window" must be a whole number'),
    ],
)
def test_a_bad_checkpoint_is_refused(large, key, value, message):
    state = in_first_form(shuffled(large).state_dict(40))
    state["mdsio"]["streams"][0][key] = value
    if value is None:
        del state["mdsio"]["streams"][0][key]
    with pytest.raises(InvalidArgument, match=message):
        shuffled(large).load_state_dict(state)


def test_a_checkpoint_of_a_later_order_asks_for_an_upgrade(large):
    state = shuffled(large).state_dict(40)
    state["mdsio"]["order"] = 3
    with pytest.raises(InvalidArgument, match="newer mdsio"):
        shuffled(large).load_state_dict(state)


def test_the_window_shrinks_to_cache_limit_with_one_warning(zipped):
    with pytest.warns(UserWarning, match="shuffle_window shrinks from 512") as caught:
        dataset = shuffled(zipped, cache_limit="300mb")
        assert numbers(dataset, 2) != numbers(dataset, 2)
    assert len(caught) == 1
    assert 64 * MIB < dataset.shuffle_window < 150 * MIB
    roomy = resumed(shuffled(zipped, cache_limit="100gb"), dataset.state_dict(8))
    assert numbers(roomy, 2) and numbers(roomy, 2)
    assert roomy.shuffle_window == dataset.shuffle_window


def test_a_stream_that_is_read_in_place_keeps_its_window(zipped, large):
    streams = [Stream(local=zipped), Stream(local=large)]
    roomy = windows(StreamingDataset(streams=streams, shuffle=True).state_dict(0))
    with pytest.warns(UserWarning, match="shrinks"):
        dataset = StreamingDataset(streams=streams, shuffle=True, cache_limit="100mb")
    tight = windows(dataset.state_dict(0))
    assert tight[0] < roomy[0]
    assert tight[1] == roomy[1]


JOB = """
import json, sys, warnings
import mdsio
folder, options, store, rank = json.loads(sys.argv[1])
if store:
    import torch.distributed as dist
    dist.init_process_group("gloo", init_method=f"file://{store}", rank=rank, world_size=2)
    if rank == 1:
        dist.barrier()  # Rank 0 chooses first.
with warnings.catch_warnings(record=True) as caught:
    warnings.simplefilter("always")
    dataset = mdsio.StreamingDataset(local=folder, shuffle=True, batch_size=4, **options)
    try:
        for epoch in range(2):
            next(dataset.batches(load="world_size" in options))
        result = {"state": dataset.state_dict(0)}
    except mdsio.errors.InvalidArgument as error:
        result = {"error": str(error)}
print(json.dumps(result | {"warnings": [str(warning.message) for warning in caught]}))
if store:
    if rank == 0:
        dist.barrier()
    dist.barrier()
    dist.destroy_process_group()
"""


@pytest.fixture(scope="module")
def job(tmp_path_factory):
    """Runs one rank on each of some machines, with so many MiB of memory and of free disk."""
    library = other_machine(tmp_path_factory.mktemp("shim"))

    def start(folder, rooms, **options):
        store = f"{folder}.store" if len(rooms) > 1 else None
        env = os.environ | {"LD_PRELOAD": str(library), "GLOO_SOCKET_IFNAME": "lo"}
        ranks = [
            subprocess.Popen(
                [sys.executable, "-c", JOB, json.dumps([str(folder), options, store, rank])],
                env=env | {"ROOM": str(room * MIB)},
                stdout=subprocess.PIPE,
            )
            for rank, room in enumerate(rooms)
        ]
        try:
            return [json.loads(rank.communicate(timeout=60)[0]) for rank in ranks]
        finally:
            for rank in ranks:
                rank.kill()

    return start


EACH_ORDER = pytest.mark.parametrize(
    ("options", "setting"), [({}, "shuffle_window"), ({"order_version": 1}, "shuffle_block_size")]
)


@EACH_ORDER
def test_one_rank_shrinks_the_window_to_its_machine(job, zipped, options, setting):
    [result] = job(zipped, [600], **options)
    [warning] = result["warnings"]
    assert f"{setting} shrinks" in warning
    assert result["state"]["mdsio"]["shuffle_block_size"] < 15_000


def test_ranks_with_different_room_agree_on_one_window(job, zipped):
    first, second = job(zipped, [600, 100_000])
    assert first == second
    assert len(first["warnings"]) == 1
    lanes = first["state"]["num_canonical_nodes"]
    assert windows(first["state"])[0][1] / lanes < 150 * MIB


@EACH_ORDER
def test_ranks_that_cannot_agree_fail_at_the_start(job, zipped, options, setting):
    [result] = job(zipped, [600], world_size=2, rank=0, **options)
    assert f"lower {setting}" in result["error"]
    assert result["warnings"] == []


def test_mosaics_compressed_shards_are_taken_whole_until_they_are_compacted(tmp_path):
    import streaming

    folder = tmp_path / "from mosaic"
    options = {"columns": COLUMNS, "compression": "zstd", "size_limit": 3 * MIB}
    with streaming.MDSWriter(out=str(folder), **options) as writer:
        for i in range(300):
            writer.write({"id": i, "blob": bytes(40_000)})
    with pytest.warns(UserWarning, match="can only be read whole") as caught:
        dataset = shuffled(folder, order_version=2)
        assert sorted(ids(dataset)) == sorted(ids(dataset)) == list(range(300))
    [warning] = caught
    state = dataset.state_dict(300)
    assert windows(state) == [(2**32, 8192 * MIB)]

    before = index_of(folder)["shards"]
    program, *arguments = shlex.split(re.search("`(.*)`", str(warning.message))[1])
    assert program == "mds"
    mds(*arguments)
    assert index_of(folder)["shards"] != before
    for dataset in (shuffled(folder, order_version=2), resumed(shuffled(folder), state)):
        assert sorted(ids(dataset)) == list(range(300))
        assert windows(dataset.state_dict(0)) == [(MIB, 512 * MIB)]


def test_a_pickle_keeps_the_checkpoint_and_a_window_that_shrank(zipped):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        dataset = shuffled(zipped, cache_limit="300mb")
        dataset = resumed(shuffled(zipped), dataset.state_dict(40))
    copy = pickle.loads(pickle.dumps(dataset))
    assert copy.shuffle_window == dataset.shuffle_window < 150 * MIB
    assert [numbers(copy, 5), numbers(copy, 5)] == [numbers(dataset, 5), numbers(dataset, 5)]


def test_spawned_workers_follow_a_checkpoint_of_order_2(blobs):
    whole = shuffled(blobs, shuffle_window="3mb")
    dataset = resumed(shuffled(blobs), whole.state_dict(40))
    options = {"num_workers": 2, "multiprocessing_context": "spawn", "persistent_workers": True}
    loader = DataLoader(dataset, batch_size=4, **options)
    assert [flat(batch_ids(loader)) for _ in range(2)] == [ids(whole)[40:], ids(whole)]
