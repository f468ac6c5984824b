"""The names below Mosaic's top level that public code imports, compared with Mosaic's own."""

import dataclasses
import importlib
import inspect
import pickle

import numpy as np
import pytest

from helpers import COLUMNS, index_of, python, row, write_ids
from mdsio import LocalDataset, MDSWriter, Stream, StreamingDataset, errors
from mdsio.base import compression, hashing, util
from mdsio.base.format import MDSReader, reader_from_json
from mdsio.base.spanner import Spanner
from reading import data, other

__all__ = ["data", "other"]

NAMES = {
    "array": "Array",
    "compression": "compress decompress get_compression_extension get_compressions is_compression",
    "converters": "dataframe_to_mds",
    "converters.dataframe_to_mds": "dataframe_to_mds",
    "format": "FileInfo MDSReader MDSWriter Reader get_index_basename reader_from_json",
    "format.base": "FileInfo Reader",
    "format.base.reader": "FileInfo JointReader Reader",
    "format.index": "get_index_basename",
    "format.mds": "MDSReader MDSWriter",
    "format.mds.encodings": "Encoding _encodings get_mds_encodings mds_decode mds_encode",
    "format.mds.reader": "MDSReader",
    "format.mds.writer": "MDSWriter",
    "hashing": "get_hash is_hash",
    "spanner": "Spanner",
    "util": "bytes_to_int clean_stale_shared_memory merge_index number_abbrev_to_int",
}


def readers(folder, make=reader_from_json):
    return [make(str(folder.parent), folder.name, entry) for entry in index_of(folder)["shards"]]


@pytest.mark.parametrize("path", NAMES)
def test_module_paths(path):
    ours, theirs = (importlib.import_module(f"{top}.base.{path}") for top in ("mdsio", "streaming"))
    for name in NAMES[path].split():
        assert callable(getattr(ours, name)) == callable(getattr(theirs, name))


def test_a_bare_import_is_enough_and_leaves_torch_alone():
    code = """
import sys, mdsio
mdsio.base.util.clean_stale_shared_memory()
assert mdsio.base.format.mds.writer.MDSWriter is mdsio.MDSWriter
assert "uint8" in mdsio.base.format.mds.encodings._encodings
assert not hasattr(mdsio.base, "nothing")
print(mdsio.base.format.get_index_basename(), "torch" in sys.modules)
"""
    assert python("-c", code).stdout == "index.json False\n"


def test_readers_agree_with_mosaics(data):
    from streaming.base import format as mosaic

    assert list(inspect.signature(MDSReader).parameters) == list(
        inspect.signature(mosaic.MDSReader).parameters
    )
    for ours, theirs in zip(readers(data), readers(data, mosaic.reader_from_json), strict=True):
        assert (len(ours), ours.size, list(ours)) == (len(theirs), theirs.size, list(theirs))
        for at in (0, -1, np.int64(2), slice(1, None, 3), [2, [0]], np.array([1, 1])):
            assert ours[at] == theirs[at]
        assert ours.get_sample_data(1) == theirs.get_sample_data(1)
        assert ours.decode_sample(theirs.get_sample_data(1)) == theirs[1]
        for name in vars(theirs):
            assert repr(getattr(ours, name)) == repr(getattr(theirs, name))
        for name in ("get_raw_size", "get_zip_size", "get_max_size"):
            assert getattr(ours, name)() == getattr(theirs, name)()
        assert pickle.loads(pickle.dumps(ours))[3] == theirs[3]


def test_a_reader_needs_no_index_and_takes_either_file(other, tmp_path):
    shards = readers(other)
    (other / "index.json").unlink()
    assert [sample for shard in shards for sample in shard] == list(map(row, range(1000, 1100)))
    first = shards[0]
    packed = (other / first.zip_data.basename).read_bytes()
    first.dirname, first.split = str(tmp_path), ""
    with pytest.raises(FileNotFoundError, match=r"shard\.00000\.mds\.zstd: the shard is missing"):
        first[0]
    (tmp_path / first.zip_data.basename).write_bytes(packed[:-1] + b"?")
    with pytest.raises(errors.CorruptData, match="the shard is damaged"):
        first[0]
    (tmp_path / first.raw_data.basename).write_bytes(compression.decompress("zstd", packed))
    assert first[0] == row(1000)


def test_a_reader_names_what_is_wrong(data):
    first, second, *_ = readers(data)
    for at in (len(first), -len(first) - 1):
        with pytest.raises(IndexError, match=f"no sample {at} among"):
            first[at]
    file = data / first.raw_data.basename
    file.write_bytes(file.read_bytes()[:-1])
    with pytest.raises(errors.CorruptData, match=r"shard\.00000\.mds: sample \d+ claims bytes"):
        first[-1]
    second.column_encodings[1] = "json"
    with pytest.raises(errors.CorruptData, match=r'shard\.00001\.mds: sample 0: column "text"'):
        second[0]
    second.samples += 1
    with pytest.raises(errors.CorruptData, match="does not have the index's"):
        second[0]
    entry = index_of(data)["shards"][0]
    with pytest.raises(ValueError, match="the format 'csv'"):
        reader_from_json(data, None, entry | {"format": "csv"})
    del entry["samples"]
    with pytest.raises(ValueError, match="has no 'samples'"):
        reader_from_json(data, None, entry)


def test_pickles(tmp_path):
    with MDSWriter(out=tmp_path, columns={"id": "int", "v": "pkl"}) as writer:
        writer.write({"id": 1, "v": {2}})
    (reader,) = readers(tmp_path)
    reader.validate(True)
    with pytest.raises(ValueError, match="allow_unsafe_types"):
        reader.validate(False)
    assert reader[0] == LocalDataset(tmp_path, allow_unsafe_types=True).shards[0][0]
    with pytest.raises(ValueError, match="allow_unsafe_types"):
        LocalDataset(tmp_path, columns=["id"]).shards[0][0]


@pytest.mark.parametrize("indices", [None, [199, 0, 77]])
def test_a_datasets_shards_and_spanner_lead_to_its_samples(data, other, http, indices):
    write_ids(http.folder, range(500, 600), compression="zstd")
    write_ids(other, range(2000, 2100), mode="append", tail="new")
    streams = [
        Stream(local=other, revision=1),
        Stream(local=data, indices=indices),
        Stream(remote=http.url),
    ]
    dataset = StreamingDataset(streams=streams)
    places = [dataset.spanner[i] for i in range(dataset.num_samples)]
    assert [dataset.shards[shard][at] for shard, at in places] == dataset[:]
    assert dataset.stream_per_shard[places[-1][0]] == 2
    with pytest.raises(IndexError):
        dataset.spanner[dataset.num_samples]


def test_a_datasets_shards_are_still_plain_values(data):
    dataset = LocalDataset(data)
    copy = pickle.loads(pickle.dumps(dataset.shards[1]))
    assert isinstance(copy, MDSReader)
    assert dataset.shards[0] != copy == dataset.shards[1]
    assert list(copy) == list(dataset.shards[1])
    entry = index_of(data)["shards"][1]
    del entry["format"], entry["version"]
    assert dataclasses.asdict(dataset.shards[1]) == entry | {"dirname": str(data), "split": ""}


def test_spanner():
    from streaming.base.spanner import Spanner as Theirs

    sizes = np.array([0, 3, 0, 0, 2000, 1, 0])
    ours, theirs = Spanner(sizes), Theirs(sizes.copy())
    assert [ours[i] for i in range(2004)] == [theirs[i] for i in range(2004)]
    assert ours.shard_bounds.tolist() == theirs.shard_bounds.tolist()
    for spanner, at in ((ours, -1), (ours, 2004), (Spanner([]), 0)):
        with pytest.raises(IndexError):
            spanner[at]


def test_get_config(tmp_path):
    import streaming

    settings = {
        "columns": COLUMNS,
        "compression": "zstd:7",
        "hashes": ["sha1"],
        "size_limit": "1kb",
    }
    expected = streaming.MDSWriter(out=str(tmp_path / "theirs"), **settings).get_config()
    with MDSWriter(out=tmp_path / "ours", **settings) as writer:
        writer.write(row(0))
    assert writer.get_config() == expected
    assert MDSWriter(out=tmp_path / "ours", mode="append").get_config() == expected


def test_codecs_hashes_and_sizes():
    from streaming.base import compression as mosaic
    from streaming.base.hashing import get_hash

    text = b"some text " * 1000
    assert compression.get_compressions() == mosaic.get_compressions()
    for codec in ("br:1", "bz2", "gz", "snappy", "zstd:7", None):
        for given in (text, b"x"):
            assert mosaic.decompress(codec, compression.compress(codec, given)) == given
            assert compression.decompress(codec, mosaic.compress(codec, given)) == given
    assert compression.get_compression_extension("zstd:7") == "zstd"
    assert not any(map(compression.is_compression, [None, "", "zip", "zstd:23"]))
    with pytest.raises(errors.CorruptData, match="cut short"):
        compression.decompress("zstd", mosaic.compress("zstd", text)[:-1])
    assert hashing.get_hash("xxh64", text) == get_hash("xxh64", text)
    assert (hashing.is_hash("sha1"), hashing.is_hash("crc")) == (True, False)
    assert (util.bytes_to_int("2kb"), util.number_abbrev_to_int("2k")) == (2048, 2000)
