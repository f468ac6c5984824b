"""Expressions, and the commands that take them: cat, export, delete and scan."""

import io
import json

import duckdb
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from PIL import Image

import mdsio
from helpers import contents, mds, row, write_ids
from living import add_twice, append_ids, read, stored_ids, write_lines
from mdsio.base.hashing import get_hash
from mdsio.errors import CorruptData, InvalidArgument
from reading import data

__all__ = ["data"]

COLUMNS = {
    "id": "int",
    "big": "uint64",
    "score": "float32",
    "lang": "json",
    "meta": "json",
    "tokens": "ndarray:uint16",
    "two words": "str",
    "raw": "bytes",
}


@pytest.fixture(scope="module")
def typed(tmp_path_factory):
    folder = tmp_path_factory.mktemp("typed")
    with mdsio.MDSWriter(out=folder, columns=COLUMNS, max_samples=4) as writer:
        for i in range(10):
            sample = {"id": i, "big": 2**64 - 1 - i // 2, "score": i / 10, "raw": bytes([i])}
            sample["lang"] = [None, "en", 'é"'][i % 3]
            sample["meta"] = {"n": i, "tags": ["a"] * i, "user": {"name": f"u{i % 4}"}}
            writer.write(
                sample | {"tokens": np.arange(i + 1, dtype=np.uint16), "two words": "ü" * i}
            )
    return folder


def selected(folder, where):
    return pa.table(mdsio.scan(folder, where=where, columns=["id"]))["id"].to_pylist()


@pytest.mark.parametrize(
    ("where", "expected"),
    [
        ("score > 0.8", [9]),
        ("score = 0.3 or id = '5'", [3, 5]),
        ("lang = 'en'", [1, 4, 7]),
        ("lang != 'en'", [2, 5, 8]),
        ("lang = 'é\"' and ID < 5", [2]),
        ("lang is null -- a comment", [0, 3, 6, 9]),
        ("meta->>'n' between 2 and 3", [2, 3]),
        ("meta->'user'->>'name' like 'U3'", [3, 7]),
        ("json_array_length(meta, '$.tags') = 4", [4]),
        ("length(tokens) = 3", [2]),
        ('length("two words") in (0, 2)', [0, 2]),
        ("\"two words\" = ''", [0]),
        ("raw = x'06'", [6]),
        ("big > 1e19 and id = 0", [0]),
        ("date(id * 86400, 'unixepoch') = '1970-01-03'", [2]),
        ("false", []),
    ],
)
def test_values_mean_what_they_seem_to(typed, where, expected):
    assert selected(typed, where) == expected
    for command in ("cat", "export"):
        lines = mds(command, typed, "--where", where, "--columns", "id").stdout.splitlines()
        assert list(map(json.loads, lines)) == [{"id": i} for i in expected]


def test_bucket_is_the_documented_hash_and_splits_evenly(tmp_path):
    write_ids(tmp_path, range(20_000), size_limit="1mb")

    def bucket(text):
        return (int(get_hash("xxh3_64", text.encode()), 16) >> 11) / 2**53

    expected = [i for i in range(20_000) if bucket(str(i)) < 0.01]
    assert 160 < len(expected) < 240
    for value in ("id", "id * 1.0", "cast(id as text)"):
        assert selected(tmp_path, f"bucket({value}) < 0.01") == expected


def test_a_mistake_is_shown_with_its_place_and_the_columns(typed):
    error = mds("cat", typed, "--where", "'é' = lang and scor > 0.5", status=1).stderr
    assert "no such column: scor, at character 16" in error
    line, mark = error.splitlines()[1:3]
    assert line.index("scor") == mark.index("^")
    assert "score=float32" in error


@pytest.mark.parametrize(
    ("where", "message"),
    [
        ("id >", "ends too soon"),
        ("id = = 1", "syntax error, at character 6"),
        ("lang = 'en", "unrecognized token, at character 8"),
        ('lang = "en"', "single quotes"),
        ("nope(id)", "no such function"),
        (" ", "empty"),
        ("id", "gives 2, not true or false"),
        ('"two words"', "not true or false"),
        ("lang->>'x' = 1", "sample 1: where: malformed JSON"),
        ("1); drop table sample; select (1", "one expression"),
        ("1) from sqlite_master union select (1", "nothing else"),
        ("1) /*", "nothing else"),
        ("id in (select 1)", "nothing else"),
        ("exists (select * from pragma_database_list)", "nothing else"),
        ("random() < 0", "nothing else"),
        ("date('now') > '2000'", "nothing else"),
        ("load_extension('x')", "nothing else"),
        ("id = max(id)", "nothing else"),
        ("id = ?", "nothing else"),
        ("rowid = 1", "nothing else"),
        ("(" * 5000 + "1" + ")" * 5000, "where: "),
    ],
)
def test_a_wrong_expression_changes_nothing(typed, where, message):
    before = contents(typed)
    for call in (mdsio.delete_samples, lambda data, where: mdsio.make_view(data, "v", where=where)):
        with pytest.raises(InvalidArgument, match=message):
            call(typed, where=where)
    assert contents(typed) == before


def test_a_column_that_a_shard_lacks_is_null(tmp_path):
    data = tmp_path / "data"
    mdsio.ingest(data, write_lines(tmp_path / "a.jsonl", [{"id": 1}]))
    mdsio.ingest(data, write_lines(tmp_path / "b.jsonl", [{"id": 2, "x": 5}]), evolve=True)
    add_twice(data)
    assert (selected(data, "x is null"), selected(data, "x > 0 and twice = 4")) == ([1], [2])
    expected = [{"id": 1, "x": None, "twice": 2}, {"id": 2, "x": 5, "twice": 4}]
    assert read(data) == pa.table(mdsio.scan(data)).to_pylist() == expected
    assert list(map(json.loads, mds("cat", data).stdout.splitlines())) == expected


def test_the_later_copies_of_a_key_are_deleted(data):
    append_ids(data, [5, 199, 200, 200, 6])
    assert (
        "Would delete 4 samples" in mds("delete", data, "--duplicates", "text", "--dry-run").stdout
    )
    assert mdsio.delete_samples(data, duplicates="id", where="id != 6")["deleted"] == 3
    assert stored_ids(data) == [*range(201), 6]


def test_keys_are_exact_and_null_is_no_key(typed, tmp_path):
    def copies(key):
        return mdsio.delete_samples(typed, duplicates=key, dry_run=True)["deleted"]

    keys = (
        "big",
        "lang",
        "two words",
        "meta->'user'->>'name'",
        "iif(id < 5, id, cast(id - 5 as text))",
    )
    assert list(map(copies, keys)) == [5, 4, 0, 6, 0]


def test_more_keys_than_one_bucket_holds(tmp_path):
    keys = np.random.default_rng(0).integers(0, 3_000_000, 4_100_000)
    with mdsio.MDSWriter(out=tmp_path / "d", columns={"id": "int"}) as writer:
        writer.write_batch({"id": keys})
    mdsio.make_view(tmp_path / "d", "first", unique="id")
    kept = pa.table(mdsio.scan(tmp_path / "d", view="first", sample_numbers=True))["sample"]
    assert np.array_equal(kept, np.sort(np.unique(keys, return_index=True)[1]))

    pq.write_table(
        pa.table({"id": np.arange(3_000_000), "neg": -np.arange(3_000_000)}), tmp_path / "n.parquet"
    )
    mdsio.add_columns_from_files(tmp_path / "d", tmp_path / "n.parquet", on="id")
    assert np.array_equal(pa.table(mdsio.scan(tmp_path / "d", columns=["neg"]))["neg"], -keys)


def test_a_delete_never_skips_the_samples_that_a_column_lags_by(data):
    add_twice(data)
    append_ids(data, [200])
    with pytest.raises(InvalidArgument, match="only the first 200 of 201 samples"):
        mdsio.delete_samples(data, where="twice = 400")
    assert mdsio.delete_samples(data, where="id = 200")["deleted"] == 1


def test_an_export_holds_the_selected_rows_with_added_columns(data, tmp_path):
    add_twice(data)
    mdsio.make_view(data, "odd", where="id % 2 = 1")
    expected = [row(i) | {"twice": 2 * i} for i in range(151, 200, 2)]
    options = {"view": "odd", "where": "twice > 300"}
    assert mdsio.export_dataset(data, tmp_path / "out.parquet", **options) == 25
    assert pq.read_table(tmp_path / "out.parquet").to_pylist() == expected
    assert mdsio.export_dataset(data, tmp_path / "out.jsonl.gz", **options) == 25
    assert pd.read_json(tmp_path / "out.jsonl.gz", lines=True).to_dict("records") == expected
    assert mdsio.export_dataset(data, tmp_path / "none.parquet", where="id < 0") == 0
    assert pq.read_table(tmp_path / "none.parquet").column_names == ["id", "text", "twice"]


def test_duckdb_polars_and_pandas_query_in_place(typed):
    rows = mdsio.scan(typed, sample_numbers=True)
    query = "select sample, len(tokens) from rows where lang = 'en' and (meta->>'n')::int > 1"
    assert duckdb.sql(query).fetchall() == duckdb.sql(query).fetchall() == [(4, 5), (7, 8)]
    assert duckdb.sql("select count(*) from rows a join rows b using (id)").fetchall() == [(10,)]
    assert pl.DataFrame(rows)["big"][0] == 2**64 - 1
    assert pd.DataFrame.from_arrow(rows)["two words"].tolist() == ["ü" * i for i in range(10)]
    with pytest.raises(InvalidArgument, match='column "id" already'):
        mdsio.scan(typed, sample_numbers="id")


def test_an_open_dataset_is_an_arrow_stream_too(data, tmp_path):
    write_ids(tmp_path / "more", [1000])
    mdsio.make_view(data, "few", where="id in (3, 150)")
    streams = [mdsio.Stream(local=data, view="few"), mdsio.Stream(local=tmp_path / "more")]
    dataset = mdsio.StreamingDataset(streams=streams, shuffle=True, columns=["id"])
    append_ids(tmp_path / "more", [1001])
    assert pa.table(dataset).to_pydict() == {"id": [3, 150, 1000]}
    assert pl.DataFrame(mdsio.LocalDataset(data)).shape == (200, 2)


def test_an_error_in_a_stream_reaches_the_query(data, tmp_path):
    rows = mdsio.scan(data)
    (data / "shard.00003.mds").write_bytes(bytes((data / "shard.00003.mds").stat().st_size))
    with pytest.raises(duckdb.Error, match=r"shard\.00003\.mds"):
        duckdb.sql("select sum(id) from rows").fetchall()
    with pytest.raises(CorruptData):
        mdsio.make_view(data, "v", where="id > 0")

    with mdsio.MDSWriter(out=tmp_path / "mixed", columns={"x": "json"}, max_samples=1) as writer:
        writer.write_batch({"x": [1, "a", 2]})
    with pytest.raises(OSError, match="json_as_text=True"):
        pa.table(mdsio.scan(tmp_path / "mixed"))
    assert pa.table(mdsio.scan(tmp_path / "mixed", json_as_text=True))["x"].to_pylist() == [
        "1",
        '"a"',
        "2",
    ]
    del rows


def test_a_table_shows_the_numbers_that_delete_takes(data):
    append_ids(data, [200])
    with mdsio.MDSWriter(out=data, mode="append") as writer:
        writer.write({"id": 201, "text": "a\n\x1b[2J" + "é" * 100})
    mdsio.make_view(data, "last", where="id >= 200")
    assert mds("cat", data, "--view", "last", "--table").stdout.splitlines() == [
        "#    id   text",
        "200  200  sample 200 ",
        "201  201  a\\n\\x1b[2J" + "é" * 42 + "…",
    ]
    assert mds("cat", data, "--where", "id > 9", "--limit", 2).stdout.count("\n") == 2


def test_binary_values_are_extracted_as_they_are_stored(tmp_path):
    picture, png = Image.new("RGB", (3, 2), "red"), io.BytesIO()
    picture.save(png, "png")
    columns = {"../a": "bytes", "photo": "jpeg", "pixels": "pil", "many": "list[png]", "n": "int"}
    sample = {"../a": png.getvalue(), "photo": picture, "pixels": picture, "many": [picture] * 2}
    with mdsio.MDSWriter(out=tmp_path / "d", columns=columns) as writer:
        for n in range(3):
            writer.write(sample | {"n": n})
    arguments = ("cat", tmp_path / "d", "--where", "n = 2", "--extract", tmp_path / "out")
    printed = json.loads(mds(*arguments).stdout)
    names = ["2.%2e%2e%2fa.png", "2.many.0.png", "2.many.1.png", "2.photo.jpg", "2.pixels.pnm"]
    assert list(contents(tmp_path / "out")) == names
    assert contents(tmp_path / "out")[names[0]] == png.getvalue()
    assert Image.open(printed["pixels"]).tobytes() == picture.tobytes()
    assert (Image.open(printed["many"][1]).size, printed["n"]) == ((3, 2), 2)
    assert "2.photo.jpg" in mds(*arguments, "--table").stdout
    assert "<jpeg, " in mds("cat", tmp_path / "d", "--table").stdout
    (tmp_path / "out/2.photo.jpg").write_text("mine")
    assert "a different file exists" in mds(*arguments, status=1).stderr


def test_a_delete_that_would_take_every_sample_says_so(tmp_path):
    with mdsio.MDSWriter(out=tmp_path / "few", columns={"id": "int"}) as writer:
        writer.write_batch({"id": range(5)})
    for flags in (["--where", "'id' != 'a'"], ["--duplicates", "'id'"]):
        assert "reads no column" in mds("delete", tmp_path / "few", *flags, status=1).stderr
    said = mds("delete", tmp_path / "few", "--where", "id = 1 or 2", "--dry-run").stderr
    assert "true for every sample" in said
