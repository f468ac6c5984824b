"""`mds append` in cron: columns that grow, bad files, and a report that adds up."""

import gzip
import json
import lzma
import random
import subprocess
import sys
import time
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import mdsio
from helpers import contents, index_of, mds, mosaic_read, python
from records import append, columns_of, ids_of, jsonl, rejects_of, samples_of


@pytest.fixture(autouse=True)
def in_scratch(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def deliver(name, content):
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    Path(name).write_bytes(content if isinstance(content, bytes) else jsonl(content).encode())
    return name


DAYS = [
    [{"id": 1, "n": 1}],
    [{"id": 2, "n": 2, "lang": "en"}],
    [{"id": 3, "n": 0.5, "lang": "de"}],
    [{"id": 4, "n": None}],
]


def test_columns_grow_day_by_day():
    append("ds", deliver("in/0.jsonl", DAYS[0]))
    for day, rows in enumerate(DAYS[1:], 1):
        deliver(f"in/{day}.jsonl", rows)
        shards = {name: data for name, data in contents("ds").items() if name.startswith("shard")}
        assert "--evolve" in mds("append", "ds", "in", status=1).stderr
        assert append("ds", "in", "--evolve")["accepted"] == 1
        assert shards.items() <= contents("ds").items()
    append("ds", deliver("in/9.jsonl", [{"id": 5, "n": 3}]))
    rows = [{"lang": None} | row for [row] in [*DAYS, [{"id": 5, "n": 3}]]]
    assert samples_of("ds") == rows
    assert [sample["n"] for sample in mosaic_read("ds")] == [1, 2, 0.5, None, 3]


def test_naming_a_column_lets_it_grow():
    append("ds", deliver("0.jsonl", DAYS[0]))
    append("ds", deliver("1.jsonl", DAYS[1]), "--columns", "id,n,lang")
    append("ds", deliver("2.jsonl", DAYS[2]), "--columns", "id,n=float64,lang")
    assert [tuple(s.values()) for s in samples_of("ds")] == [
        (1, None, 1),
        (2, "en", 2),
        (3, "de", 0.5),
    ]


def test_a_known_row_stays_known_when_the_columns_grow():
    append("ds", deliver("log.jsonl", DAYS[0]))
    report = append("ds", deliver("log.jsonl", DAYS[0] + DAYS[1]), "--evolve")
    assert (report["known_rows"], report["accepted"]) == (1, 1)


@pytest.mark.parametrize(
    ("first", "later"),
    [
        (pa.array([1700000000]), pa.array([1700000001000000], pa.timestamp("us"))),
        (pa.array([0.5], pa.float32()), pa.array([0.1])),
        (pa.array([0.5]), pa.array([2**53 + 1])),
    ],
)
def test_no_value_changes_to_fit_an_inferred_column(first, later):
    pq.write_table(pa.table({"v": first}), "a.parquet")
    pq.write_table(pa.table({"v": later}), "b.parquet")
    mdsio.ingest("ds", "a.parquet")
    with pytest.raises(ValueError, match=r'b\.parquet.*"v"'):
        mdsio.ingest("ds", "b.parquet")
    assert len(samples_of("ds")) == 1


def test_a_named_key_that_no_row_has_gets_a_warning():
    done = mds("append", "ds", deliver("a.jsonl", [{"meta": 1}]), "--columns", "mtea=json")
    assert 'no new row has the key "mtea"' in done.stderr


def test_a_list_within_a_document():
    deliver("a.json", json.dumps({"version": 1, "data": DAYS[0] * 3}, indent=1).encode())
    assert "--field data" in mds("append", "whole", "a.json").stderr
    append("ds", "a.json", "--field", "data")
    assert samples_of("ds") == DAYS[0] * 3
    assert '"rows"' in mds("append", "ds", "a.json", "--field", "rows", "--force", status=1).stderr


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.wet.gz", gzip.compress(b"WARC/1.0\r\nWARC-Type: warcinfo\r\n"), "WARC"),
        ("a.npy", b"\x93NUMPY\x01\x00", "NumPy"),
        ("a.idx", b"MMIDIDX\0\0\x01", "Megatron"),
        ("a.parquet", b"<html>Access denied</html>\n", "named"),
        ("a.tar", b"<html>Access denied</html>\n", "named"),
    ],
)
def test_other_formats_are_refused_by_name(name, content, message):
    error = mds("append", "ds", deliver(name, content), status=1).stderr
    assert name in error and message in error


def test_a_folder_says_what_was_passed_over():
    deliver("in/a.npy", b"\x93NUMPY\x01\x00")
    done = mds("append", "ds", "in")
    assert "in/a.npy" in done.stdout and "NumPy" in done.stdout


@pytest.mark.parametrize("fault", ["mended", "damaged"])
def test_the_files_after_a_bad_one_go_on(fault):
    append("ds", deliver("in/1.jsonl", [{"id": 1}, {"id": 2}]))
    if fault == "mended":
        bad = deliver("in/1.jsonl", [{"id": 1}, {"id": 20}])
    else:
        bad = deliver("in/1b.jsonl.gz", b"\x1f\x8b" + bytes(30))
    deliver("in/2.jsonl", [{"id": 3}])
    mds("append", "ds", "in", status=1)
    assert ids_of("ds") == [1, 2]
    for accepted in (1, 0):
        report = append("ds", "in", "--on-error=reject", status=1)
        assert (list(report["failed"]), report["accepted"]) == ([bad], accepted)
    assert append("ds", "in", "--exclude", Path(bad).name)["passed_over"] == {"excluded": [bad]}
    assert ids_of("ds") == [1, 2, 3]


def test_a_dry_run_reports_what_a_real_one_does():
    for day in range(2):
        deliver(f"in/{day}.jsonl", jsonl(DAYS[day]).encode() + b"bad\n")
        before = contents(".")
        dry = append("ds", "in", "--evolve", "--on-error=reject", "--dry-run")
        assert contents(".") == before
        real = append("ds", "in", "--evolve", "--on-error=reject")
        assert real["accepted"] == 1 and dry == real | {"rejects": []}


def test_patterns_choose_files():
    for i, name in enumerate(["train/a.jsonl", "train/b.jsonl", "test/a.jsonl"]):
        deliver(f"in/{name}", [{"id": i}])
    report = mdsio.ingest("ds", "in", include="train/*", exclude=["b.*"])
    assert ids_of("ds") == [0]
    assert report["passed_over"] == {
        "excluded": ["in/train/b.jsonl"],
        "not included": ["in/test/a.jsonl"],
    }


def test_too_many_rejects_stop_the_run_and_lose_nothing():
    deliver("a.jsonl", b'{"id": 1}\nbad\nworse\n{"id": 2}\n')
    assert "a.jsonl:3" in mds("append", "ds", "a.jsonl", "--max-rejects=1", status=1).stderr
    assert append("ds", "a.jsonl", "--max-rejects=2")["rejected"] == {"invalid JSON": 2}
    assert ids_of("ds") == [1, 2]


def test_the_log_names_the_inputs():
    append("ds", deliver("monday.jsonl", DAYS[0]))
    assert "monday.jsonl" in mds("log", "ds").stdout


def write_rows(path, rows, suffix):
    """A row whose `n` is None is bad."""
    if suffix == "parquet":
        schema = pa.schema({"id": pa.int64(), "n": pa.int64()})
        return pq.write_table(pa.Table.from_pylist(rows, schema), path)
    text = jsonl(rows)
    if suffix.startswith("csv"):
        text = "id,n\n" + "".join(f"{row['id']},{row['n']}\n" for row in rows)
    compress = {"gz": gzip.compress, "xz": lzma.compress}.get(suffix.split(".")[-1], bytes)
    return path.write_bytes(compress(text.encode()))


@pytest.mark.parametrize("seed", range(4))
def test_the_report_adds_up(seed, tmp_path):
    rng = random.Random(seed)
    command = ["-m", "mdsio", "append", "ds", "in", "--on-error=reject", "--columns=id=int,n=int"]
    command += ["--size-limit=20kb", "--json"]
    everything, rows_in, broken = [], {}, set()
    for day in range(4):
        for i in range(rng.randrange(2, 6)):
            suffix = rng.choice(["jsonl", "jsonl.gz", "jsonl.xz", "csv", "csv.gz", "parquet"])
            path = Path("in", rng.choice(["", "a", "a/b"]), f"{day}-{i}.{suffix}")
            kind = rng.choice(["new"] * 4 + ["copy", "grown", "empty", "broken", "clutter"])
            older = rng.choice(sorted(rows_in)) if rows_in else None
            rows = [
                {"id": len(everything) + at, "n": None if rng.random() < 0.02 else at}
                for at in range(rng.choice([1, 30, 4000]))
            ]
            deliver(path.with_name("_SUCCESS"), b"")
            if kind == "broken":
                broken.add(deliver(f"{path}.parquet", b"PAR1 and no more"))
            elif kind == "clutter":
                deliver(f"{path}.tmp", rows)
            elif kind == "copy" and older:
                path = path.with_suffix("").with_suffix("".join(older.suffixes))
                deliver(path, older.read_bytes())
                rows_in[path] = rows_in[older]
            else:
                rows = [] if kind == "empty" else rows
                path = older if kind == "grown" and older else path
                rows_in[path] = rows_in.get(path, []) + rows
                write_rows(path, rows_in[path], path.name.split(".", 1)[1])
                everything += rows
        with subprocess.Popen(
            [sys.executable, *command], stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL
        ) as process:
            time.sleep(rng.uniform(0.1, 0.6))
            process.kill()
        report = json.loads(python(*command, status=int(bool(broken))).stdout)
        counted = report["accepted"] + sum(report["rejected"].values()) + report["known_rows"]
        assert counted == sum(map(len, rows_in.values()))
        files = report["inputs"] + report["known_inputs"] + report["empty_inputs"]
        assert files + len(report["ignored"]) + len(report["failed"]) == len(contents("in"))
        assert set(report["failed"]) == broken
    good = [row["id"] for row in everything if row["n"] is not None]
    assert sorted(ids_of("ds")) == good
    assert index_of(tmp_path / "ds")["mdsio"]["report"]["accepted"] == len(good)
    assert len(rejects_of(tmp_path / "ds")) == len(everything) - len(good)
    assert columns_of(tmp_path / "ds") == {"id": "int", "n": "int"}
