"""Views: making them, and training on them."""

import pickle
import random
import warnings

import numpy as np
import pytest

import mdsio
from helpers import contents, mds, write_ids
from living import add_twice, append_ids, collect, read, revision_of, stored_ids
from mdsio.errors import AlreadyExists, CorruptData, InvalidArgument, OutOfRange
from reading import batch_ids, data, flat, ids, other, shuffled
from servers.counting import CountingServer

__all__ = ["data", "other"]

# Some shards are kept whole, some not at all.
WHERE = "id < 40 or (id > 110 and id % 3 = 0)"


def kept(numbers):
    return [i for i in numbers if i < 40 or (i > 110 and i % 3 == 0)]


@pytest.fixture
def viewed(data):
    mds("view", data, "good", "--where", WHERE)
    return data


def test_a_view_is_a_dataset_of_its_samples(viewed):
    expected = kept(range(200))
    dataset = mdsio.StreamingDataset(local=viewed, view="good", batch_size=7)
    assert ids(dataset) == flat(batch_ids(dataset.batches())) == expected
    assert ids(dataset.take(range(len(dataset))[::-1])) == expected[::-1]
    assert dataset[-1]["id"] == dataset.stored_number(-1) == 198
    assert [dataset.load(batch)["id"][0] for batch in dataset.batches(load=False)] == expected[::7]
    shard, number = dataset.spanner[50]
    assert dataset.shards[shard][number] == dataset[50]
    assert ids(mdsio.LocalDataset(viewed, view="good")) == expected


@pytest.mark.parametrize("order", [1, 2])
@pytest.mark.parametrize("method", ["random", "stratified", "per_stream", "device_per_stream"])
def test_it_resumes_on_any_layout_after_an_append(viewed, other, order, method):
    def steps(world_size, state=None):
        streams = [mdsio.Stream(local=viewed, view="good"), mdsio.Stream(local=other)]
        options = {"order_version": order, "batching_method": method, "num_canonical_nodes": 2}
        size = 6 if method == "device_per_stream" else 12 // world_size
        ranks = []
        for rank in range(world_size):
            dataset = mdsio.StreamingDataset(
                streams=streams,
                shuffle=True,
                batch_size=size,
                rank=rank,
                world_size=world_size,
                **options,
            )
            if state:
                dataset.load_state_dict(state)
            ranks.append(batch_ids(dataset.batches()))
        return [sorted(flat(step)) for step in zip(*ranks, strict=True)], dataset

    whole, dataset = steps(2)
    assert set(flat(whole)) == {*kept(range(200)), *range(1000, 1100)}
    state = dataset.state_dict(5 * 12)
    append_ids(viewed, range(200, 300))
    mdsio.make_view(viewed, "good")
    collect(viewed)
    *rest, last = steps(2 if method == "device_per_stream" else 3, state)[0]
    assert rest == whole[5:-1]
    assert set(last) >= set(whole[-1])  # More ranks may pad more.


def test_a_view_lags_with_a_warning_until_it_is_extended(viewed):
    running = shuffled(viewed, view="good")
    append_ids(viewed, range(200, 300))
    with pytest.warns(UserWarning, match=f"first 200 of 300 samples. Run `mds view {viewed} good`"):
        assert stored_ids(viewed, view="good") == kept(range(200))
    assert "(33 new ones) out of 300" in mds("view", viewed, "good").stdout
    revision = revision_of(viewed)
    assert mdsio.make_view(viewed, "good", where=WHERE)["added"] == 0
    assert revision_of(viewed) == revision
    collect(viewed)
    assert sorted(ids(pickle.loads(pickle.dumps(running)))) == kept(range(200))
    assert sorted(ids(running)) == kept(range(200))
    running.refresh()
    assert sorted(ids(running)) == kept(range(300))


def test_spawned_workers_read_what_their_parent_opened(viewed):
    dataset = shuffled(viewed, view="good")
    add_twice(viewed)
    mdsio.make_view(viewed, "good", where="id = 0", replace=True)
    loader = mdsio.StreamingDataLoader(
        dataset, batch_size=4, num_workers=2, multiprocessing_context="spawn"
    )
    batches = list(loader)
    assert sorted(flat(batch_ids(batches))) == kept(range(200))
    assert list(batches[0]) == ["id", "text"]


def test_a_checkpoint_fits_only_its_view(viewed):
    state = shuffled(viewed, view="good").state_dict(8)
    with pytest.raises(AlreadyExists, match="--replace"):
        mdsio.make_view(viewed, "good", where="id < 9")
    mdsio.make_view(viewed, "good", where="id < 9", replace=True)
    for dataset in (shuffled(viewed, view="good"), shuffled(viewed)):
        dataset.load_state_dict(state)
        with pytest.raises(InvalidArgument, match="another view, or one that was made anew"):
            ids(dataset)
    with pytest.raises(InvalidArgument, match='no view "god"; its views are "good"'):
        shuffled(viewed, view="god")


def test_unique_keeps_the_first_also_across_appends(data):
    append_ids(data, [7, 200, 200])
    assert mdsio.make_view(data, "once", unique="text", where="id > 5")["samples"] == 195
    append_ids(data, [8, 201, 200, 201, 3])
    assert mdsio.make_view(data, "once")["added"] == 1
    assert stored_ids(data, view="once") == list(range(6, 202))


def test_a_list_of_samples_as_people_save_it(data, tmp_path):
    (tmp_path / "list.txt").write_bytes(b"\xef\xbb\xbf150\r\n3, 10:12\r\n3\r\n")
    mds("view", data, "picked", "--index-file", tmp_path / "list.txt")
    mdsio.make_view(data, "array", indices=np.array([199, 0]))
    append_ids(data, [200])
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        assert stored_ids(data, view="picked") == [3, 10, 11, 150]
        assert stored_ids(data, view="array") == [0, 199]
    with pytest.raises(OutOfRange, match="no sample 201"):
        mdsio.make_view(data, "bad", indices=[201])


def test_listed_ranges_may_cross_words_of_a_bitmap_and_shards(tmp_path):
    with mdsio.MDSWriter(out=tmp_path, columns={"id": "int"}, size_limit=4000) as writer:
        writer.write_batch({"id": range(1500)})
    assert mdsio.dataset_info(tmp_path)["shards"] > 3
    ranges = [range(1, 3), range(5, 64), range(65, 200), range(256, 1100), range(1499, 1500)]
    mdsio.make_view(tmp_path, "v", indices=ranges)
    assert stored_ids(tmp_path, view="v") == [i for numbers in ranges for i in numbers]


@pytest.mark.filterwarnings("ignore:.*covers only the first")
@pytest.mark.parametrize("seed", range(6))
def test_deletes_and_compactions_carry_views_and_columns_along(tmp_path, seed):
    rng = random.Random(seed)
    write_ids(tmp_path, range(100))
    add_twice(tmp_path)
    mdsio.make_view(tmp_path, "good", where=WHERE)
    present, end, judged, doubled = list(range(100)), 100, 100, 100
    for _ in range(15):
        step = rng.randrange(6)
        if step == 0:
            new = range(end, end := end + rng.randrange(1, 60))
            append_ids(tmp_path, new, tail=rng.choice(["fill", "new"]))
            present += new
        elif step == 1:
            mdsio.make_view(tmp_path, "good")
            judged = end
        elif step == 2:
            add_twice(tmp_path)
            doubled = end
        elif step == 3:
            mdsio.compact(tmp_path, size_limit=rng.randrange(800, 5000))
        else:
            low, step = rng.randrange(end), rng.choice([1, 7])
            high = low + rng.choice([1, 45])
            mdsio.delete_samples(tmp_path, where=f"id between {low} and {high} and id % {step} = 0")
            present = [i for i in present if not (low <= i <= high and i % step == 0)]
        collect(tmp_path)
        assert stored_ids(tmp_path, view="good") == [i for i in kept(present) if i < judged]
        expected = [(i, 2 * i) for i in kept(present) if i < min(judged, doubled)]
        assert [(s["id"], s["twice"]) for s in read(tmp_path, view="good")] == expected
    assert mdsio.verify(tmp_path)["ok"]


@pytest.mark.parametrize("suffix", ["list", "bits"])
def test_damage_to_a_view_is_an_error_that_names_the_file(viewed, suffix):
    [file] = viewed.glob(f".mdsio/view.*.{suffix}")
    damaged = bytearray(file.read_bytes())
    damaged[len(damaged) // 2] ^= 1
    file.write_bytes(damaged)
    with pytest.raises(CorruptData, match=file.name):
        ids(shuffled(viewed, view="good"))
    assert file.name in mds("verify", viewed, status=1).stdout
    mds("view", viewed, "good", "--replace")
    collect(viewed)
    assert stored_ids(viewed, view="good") == kept(range(200))
    assert mdsio.verify(viewed)["ok"]


def test_a_merge_that_would_renumber_a_view_is_refused(tmp_path):
    write_ids(tmp_path / "a", range(50))
    mdsio.merge_index(tmp_path)
    mdsio.make_view(tmp_path, "good", where=WHERE)
    mdsio.delete_samples(tmp_path / "a", where="id = 0")
    before = contents(tmp_path)
    with pytest.raises(InvalidArgument, match="views or added columns"):
        mdsio.merge_index(tmp_path)
    assert contents(tmp_path) == before


@pytest.mark.parametrize("shuffle", [{}, {"shuffle": True}, {"shuffle": True, "order_version": 2}])
def test_a_sparse_view_downloads_little_more_than_its_samples(tmp_path, shuffle):
    with mdsio.MDSWriter(out=tmp_path / "d", columns={"id": "int", "blob": "bytes"}) as writer:
        writer.write_batch({"id": range(1400), "blob": [bytes(100_000)] * 1400})
    mdsio.make_view(tmp_path / "d", "few", where="id % 100 = 0")
    with CountingServer(tmp_path) as server:
        dataset = mdsio.StreamingDataset(remote=f"{server.url}/d", view="few", **shuffle)
        assert sorted(ids(dataset)) == list(range(0, 1400, 100))
        assert server.counts().bytes < 140_000_000 / 5
