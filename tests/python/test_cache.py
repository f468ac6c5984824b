"""Streaming from real servers through the cache, counted at the server."""

import json
import os
import random
import signal
import subprocess
import sys
import time
from contextlib import suppress

import pytest

import mdsio
from mdsio.errors import AccessDenied, NotFound, StoreError

MIB = 1 << 20
COLUMNS = {"id": "int", "text": "str"}

_rng = random.Random(1)
_words = ["".join(_rng.choices("etaoinshrdlu", k=_rng.randint(2, 9))) for _ in range(3000)]
PROSE = " ".join(_rng.choices(_words, k=700_000))  # It compresses about as well as English.


def text(i):
    start = i * 3800 % (len(PROSE) - 3800)
    return PROSE[start : start + 200 + i * 7919 % 3601]


def write(out, ids, options=None, **settings):
    settings.setdefault("compression", "zstd")
    with mdsio.MDSWriter(out=out, columns=COLUMNS, storage_options=options, **settings) as writer:
        for i in ids:
            writer.write({"id": i, "text": text(i)})


def open_remote(place, local, options=(), **settings):
    stream = mdsio.Stream(
        remote=place.url, local=str(local), storage_options={**place.options, **dict(options)}
    )
    return mdsio.StreamingDataset(streams=[stream], batch_size=32, **settings)


def read_ids(dataset):
    rows = list(dataset)
    assert all(row["text"] == text(row["id"]) for row in rows)
    return sorted(row["id"] for row in rows)


def of_shards(proxy):
    return [exchange for exchange in proxy.exchanges() if ".mds" in exchange.target]


def cache_size(local):
    total = 0
    for folder, _, names in os.walk(local):
        for name in names:
            with suppress(FileNotFoundError):
                total += os.path.getsize(f"{folder}/{name}")
    return total


READER = """
import json, sys, mdsio
url, options, local, settings = json.loads(sys.argv[1])
stream = mdsio.Stream(remote=url, local=local, storage_options=options)
dataset = mdsio.StreamingDataset(streams=[stream], batch_size=32, shuffle=True, **settings)
print(flush=True)
for batch in dataset.batches():
    sys.stdin.readline()
    print(json.dumps(batch["id"].tolist()), flush=True)
"""


def start_reader(place, local, stdin=subprocess.DEVNULL, **settings):
    """Prints a line when it is open, and then a batch's ids for each line that it is given."""
    arguments = json.dumps([place.url, place.options, str(local), settings])
    # It has no use for torch, which is slow to import.
    script = "import sys; sys.modules['torch'] = None" + READER
    command = [sys.executable, "-c", script, arguments]
    pipes = {"stdin": stdin, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    return subprocess.Popen(command, text=True, **pipes)


def test_one_sample_of_a_cold_64_mib_shard_costs_four_requests_at_most(s3, proxied, tmp_path):
    write(s3.url, range(33_000), s3.options)
    place, proxy = proxied(s3)
    for i in (0, 20_000, 32_767):
        dataset = open_remote(place, tmp_path / str(i))
        assert dataset.samples_per_shard[0] > 32_767
        proxy.reset()
        assert dataset[i]["text"] == text(i)
        assert 1 <= proxy.requests <= 4
        assert proxy.downloaded < 1.5 * MIB


def test_four_ranks_download_an_epoch_once_within_the_cache_limit(s3, proxied, tmp_path):
    count, limit = 32_000, 36 * MIB
    write(s3.url, range(count), s3.options, size_limit="4mb")
    place, proxy = proxied(s3)
    read_ids(open_remote(place, tmp_path / "alone"))
    stored = sum(exchange.downloaded for exchange in of_shards(proxy))
    assert stored <= cache_size(tmp_path / "alone") < 1.01 * stored
    assert sum(len(text(i)) for i in range(count)) > 1.5 * limit
    proxy.reset()

    layout = {"world_size": 4, "ranks_per_node": 4, "cache_limit": limit, "order_version": 1}
    local = tmp_path / "shared"
    ranks = [start_reader(place, local, subprocess.PIPE, rank=r, **layout) for r in range(4)]
    ids, largest = [], 0
    for rank in ranks:
        rank.stdout.readline()
    for _ in range(count // (4 * 32)):  # In step, as in training.
        for rank in ranks:
            print(file=rank.stdin, flush=True)
        for rank in ranks:
            ids += json.loads(rank.stdout.readline())
        largest = max(largest, min(cache_size(local), cache_size(local)))
    assert [rank.communicate() for rank in ranks] == [("", "")] * 4
    assert sorted(ids) == list(range(count))
    assert limit / 2 < largest <= limit
    assert proxy.downloaded <= 1.05 * stored


def test_one_of_four_processes_is_killed_mid_download(s3, proxied, tmp_path):
    write(s3.url, range(4000), s3.options, size_limit="4mb")
    stuck_place, stuck = proxied(s3, faults={"stall_body": 1}, match=r"\.mds")
    victim = start_reader(stuck_place, tmp_path)
    while not of_shards(stuck):
        assert victim.poll() is None
        time.sleep(0.01)
    others = [start_reader(s3, tmp_path) for _ in range(3)]
    for other in others:
        other.stdout.readline()
    victim.kill()
    victim.communicate()
    for other in others:
        lines = other.stdout.readlines()
        assert other.communicate() == ("", "")
        assert sorted(i for line in lines for i in json.loads(line)) == list(range(4000))


@pytest.mark.parametrize("compression", [None, "zstd"])
def test_every_store_serves_ranges_and_epochs_through_faults(
    bucket, proxied, tmp_path, compression
):
    write(bucket.url, range(4000), bucket.options, compression=compression)
    place, proxy = proxied(bucket, script=[None, "cut", "503", "drop"], match=r"\.mds")
    dataset = open_remote(place, tmp_path, shuffle=True)
    assert [row["id"] for row in dataset.take([3000, 3001, 2999])] == [3000, 3001, 2999]
    assert proxy.downloaded < 1.5 * MIB
    assert read_ids(dataset) == list(range(4000))


def test_a_server_that_ignores_ranges_sends_each_shard_once(http, proxied, tmp_path):
    write(http.folder, range(4000), size_limit="4mb")
    place, proxy = proxied(http, faults={"ignore_range": 1})
    assert read_ids(open_remote(place, tmp_path, shuffle=True)) == list(range(4000))
    assert len(of_shards(proxy)) == len(list(http.folder.glob("shard*"))) == 2


@pytest.mark.parametrize("hashes", [None, []])
def test_a_warm_cache_gives_only_the_current_data(s3, tmp_path, hashes):
    for mode, ids, expected in [
        ("create", range(100), range(100)),
        ("append", range(100, 150), range(150)),
        ("overwrite", range(500, 550), range(500, 550)),
    ]:
        write(s3.url, ids, s3.options, mode=mode, hashes=hashes)
        assert read_ids(open_remote(s3, tmp_path)) == list(expected)


@pytest.mark.parametrize("workers", [0, 2])
def test_a_missing_shard_is_named_promptly(http, tmp_path, workers):
    from torch.utils.data import DataLoader

    write(http.folder, range(300), max_samples=100)
    (http.folder / "shard.00001.mds.zstd").unlink()
    loader = DataLoader(open_remote(http, tmp_path), batch_size=32, num_workers=workers)
    start = time.monotonic()
    with pytest.raises(NotFound, match=r"shard\.00001\.mds\.zstd"):
        list(loader)
    assert time.monotonic() - start < 20


@pytest.mark.parametrize(
    ("fault", "kind"), [("stall", StoreError), ("stall_body", StoreError), ("403", AccessDenied)]
)
def test_a_stall_or_a_refusal_raises_in_time_and_shows_no_secret(
    s3, proxied, tmp_path, fault, kind
):
    write(s3.url, range(3000), s3.options)
    place, _ = proxied(s3, faults={fault: 1}, match=r"\.mds")
    dataset = open_remote(place, tmp_path, {"timeout": "1"}, shuffle=True)
    start = time.monotonic()
    with pytest.raises(kind, match=r"s3://.*shard\.00000\.mds\.zstd") as caught:
        list(dataset)
    assert time.monotonic() - start < 45  # Each retry gets half of what is left, which is progress.
    secrets = [value for name, value in s3.options.items() if "secret" in name]
    assert secrets and not any(secret in str(caught.value) for secret in secrets)


def test_ctrl_c_ends_a_wait_for_a_shard(s3, proxied, tmp_path):
    write(s3.url, range(100), s3.options)
    place, proxy = proxied(s3, faults={"stall": 1}, match=r"\.mds")
    reader = start_reader(place, tmp_path)
    while not of_shards(proxy):
        assert reader.poll() is None
        time.sleep(0.01)
    reader.send_signal(signal.SIGINT)
    assert reader.communicate(timeout=15)[1].endswith("KeyboardInterrupt\n")


def test_two_streams_on_two_endpoints(s3, proxied, tmp_path):
    streams, proxies = [], []
    for name, ids in (("a", range(100)), ("b", range(100, 200))):
        place, proxy = proxied(s3 / name)
        write(place.url, ids, s3.options)
        streams.append(mdsio.Stream(remote=place.url, storage_options=place.options))
        proxies.append(proxy)
    assert read_ids(mdsio.StreamingDataset(streams=streams, batch_size=8)) == list(range(200))
    folders = [{e.target.split("/")[-2] for e in of_shards(proxy)} for proxy in proxies]
    assert folders == [{"a"}, {"b"}]


def test_mosaics_shards_and_its_cache_are_read_and_left_alone(http, proxied, tmp_path):
    import streaming

    settings = {"compression": "zstd", "hashes": ["sha1"], "size_limit": "4mb"}
    with streaming.MDSWriter(out=str(http.folder), columns=COLUMNS, **settings) as writer:
        for i in range(3000):
            writer.write({"id": i, "text": text(i)})
    assert streaming.StreamingDataset(remote=str(http.folder), local=str(tmp_path))[0]["id"] == 0
    before = {path: path.stat().st_mtime_ns for path in tmp_path.rglob("*")}
    place, proxy = proxied(http)
    assert read_ids(open_remote(place, tmp_path, shuffle=True)) == list(range(3000))
    assert {e.target.split("/")[-1] for e in of_shards(proxy)} == {"shard.00001.mds.zstd"}
    assert {path: path.stat().st_mtime_ns for path in tmp_path.rglob("*")} == before


@pytest.mark.parametrize("workers", [0, 2])
def test_a_compressed_dataset_in_a_read_only_folder(tmp_path, workers):
    from torch.utils.data import DataLoader

    folder = tmp_path / "data"
    write(folder, range(300), max_samples=100)
    folder.chmod(0o555)
    changed = folder.stat().st_mtime_ns  # For root, whom the mode does not stop.
    dataset = mdsio.StreamingDataset(local=str(folder), batch_size=10, cache_limit="300kb")
    batches = DataLoader(dataset, batch_size=10, num_workers=workers)
    assert sorted(i for batch in batches for i in batch["id"].tolist()) == list(range(300))
    assert folder.stat().st_mtime_ns == changed
    folder.chmod(0o755)


def test_500_datasets_leave_descriptors_and_threads_flat(http, tmp_path):
    write(http.folder, range(100), max_samples=40)

    def open_and_drop(count):
        for _ in range(count):
            next(iter(open_remote(http, tmp_path, shuffle=True)))
        return len(os.listdir("/proc/self/fd")) + len(os.listdir("/proc/self/task"))

    before = open_and_drop(5)
    open_and_drop(500)
    deadline = time.monotonic() + 20
    while open_and_drop(0) > before + 4:  # The executor keeps an idle thread for a second.
        assert time.monotonic() < deadline
        time.sleep(0.1)
