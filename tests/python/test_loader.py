"""Datasets under PyTorch's DataLoader, and in other processes."""

import gc
import json
import multiprocessing
import os
import re
import signal
import threading
import time
import traceback

import pytest
import torch
from torch.utils.data import DataLoader

from helpers import python, write_ids
from mdsio import LocalDataset, Stream, StreamingDataLoader, StreamingDataset
from mdsio.errors import InvalidArgument
from reading import batch_ids, data, flat, ids, mix, other, shuffled

__all__ = ["data", "other"]
pytestmark = pytest.mark.filterwarnings("ignore:This DataLoader will create")

FORKED = {
    "no workers": {},
    "fork": {"num_workers": 3},
    "persistent": {"num_workers": 2, "persistent_workers": True},
}
each_loader = pytest.mark.parametrize("workers", FORKED.values(), ids=FORKED)


def epochs_of(dataset, count):
    return [batch_ids(dataset.batches()) for _ in range(count)]


def fault_of(loader, kind):
    try:
        list(loader)
    except kind as error:
        # Left to the garbage collector, PyTorch's iterator takes five seconds to stop a worker.
        traceback.clear_frames(error.__traceback__)
        return str(error)
    pytest.fail("the epoch ended without an error")


def check_plain_loader(data, **workers):
    expected = epochs_of(shuffled(data), 2)
    dataset = shuffled(data)
    loader = DataLoader(dataset, batch_size=4, **workers)
    assert len(loader) == 50
    assert batch_ids(loader, 7) == expected[0][:7]
    state = dataset.state_dict(28, False)
    assert batch_ids(loader) == expected[1]
    return dataset, loader, state, expected


@each_loader
def test_a_plain_loader_follows_epochs_checkpoints_and_refresh(data, workers):
    dataset, loader, state, expected = check_plain_loader(data, **workers)
    assert dataset.state_dict(0, True)["epoch"] == 1
    dataset.load_state_dict(state)
    assert batch_ids(loader) == expected[0][7:]
    assert batch_ids(loader) == expected[1]
    write_ids(data, range(200, 300), mode="append")
    assert len(flat(batch_ids(loader))) == 200
    dataset.refresh()
    dataset.set_epoch(0)
    assert batch_ids(loader) == epochs_of(shuffled(data), 1)[0]


def test_spawned_workers_that_are_made_anew(data):
    check_plain_loader(data, num_workers=2, multiprocessing_context="spawn")


def test_spawned_workers_that_persist(data):
    workers = {"num_workers": 2, "multiprocessing_context": "spawn", "persistent_workers": True}
    dataset, loader, state, expected = check_plain_loader(data, **workers)
    write_ids(data, range(200, 300), mode="append")
    dataset.refresh()
    dataset.load_state_dict(state)
    assert batch_ids(loader) == expected[0][7:]
    assert sorted(flat(batch_ids(loader))) == list(range(300))


def be_late(worker):
    time.sleep(0.2 * worker)


def test_a_worker_that_misses_an_epoch_does_not_take_it_for_the_next(data):
    expected = epochs_of(shuffled(data), 2)
    loader = DataLoader(shuffled(data), batch_size=4, num_workers=2, worker_init_fn=be_late)
    torch.manual_seed(0)
    assert batch_ids(loader, 1) == expected[0][:1]
    torch.manual_seed(0)
    assert batch_ids(loader) == expected[1]


class Twice(torch.utils.data.IterableDataset):
    def __init__(self, dataset):
        self.dataset = dataset

    def __iter__(self):
        for _ in range(2):
            yield from self.dataset.batches()


def test_a_wrapper_may_run_several_epochs_of_native_batches_in_its_workers(data):
    loader = DataLoader(
        Twice(shuffled(data)), batch_size=None, num_workers=2, worker_init_fn=be_late
    )
    assert batch_ids(loader) + batch_ids(loader) == flat(epochs_of(shuffled(data), 4))


@each_loader
def test_the_streaming_loader_resumes_where_it_stopped(data, workers):
    expected = epochs_of(shuffled(data), 2)

    def make():
        return StreamingDataLoader(shuffled(data), batch_size=4, **workers)

    loader = make()
    start = loader.state_dict()
    assert batch_ids(loader, 7) == expected[0][:7]
    at_28 = loader.state_dict()
    loader = make()
    loader.load_state_dict(at_28)
    assert loader.state_dict() == at_28
    assert batch_ids(loader, 9) == expected[0][7:16]
    at_64 = loader.state_dict()
    assert (at_28["sample_in_epoch"], at_64["sample_in_epoch"]) == (28, 64)

    assert batch_ids(loader) == expected[1]
    for state, rest in [(at_64, expected[0][16:]), (start, expected[0])]:
        loader.load_state_dict(state)
        assert loader.state_dict() == state
        assert batch_ids(loader, len(rest)) == rest
    at_200 = loader.state_dict()
    loader = make()
    loader.load_state_dict(at_200)
    assert batch_ids(loader) == expected[1]


def test_the_position_counts_samples_whatever_collate_returns(data):
    dataset = shuffled(data, batch_size=8, rank=2, world_size=6, replication=2)
    loader = StreamingDataLoader(dataset, batch_size=8, collate_fn=ids)
    positions = [loader.state_dict()["sample_in_epoch"] for _ in loader]
    assert positions == [*range(24, 200, 24), 200]
    assert loader.num_samples_yielded == len(dataset) == 67


def test_a_dropped_last_batch_still_ends_the_epoch(data):
    loader = StreamingDataLoader(shuffled(data, batch_size=64), batch_size=64, drop_last=True)
    assert len(list(loader)) == 3
    assert loader.state_dict()["sample_in_epoch"] == 200


def test_a_loader_with_another_batch_size_says_what_to_change(data):
    with pytest.raises(InvalidArgument, match="is 8, but the dataset's is 4; give both the same"):
        StreamingDataLoader(shuffled(data), batch_size=8)
    loader = DataLoader(StreamingDataset(local=data), batch_size=8, num_workers=2)
    assert "needs batch_size" in fault_of(loader, InvalidArgument)


def test_a_local_dataset_under_a_sampler(data):
    loader = StreamingDataLoader(LocalDataset(data), batch_size=16, shuffle=True, num_workers=2)
    assert sorted(flat(batch_ids(loader))) == list(range(200))
    assert loader.state_dict() is None


@each_loader
def test_a_missing_remote_shard_reaches_the_training_loop(http, workers):
    write_ids(http.folder, range(200))
    (http.folder / "shard.00003.mds").unlink()
    dataset = StreamingDataset(remote=http.url, batch_size=4, shuffle=True)
    loader = DataLoader(dataset, batch_size=4, timeout=30 if workers else 0, **workers)
    for _ in range(2):
        assert re.search(r"shard\.00003\.mds", fault_of(loader, FileNotFoundError))


def test_counters_include_the_workers(http):
    write_ids(http.folder, range(200))
    stored = sum(path.stat().st_size for path in http.folder.glob("*.mds"))
    dataset = StreamingDataset(remote=http.url, batch_size=4, shuffle=True)
    loader = DataLoader(dataset, batch_size=4, num_workers=2)
    list(loader)
    first = dataset.counters()
    assert first["bytes_fetched"] == stored
    assert first["wait_seconds"] > 0
    list(loader)
    assert dataset.counters()["bytes_fetched"] == stored
    assert dataset.counters()["cache_hits"] > first["cache_hits"]


def test_two_streams_on_two_endpoints(s3, proxied):
    streams = []
    for name, numbers in [("a", range(50)), ("b", range(50, 100))]:
        place, proxy = proxied(s3 / name)
        write_ids(place.url, numbers, storage_options=place.options)
        proxy.reset()
        streams.append((Stream(remote=place.url, storage_options=place.options), proxy))
    dataset = StreamingDataset(streams=[stream for stream, _ in streams], shuffle=True)
    assert sorted(ids(dataset)) == list(range(100))
    for name, (_, proxy) in zip("ab", streams, strict=True):
        assert {exchange.target.split("/")[-2] for exchange in proxy.exchanges()} == {name}


@pytest.mark.parametrize("stalled", ["index", "shard"])
def test_ctrl_c_interrupts_a_wait(http, proxied, stalled):
    write_ids(http.folder, range(200))
    place, proxy = proxied(http, faults={"stall": 1}, match=f"GET .*{stalled}")
    for read in (list, lambda dataset: dataset[0], lambda dataset: list(dataset.batches())):
        timer = threading.Timer(0.2, os.kill, [os.getpid(), signal.SIGINT])
        start = time.monotonic()
        timer.start()
        with pytest.raises(KeyboardInterrupt):
            read(StreamingDataset(remote=place.url, batch_size=4, download_timeout=60))
        gc.collect()
        assert time.monotonic() - start < 20
    assert proxy.requests > 0


def send_epoch(dataset, queue):
    queue.put(batch_ids(DataLoader(dataset, batch_size=4, num_workers=2)))


def test_forks_are_safe_amid_an_iteration_and_go_on_by_themselves(data, other):
    expected = epochs_of(mix(data, other), 2)
    dataset = mix(data, other)
    running = iter(dataset)
    first = ids(running, 10)
    queue = multiprocessing.get_context("fork").SimpleQueue()
    for _ in range(2):
        child = multiprocessing.get_context("fork").Process(
            target=send_epoch, args=(dataset, queue)
        )
        child.start()
        assert queue.get() == expected[1]
        child.join()
    assert first + ids(running) == flat(expected[0])
    assert ids(dataset) == flat(expected[1])


def test_datasets_that_had_workers_leave_nothing_open(data):
    def use():
        assert len(list(DataLoader(shuffled(data), batch_size=4, num_workers=1))) == 50
        gc.collect()
        return sum("mdsio" in os.readlink(fd) for fd in os.scandir("/proc/self/fd"))

    assert use() >= use()


RANKS = """
import json, os, sys, warnings
import torch.distributed as dist
from torch.utils.data import DataLoader
from helpers import write_ids
from reading import batch_ids, flat, shuffled

data, store = sys.argv[1:]
early = shuffled(data)
write_ids(data, range(200, 300), mode="append")
late = shuffled(data)
warnings.simplefilter("error", UserWarning)
child = os.fork()
rank = 0 if child else 1
dataset = [early, late][rank]
del early, late
dist.init_process_group("gloo", init_method=f"file://{store}", rank=rank, world_size=2)
loader = DataLoader(dataset, batch_size=4, num_workers=1, persistent_workers=True)
epochs = [flat(batch_ids(loader))]

for turn in (1, 0):  # An append lands between the two refreshes.
    dist.barrier()
    if rank == turn:
        dataset.refresh()
        write_ids(data, range(400 - 100 * turn, 500 - 100 * turn), mode="append")
epochs.append(flat(batch_ids(loader)))
with open(f"{store}.{rank}", "w") as file:
    json.dump(epochs, file)
dist.barrier()
dist.destroy_process_group()
if child:
    assert os.waitpid(child, 0)[1] == 0
"""


def test_ranks_agree_on_a_revision_while_a_writer_appends(data, tmp_path, monkeypatch):
    monkeypatch.setenv("GLOO_SOCKET_IFNAME", "lo")
    python("-c", RANKS, data, tmp_path / "store")
    ranks = [json.loads((tmp_path / f"store.{rank}").read_text()) for rank in range(2)]
    first, second = (sorted(flat(epoch)) for epoch in zip(*ranks, strict=True))
    assert first in (list(range(200)), list(range(300)))
    assert second == list(range(300))


WITHOUT_RANK = """
import json, os, sys
import torch.distributed as dist
from torch.utils.data import DataLoader
from reading import batch_ids, flat, shuffled

data, store = sys.argv[1:]
before_launch = shuffled(data)
os.environ["WORLD_SIZE"] = "2"
before_group = shuffled(data)
child = os.fork()
rank = 0 if child else 1
dist.init_process_group("gloo", init_method=f"file://{store}", rank=rank, world_size=2)
datasets = [before_launch, before_group, shuffled(data), shuffled(data, world_size=2)]
loaders = [DataLoader(d, batch_size=4, num_workers=n % 2) for n, d in enumerate(datasets)]
with open(f"{store}.{rank}", "w") as file:
    json.dump([flat(batch_ids(loader)) for loader in loaders], file)
dist.barrier()
dist.destroy_process_group()
if child:
    assert os.waitpid(child, 0)[1] == 0
"""


def test_the_process_group_gives_the_rank_that_the_environment_lacks(data, tmp_path, monkeypatch):
    monkeypatch.setenv("GLOO_SOCKET_IFNAME", "lo")
    python("-c", WITHOUT_RANK, data, tmp_path / "store")
    for rank in range(2):
        share = ids(shuffled(data, rank=rank, world_size=2))
        assert json.loads((tmp_path / f"store.{rank}").read_text()) == [share] * 4
