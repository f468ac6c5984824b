"""info, log, verify, gc, reindex, compact and delete, through the real binary."""

import json
import os
import random
import subprocess
import threading
import time
from datetime import timedelta

import numpy as np
import pytest

import mdsio
from helpers import (
    BIN,
    COLUMNS,
    contents,
    index_of,
    mds,
    mds_merge_index,
    mosaic_ids,
    row,
    shard_counts,
    write_ids,
)
from mdsio import errors


def report(*args, **options):
    return json.loads(mds(*args, "--json", **options).stdout)


def ids(dataset, *args, **options):
    rows = [
        json.loads(line) for line in mds("export", dataset, *args, **options).stdout.splitlines()
    ]
    assert all(each == row(each["id"]) for each in rows)
    return [each["id"] for each in rows]


def append_often(out, times=12, each=5, **options):
    for start in range(0, times * each, each):
        write_ids(out, range(start, start + each), mode="append", tail="new", **options)


def write_with_mosaic(out, count=200, **options):
    from streaming import MDSWriter

    with MDSWriter(out=str(out), columns=COLUMNS, size_limit=2000, **options) as writer:
        for i in range(count):
            writer.write(row(i))


def shard_files(folder):
    entries = index_of(folder)["shards"]
    return [folder / (each["zip_data"] or each["raw_data"])["basename"] for each in entries]


def flip(path, at):
    data = bytearray(path.read_bytes())
    data[at] ^= 0x80
    path.write_bytes(data)


@pytest.mark.parametrize("command", ["info", "log", "verify", "gc", "compact", "export", "stats"])
def test_a_folder_without_a_dataset_is_named_and_left_alone(tmp_path, command):
    done = mds(command, tmp_path / "none", status=1)
    assert f"{tmp_path}/none: there is no dataset here" in done.stderr
    assert not list(tmp_path.iterdir())


def test_info_and_log(tmp_path):
    write_ids(tmp_path, range(100), compression="zstd")
    replaced = shard_files(tmp_path)[-1].stat().st_size
    write_ids(tmp_path, range(100, 110), job="day\x1b[2")
    info = report("info", tmp_path)
    entries = index_of(tmp_path)["shards"]
    assert info == mdsio.dataset_info(tmp_path)
    assert (info["samples"], info["shards"], info["columns"]) == (110, len(entries), COLUMNS)
    assert info["bytes"] == sum(file.stat().st_size for file in shard_files(tmp_path))
    assert info["ratio"] == sum(each["raw_data"]["bytes"] for each in entries) / info["bytes"]
    assert info["reclaimable_bytes"] == replaced
    assert info["jobs"] == {"day\x1b[2": {"samples": 10, "cursor": None}}
    text = mds("info", tmp_path).stdout
    assert "110 samples in" in text and "text: str" in text and "\x1b" not in text

    log = report("log", tmp_path)
    assert log == mdsio.dataset_log(tmp_path)
    assert [(each["operation"], each["samples"]) for each in log[::-1]] == [
        ("create", 100),
        ("append", 110),
    ]
    assert log[0]["revision"] == info["revision"]
    lines = mds("log", tmp_path, "--limit", 1).stdout.splitlines()
    assert [line.split()[2:5] for line in lines[1:]] == [["append", "110", "+10"]]


def test_a_dataset_on_the_web_can_be_inspected(http):
    write_ids(http.folder, range(100), compression="zstd")
    env = {**os.environ, **http.env}
    assert report("info", http.url, env=env)["reclaimable_bytes"] is None
    assert report("verify", http.url, env=env)["ok"]


def test_verify_names_each_bad_shard(tmp_path):
    write_ids(tmp_path, range(200), compression="zstd", hashes=["sha256", "xxh3_64"])
    sound = report("verify", tmp_path)
    assert sound["ok"] and sound["samples"] == 200 and sound["pieces"] == 2 * sound["shards"]
    files = shard_files(tmp_path)
    flip(files[0], 300)
    files[2].unlink()
    files[3].write_bytes(files[3].read_bytes()[:-1])
    index = index_of(tmp_path)
    index["shards"][4]["raw_data"]["hashes"]["sha256"] = "0" * 64
    (tmp_path / "index.json").write_text(json.dumps(index))

    before = contents(tmp_path)
    bad = report("verify", tmp_path, status=1)["bad"]
    assert [each["file"] for each in bad] == [files[i].name for i in (0, 2, 3, 4)]
    assert "missing" in bad[1]["problem"] and "sha256" in bad[3]["problem"]
    assert bad[1]["first_sample"] == sum(shard_counts(tmp_path)[:2])
    assert mdsio.verify(tmp_path)["bad"] == bad
    assert [each["shard"] for each in report("verify", tmp_path, "--quick", status=1)["bad"]] == [
        2,
        3,
    ]
    assert str(files[2]) in mds("verify", tmp_path, status=1).stdout
    assert contents(tmp_path) == before

    # What verify prints is what delete takes.
    ranges = [f"{each['first_sample']}:{each['first_sample'] + each['samples']}" for each in bad]
    mds("delete", tmp_path, "--index", ",".join(ranges), "--revision", 0)
    assert report("verify", tmp_path)["samples"] == 200 - sum(each["samples"] for each in bad)


def test_verify_checks_values_where_there_is_no_hash(tmp_path):
    write_with_mosaic(tmp_path)
    assert "only checksums can show a changed value" in mds("verify", tmp_path).stdout
    flip(shard_files(tmp_path)[1], -1)
    (bad,) = report("verify", tmp_path, status=1)["bad"]
    assert f'sample {shard_counts(tmp_path)[1] - 1}: column "text"' in bad["problem"]


def test_a_folder_that_mosaic_has_decompressed_works(tmp_path):
    from streaming.base.compression import decompress

    write_with_mosaic(tmp_path, compression="zstd", hashes=["sha1"])
    for file in shard_files(tmp_path):
        file.with_suffix("").write_bytes(decompress("zstd", file.read_bytes()))
        file.unlink()
    assert report("verify", tmp_path)["ok"]
    mds("compact", tmp_path, "--compression", "zstd")
    assert mosaic_ids(tmp_path) == list(range(200))


def test_gc(tmp_path):
    write_ids(tmp_path, range(10))
    (old,) = shard_files(tmp_path)
    write_ids(tmp_path, range(10, 20), mode="append")
    stray = tmp_path / "shard.00007.0123456789ab.mds"
    for file in (stray, tmp_path / "NOTES.txt"):
        file.write_text("left")
        os.utime(file, (time.time() - 13 * 3600,) * 2)
    before = contents(tmp_path)
    assert report("gc", tmp_path)["waiting_files"] == 2
    assert report("gc", tmp_path, "--older-than", "0s", "--dry-run")["files"] == [
        old.name,
        stray.name,
    ]
    assert contents(tmp_path) == before
    assert report("gc", tmp_path, "--older-than", "12h")["files"] == [stray.name]
    assert mdsio.collect_garbage(tmp_path, older_than=timedelta(0))["files"] == [old.name]
    assert sorted(contents(tmp_path)) == ["NOTES.txt", "index.json", shard_files(tmp_path)[0].name]
    assert "not a time like" in mds("gc", tmp_path, "--older-than", "7", status=2).stderr


@pytest.mark.parametrize("codec", [None, "zstd:7", "gz", "br", "bz2", "snappy"])
def test_reindex_gives_the_entries_that_mosaic_would_have(tmp_path, codec):
    write_with_mosaic(tmp_path, compression=codec, hashes=["sha1", "xxh64"])
    entries, last = index_of(tmp_path)["shards"], shard_files(tmp_path)[-1]
    assert "has an index" in mds("reindex", tmp_path, status=1).stderr
    (tmp_path / "index.json").unlink()
    last.write_bytes(last.read_bytes()[:-9])
    assert mdsio.reindex(tmp_path, dry_run=True)["shards"] == len(entries) - 1
    assert not (tmp_path / "index.json").exists()
    assert f"Left out: {last.name} is damaged" in mds("reindex", tmp_path).stdout
    assert index_of(tmp_path)["shards"] == entries[:-1]


def test_reindex_does_not_guess(tmp_path):
    assert "no files like" in mds("reindex", tmp_path, status=1).stderr
    write_ids(tmp_path, range(200))
    files, counts = shard_files(tmp_path), shard_counts(tmp_path)
    (tmp_path / "index.json").write_text('{"shards": [{"col')
    twin = tmp_path / "shard.00002.0123456789ab.mds"
    files[1].rename(twin)
    assert "have the same number" in mds("reindex", tmp_path, status=1).stderr
    twin.unlink()
    assert "shard 1 is missing" in mds("reindex", tmp_path, status=1).stderr
    assert report("reindex", tmp_path, "--skip-bad")["left_out"] == ["shard 1 is missing"]
    assert ids(tmp_path) == [*range(counts[0]), *range(counts[0] + counts[1], 200)]
    assert b'{"shards": [{"col' in contents(tmp_path).values()


def test_compact_gives_the_shards_of_one_long_run(tmp_path):
    data = tmp_path / "data"
    append_often(data, 30)
    write_ids(tmp_path / "long", range(150))
    before = contents(data)
    assert report("compact", data, "--dry-run")["old_shards"] == 30
    assert contents(data) == before
    lineage = report("info", data)["lineage"]
    assert report("compact", data)["new_shards"] == len(shard_counts(tmp_path / "long"))
    assert [file.read_bytes() for file in shard_files(data)] == [
        file.read_bytes() for file in shard_files(tmp_path / "long")
    ]
    assert report("info", data)["lineage"] != lineage
    assert ids(data, "--revision", 7) == list(range(35))
    assert mds("compact", data).stdout == "Nothing to do.\n"
    mds("gc", data, "--older-than", "0s")
    assert len(contents(data)) == len(contents(tmp_path / "long"))
    assert "gc has removed" in mds("export", data, "--revision", 7, status=1).stderr


def test_compact_leaves_full_shards_and_keeps_jobs(tmp_path):
    write_ids(tmp_path, range(100), job="first")
    full = shard_files(tmp_path)[:-1]
    for start in (100, 101):
        write_ids(tmp_path, [start], mode="append", tail="new")
    assert mdsio.compact(tmp_path)["old_shards"] == 3
    assert shard_files(tmp_path)[:-1] == full
    assert mdsio.MDSWriter(out=tmp_path, job="first").resume_from == 100


def test_compact_changes_settings_and_gives_mosaics_shards_pieces(tmp_path):
    write_with_mosaic(tmp_path, compression="zstd")
    assert report("verify", tmp_path)["pieces"] == 0
    mds("compact", tmp_path, "--compression", "zstd")
    assert report("verify", tmp_path)["pieces"] == 2 * len(shard_counts(tmp_path))
    assert mds("compact", tmp_path, "--compression", "zstd").stdout == "Nothing to do.\n"
    mds("compact", tmp_path, "--compression", "none", "--hashes", "md5", "--size-limit", "1kb")
    for entry in index_of(tmp_path)["shards"]:
        assert entry["compression"] is None and entry["hashes"] == ["md5"]
        assert entry["raw_data"]["bytes"] <= 1024
    mdsio.compact(tmp_path, size_limit="1mb", compression="gz")
    assert shard_counts(tmp_path) == [200]
    assert mosaic_ids(tmp_path) == list(range(200))
    assert "zstd" in mds("compact", tmp_path, "--compression", "zip", status=1).stderr


def test_compact_does_not_launder_a_damaged_shard(tmp_path):
    append_often(tmp_path)
    flip(shard_files(tmp_path)[10], -3)
    before = contents(tmp_path)
    assert shard_files(tmp_path)[10].name in mds("compact", tmp_path, status=1).stderr
    assert contents(tmp_path) == before


def test_delete_rewrites_only_the_shards_concerned(tmp_path):
    write_ids(tmp_path, range(100), max_samples=20, compression="zstd")
    files = shard_files(tmp_path)
    command = ["delete", tmp_path, "--index", "5,38:61,5", "--revision", 1]
    assert "Would delete 24 samples" in mds(*command, "--dry-run").stdout
    write_ids(tmp_path, range(100, 105), mode="append", tail="new")
    assert report(*command)["samples"] == 81
    assert shard_counts(tmp_path) == [19, 18, 19, 20, 5]
    assert shard_files(tmp_path)[3] == files[4]
    assert mosaic_ids(tmp_path) == [*range(5), *range(6, 38), *range(61, 105)]

    before = contents(tmp_path)
    assert "revision 3 (delete) began a new lineage" in mds(*command, status=1).stderr
    for index, revision, status, message in [
        ("81", 3, 1, "there is no sample 81"),
        ("70:82", 3, 1, "there is no sample 81"),
        ("9:3", 3, 1, "ends before it begins"),
        ("1", 9, 1, "there is no revision 9"),
        ("3:", 3, 2, "not a number or a range"),
        ("1.5", 3, 2, "not a number or a range"),
    ]:
        done = mds("delete", tmp_path, "--index", index, "--revision", revision, status=status)
        assert message in done.stderr
    assert "--revision is required" in mds("delete", tmp_path, "--index", 1, status=2).stderr
    assert contents(tmp_path) == before

    mds("delete", tmp_path, "--index-file", "-", "--revision", 3, input="\ufeff0\r\n2:81\r\n")
    assert ids(tmp_path) == [1]


def test_delete_from_python(tmp_path):
    write_ids(tmp_path, range(30))
    for wrong in ([-1], [True], np.ones(30, bool), "12", [1.5], [range(-2, 3)], 3):
        with pytest.raises(errors.InvalidArgument):
            mdsio.delete_samples(tmp_path, wrong, revision=1)
    result = mdsio.delete_samples(
        tmp_path, [np.int64(1), range(10, 30), range(2, 9, 3)], revision=1
    )
    assert (result["deleted"], ids(tmp_path)) == (24, [0, 3, 4, 6, 7, 9])
    mdsio.delete_samples(tmp_path, range(6), revision=2)
    assert report("verify", tmp_path)["shards"] == 0


def test_the_shards_of_a_part_are_changed_in_the_part(tmp_path):
    append_often(tmp_path / "a", 3)
    write_ids(tmp_path / "b", range(15, 20))
    mds_merge_index(tmp_path)
    write_ids(tmp_path, range(20, 25), mode="append")
    for command in (["compact"], ["delete", "--index", 3, "--revision", 2]):
        message = mds(*command, tmp_path, status=1).stderr
        assert f"Run `mds {command[0]}` on {tmp_path / 'a'}" in message
    mds("delete", tmp_path, "--index", 21, "--revision", 2)
    mds("compact", tmp_path / "a")
    mds("gc", tmp_path / "a", "--older-than", "0s")
    assert ids(tmp_path) == [*range(21), 22, 23, 24]
    mds_merge_index(tmp_path)
    assert (shard_counts(tmp_path), ids(tmp_path)) == ([15, 5, 4], [*range(21), 22, 23, 24])


def test_a_reader_and_a_checkpoint_finish_their_epoch(tmp_path):
    append_often(tmp_path, compression="zstd")
    running = mdsio.StreamingDataset(local=tmp_path, batch_size=1, shuffle=True)
    epoch = iter(running)
    first = [next(epoch)["id"] for _ in range(10)]
    state = running.state_dict(10, True)
    mds("delete", tmp_path, "--index", "0:30", "--revision", 12)
    mds("compact", tmp_path)
    mds("gc", tmp_path)
    rest = [sample["id"] for sample in epoch]
    assert sorted(first + rest) == list(range(60))
    resumed = mdsio.StreamingDataset(local=tmp_path, batch_size=1, shuffle=True)
    resumed.load_state_dict(state)
    assert [sample["id"] for sample in resumed] == rest


def test_upkeep_beside_a_running_appender_on_every_store(place):
    env = {"env": {**os.environ, **place.env}}
    options = {"storage_options": place.options, "compression": "zstd"}
    append_often(place.url, 4, **options)
    written, stop = list(range(20)), threading.Event()

    def append():
        while not stop.is_set():
            batch = [len(written), len(written) + 1]
            write_ids(place.url, batch, mode="append", **options)
            written.extend(batch)

    appender = threading.Thread(target=append)
    appender.start()
    deleted = []
    try:
        for _ in range(3):
            mds("compact", place.url, **env)
            revision = report("info", place.url, **env)["revision"]
            seen = ids(place.url, "--revision", revision, **env)
            mds("delete", place.url, "--index", len(seen) - 1, "--revision", revision, **env)
            deleted.append(seen[-1])
        assert appender.is_alive()
    finally:
        stop.set()
        appender.join()
    assert report("gc", place.url, "--older-than", "0s", **env)["files"]
    assert ids(place.url, **env) == [i for i in written if i not in deleted]
    assert report("verify", place.url, **env)["ok"]
    assert report("info", place.url, **env)["reclaimable_bytes"] == 0


def test_reindex_in_a_bucket(s3):
    from servers.clients import s3_client

    write_ids(s3.url, range(100), storage_options=s3.options)
    bucket, prefix = s3.url.split("/", 3)[2:]
    s3_client(s3).delete_object(Bucket=bucket, Key=f"{prefix}/index.json")
    env = {**os.environ, **s3.env}
    assert report("reindex", s3.url, env=env)["samples"] == 100
    assert ids(s3.url, env=env) == list(range(100))


def test_kill_at_random_moments_of_compact_delete_and_gc(tmp_path):
    rng = random.Random(1)
    expected = list(range(3000))
    write_ids(tmp_path, expected, size_limit="8kb")
    # Each wait grows after a kill and shrinks after a finish, so kills gather around the commit.
    waits = dict.fromkeys(["compact", "delete", "gc"], 0.01)
    kills = dict.fromkeys(waits, 0)
    for turn in range(300):
        if turn >= 60 and min(kills.values()) >= 8:
            break
        command = list(waits)[turn % 3]
        doomed = sorted(rng.sample(range(len(expected)), 12)) if command == "delete" else []
        revision = index_of(tmp_path)["mdsio"]["revision"]
        args = {
            "compact": ["--compression", ["lz4", "none", "gz"][turn // 3 % 3]],
            "delete": ["--index", ",".join(map(str, doomed)), "--revision", str(revision)],
            "gc": ["--older-than", "0s"],
        }[command]
        process = subprocess.Popen(
            [BIN / "mds", command, tmp_path, *args], stdout=subprocess.DEVNULL
        )
        time.sleep(waits[command] * rng.uniform(0.6, 1.2))
        process.kill()
        status = process.wait()
        assert status in (0, -9)
        kills[command] += status != 0
        waits[command] *= 1.25 if status else 0.7
        after = [each for i, each in enumerate(expected) if i not in doomed]
        found = ids(tmp_path)
        assert found == after or (status != 0 and found == expected)
        expected = found
    assert min(kills.values()) >= 8
    mds("gc", tmp_path, "--older-than", "0s")
    assert len(contents(tmp_path)) == 1 + report("verify", tmp_path)["shards"]


def test_progress_shows_on_a_terminal_and_is_erased(tmp_path):
    write_ids(tmp_path, range(200))
    screen, terminal = os.openpty()
    mds("verify", tmp_path, capture_output=False, stdout=subprocess.DEVNULL, stderr=terminal)
    shown = os.read(screen, 4096)
    os.close(screen)
    os.close(terminal)
    assert b"% of 200 samples" in shown and shown.endswith(b"\r\x1b[K")
    assert b"/s, " in shown and b" s left" in shown
    assert mds("verify", tmp_path).stderr == ""


def test_a_rewrite_gives_no_hash_to_a_bad_value_but_can_delete_it(tmp_path):
    with mdsio.MDSWriter(out=tmp_path, columns={"text": "str"}, hashes=[]) as writer:
        for text in ("first", "last"):
            writer.write({"text": text})
    shard = tmp_path / "shard.00000.mds"
    shard.write_bytes(shard.read_bytes()[:-1] + b"\xff")
    (tmp_path / "shard.00000.mds.sums").unlink()  # As Mosaic leaves a shard.
    with pytest.raises(mdsio.errors.CorruptData, match=r"the shard is damaged: .*text"):
        mdsio.compact(tmp_path, hashes=["xxh3_64"])
    mdsio.delete_samples(tmp_path, [1], revision=1)
    assert list(mdsio.LocalDataset(tmp_path)) == [{"text": "first"}]


def test_gc_says_what_to_do_with_shards_that_have_no_index(tmp_path):
    (tmp_path / "shard.00000.mds").touch()
    assert "`mds reindex`" in mds("gc", tmp_path, status=1).stderr
    assert (tmp_path / "shard.00000.mds").exists()
