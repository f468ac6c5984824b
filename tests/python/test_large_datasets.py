"""Datasets that are larger than the machine or have very many shards, with default settings.

The machine is imitated, and the datasets are nominal. `./run bench stream` runs the full sizes.
"""

import json
import os
import subprocess
import sys

import pytest

import mdsio
from helpers import index_of, other_machine
from servers import CountingServer, nominal

MIB = 1 << 20
ROOM = 400 * MIB  # Of memory, and of free disk. Either is less than the default window.

READER = """
import json, sys, warnings
sys.modules["torch"] = None
import mdsio
warnings.simplefilter("ignore")
source, limit = json.loads(sys.argv[1])
data = mdsio.StreamingDataset(shuffle=True, batch_size=32, **source)
result = {"samples": 0}
try:
    for batch in data.batches():
        result["samples"] += len(batch)
        if result["samples"] >= limit:
            result["mappings"] = len(open("/proc/self/maps").readlines())
            break
except mdsio.Error as error:
    result["error"] = f"{type(error).__name__}: {error}"
status = dict(line.split(":", 1) for line in open("/proc/self/status"))
print(json.dumps(result | {"peak": int(status["VmHWM"].split()[0]) << 10}))
"""


def start(source, limit=2**53, **environment):
    command = [sys.executable, "-c", READER, json.dumps([source, limit])]
    return subprocess.Popen(command, env=os.environ | environment, stdout=subprocess.PIPE)


def result_of(reader):
    return json.loads(reader.communicate(timeout=200)[0])


@pytest.fixture(scope="module")
def small_machine(tmp_path_factory):
    return {"LD_PRELOAD": str(other_machine(tmp_path_factory.mktemp("shim"))), "ROOM": str(ROOM)}


def larger_than_the_machine(folder, rows, writer="mdsio"):
    real = nominal.write_real(folder / "real", rows, writer, shard_bytes=8 * MIB)
    return nominal.repeat(real, folder / "large", 1100 * MIB)


@pytest.mark.parametrize(
    ("rows", "writer"),
    [(nominal.TOKENS, "mdsio"), (nominal.BLOBS, "mdsio"), (nominal.TOKENS, "Mosaic")],
    ids=["tokens", "blobs", "mosaics_zstd"],
)
def test_an_epoch_downloads_about_once_within_the_machines_room(
    tmp_path, small_machine, rows, writer
):
    data = larger_than_the_machine(tmp_path, rows, writer)
    with CountingServer(tmp_path) as server:
        result = result_of(start({"remote": f"{server.url}/large"}, **small_machine))
        assert server.counts().bytes < 1.15 * data.stored_bytes
    assert (result["samples"], result.get("error")) == (data.samples, None)
    assert result["peak"] < ROOM


@pytest.mark.parametrize("rows", [nominal.TOKENS, nominal.BLOBS], ids=["tokens", "blobs"])
def test_one_process_spares_the_disk_what_it_could_not_keep(tmp_path, rows):
    data = larger_than_the_machine(tmp_path, rows)
    with CountingServer(tmp_path) as server:
        source = {"remote": f"{server.url}/large", "cache_limit": "120mb"}
        result = result_of(start(source | {"local": str(tmp_path / "cache")}))
        assert server.counts().bytes < 1.15 * data.stored_bytes
    assert result["samples"] == data.samples
    assert 0 < sum(path.stat().st_size for path in tmp_path.glob("cache/*/*/*")) < MIB


@pytest.mark.parametrize("rows", [nominal.TOKENS, nominal.BLOBS], ids=["tokens", "blobs"])
def test_a_small_unshuffled_part_downloads_only_its_pieces(tmp_path, rows):
    real = nominal.write_real(tmp_path / "real", rows)
    data = nominal.repeat(real, tmp_path / "large", 4000 * MIB)
    with CountingServer(tmp_path) as server:
        part = mdsio.StreamingDataset(remote=f"{server.url}/large", epoch_size=200, batch_size=8)
        assert sum(len(sample["data"]) for sample in part) == 200 * rows.size
        assert server.counts().bytes < data.stored_bytes / 10


def test_ranks_share_their_downloads_in_a_cache_that_is_smaller_than_the_window(tmp_path):
    data = larger_than_the_machine(tmp_path, nominal.TOKENS)
    with CountingServer(tmp_path) as server:
        source = {"remote": f"{server.url}/large", "cache_limit": "200mb", "ranks_per_node": 4}
        ranks = [start(source | {"world_size": 4, "rank": rank}) for rank in range(4)]
        samples = sum(result_of(rank)["samples"] for rank in ranks)
        assert server.counts().bytes < 1.5 * data.stored_bytes
    assert 0 <= samples - data.samples < 4


def test_a_flipped_bit_is_an_error_although_no_shard_is_ever_held_whole(tmp_path, small_machine):
    larger_than_the_machine(tmp_path, nominal.BLOBS)
    with open(tmp_path / "real/shard.00001.mds", "r+b") as shard:
        byte = os.pread(shard.fileno(), 1, 5 * MIB)[0]
        os.pwrite(shard.fileno(), bytes([byte ^ 1]), 5 * MIB)
    with CountingServer(tmp_path) as server:
        error = result_of(start({"remote": f"{server.url}/large"}, **small_machine))["error"]
    assert error.startswith("CorruptData")
    assert "shard.00001.mds: the shard is damaged" in error


@pytest.mark.parametrize("is_served", [False, True], ids=["local", "http"])
def test_an_older_copy_that_is_moved_in_is_never_mixed_with_the_one_being_read(tmp_path, is_served):
    def write_as_mosaic(name, value, time):
        with mdsio.MDSWriter(
            out=tmp_path / name, columns={"x": "bytes"}, hashes=[], size_limit="4mb"
        ) as writer:
            for _ in range(600):
                writer.write({"x": bytes([value]) * 65536})
        for sums in (tmp_path / name).glob("*.sums"):
            sums.unlink()
        index = {"version": 2, "shards": index_of(tmp_path / name)["shards"]}
        (tmp_path / name / "index.json").write_text(json.dumps(index))
        for file in (tmp_path / name).iterdir():
            os.utime(file, (time, time + (file.name == "index.json")))

    write_as_mosaic("older", 1, 10**9)
    write_as_mosaic("data", 2, 10**9 + 100)
    with CountingServer(tmp_path) as server:
        source = f"{server.url}/data" if is_served else tmp_path / "data"
        samples = iter(mdsio.StreamingDataset(remote=source, shuffle=True, shuffle_window="2mb"))
        next(samples)
        (tmp_path / "data").rename(tmp_path / "gone")
        (tmp_path / "older").rename(tmp_path / "data")
        with pytest.raises(mdsio.errors.Conflict, match="removed or written anew"):
            for sample in samples:
                assert sample["x"] == b"\2" * 65536


def test_a_command_that_writes_is_not_suggested_for_a_web_address(tmp_path):
    larger_than_the_machine(tmp_path, nominal.TOKENS, "Mosaic")
    with CountingServer(tmp_path) as server, pytest.warns(match="mds compact FOLDER_OR_BUCKET"):
        mdsio.StreamingDataset(remote=f"{server.url}/large", shuffle=True)


@pytest.mark.parametrize("order", [{}, {"order_version": 1}], ids=["order_2", "order_1"])
def test_120_000_local_shards_do_not_use_up_the_mappings(tmp_path, order):
    real = nominal.write_real(tmp_path / "real", nominal.Rows(2000, None), shard_bytes=128 << 10)
    index = json.loads((real / "index.json").read_text())
    entry = index["shards"][0]
    index["shards"] = []
    for number in range(120_000):
        name = f"copy{number}.mds"
        (real / name).symlink_to(entry["raw_data"]["basename"])
        index["shards"].append(entry | {"raw_data": entry["raw_data"] | {"basename": name}})
    index.pop("mdsio")
    (real / "index.json").write_text(json.dumps(index))
    result = result_of(start({"local": str(real)} | order, limit=150_000))
    assert result.get("error") is None
    assert result["mappings"] < 30_000  # Linux allows 65,530 by default.
