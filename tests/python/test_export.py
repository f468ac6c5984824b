"""export and stats, through the real binary, and through the Python package for Parquet."""

import gzip
import json
import math
import os
import subprocess

import duckdb
import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import mdsio
from helpers import BIN, index_of, mds, python, row, run, shard_counts, write_ids
from mdsio import errors


def mds_with_pyarrow(*args, **options):
    return python("-m", "mdsio", *args, **options)


def write(out, columns, rows, **options):
    with mdsio.MDSWriter(out=out, columns=columns, **options) as writer:
        for each in rows:
            writer.write(each)


def exported(tmp_path, encoding, values, **options):
    """The column after an export to Parquet. Each value gets a shard of its own."""
    write(tmp_path / "data", {"v": encoding}, [{"v": v} for v in values], max_samples=1)
    mdsio.export_dataset(tmp_path / "data", tmp_path / "out.parquet", **options)
    table = pq.read_table(tmp_path / "out.parquet")
    table.validate(full=True)
    return table["v"]


def test_json_lines_go_to_standard_output_and_to_files(tmp_path):
    data = tmp_path / "data"
    write_ids(data, range(40_000), size_limit="1500kb", compression="zstd")
    text = mds("export", data).stdout
    assert [json.loads(line) for line in text.splitlines()] == [row(i) for i in range(40_000)]
    for name in ("new/a.jsonl", "a.jsonl.gz", "a.jsonl.zst"):
        assert mds("export", data, tmp_path / name).stdout == "Exported 40,000 samples.\n"
    assert (tmp_path / "new/a.jsonl").read_text() == text
    assert gzip.decompress((tmp_path / "a.jsonl.gz").read_bytes()).decode() == text
    assert run(["zstd", "-dc", tmp_path / "a.jsonl.zst"]).stdout == text
    line = run(["sh", "-c", '"$0" export "$1" --columns text,id | head -1', BIN / "mds", data])
    assert (line.stdout, line.stderr) == ('{"text": "sample 0 ", "id": 0}\n', "")


def test_an_export_appears_whole_or_not_at_all(tmp_path):
    data, out = tmp_path / "data", tmp_path / "out/a.jsonl"
    write_ids(data, range(100))
    mds("export", data, out, "--columns", "id")
    kept = out.read_bytes()
    for args, message in [
        ([out], "--overwrite"),
        ([out.with_suffix(".csv")], "must end in"),
        ([out.with_suffix(".parquet")], "Python package"),
        ([out, "--overwrite", "--columns", "nope"], 'no column "nope"'),
        ([out, "--overwrite", "--compression", "zstd"], "does not go with"),
    ]:
        assert message in mds("export", data, *args, status=1).stderr
    shard = data / index_of(data)["shards"][-1]["raw_data"]["basename"]
    shard.write_bytes(shard.read_bytes()[:-1] + b"y")
    assert shard.name in mds("export", data, out, "--overwrite", status=1).stderr
    with pytest.raises(errors.CorruptData, match=shard.name):
        mdsio.export_dataset(data, out.with_suffix(".parquet"))
    assert list(out.parent.iterdir()) == [out] and out.read_bytes() == kept
    mdsio.delete_samples(data, range(sum(shard_counts(data)[:-1]), 100), revision=1)
    mds("export", data, out, "--overwrite")
    assert len(out.read_text().splitlines()) == sum(shard_counts(data))


def test_a_parquet_file_survives_append_and_export(tmp_path):
    count = 3000
    rng = np.random.default_rng(0)
    integers = ["int8", "uint8", "int16", "uint16", "int32", "uint32", "int64", "uint64"]
    columns = {
        **{t: rng.integers(np.iinfo(t).min, np.iinfo(t).max, count, t, True) for t in integers},
        **{t: rng.normal(size=count).astype(t) for t in ["float16", "float32", "float64"]},
        "text": [f'é "{i}"\n\U0001f600' for i in range(count)],
        "blob": [rng.bytes(i % 9) for i in range(count)],
        "tokens": pa.array([range(i % 7) for i in range(count)], pa.list_(pa.uint16())),
        "vector": pa.array([[i, 0.5] for i in range(count)], pa.list_(pa.float32(), 2)),
        "flag": [i % 3 == 0 for i in range(count)],
        "late": [None if i < 2900 else 2**62 + i for i in range(count)],
        "score": [None if i % 5 == 0 else i / 2 for i in range(count)],
        "tags": [["a\\", "\U0001f600"][: i % 3] for i in range(count)],
        "meta": [{"url": f"u{i}", "n": [i, None]} if i % 4 else None for i in range(count)],
    }
    table = pa.table(dict(sorted(columns.items())))
    pq.write_table(table, tmp_path / "in.parquet", row_group_size=700)
    mds_with_pyarrow("append", tmp_path / "data", tmp_path / "in.parquet", "--size-limit", "100kb")
    mds_with_pyarrow("export", tmp_path / "data", tmp_path / "out.parquet")
    back = pq.read_table(tmp_path / "out.parquet")
    assert back.schema == table.schema
    assert back.equals(table)
    assert pq.read_metadata(tmp_path / "out.parquet").row_group(0).column(0).compression == "ZSTD"


@pytest.mark.parametrize(
    "values",
    [
        [1, 1.5],
        [2**63, 1],
        ["a", "\ud800"],
        [{"a": 1}, {"a": 1, "b": 2}],
        [{"a": None}, {}],
        [{"a\0": 1}],
        [[1], {"a": 1}, None, "x", True],
    ],
)
def test_json_that_no_plain_type_holds_stays_json(tmp_path, values):
    column = exported(tmp_path, "json", values)
    assert column.type == pa.json_()
    assert repr([text and json.loads(text) for text in column.to_pylist()]) == repr(values)


@pytest.mark.parametrize(
    ("encoding", "values", "expected"),
    [
        ("json", [None, None], None),
        ("json", [[], [[]], [[None, -0.0, math.inf]]], None),
        ("json", [{"a": 1, 'b",:': "]"}, {'b",:': "\\", "a": None}], None),
        (
            "json",
            [{"a": 1, "b": 1}, {"a": 2, "b": "x"}],
            [{"a": 1, "b": "1"}, {"a": 2, "b": '"x"'}],
        ),
        ("ndarray", [np.eye(2), np.ones((1, 0))], [[[1, 0], [0, 1]], [[]]]),
        ("ndarray:int8:1,2", [np.array([[1, 2]], "int8")], [[[1, 2]]]),
        ("str_int", [10**30], [str(10**30)]),
    ],
)
def test_values_keep_their_shape(tmp_path, encoding, values, expected):
    assert exported(tmp_path, encoding, values).to_pylist() == (expected or values)


def test_options_and_refusals_of_parquet(tmp_path):
    column = exported(tmp_path, "json", [True, None], json_as_text=True, compression="gzip:9")
    assert column.to_pylist() == ["true", None]
    assert pq.read_metadata(tmp_path / "out.parquet").row_group(0).column(0).compression == "GZIP"
    for codec in ("zip", "zstd:x", "snappy:3"):
        with pytest.raises(errors.Error, match=r"codec|level"):
            mdsio.export_dataset(tmp_path / "data", tmp_path / "b.parquet", compression=codec)
    with pytest.raises(errors.InvalidArgument, match='sample 1: column "v": it is a 1-dim'):
        exported(tmp_path / "mixed", "ndarray", [np.eye(2), np.ones(2)])
    write(tmp_path / "empty", {"v": "int"}, [])
    assert mdsio.export_dataset(tmp_path / "empty", tmp_path / "empty.parquet") == 0
    assert pq.read_table(tmp_path / "empty.parquet").num_rows == 0


def test_export_from_and_to_a_bucket(s3, tmp_path):
    from servers.clients import download

    write_ids(f"{s3.url}/data", range(500), storage_options=s3.options, compression="zstd")
    env = {**os.environ, **s3.env}
    mds_with_pyarrow("export", f"{s3.url}/data", f"{s3.url}/a b.parquet", env=env)
    mds("export", f"{s3.url}/data", f"{s3.url}/a.jsonl", env=env)
    mds("export", f"{s3.url}/data", f"{s3.url}/a.jsonl", "--overwrite", "--columns", "id", env=env)
    copy = download(s3, tmp_path)
    assert pq.read_table(copy / "a b.parquet").to_pylist() == [row(i) for i in range(500)]
    assert (copy / "a.jsonl").read_text().splitlines()[-1] == '{"id": 499}'


def test_a_large_shard_is_exported_in_bounded_memory(tmp_path):
    text = "word " * 20_000
    rows = ({"text": text} for _ in range(4000))
    write(tmp_path, {"text": "str"}, rows, size_limit=None, compression="lz4")
    process = subprocess.Popen([BIN / "mds", "export", tmp_path], stdout=subprocess.PIPE)
    assert sum(1 for _ in zip(range(3900), process.stdout, strict=False)) == 3900
    with open(f"/proc/{process.pid}/status") as status:
        peak = next(int(line.split()[1]) for line in status if line.startswith("VmHWM"))
    assert process.stdout.read().count(b"\n") == 100 and process.wait() == 0
    assert peak < 200 << 10


def test_pandas_and_duckdb_read_stats(tmp_path):
    rng = np.random.default_rng(0)
    rows = [
        {
            "id": 2**62 + i,
            "score": math.nan if i == 7 else rng.normal(1e9),
            "text": "é" * (i % 11),
            "tokens": rng.integers(0, 50_000, i % 13, "uint16"),
            "meta": None if i % 4 == 0 else {},
        }
        for i in range(90)
    ]
    columns = {"id": "int", "score": "float64", "text": "str", "tokens": "ndarray:uint16"}
    data, out = tmp_path / "data", tmp_path / "stats.parquet"
    write(data, {**columns, "meta": "json"}, rows, max_samples=40)
    mds_with_pyarrow("stats", data, out)

    frame = pd.read_parquet(out)
    assert list(frame) == ["shard", "file", "column", "statistic", "value"]
    assert not frame.duplicated(["shard", "column", "statistic"]).any()
    assert list(frame[frame.statistic == "samples"].value) == [40, 40, 10]
    first = frame[frame.shard == 0].set_index(["column", "statistic"]).value
    scores = np.array([each["score"] for each in rows[:40]])
    tokens = np.concatenate([each["tokens"] for each in rows[:40]])
    assert first["score", "not_finite"] == 1 and first["meta", "nulls"] == 10
    assert first["score", "std"] == pytest.approx(np.nanstd(scores))
    assert first["tokens", "mean"] == pytest.approx(tokens.mean())
    assert first["tokens", "max"] == tokens.max()
    assert (first["text", "max_chars"], first["text", "max_bytes"]) == (10, 20)
    query = "select sum(value) from read_parquet(?) where statistic = 'elements'"
    assert duckdb.execute(query, [str(out)]).fetchone() == (sum(len(r["tokens"]) for r in rows),)

    listed = json.loads(mds("stats", data, "--json").stdout)
    assert listed == mdsio.dataset_stats(data)
    assert [float(each["value"]) for each in listed] == list(frame.value)
    table = [line.split() for line in mds("stats", data, "--columns", "id").stdout.splitlines()]
    assert ["2", "id", "max", str(2**62 + 89)] in table
    assert {line[1] for line in table} == {"COLUMN", "-", "id"}
