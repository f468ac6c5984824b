"""A small file that claims or expands to a huge size is refused, under caps on memory and time."""

import json
import os
import resource
import struct

import pytest

import mdsio
from helpers import index_of, mds

GIB = 1 << 30
READERS = [["verify"], ["export"], ["stats"], ["cat"], ["compact", "--compression", "lz4"]]


def refusal(*args, memory=GIB // 4, **options):
    """What a command says as it fails. The time is the processor's, so load does not matter."""

    def cap():
        resource.setrlimit(resource.RLIMIT_DATA, (memory, memory))
        resource.setrlimit(resource.RLIMIT_CPU, (10, 10))

    env = {**os.environ, "MDSIO_THREADS": "2"}
    done = mds(*args, status=1, preexec_fn=cap, env=env, **options)
    assert "out of memory" not in done.stderr
    return done.stdout + done.stderr


def one_shard(folder, encoding="bytes", value=b"12345678", **options):
    with mdsio.MDSWriter(out=folder, columns={"v": encoding}, hashes=[], **options) as writer:
        writer.write({"v": value})
    # Checksums would find the damage before the parsers that are tested here.
    (folder / "shard.00000.mds.sums").unlink(missing_ok=True)
    return next(folder.glob("shard.*"))


def edit_entry(folder, edit):
    index = index_of(folder)
    edit(index["shards"][0])
    (folder / "index.json").write_text(json.dumps(index))


def zstd_of(byte, size, start=b""):
    """A frame of run-length blocks, 32,000 times smaller than its content."""
    block = 128 << 10
    raw = (len(start) << 3).to_bytes(3, "little") + start
    runs = ((block << 3 | 2).to_bytes(3, "little") + byte) * (size // block)
    return b"\x28\xb5\x2f\xfd\x00\x50" + raw + runs + b"\x01\0\0"


def test_the_cap_bites(tmp_path):
    with open(tmp_path / "index.json", "wb") as file:
        file.truncate(GIB)
    with pytest.raises(AssertionError, match="out of memory"):
        refusal("info", tmp_path)


def test_an_index_past_4_gib(tmp_path):
    with open(tmp_path / "index.json", "wb") as file:
        file.truncate(4 * GIB)
    assert "index.json: the file has 4.0 GiB; the limit" in refusal("info", tmp_path)


@pytest.mark.parametrize(
    ("edit", "message"),
    [
        (lambda entry: entry["raw_data"].update(bytes=4 * GIB), "limit of 4 GiB"),
        (lambda entry: entry["raw_data"].update(bytes=4 * GIB - 1), "shard.00000.mds"),
        (lambda entry: entry.update(samples=2**62), "cannot hold"),
        (lambda entry: entry["raw_data"].update(basename="../x"), "outside the dataset"),
        (lambda entry: entry["raw_data"].update(basename="/x"), "outside the dataset"),
    ],
)
@pytest.mark.parametrize("codec", [None, "zstd"])
def test_an_entry_that_claims_too_much(tmp_path, codec, edit, message):
    one_shard(tmp_path, compression=codec)
    edit_entry(tmp_path, edit)
    for command in READERS:
        assert message in refusal(*command, tmp_path)


@pytest.mark.parametrize("at", [0, 4, 8, -12], ids=["count", "begin", "end", "length"])
def test_a_shard_that_claims_too_much(tmp_path, at):
    shard = one_shard(tmp_path)
    data = bytearray(shard.read_bytes())
    data[at : at + 4] = struct.pack("<I", 0xFFFFFFF0)
    shard.write_bytes(data)
    for command in ("verify", "export", "stats"):
        assert shard.name in refusal(command, tmp_path)
    assert "sample" in refusal("cat", tmp_path)
    (tmp_path / "index.json").unlink()
    assert shard.name in refusal("reindex", tmp_path)


@pytest.mark.parametrize("start", [b"", struct.pack("<I", 1), struct.pack("<I", 1 << 29)])
def test_a_shard_that_expands_to_8_gib(tmp_path, start):
    shard = one_shard(tmp_path, compression="zstd")
    shard.write_bytes(zstd_of(b"\0", 8 * GIB, start))
    edit_entry(tmp_path, lambda entry: entry["zip_data"].update(bytes=shard.stat().st_size))
    for command in READERS:
        assert shard.name in refusal(*command, tmp_path)
    (tmp_path / "index.json").unlink()
    assert shard.name in refusal("reindex", tmp_path)


def test_an_array_of_very_many_empty_rows(tmp_path):
    one_shard(tmp_path, "ndarray:uint8", b"\x0b" + struct.pack("<QQ", 2**60, 0))
    assert "more than a million rows" in refusal("export", tmp_path)
    with pytest.raises(mdsio.errors.InvalidArgument, match="more than a million rows"):
        mdsio.export_dataset(tmp_path, tmp_path / "out.parquet")


def test_json_nested_past_1024(tmp_path):
    def nested(depth):
        return "[" * depth + "]" * depth

    one_shard(tmp_path / "limit", "json", nested(1024).encode())
    assert mds("export", tmp_path / "limit").stdout == f'{{"v": {nested(1024)}}}\n'
    mdsio.export_dataset(tmp_path / "limit", tmp_path / "out.parquet")

    deep = nested(1_000_000)
    shard = one_shard(tmp_path / "data", "json", json.dumps("x" * (len(deep) - 2)).encode())
    shard.write_bytes(shard.read_bytes()[: -len(deep)] + deep.encode())
    for command in ("verify", "export", "cat"):
        assert "deep" in refusal(command, tmp_path / "data")
    (tmp_path / "data/index.json").write_text(f'{{"shards": [], "mdsio": {deep}}}')
    assert "deep" in refusal("info", tmp_path / "data")
    (tmp_path / "in.jsonl").write_text(f'{{"v": {deep}}}\n')
    assert "deep" in refusal("append", tmp_path / "new", tmp_path / "in.jsonl")


def test_an_input_line_past_1_gib(tmp_path):
    (tmp_path / "in.jsonl.zst").write_bytes(zstd_of(b"x", 64 * GIB, b'{"v": "'))
    message = refusal("append", tmp_path / "data", tmp_path / "in.jsonl.zst", memory=4 * GIB)
    assert "in.jsonl.zst:1" in message and "1 GiB" in message
