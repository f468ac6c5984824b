"""Parallel work: `mds partition`, one writer for each part, and a merge that sums their reports."""

import json
import random
import shutil
from collections import Counter

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import mdsio
from helpers import COLUMNS, contents, index_of, mds, mds_merge_index, row
from records import append, ids_of, jsonl, lines, rejects_of


def split(tmp_path, text, *args):
    mds("partition", "-", tmp_path / "parts", *args, input=text)
    return [data.decode().split("\n")[:-1] for data in contents(tmp_path / "parts").values()]


def test_rows_go_round_robin_unchanged(tmp_path):
    rows = [*lines(50_000).splitlines(), "not JSON", json.dumps({"long": "x" * 600_000}), "{}"]
    assert split(tmp_path, "\r\n".join(rows), "--parts=3") == [rows[i::3] for i in range(3)]
    assert list(contents(tmp_path / "parts")) == [f"part-0000{i}.jsonl" for i in range(3)]
    fault = mds("partition", "-", tmp_path / "parts", "--parts=2", input="", status=1).stderr
    assert "has parts already" in fault


@pytest.mark.parametrize("shuffled", [False, True])
def test_labels_are_spread_evenly(tmp_path, shuffled):
    labels = ["a"] * 1003 + [1] * 50 + ["1"] * 9 + [True] * 5 + [f"rare{i}" for i in range(80)]
    rows = [{"id": i, "y": y} for i, y in enumerate([*labels, *[None, [1], {"a": 1}] * 7])]
    rows += [{"id": -i} for i in range(1, 4)]
    if shuffled:
        random.Random(0).shuffle(rows)
    parts = split(tmp_path, jsonl(rows), "--parts=8", "--stratify=y")
    assert sorted(line for part in parts for line in part) == sorted(jsonl(rows).splitlines())

    def group(line):
        label = json.loads(line).get("y")
        return repr(label) if isinstance(label, str | int) else "none"

    counts = [Counter(map(group, part)) for part in parts]
    for label in ["'a'", "1", "'1'", "True", "none"]:
        assert max(each[label] for each in counts) - min(each[label] for each in counts) <= 1
    assert max(sum("rare" in line for line in part) for part in parts) <= 15
    assert max(map(len, parts)) - min(map(len, parts)) <= 4


@pytest.mark.parametrize("labels, sizes", [("", []), ("abc", [1] * 3), ("aabb", [1] * 4)])
def test_no_part_is_empty(tmp_path, labels, sizes):
    parts = split(tmp_path, jsonl({"y": y} for y in labels), "--parts=10000", "--stratify=y")
    assert [len(part) for part in parts] == sizes


def test_other_formats_become_json_lines(tmp_path):
    (tmp_path / "in").mkdir()
    (tmp_path / "in/a.json").write_text(json.dumps([{"text": "a", "n": [1, 2]}], indent=2))
    (tmp_path / "in/b.txt").write_text('say "b"\n')
    pq.write_table(pa.table({"text": ["c"]}), tmp_path / "in/c.parquet")
    with pytest.warns(UserWarning, match='no row has a scalar "typo"'):
        report = mdsio.partition(tmp_path / "in", tmp_path / "in/parts", parts=1, stratify="typo")
    assert report["parts"] == [{"file": "part-00000.jsonl", "rows": 3}]
    assert (tmp_path / "in/parts/part-00000.jsonl").read_text() == jsonl(
        [{"text": "a", "n": [1, 2]}, {"text": 'say "b"'}, {"text": "c"}]
    )
    mds("partition", tmp_path / "in", tmp_path / "none", "--parts=0", status=2)


def write_counted(out, ids, **options):
    with mdsio.MDSWriter(out=out, columns=COLUMNS, **options) as writer:
        for i in ids:
            writer.write(row(i))
            writer.count("tokens", 10)


def merge(root, *args):
    return json.loads(mds_merge_index(root, *args, "--json").stdout)


def test_a_merge_joins_rejects_and_sums_reports(tmp_path):
    root = tmp_path / "root"
    text = "".join(lines(i, i + 1) + (f"bad {i}\n" if i % 10 == 0 else "") for i in range(30))
    split(tmp_path, text, "--parts=2")
    for name, part in zip(("2", "10"), sorted(tmp_path.glob("parts/*")), strict=True):
        append(root / name, part, "--on-error=reject")
    write_counted(root / "11", range(30, 35))
    counts = {"accepted": 30, "rejected": {"invalid JSON": 3}, "counters": {"tokens": 50}}

    before = contents(root)
    assert merge(root, "--dry-run")["report"] == {**counts, "rejects": []}
    assert contents(root) == before
    report = merge(root)["report"]
    assert report == {**counts, "rejects": [file.name for file in root.glob("rejects.*")]}
    assert rejects_of(root) == rejects_of(root / "2") + rejects_of(root / "10")
    assert len(rejects_of(root)) == 3 and sorted(ids_of(root)) == list(range(35))

    before = contents(root)
    assert merge(root)["report"] == report == merge(root, root / "2")["report"]
    assert contents(root) == before

    append(root / "2", "-", "--on-error=reject", input='{"only": "bad"}\n')
    write_counted(root, [35], mode="append")
    assert "tokens: 60" in mds_merge_index(root).stdout
    mds("gc", root, "--older-than", "0s")
    assert len(rejects_of(root)) == 4 and len(list(root.glob("rejects.*"))) == 1

    shutil.rmtree(root / "11")
    assert merge(root)["report"]["counters"] == {"tokens": 10}
    assert mdsio.merge_index(tmp_path)["report"]["rejected"] == {
        "invalid JSON": 3,
        "unknown key": 1,
    }
    assert rejects_of(tmp_path) == rejects_of(root)


def test_a_copied_part_brings_its_report(tmp_path):
    append(tmp_path / "far", "-", "--on-error=reject", input=lines(2) + "bad\n")
    results = [merge(tmp_path / "root", tmp_path / "far", "--copy") for _ in range(2)]
    assert [result["changed"] for result in results] == [True, False]
    assert results[1]["report"]["accepted"] == 2
    assert rejects_of(tmp_path / "root") == rejects_of(tmp_path / "far")


def test_counters_are_committed_with_their_samples(tmp_path):
    def tokens():
        return index_of(tmp_path)["mdsio"]["report"]["counters"]["tokens"]

    writer = mdsio.MDSWriter(out=tmp_path, columns=COLUMNS, job="j", max_samples=7)
    while not (tmp_path / "index.json").exists():
        writer.write(row(0))
        writer.count("tokens", 3)
    for wrong in [("", 1), ("tokens", -1), ("tokens", 2**63), ("tokens", 0.5)]:
        with pytest.raises(mdsio.errors.InvalidArgument):
            writer.count(*wrong)
    writer.abort()
    stored = len(ids_of(tmp_path))
    assert tokens() == 3 * stored
    with mdsio.MDSWriter(out=tmp_path, mode="append") as writer:
        writer.count("tokens")
    assert tokens() == 3 * stored + 1
    write_counted(tmp_path, [1], mode="overwrite")
    assert tokens() == 10
