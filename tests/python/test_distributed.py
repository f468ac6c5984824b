"""The two halves of a distributed write, without an engine."""

import json
import multiprocessing
import pickle
from concurrent.futures import ProcessPoolExecutor

import pytest

from helpers import COLUMNS, contents, index_of, mds, mosaic_ids, row, write_ids
from mdsio.distributed import DistributedWrite, PartWriter
from mdsio.errors import AlreadyExists, Conflict, InvalidArgument, NotFound
from servers.clients import download


def begin(out, **options):
    return DistributedWrite(out, **{"columns": COLUMNS, "size_limit": 2000, **options})


def task(plan, partition, columns=None, size=100):
    with PartWriter(plan, partition, columns) as part:
        for i in range(size * partition, size * partition + size):
            part.write(row(i))
            part.count("rows")
        return part.finish()


def unnamed(folder):
    return (
        set(contents(folder))
        - {"index.json"}
        - {shard["raw_data"]["basename"] for shard in index_of(folder)["shards"]}
    )


def test_tasks_in_other_processes_are_published_in_order_by_one_commit(place, tmp_path):
    write = begin(place.url, compression="zstd", storage_options=place.options)
    assert len(pickle.dumps(write.plan)) < 1500
    with ProcessPoolExecutor(2, multiprocessing.get_context("fork")) as pool:
        receipts = list(pool.map(task, [write.plan] * 3, [2, 0, 1]))
    for secret in place.options.values():
        assert str(secret) not in "".join([*receipts, write.plan.text, repr(write.plan)])
    assert write.commit(receipts, 3) == 300
    copy = download(place, tmp_path)
    assert mosaic_ids(copy) == list(range(300))
    assert index_of(copy)["mdsio"]["revision"] == 1


def test_a_duplicate_counts_once_and_is_left_for_gc(tmp_path):
    write = begin(tmp_path)
    receipts = [task(write.plan, partition) for partition in (0, 1, 0)]
    task(write.plan, 1)  # Its receipt is lost.
    assert write.commit([*receipts, receipts[1]], 2) == 200
    assert index_of(tmp_path)["mdsio"]["report"]["counters"] == {"rows": 200}
    assert len(unnamed(tmp_path)) == len(index_of(tmp_path)["shards"])
    mds("gc", tmp_path, "--older-than", "0s")
    assert unnamed(tmp_path) == set()
    assert mosaic_ids(tmp_path) == list(range(200))
    with pytest.raises(InvalidArgument, match="already called"):
        write.commit(receipts, 2)


@pytest.mark.parametrize("lost", [0, 1, 2])
def test_a_lost_task_publishes_nothing_until_it_is_run(lost, tmp_path):
    write = begin(tmp_path)
    receipts = [task(write.plan, partition) for partition in range(3) if partition != lost]
    with pytest.raises(InvalidArgument, match=f"1 of 3 partitions .* the first being {lost}"):
        write.commit(receipts * 2, 3)
    assert "index.json" not in contents(tmp_path)
    write.commit([*receipts, task(write.plan, lost)], 3)
    assert mosaic_ids(tmp_path) == list(range(300))


def test_a_task_that_raises_removes_its_shards(tmp_path):
    with pytest.raises(InvalidArgument), PartWriter(begin(tmp_path).plan, 0) as part:
        for i in [*range(200), "a"]:
            part.write({"id": i, "text": "x" * 100})
    assert contents(tmp_path) == {}


def test_an_append_follows_the_last_shard_and_other_writers(tmp_path):
    write_ids(tmp_path, [-2], compression="gz")
    write = DistributedWrite(tmp_path, mode="append")
    assert write.plan.columns == COLUMNS
    receipts = [task(write.plan, 0), write.plan.empty_receipt(1)]
    write_ids(tmp_path, [-1], mode="append")
    write.commit(receipts, 2)
    assert mosaic_ids(tmp_path) == list(range(-2, 100))
    assert {(s["compression"], s["size_limit"]) for s in index_of(tmp_path)["shards"]} == {
        ("gz", 2000)
    }


def test_create_and_overwrite(tmp_path):
    first, second = begin(tmp_path), begin(tmp_path)
    late = task(second.plan, 0)
    first.commit([task(first.plan, 0, size=7)], 1)
    with pytest.raises(AlreadyExists):
        second.commit([late], 1)
    with pytest.raises(AlreadyExists):
        begin(tmp_path)
    write = begin(tmp_path, exist_ok=True)
    receipt = task(write.plan, 0)
    assert mosaic_ids(tmp_path) == list(range(7))
    write.commit([receipt], 1)
    assert mosaic_ids(tmp_path) == list(range(100))
    assert unnamed(tmp_path) == set()


@pytest.mark.parametrize("size", [0, 100])
def test_a_job_is_published_once(size, tmp_path):
    first, rival = begin(tmp_path, job="j"), begin(tmp_path, job="j")
    assert not first.is_done
    assert first.commit([task(first.plan, 0, size=size)], 1) == size
    with pytest.raises(Conflict):
        rival.commit([task(rival.plan, 0)], 1)
    before = contents(tmp_path)
    again = begin(tmp_path, job="j")
    assert again.is_done
    assert again.commit([], 5) == 0
    assert contents(tmp_path) == before
    assert mosaic_ids(tmp_path) == list(range(size))


def test_the_job_of_a_single_writer_is_not_taken_for_done(tmp_path):
    write_ids(tmp_path, range(5), job="j")
    with pytest.raises(InvalidArgument, match="belongs to a single writer"):
        begin(tmp_path, job="j")


def test_columns_left_to_the_tasks_must_agree(tmp_path):
    write = begin(tmp_path, columns=None)
    with pytest.raises(InvalidArgument, match="columns must be given"):
        task(write.plan, 0)
    receipts = [task(write.plan, 0, COLUMNS), write.plan.empty_receipt(1)]
    with pytest.raises(InvalidArgument, match=r'partition 2 .* "id" is int32, not int'):
        write.commit([*receipts, task(write.plan, 2, {**COLUMNS, "id": "int32"})], 3)
    assert write.commit([*receipts, task(write.plan, 2, COLUMNS)], 3) == 200
    with pytest.raises(InvalidArgument, match=r'"text" \(str\) is missing'):
        task(begin(tmp_path, mode="append").plan, 0, {"id": "int"})


def test_shards_that_the_driver_cannot_see_are_not_published(tmp_path):
    write_ids(tmp_path, range(5))
    write = begin(tmp_path, mode="append")
    receipt = task(write.plan, 0)
    mds("gc", tmp_path, "--older-than", "0s")
    with pytest.raises(NotFound, match="All nodes must see the same folder"):
        write.commit([receipt], 1)
    assert mosaic_ids(tmp_path) == list(range(5))


def test_a_wrong_receipt_is_refused(tmp_path):
    write = begin(tmp_path)
    good = task(write.plan, 0)
    for receipt, message in [
        (task(begin(tmp_path).plan, 0), "of another write"),
        (task(write.plan, 1), "only 1 partitions"),
        (good[:-9], "cannot be read"),
        (write.plan.text, "something else"),
        (None, "a receipt is what"),
        (json.dumps({**json.loads(good), "receipt": 2}), "version is not known"),
        (good.replace('"shard.', '"../shard.'), "not the name of a shard"),
        (good.replace('"samples":', '"samples":99999'), "damaged"),
    ]:
        with pytest.raises(InvalidArgument, match=message):
            write.commit([receipt], 1)
    assert write.commit([good], 1) == 100


def test_a_relative_folder_is_the_drivers(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write = begin(("copy", "data"), keep_local=True)
    monkeypatch.chdir("/")
    write.commit([task(write.plan, 0)], 1)
    assert mosaic_ids(tmp_path / "data") == mosaic_ids(tmp_path / "copy") == list(range(100))
