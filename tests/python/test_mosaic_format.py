"""We read what Mosaic writes, and Mosaic reads what we write."""

import hashlib
import random
from concurrent.futures import ThreadPoolExecutor

import lz4.frame
import numpy as np
import pytest
import streaming
from streaming.base.compression import get_compressions
from streaming.base.format.mds.encodings import get_mds_encodings
from streaming.base.hashing import get_hashes

import mdsio
from encodings_table import VALUES, comparable
from helpers import COLUMNS, contents, index_of, mosaic_read, row, run, shard_counts, write_ids


def write(library, folder, samples, **options):
    with library.MDSWriter(out=str(folder), **options) as writer:
        for sample in samples:
            writer.write(sample)


def write_both(folder, samples, **options):
    write(mdsio, folder / "ours", samples, **options)
    write(streaming, folder / "theirs", samples, **options)
    return folder / "ours", folder / "theirs"


def assert_same_bytes(ours, theirs):
    assert index_of(ours)["shards"] == index_of(theirs)["shards"]
    files = {name: data for name, data in contents(ours).items() if not name.endswith(".sums")}
    assert {**files, "index.json": b""} == {**contents(theirs), "index.json": b""}


def our_read(folder, **options):
    return list(mdsio.StreamingDataset(local=str(folder), batch_size=1, **options))


def mosaic_stream(folder, cache, **options):
    """Through Mosaic's whole StreamingDataset, which copies to `cache`."""
    dataset = streaming.StreamingDataset(
        remote=str(folder), local=str(cache), batch_size=1, **options
    )
    return list(dataset)


def test_the_table_has_every_encoding():
    assert {name.partition(":")[0] for name in VALUES} == get_mds_encodings()


@pytest.mark.parametrize("encoding", VALUES)
def test_every_encoding(tmp_path, encoding):
    samples = [{"v": value, "é😀": i} for i, value in enumerate(VALUES[encoding])]
    columns = {"é😀": "int", "v": encoding}
    ours, theirs = write_both(tmp_path, samples, columns=columns, hashes=["sha1"])
    assert_same_bytes(ours, theirs)
    assert comparable(our_read(theirs, allow_unsafe_types=True)) == comparable(mosaic_read(ours))


def test_every_codec_and_level(tmp_path):
    samples = [row(i) for i in range(150)]

    def check(codec):
        options = {"columns": COLUMNS, "compression": codec, "size_limit": 5000, "hashes": ["md5"]}
        ours, theirs = write_both(tmp_path / codec, samples, **options)
        assert mosaic_read(ours) == samples, codec
        assert our_read(theirs) == samples, codec
        for a, b in zip(index_of(ours)["shards"], index_of(theirs)["shards"], strict=True):
            assert a["zip_data"]["basename"] == b["zip_data"]["basename"]
            assert {**a, "zip_data": None} == {**b, "zip_data": None}

    with ThreadPoolExecutor(16) as pool:  # Mosaic's writer sleeps for a second as it finishes.
        assert len(list(pool.map(check, get_compressions()))) > 50


@pytest.mark.parametrize("algorithm", sorted(get_hashes()))
def test_every_hash(tmp_path, algorithm):
    samples = [row(i) for i in range(100)]
    ours, theirs = write_both(tmp_path, samples, columns=COLUMNS, hashes=[algorithm])
    assert_same_bytes(ours, theirs)
    cache = str(tmp_path / "cache")
    read = mdsio.StreamingDataset(
        remote=str(theirs), local=cache, validate_hash=algorithm, batch_size=1
    )
    assert list(read) == samples


@pytest.mark.parametrize("size_limit", [None, 700, 701, "1kb", 4096])
def test_shards_are_cut_where_mosaic_cuts_them(tmp_path, size_limit):
    sizes = [1, *random.Random(0).choices([0, 1, 2, 50, 100, 900], k=400)]
    samples = [{"id": i, "text": "x" * size} for i, size in enumerate(sizes)]
    assert_same_bytes(
        *write_both(tmp_path, samples, columns=COLUMNS, hashes=[], size_limit=size_limit)
    )


@pytest.mark.parametrize("codec", ["zstd", "lz4"])
def test_a_shard_of_many_pieces_is_an_ordinary_file(tmp_path, codec):
    rng = np.random.default_rng(0)
    samples = [{"v": rng.integers(0, 50, 60, np.uint16)} for _ in range(50_000)]
    options = {"columns": {"v": "ndarray:uint16"}, "compression": codec, "hashes": ["sha256"]}
    write(mdsio, tmp_path, samples, **options)
    [entry] = index_of(tmp_path)["shards"]
    file = tmp_path / entry["zip_data"]["basename"]
    raw = run([codec, "-dc", file], text=False).stdout
    assert hashlib.sha256(raw).hexdigest() == entry["raw_data"]["hashes"]["sha256"]
    if codec == "lz4":
        assert lz4.frame.decompress(file.read_bytes()) == raw
    else:
        assert streaming.base.compression.decompress(codec, file.read_bytes()) == raw


def test_mosaic_streams_what_we_appended_and_merged(tmp_path):
    root = tmp_path / "root"
    write(
        streaming,
        root / "a/1",
        map(row, range(100)),
        columns=COLUMNS,
        compression="zstd",
        hashes=["xxh3_64"],
        size_limit=2000,
    )
    with mdsio.MDSWriter(out=root / "a/1", mode="append") as writer:
        for i in range(100, 200):
            writer.write(row(i))
    write_ids(tmp_path / "one run", range(200), compression="zstd")
    assert shard_counts(root / "a/1") == shard_counts(tmp_path / "one run")
    write_ids(root / "b/1", range(200, 300))
    mdsio.merge_index(root)
    write_ids(root, range(300, 350), mode="append", compression="gz")

    expected = [row(i) for i in range(350)]
    assert mosaic_stream(root / "a/1", tmp_path / "c1", validate_hash="xxh3_64") == expected[:200]
    assert mosaic_stream(root, tmp_path / "c2", validate_hash="xxh3_64") == expected
    assert our_read(root) == expected


def test_we_read_and_append_past_mosaics_empty_shard(tmp_path):
    big = {"id": 0, "text": "x" * 5000}
    write(streaming, tmp_path, [big], columns=COLUMNS, size_limit=1000)
    assert shard_counts(tmp_path) == [0, 1]
    write_ids(tmp_path, [1], mode="append")
    assert our_read(tmp_path) == [big, row(1)]


def test_a_root_that_mosaic_merged_is_understood(tmp_path):
    for part in range(3):
        ids = range(part * 50, part * 50 + 50)
        write(streaming, tmp_path / str(part), map(row, ids), columns=COLUMNS, size_limit=2000)
    streaming.base.util.merge_index(str(tmp_path))
    before = our_read(tmp_path)
    assert not mdsio.merge_index(tmp_path)["changed"]
    write_ids(tmp_path / "3", range(150, 200))
    assert mdsio.merge_index(tmp_path)["added"] == ["3"]
    assert mosaic_read(tmp_path) == before + [row(i) for i in range(150, 200)]


def test_mosaic_merges_our_parts(tmp_path):
    write_ids(tmp_path / "a", range(50))
    write_ids(tmp_path / "a", range(50, 100), mode="append")
    streaming.base.util.merge_index(str(tmp_path))
    assert our_read(tmp_path) == [row(i) for i in range(100)]


@pytest.mark.parametrize("kind", ["JSONWriter", "CSVWriter"])
def test_other_formats_are_refused_by_name(tmp_path, kind):
    with getattr(streaming, kind)(out=str(tmp_path), columns=COLUMNS) as writer:
        writer.write(row(0))
    with pytest.raises(mdsio.errors.CorruptData, match=f'format is "{kind[:-6].lower()}"'):
        our_read(tmp_path)
