"""File systems that lack calls, cache too much, fail, hang or are full."""

import json
import os
import signal
import subprocess
from contextlib import ExitStack

import pytest
import torch

import mdsio
from cluster import command, fuse, running, script, write_blobs
from helpers import BIN, mds, mosaic_ids, run
from servers.services import BUCKET, S3_KEY_ID, S3_SECRET

LIFE = """
import pytest
from datetime import timedelta
folder, needs_single_writer = sys.argv[1], sys.argv[2] == "True"

def check(count):
    dataset = mdsio.StreamingDataset(local=folder, shuffle=True, batch_size=8)
    assert ids_of(dataset) == list(range(count))
    assert sum(map(len, dataset.batches())) == count
    assert mdsio.LocalDataset(folder)[count - 1]["x"] == blob(count - 1)

write(folder, range(300))
check(300)
with pytest.raises(FileExistsError):
    write(folder, range(1))
alone = {"storage_options": {"single_writer": needs_single_writer}}
if needs_single_writer:
    with pytest.raises(OSError, match="single_writer=true"):
        write(folder, range(300, 310), mode="append")
write(folder, range(300, 310), mode="append", compression="zstd", **alone)
check(310)
mdsio.compact(folder, compression="none", **alone)
assert mdsio.collect_garbage(folder, older_than=timedelta(0), **alone)["files"]
assert mdsio.verify(folder)["ok"]
assert mdsio.export_dataset(folder, folder + ".jsonl") == 310
write(folder, range(5), exist_ok=True, **alone)
check(5)
"""

LIMITS = {
    "nfs": ("flock", False),
    "direct_io": ("mmap", False),
    "gcsfuse": ("link", True),
    "mountpoint": ("link rename rewrite fsync mmap", True),
}


def assert_clean(folder):
    assert mosaic_ids(folder) == list(range(5))
    assert [path.name for path in folder.glob(".*")] == []


@pytest.mark.parametrize("kind", LIMITS)
def test_a_datasets_life_on_a_mount_that_lacks_calls(kind, mount, tmp_path):
    lacks, needs_single_writer = LIMITS[kind]
    assert script(LIFE, mount("mount", lacks) / "data", needs_single_writer).stderr == ""
    assert_clean(tmp_path / "behind/data")


@pytest.mark.parametrize("kind", LIMITS)
def test_a_datasets_life_where_the_lack_is_imitated(kind, imitation, tmp_path):
    lacks, needs_single_writer = LIMITS[kind]
    env = imitation | {"LACKS": lacks} | ({"BUCKET_MOUNT": "1"} if needs_single_writer else {})
    assert script(LIFE, tmp_path / "data", needs_single_writer, env=env).stderr == ""
    assert_clean(tmp_path / "data")


def test_a_datasets_life_on_a_bucket_that_s3fs_has_mounted(s3, tmp_path):
    options = f"url={s3.endpoint},use_path_request_style,tmpdir={tmp_path}"
    keys = {"AWSACCESSKEYID": S3_KEY_ID, "AWSSECRETACCESSKEY": S3_SECRET}
    with fuse(["s3fs", "-f", "-o", options, BUCKET], tmp_path / "mount", keys) as mounted:
        folder = mounted / s3.url.removeprefix(f"s3://{BUCKET}/")
        assert script(LIFE, folder, True).stderr == ""
        assert_clean(folder)
    assert (
        json.loads(mds("verify", s3.url, "--json", env=os.environ | s3.env).stdout)["samples"] == 5
    )


def test_a_datasets_life_on_a_mount_that_answers_a_link_with_an_io_error(mount, tmp_path):
    assert script(LIFE, mount("as-rclone", "manners") / "data", True).stderr == ""
    assert_clean(tmp_path / "behind/data")


def test_two_creators_on_two_mounts_of_a_bucket_never_share_a_shard(mount, tmp_path):
    """Each mount lets its writer create a name, and the loser removes the shards that it wrote."""
    script("write(sys.argv[1], range(300))", mount("mount", "link") / "data")
    assert mosaic_ids(tmp_path / "behind/data") == list(range(300))
    assert not list(tmp_path.glob("behind/data/shard.?????.mds"))


def test_a_new_dataset_takes_several_commits_on_a_mounted_bucket(imitation, tmp_path):
    program = """
with mdsio.MDSWriter(out=sys.argv[1], columns={"id": "int"}) as writer:
    for i in range(5):
        writer.write({"id": i})
        writer.commit()
"""
    script(
        program, tmp_path / "data", env=imitation | {"LACKS": "link rename", "BUCKET_MOUNT": "1"}
    )
    assert_clean(tmp_path / "data")


@pytest.mark.parametrize("lacks", ["", "coherence"])
def test_appends_through_three_mounts_are_all_kept(mount, tmp_path, lacks):
    program = """
for i in range(int(sys.argv[2]), 90, 3):
    write(sys.argv[1], [i], mode="append")
"""
    with ExitStack() as stack:
        writers = [
            stack.enter_context(running(program, mount(f"host-{i}", lacks) / "data", i))
            for i in range(3)
        ]
        for writer in writers:
            errors = writer.communicate(timeout=120)[1]
            assert writer.returncode == 0, errors
    assert sorted(mosaic_ids(tmp_path / "behind/data")) == list(range(90))


def test_a_reader_sees_a_commit_that_its_hosts_cache_would_hide(mount, tmp_path):
    program = """
for count in range(1, 4):
    write(sys.argv[1], [count - 1], mode="append")
    assert ids_of(mdsio.StreamingDataset(local=sys.argv[2], batch_size=1)) == list(range(count))
"""
    script(program, tmp_path / "behind/data", mount("mount", "coherence") / "data")


READ_ON = """
import faulthandler, os
folder, way, flag = sys.argv[1:]
dataset = mdsio.StreamingDataset(local=folder, batch_size=8, shuffle=True)
dataset[0], dataset[2999]
faulthandler.enable()
items = {
    "samples": lambda: dataset,
    "batches": lambda: (row for batch in dataset.batches() for row in batch),
    "random": lambda: (dataset[i] for i in range(2999, -1, -1)),
}[way]
"""


@pytest.mark.parametrize("way", ["samples", "batches", "random"])
def test_a_mount_that_fails_under_a_mapping_is_an_error(mount, tmp_path, way):
    program = """
import pytest
dataset[1500]  # Another shard, which is mapped after faulthandler has taken the signal.
open(flag, "w").close()
with pytest.raises(OSError, match=folder + r"/shard\\.\\d+\\.mds.*: cannot read"):
    ids_of(items())
os.remove(flag)
assert ids_of(dataset[i] for i in range(3000)) == list(range(3000))
"""
    write_blobs(tmp_path / "behind/data", range(3000), size_limit="10mb")
    script(READ_ON + program, mount("mount") / "data", way, tmp_path / "behind.fails")


def test_a_shard_that_is_cut_short_under_a_loaders_worker_is_an_error(tmp_path):
    class Cutting(mdsio.StreamingDataset):
        def __iter__(self):
            self[0]
            os.truncate(tmp_path / "shard.00000.mds", 0)
            yield self[150]

    write_blobs(tmp_path, range(190))
    dataset = Cutting(local=tmp_path, batch_size=1)
    dataset[0]  # The worker inherits our handler, and PyTorch replaces it there.
    with pytest.raises(OSError, match=r"shard\.00000\.mds: cannot read: the file was cut short"):
        list(torch.utils.data.DataLoader(dataset, num_workers=1))


def test_a_mount_that_hangs_is_named_and_ctrl_c_still_works(mount, tmp_path):
    program = """
dataset = mdsio.StreamingDataset(local=sys.argv[1], batch_size=8)
open(sys.argv[2], "w").close()
try:
    list(dataset)
except KeyboardInterrupt:
    pass
del dataset
print("free")
"""
    write_blobs(tmp_path / "behind/data", range(500), compression="lz4")
    folder, flag = mount("mount") / "data", tmp_path / "behind.hangs"
    with running(program, folder, flag) as reader:
        try:
            assert f"{folder}: nothing has been read for 10 s" in reader.stderr.readline()
            reader.send_signal(signal.SIGINT)
            assert reader.stdout.readline() == "free\n"
        finally:
            flag.unlink()
        assert reader.wait() == 0


def test_gc_frees_a_disk_that_small_appends_and_a_killed_writer_have_filled(tmp_path):
    namespace = ["unshare", "--map-root-user", "--mount"]
    if subprocess.run([*namespace, "true"], check=False).returncode != 0:
        pytest.skip("this machine allows no mounts")
    program = """
import itertools, os, pytest, shutil, subprocess
disk, mds = sys.argv[1:]
folder = disk + "/data"
subprocess.run(["mount", "-t", "tmpfs", "-o", "size=40m", "disk", disk], check=True)

def fill_and_collect():
    with pytest.raises(OSError), open(disk + "/log", "ab", 0) as log:
        while True:
            log.write(bytes(4096))
    subprocess.run([mds, "gc", folder, "--older-than", "0s"], check=True)
    assert shutil.disk_usage(disk).free > 20 << 20

with pytest.warns(match="over 16.0 MiB, more than 10 times the data.*mds gc.*tail=") as caught:
    with pytest.raises(OSError, match="No space"):
        for count in itertools.count():
            write(folder, [count], mode="append")
assert len({str(warning.message) for warning in caught}) == 2
fill_and_collect()
with open(folder + "/shard.00001.0123456789ab.mds", "wb") as orphan:
    orphan.write(bytes(25 << 20))
fill_and_collect()
assert ids_of(mdsio.StreamingDataset(local=folder, batch_size=1)) == list(range(count))
"""
    run([*namespace, *command(program, tmp_path, BIN / "mds")])
