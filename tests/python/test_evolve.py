"""Columns that grow: the writer, and everything that reads such a dataset."""

import json
import pickle
import random
from decimal import Decimal

import numpy as np
import pyarrow.parquet as pq
import pytest

import mdsio
from helpers import contents, index_of, mds, mds_merge_index, mosaic_read, shard_counts
from mdsio import _arguments, _core
from mdsio.errors import InvalidArgument, InvalidValue

OLD = {"id": "int", "n": "int32", "tokens": "ndarray:uint8"}
NEW = {
    "id": "int",
    "n": "float64",
    "tokens": "ndarray:int32",
    "blob": "bytes",
    "box": "ndarray:int16:2",
    "lang": "str",
    "score": "float32",
}
ADDED = ["blob", "box", "lang", "score"]
ROWS = [{"id": i, "n": i, "tokens": [i] * (i + 1)} for i in range(3)] + [
    {"id": i, "n": i + 0.5, "tokens": [-i], "blob": b"ab", "box": [i, 0], "lang": "", "score": 0.0}
    for i in range(3, 6)
]
SHOWN = [dict.fromkeys(NEW) | row for row in ROWS]


def write(out, rows, **options):
    with mdsio.MDSWriter(out=out, **{"mode": "append", "evolve": True, **options}) as writer:
        for row in rows:
            writer.write(row)
    return writer


def plain(samples):
    return [
        {name: value.tolist() if hasattr(value, "tolist") else value for name, value in s.items()}
        for s in samples
    ]


def read(folder, **options):
    return plain(mdsio.LocalDataset(folder, **options))


def batches(folder, size=6, **options):
    return list(mdsio.StreamingDataset(local=folder, batch_size=size, **options).batches())


def is_marked(folder):
    return "mdsio_evolved" in index_of(folder)


@pytest.fixture
def grown(tmp_path):
    write(tmp_path / "d", ROWS[:3], columns=OLD)
    assert not is_marked(tmp_path / "d")
    write(tmp_path / "d", ROWS[3:], columns=NEW)
    return tmp_path / "d"


def test_columns_grow_within_a_writer_and_never_shrink(tmp_path):
    rows = [{"a": 1}, {"a": 2, "b": "x"}, {"a": 0.5, "b": "7"}]
    rows += [{"a": 3, "b": None}, {"a": 0.25, "b": "null"}, {"a": 4}] * 100
    writer = write(tmp_path, rows, columns={"a": "int8"})
    assert writer.columns == {"a": "float64", "b": "json"}
    assert shard_counts(tmp_path) == [1, 1, 1, 300]
    assert read(tmp_path) == [{"b": None} | row for row in rows]
    assert plain(mosaic_read(tmp_path)) == rows[:3] + [{"b": None} | row for row in rows[3:]]


@pytest.mark.parametrize(
    ("encoding", "value", "wider"),
    [
        ("uint8", 300, "int"),
        ("float32", 0.1, "float64"),
        ("float32", 0.5, "float32"),
        ("int", 2**63, "str_int"),
        ("int", 10**30, "str_int"),
        ("float64", 2**53 + 1, "json"),
        ("str_int", 0.5, "json"),
        ("int", None, "json"),
    ],
)
def test_no_number_changes_to_fit(tmp_path, encoding, value, wider):
    rows = [{"a": 1}, {"a": value}]
    assert write(tmp_path, rows, columns={"a": encoding}).columns == {"a": wider}
    assert read(tmp_path) == plain(batches(tmp_path, 2)[0]) == plain(mosaic_read(tmp_path)) == rows


def test_random_samples_come_back_equal(tmp_path):
    rng = random.Random(1)
    values = [None, 0, -1, 300, 0.1, 2**40, 2**70]
    rows = [
        {"id": i} | {key: rng.choice(values) for key in "abcd" if rng.random() < i / 60}
        for i in range(90)
    ]
    for start in range(0, 90, 10):
        write(tmp_path, rows[start : start + 10])
    shown = [dict.fromkeys("abcd") | row for row in rows]
    assert read(tmp_path) == shown
    assert plain(sample for batch in batches(tmp_path, 9) for sample in batch) == shown
    assert [dict.fromkeys("abcd") | row for row in plain(mosaic_read(tmp_path))] == shown


def test_a_refused_sample_changes_nothing(tmp_path):
    first = {"blob": b"x", "flag": True, "n": 1, "text": "a", "x": np.ones(2, np.uint8)}
    with mdsio.MDSWriter(out=tmp_path, evolve=True) as writer:
        writer.write(first)
        columns = dict(writer.columns)
        assert list(columns.values()) == ["bytes", "json", "int", "str", "ndarray:uint8"]
        for change, message in [
            ({"blob": None}, 'sample 1: column "blob" is bytes, which cannot be null.*another'),
            ({"n": "seven", "new": 1}, 'column "n" is int'),
            ({"n": True}, 'column "n" is int'),
            ({"n": np.True_}, 'column "n" is int'),
            ({"n": Decimal(1)}, 'column "n" is int'),
            ({"text": b"raw"}, 'column "text" is str'),
            ({"new": object()}, 'column "new" is json'),
            ({5: 1}, "the key 5 is not text"),
        ]:
            with pytest.raises(InvalidValue, match=message):
                writer.write(first | change)
        batch = {name: [value] for name, value in first.items()}
        with pytest.raises(InvalidArgument, match=r"write_batch\(\) adds none"):
            writer.write_batch(batch | {"new": [1]})
        with pytest.raises(InvalidValue, match=r"Columns grow in write\(\)"):
            writer.write_batch(batch | {"n": [0.5]})
        writer.write_batch(batch)
        assert writer.columns == columns
    assert shard_counts(tmp_path) == [2]
    assert not is_marked(tmp_path)


def test_appends_to_an_evolved_dataset(grown):
    before = contents(grown)
    write(grown, [{"id": 6, "lang": "pt", "blob": None}], columns={"id": "int"})
    with pytest.raises(InvalidArgument, match=r"columns differ.*evolve=True"):
        write(grown, [], columns=OLD, evolve=False)
    with pytest.raises(InvalidArgument, match='column "blob" is int, but bytes'):
        write(grown, [], columns={"blob": "int"})
    assert write(grown, [], columns={"id": "int", "lang": "str"}, evolve=False).columns
    assert write(grown, ROWS[5:], evolve=False).columns == NEW
    assert read(grown) == [*SHOWN, dict.fromkeys(NEW) | {"id": 6, "lang": "pt"}, SHOWN[5]]
    after = contents(grown)
    assert all(after[name] == data for name, data in before.items() if name != "index.json")
    write(grown, ROWS[:1], columns=OLD, mode="overwrite", evolve=False)
    assert not is_marked(grown)


def test_a_lost_race_marks_the_dataset_and_keeps_each_shards_columns(tmp_path):
    write(tmp_path, [{"a": 0}])
    with mdsio.MDSWriter(out=tmp_path, mode="append", evolve=True) as slow:
        slow.write({"a": 2})
        slow.write({"a": 3, "b": "x"})
        write(tmp_path, [{"a": 1}])
    assert read(tmp_path) == [{"a": i, "b": "x" if i == 3 else None} for i in range(4)]
    with mdsio.MDSWriter(out=tmp_path / "e", columns={"a": "int"}, mode="append", evolve=True) as w:
        w.write({"a": 1})
        write(tmp_path / "e", [{"b": 1}])
    assert read(tmp_path / "e") == [{"a": None, "b": 1}, {"a": 1, "b": None}]


def test_samples_have_every_column(grown):
    data = mdsio.StreamingDataset(local=grown, batch_size=2)
    assert plain(data) == plain(data.take(range(6))) == read(grown) == SHOWN
    assert read(grown, columns=["lang"]) == [{"lang": row["lang"]} for row in SHOWN]
    assert plain(mosaic_read(grown)) == ROWS
    earlier = mdsio.StreamingDataset(streams=[mdsio.Stream(local=grown, revision=1)], batch_size=1)
    assert plain(earlier) == ROWS[:3]


def test_without_the_mark_each_shard_shows_its_own_columns(grown):
    index = index_of(grown)
    del index["mdsio_evolved"]
    (grown / "index.json").write_text(json.dumps(index))
    assert read(grown) == ROWS
    with pytest.raises(InvalidArgument, match="cannot share a batch"):
        batches(grown)


def test_batches_have_one_type_and_show_their_nulls(grown):
    parts = batches(grown, 2)
    for part in parts:
        assert part.dtypes == parts[0].dtypes
        assert (part["n"].dtype, part["tokens"].dtype) == (np.float64, np.int32)
        assert [part[name].encoding for name in ADDED] == [NEW[name] for name in ADDED]
    whole = pickle.loads(pickle.dumps(mdsio.Batch.concat(parts)))
    assert plain(whole) == SHOWN
    assert plain(whole[2:4]) == SHOWN[2:4]
    assert plain(whole[::-1]) == SHOWN[::-1]
    assert plain(whole.union(batches(grown)[0])) == SHOWN
    for name in ADDED:
        assert whole.nulls(name).tolist() == [True] * 3 + [False] * 3
        assert whole[name].to_list()[:3] == [None] * 3
        with pytest.raises(InvalidArgument, match=f"'{name}' has nulls"):
            whole[name].padded()
    assert not whole.nulls("id").any()
    assert whole["score"].padded(-1).tolist() == [-1, -1, -1, 0, 0, 0]
    assert whole[2:4]["box"].padded(-1).tolist() == [[-1, -1], [3, 0]]
    assert whole[:1]["box"].padded(-1).tolist() == [[-1, -1]]
    assert whole[:4].select_keys("lang", [""]).indices.tolist() == [3]
    (shuffled,) = batches(grown, shuffle=True)
    assert plain(shuffled) == [SHOWN[i] for i in shuffled.indices]


def test_a_batch_with_nulls_is_written_only_where_null_fits(grown, tmp_path):
    (batch,) = batches(grown, columns=["score"])
    with mdsio.MDSWriter(out=tmp_path / "e", columns={"score": "float32"}) as writer:
        with pytest.raises(InvalidValue, match="None"):
            writer.write_batch(batch)
        writer.write_batch(batch[3:])
    assert read(tmp_path / "e") == [{"score": 0}] * 3


def test_an_integer_that_float64_would_change_is_an_error(tmp_path):
    rows = [{"a": 1}, {"a": 2**53 + 1}, {"a": 0.5}]
    write(tmp_path / "d", rows)
    assert read(tmp_path / "d") == rows
    message = 'sample 1: column "a": .*cannot hold 9007199254740993 exactly'
    with pytest.raises(InvalidArgument, match=message):
        batches(tmp_path / "d")
    with pytest.raises(InvalidArgument, match=message):
        mdsio.export_dataset(tmp_path / "d", tmp_path / "d.parquet")


def test_commands_show_one_set_of_columns(grown, tmp_path):
    as_json = [row | {"blob": row["blob"] and "YWI="} for row in SHOWN]
    for command in (["cat"], ["cat", "--index", "0:6"], ["export"]):
        assert list(map(json.loads, mds(*command, grown).stdout.splitlines())) == as_json
    assert mds("cat", grown, "--columns", "lang", "--limit", 1).stdout == '{"lang": null}\n'
    mdsio.export_dataset(grown, tmp_path / "d.parquet")
    assert pq.read_table(tmp_path / "d.parquet").to_pylist() == SHOWN
    info = mdsio.dataset_info(grown)
    assert (info["columns"], info["evolved"]) == (NEW, True)
    stats = mdsio.dataset_stats(grown, columns=["lang"])
    assert [(s["shard"], s["value"]) for s in stats if s["statistic"] == "nulls"] == [(0, 3)]
    assert mdsio.verify(grown)["ok"]


def test_whole_shards_for_ray_have_every_column(grown):
    storage = _arguments.storage(None)
    entry, _, _, columns = _core.list_shards(str(grown), storage)[0]
    n, lang = _core.read_shard(str(grown), storage, entry, columns, ["n", "lang"])
    assert (n.encoding, n.items(), lang.items()) == ("float64", [0, 1, 2], [None] * 3)


def test_compact_delete_and_reindex_keep_values_and_columns(grown):
    revision = mdsio.compact(grown, compression="zstd")["revision"]
    assert read(grown) == SHOWN
    assert index_of(grown)["shards"][0]["column_names"] == sorted(OLD)
    mdsio.delete_samples(grown, [0], revision=revision)
    assert read(grown) == SHOWN[1:]
    mds("gc", grown, "--older-than", "0s")
    (grown / "index.json").unlink()
    assert "--evolve" in mds("reindex", grown, status=1).stderr
    mds("reindex", grown, "--evolve")
    assert read(grown) == SHOWN[1:]


def test_merging(grown, tmp_path):
    root = tmp_path / "root"
    write(root / "a", ROWS[3:], columns=NEW)
    mdsio.merge_index([str(root / "a"), str(grown)], root, copy=True)
    (copy,) = root.glob("d-*")
    assert read(copy) == SHOWN
    assert read(root) == SHOWN[3:] + SHOWN

    write(root / "z", [{"id": 9, "more": "x"}])
    assert "--evolve" in mds_merge_index(root, status=1).stderr
    mds_merge_index(root, "--evolve")
    write(root / "z", [{"id": 10, "more": "y"}])
    assert mdsio.merge_index(root)["replaced"] == ["z"]
    assert [row["more"] for row in read(root)] == [None] * 9 + ["x", "y"]
    assert len(mosaic_read(root)) == 11

    write(root / "zz", [{"id": b"x"}])
    with pytest.raises(InvalidArgument, match=r'zz/shard.*column "id" is bytes, but int'):
        mdsio.merge_index(root, evolve=True)
