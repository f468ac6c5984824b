"""The .sums files: who writes them, who removes them, and `mds checksum`."""

import json
import os
import shutil
import struct
from datetime import timedelta

import pytest
import streaming
import xxhash
from streaming.base.util import merge_index as mosaic_merge_index

import mdsio
from helpers import COLUMNS, ROOT, contents, index_of, mds, mosaic_ids, row, write_ids
from mdsio import errors

NOW = timedelta(0)


def shards(folder):
    return [folder / entry["raw_data"]["basename"] for entry in index_of(folder)["shards"]]


def sums_of(shard):
    return shard.with_name(shard.name + ".sums")


def sealed(body):
    return body + struct.pack("<Q", xxhash.xxh3_64_intdigest(body))


def documented_file(data, entry):
    """The bytes that docs/format.md gives."""
    fields = [field.encode() for pair in entry["raw_data"]["hashes"].items() for field in pair]
    hashes = b"".join(bytes([len(field)]) + field for field in fields)
    header = struct.pack("<4sIIIQQ", b"MDSC", 1, 16384, len(hashes), len(data), entry["samples"])
    blocks = [data[at : at + 16384] for at in range(0, len(data), 16384)]
    sums = [struct.pack("<I", xxhash.xxh3_64_intdigest(block) % 2**32) for block in blocks]
    return sealed(header + hashes + b"".join(sums))


def assert_all_have_checksums(folder):
    for shard, entry in zip(shards(folder), index_of(folder)["shards"], strict=True):
        assert sums_of(shard).read_bytes() == documented_file(shard.read_bytes(), entry)


def assert_paired(folder):
    assert set(folder.rglob("*.sums")) == set(map(sums_of, folder.rglob("*.mds")))


def change_a_value(shard):
    shard.write_bytes(shard.read_bytes()[:-1] + b"y")


def write_with_mosaic(out, **options):
    with streaming.MDSWriter(out=str(out), columns=COLUMNS, size_limit=2000, **options) as writer:
        for i in range(100):
            writer.write(row(i))


def test_a_shard_with_a_hash_gets_them_only_if_it_is_large_and_uncompressed(tmp_path):
    for name, codec in (("plain", None), ("packed", "zstd")):
        write_ids(tmp_path / name, range(50_000), size_limit="2mb", compression=codec)
    large, _ = shards(tmp_path / "plain")
    assert list(tmp_path.rglob("*.sums")) == [sums_of(large)]
    entry = index_of(tmp_path / "plain")["shards"][0]
    assert sums_of(large).read_bytes() == documented_file(large.read_bytes(), entry)
    assert index_of(tmp_path / "plain")["mdsio"]["version"] == 1


def test_every_kind_of_write_stores_them_and_gc_follows_the_shards(tmp_path):
    data, source = tmp_path / "data", tmp_path / "rows.jsonl"
    source.write_text("".join(json.dumps(row(i)) + "\n" for i in range(110, 150)))
    for step in (
        lambda: write_ids(data, range(100), hashes=[]),
        lambda: write_ids(data, range(100, 110), mode="append"),
        lambda: mdsio.ingest(data, source),
        lambda: mdsio.delete_samples(data, [3], revision=mdsio.dataset_info(data)["revision"]),
        lambda: mdsio.compact(data, size_limit=5000),
    ):
        step()
        assert_all_have_checksums(data)
    for file in data.glob("*.sums"):
        os.utime(file, (0, 0))  # The grace period is the shard's, however old this file is.
    assert mdsio.collect_garbage(data)["files"] == []
    assert_paired(data)
    assert mdsio.collect_garbage(data, older_than=NOW)["files"]
    assert sorted(data.glob("*.sums")) == sorted(map(sums_of, shards(data)))
    write_ids(data, range(5), mode="overwrite", hashes=[])
    assert list(data.glob("*.sums")) == [sums_of(shards(data)[0])]


def test_the_mirror_gets_them(tmp_path):
    local, remote = tmp_path / "local", tmp_path / "remote"
    write_ids((str(local), str(remote)), range(100), keep_local=True, hashes=[])
    assert_all_have_checksums(local)
    assert contents(local) == contents(remote)


def test_gc_keeps_those_that_an_index_above_needs_and_gives_orphans_their_grace(tmp_path):
    part = tmp_path / "part"
    write_ids(part, range(10), hashes=[])
    mdsio.merge_index(tmp_path)
    write_ids(part, range(10, 12), mode="append")
    for name in ("shard.00008.mds.sums", "shard.00009.mds.sums", "notes.sums"):
        (part / name).write_text("?")
    os.utime(part / "shard.00008.mds.sums", (0, 0))
    assert mdsio.collect_garbage(tmp_path, older_than=NOW)["files"] == []
    assert mdsio.collect_garbage(part)["files"] == ["shard.00008.mds.sums"]
    assert mdsio.collect_garbage(part, older_than=NOW)["files"] == ["shard.00009.mds.sums"]
    assert_all_have_checksums(tmp_path)


def test_a_copied_part_has_them_and_is_checked_against_them(tmp_path):
    write_ids(tmp_path / "ours", range(100), hashes=[])
    write_with_mosaic(tmp_path / "theirs")
    mdsio.merge_index([tmp_path / "ours", tmp_path / "theirs"], tmp_path / "all", copy=True)
    assert_all_have_checksums(tmp_path / "all")
    change_a_value(shards(tmp_path / "ours")[0])
    with pytest.raises(errors.CorruptData, match="its block at byte 0 fails its checksum"):
        mdsio.merge_index([tmp_path / "ours"], tmp_path / "other", copy=True)


def test_reindex_and_merge_do_not_take_them_for_shards(tmp_path):
    for i, name in enumerate("ab"):
        write_ids(tmp_path / name, range(100 * i, 100 * i + 100), hashes=[])
    (tmp_path / "a/index.json").unlink()
    assert mdsio.reindex(tmp_path / "a")["samples"] == 100
    assert mdsio.merge_index(tmp_path)["samples"] == 200
    for file in [*shards(tmp_path / "b"), tmp_path / "b/index.json"]:
        file.unlink()
    with pytest.warns(Warning):
        assert mdsio.merge_index(tmp_path)["removed"] == ["b"]
    assert_all_have_checksums(tmp_path)


def test_mosaic_reads_and_merges_datasets_that_have_them(tmp_path):
    for i, name in enumerate("ab"):
        write_ids(tmp_path / name, range(100 * i, 100 * i + 100), hashes=[])
    mosaic_merge_index(str(tmp_path))
    assert sorted(mosaic_ids(tmp_path)) == list(range(200))
    assert [sample["id"] for sample in streaming.LocalDataset(str(tmp_path / "a"))[0:2]] == [0, 1]
    assert mdsio.verify(tmp_path)["shards_without_checksums"] == 0


def test_checksum_adds_only_its_files_to_a_dataset_of_mosaics(tmp_path):
    write_with_mosaic(tmp_path)
    before, count = contents(tmp_path), len(shards(tmp_path))
    assert mdsio.verify(tmp_path, quick=True)["shards_without_checksums"] == count
    assert f"{count} shards. `mds checksum` adds them" in mds("verify", tmp_path).stdout
    assert f"Added checksums to {count} of {count} shards" in mds("checksum", tmp_path).stdout
    assert_all_have_checksums(tmp_path)
    assert {k: v for k, v in contents(tmp_path).items() if not k.endswith(".sums")} == before
    again = json.loads(mds("checksum", tmp_path, "--json").stdout)
    assert again == mdsio.add_checksums(tmp_path)
    assert again == {"ok": True, "revision": 0, "shards": count, "added": 0, "bad": []}
    assert mdsio.verify(tmp_path, quick=True)["shards_without_checksums"] == 0

    change_a_value(shards(tmp_path)[-1])
    for command in ("verify", "export", "stats"):
        done = mds(command, tmp_path, status=1)
        assert "the shard is damaged: its block at byte 0 fails" in done.stdout + done.stderr


def test_a_bad_shard_is_reported_and_gets_none(tmp_path):
    write_with_mosaic(tmp_path, hashes=["sha1"])
    damaged, missing, *sound = shards(tmp_path)
    change_a_value(damaged)
    missing.unlink()
    done = mds("checksum", tmp_path, status=1)
    assert f"{damaged}: the shard is damaged: its sha1 hash is" in done.stdout
    assert f"{missing}: the shard is missing" in done.stdout
    assert sorted(tmp_path.glob("*.sums")) == list(map(sums_of, sound))
    assert [bad["shard"] for bad in mdsio.add_checksums(tmp_path)["bad"]] == [0, 1]


def test_damaged_and_foreign_files_are_replaced_and_newer_ones_stay(tmp_path):
    write_ids(tmp_path, range(200), hashes=[])
    damaged, foreign, newer = map(sums_of, shards(tmp_path)[:3])
    before = contents(tmp_path)
    foreign.write_bytes(damaged.read_bytes())
    damaged.write_bytes(damaged.read_bytes()[:-1])
    newer.write_bytes(sealed(b"MDSC\2\0\0\0"))
    report = mdsio.verify(tmp_path)
    (bad,) = report["bad"]
    assert bad["problem"].startswith(f"{damaged}: the file of checksums is damaged")
    assert f"Run `mds checksum {tmp_path}`" in bad["problem"]
    assert report["shards_without_checksums"] == 2
    assert mdsio.add_checksums(tmp_path)["added"] == 2
    assert contents(tmp_path) == {**before, newer.name: sealed(b"MDSC\2\0\0\0")}


def test_verify_blames_the_checksums_of_a_shard_that_matches_its_hash(tmp_path):
    write_ids(tmp_path, range(10))
    (shard,) = shards(tmp_path)
    wrong = documented_file(shard.read_bytes()[::-1], index_of(tmp_path)["shards"][0])
    sums_of(shard).write_bytes(wrong)
    assert "these checksums disagree with the shard" in mds("verify", tmp_path, status=1).stdout


def test_a_dataset_of_the_first_release_gets_them(tmp_path):
    data = shutil.copytree(ROOT / "tests/releases/0.1.0/codecs", tmp_path / "codecs")
    before, plain = contents(data), shards(data)[0]
    assert mdsio.add_checksums(data)["added"] == 1
    expected = documented_file(plain.read_bytes(), index_of(data)["shards"][0])
    assert contents(data) == {**before, sums_of(plain).name: expected}
    assert mdsio.verify(data)["ok"]


def test_in_a_bucket(s3):
    options = {"storage_options": s3.options}
    write_ids(s3.url, range(10), **options)
    write_ids(s3.url, range(10, 20), mode="append", tail="new", hashes=[], **options)
    assert mdsio.verify(s3.url, **options)["shards_without_checksums"] == 0
    assert [mdsio.add_checksums(s3.url, **options)["added"] for _ in range(2)] == [1, 0]
    mdsio.compact(s3.url, **options)
    removed = mdsio.collect_garbage(s3.url, older_than=NOW, **options)["files"]
    assert sum(name.endswith(".sums") for name in removed) == 2
    report = mdsio.verify(s3.url, **options)
    assert (report["ok"], report["shards_without_checksums"]) == (True, 0)
