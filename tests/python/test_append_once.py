"""`mds append` takes each row once: through reruns, copies, growth, crashes and races."""

import gzip
import json
import os
import random
import subprocess
import time

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import mdsio
from helpers import BIN, contents, index_of, mds, mosaic_ids, row, shard_counts, write_ids
from records import append, ids_of, lines, rejects_of, samples_of


@pytest.fixture
def inbox(tmp_path):
    (tmp_path / "in").mkdir()
    return tmp_path / "in"


@pytest.fixture
def out(tmp_path):
    return tmp_path / "d"


def grow(file, text):
    with file.open("a") as stream:
        stream.write(text)


def start(*args, **options):
    command = [BIN / "mds", "append", *map(str, args)]
    return subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, **options)


def stored(folder):
    return sum(shard_counts(folder)) if (folder / "index.json").exists() else 0


def wait_until(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.001)


def test_a_rerun_and_copies_add_nothing(inbox, out):
    (inbox / "a.jsonl").write_text(lines(100))
    (inbox / "a copy.jsonl").write_text(lines(100))
    assert append(out, inbox)["accepted"] == 100
    before = contents(out)
    (inbox / "a.jsonl").rename(inbox / "b.jsonl")
    (inbox / "c.jsonl.gz").write_bytes(gzip.compress(lines(100).replace("\n", "\r\n").encode()))
    assert mds("append", out, inbox, "-", input=lines(100)).stdout == (
        "Skipped 400 rows that the dataset has already (all of 4 inputs).\nNothing was added.\n"
    )
    assert contents(out) == before
    append(out, inbox / "b.jsonl", "--force")
    assert mosaic_ids(out) == [*range(100), *range(100)]


def test_a_grown_file_adds_its_new_rows_and_an_old_copy_none(inbox, out):
    log = inbox / "log.jsonl"
    log.write_text(lines(10).rstrip())
    append(out, inbox)
    grow(log, "\n" + lines(10, 20))
    assert append(out, inbox)["known_rows"] == 10
    (inbox / "backup.jsonl").write_text(lines(10))
    (inbox / "fork.jsonl").write_text(lines(10) + lines(100, 103))
    grow(log, lines(20, 30))
    append(out, inbox)
    append(out, "-", input=lines(10) + lines(200, 20_000))
    assert ids_of(out) == [*range(20), 100, 101, 102, *range(20, 30), *range(200, 20_000)]


@pytest.mark.parametrize("indent", [None, 1], ids=["lines", "array"])
def test_a_file_can_be_taken_at_every_byte_of_its_growth(inbox, out, indent):
    rows = [{"id": i, "text": "é}", "ok": i == 1} for i in range(3)]
    texts = [json.dumps(each, indent=indent, ensure_ascii=False) for each in rows]
    data = ("[\n" + ",\n".join(texts) + "\n]" if indent else "\n".join(texts)).encode()
    with pytest.warns(UserWarning, match="may still be being written"):
        for size in range(len(data) + 1):
            (inbox / "log.json").write_bytes(data[:size])
            mdsio.ingest(out, inbox, on_error="reject")
    assert samples_of(out) == rows
    assert rejects_of(out) == []


def test_an_unfinished_line_is_left_in_a_file_but_bad_in_a_pipe(inbox, out):
    (inbox / "log.jsonl").write_text(lines(2) + '{"id": 2, "te')
    assert "log.jsonl:3: the last line has no line end" in mds("append", out, inbox).stderr
    assert ids_of(out) == [0, 1]
    fault = mds("append", out, "-", input='{"id": 2, "te', status=1).stderr
    assert "standard input:1:14: invalid JSON" in fault


def test_text_goes_on_after_a_line_that_was_still_growing(inbox, out):
    for piece in ["one\ntw", "o\nthree", "\nfour\n"]:
        grow(inbox / "log.txt", piece)
        append(out, inbox)
    assert [each["text"] for each in samples_of(out)] == ["one", "tw", "two", "three", "four"]


def test_a_rewritten_file(inbox, out):
    file = inbox / "export.jsonl"
    file.write_text(lines(10))
    append(out, inbox)
    for edited in [lines(12).replace("sample 5", "mended 5"), lines(4)]:
        file.write_text(edited)
        assert "export.jsonl: this file was rewritten" in mds("append", out, inbox, status=1).stderr
    append(out, file, "--force")
    grow(file, lines(50, 52))
    append(out, inbox)
    file.write_text(lines(20, 22))
    assert "had other content" in mds("append", out, inbox).stderr
    assert "is no copy of it" in mds("append", out, "-", input=lines(20, 21)).stderr
    assert ids_of(out) == [*range(10), *range(4), 50, 51, 20, 21, 20]


def test_a_folder_as_people_keep_it(inbox):
    files = {"2.jsonl": lines(1), "10.JSONL": lines(1, 2), "sub/part-00000": lines(2, 3)}
    files |= {"empty.jsonl": ""}
    clutter = [".DS_Store", "_SUCCESS", "3.jsonl.tmp", "3.jsonl~", ".git/a.json", "_temporary/b"]
    files |= dict.fromkeys([*clutter, "README.txt"], lines(7, 8))
    files |= {"notes.md": "Not data.\n", "logo.png": "\0\0PNG"}
    for name, text in files.items():
        (inbox / name).parent.mkdir(exist_ok=True)
        (inbox / name).write_text(text)
    write_ids(inbox / "other", [9])
    for _ in range(2):
        report = append("in/../in/d", "./in/", "--on-error=reject", cwd=inbox.parent)
        assert {name.removeprefix("./in/") for name in report["ignored"]} == {
            *clutter,
            *("README.txt", "notes.md", "logo.png", "other/index.json", "other/shard.00000.mds"),
        }
        assert ids_of(inbox / "d") == [0, 1, 2]
    assert "this is a dataset" in mds("append", inbox / "d", inbox / "other", status=1).stderr
    assert "nowhere: cannot read" in mds("append", inbox / "d", "nowhere", status=1).stderr


def test_the_dataset_may_share_the_folder(inbox):
    (inbox / "a.jsonl").write_text(lines(3) + "bad\n")
    assert [append(inbox, inbox, "--on-error=reject")["accepted"] for _ in "12"] == [3, 0]


def test_a_named_pipe(inbox, out):
    os.mkfifo(inbox / "pipe")
    with start(out, inbox / "pipe") as process:
        (inbox / "pipe").write_text(lines(5000))
        assert process.wait() == 0
    assert ids_of(out) == list(range(5000))


def test_many_inputs_leave_the_index_small(inbox, out):
    for day in range(8):
        for i in range(day * 250, day * 250 + 250):
            (inbox / f"{i}.jsonl").write_text(lines(i, i + 1))
        report = append(out, inbox)
        assert (report["accepted"], report["known_inputs"]) == (250, day * 250)
        mds("gc", out, "--older-than", "0s")
    assert ids_of(out) == list(range(2000))
    assert (out / "index.json").stat().st_size < 40_000
    lists = list(out.glob("inputs.*.list"))
    assert 1 <= len(lists) <= 3
    lists[0].rename(inbox.parent / "away")
    assert f"{lists[0].name}: this file is missing" in mds("append", out, inbox, status=1).stderr


def test_many_runs_with_rejects_leave_few_files(out):
    for i in range(105):
        append(out, "-", "--on-error=reject", input=lines(i, i + 1) + f"bad {i}\n")
    mds("gc", out, "--older-than", "0s")
    assert len(list(out.glob("rejects.*"))) == 6
    assert [reject["row"] for reject in rejects_of(out)] == [f"bad {i}" for i in range(105)]


def test_an_overwrite_forgets_the_inputs_and_a_compaction_does_not(inbox, out):
    for i in range(250):
        (inbox / f"{i}.jsonl").write_text(lines(i, i + 1) + "bad\n")
    append(out, inbox, "--on-error=reject")
    mds("compact", out, "--compression", "lz4")
    assert append(out, inbox)["known_inputs"] == 250
    write_ids(out, [-1], mode="overwrite")
    assert sorted(name.split(".")[0] for name in contents(out)) == ["index", "shard"]
    assert append(out, inbox, "--on-error=reject")["accepted"] == 250


def test_after_a_bad_row_the_mended_input_continues(out):
    options = [out, "-", "--columns=id=int,text=str", "--max-samples=100"]
    with start(*options, stdin=subprocess.PIPE, text=True) as process:
        process.stdin.write(lines(40_000))
        process.stdin.flush()
        wait_until(lambda: stored(out) > 0)
        fault = process.communicate("bad\n")[1]
    assert "standard input:40001:1: invalid JSON" in fault
    assert f"{stored(out)} samples were added before that" in fault
    append(out, "-", "--max-samples=0", input=lines(40_001))
    assert ids_of(out) == list(range(40_001))


def test_a_job_resumes_a_pipe_by_count(inbox, out):
    append(out, "-", "--job=crawl", input=lines(5))
    done = mds("append", out, "-", "--job=crawl", input=lines(8).replace("sample", "again"))
    assert "its first 5 rows are skipped" in done.stderr
    assert append(out, "-", "--job=crawl", input=lines(6))["accepted"] == 0
    assert index_of(out)["mdsio"]["jobs"]["crawl"]["samples"] == 8
    (inbox / "a.jsonl").write_text(lines(5))
    for _ in range(2):
        append(out, inbox, "--force", "--job=second copy")
    assert ids_of(out) == [*range(8), *range(5)]


def write_inbox(inbox, files, rows):
    """Every 1,000th row is followed by a bad one."""
    for number in range(files):
        starts = range(number * rows, (number + 1) * rows, 1000)
        text = "".join(lines(at, at + 1000) + f"bad {at}\n" for at in starts).encode()
        (inbox / f"{number}.jsonl").write_bytes(gzip.compress(text, 1) if number % 2 else text)
    return list(range(files * rows))


def check_all_once(out, ids):
    assert ids_of(out) == ids
    assert [reject["row"] for reject in rejects_of(out)] == [f"bad {at}" for at in ids[::1000]]
    report = index_of(out)["mdsio"]["report"]
    assert (report["accepted"], report["rejected"]) == (len(ids), {"invalid JSON": len(ids) / 1000})


def test_kill_9_at_random_moments(inbox, out):
    ids = write_inbox(inbox, 4, 15_000)
    rng = random.Random(1)
    # Brotli on one core is slow enough for a run to make several commits.
    options = [out, inbox, "--on-error=reject", "--size-limit=40kb", "--compression=br"]
    core = [min(os.sched_getaffinity(0))]
    counts = []
    for turn in range(40):
        before = stored(out)
        with start(*options) as process:
            os.sched_setaffinity(process.pid, core)
            if turn % 2:  # Just after a commit, wherever the machine's speed puts that.
                wait_until(lambda: stored(out) > before or process.poll() is not None)  # noqa: B023
            time.sleep(rng.uniform(0, 0.01 if turn % 2 else 0.15))
            process.kill()
        counts.append(stored(out))
        if counts[-1] == len(ids):
            break
    assert counts == sorted(counts) and len(set(counts) - {0, len(ids)}) >= 1
    append(*options)
    mds("gc", out, "--older-than", "0s")
    check_all_once(out, ids)
    assert len(contents(out)) == 1 + len(shard_counts(out)) + len(list(out.glob("rejects.*")))


@pytest.mark.parametrize("limit", ["200kb", "64mb"])
def test_racing_appends_of_one_input_add_it_once(inbox, out, limit):
    ids = write_inbox(inbox, 2, 20_000)
    options = [out, inbox, "--on-error=reject", f"--size-limit={limit}", "--json"]
    racers = [start(*options) for _ in range(3)]
    outputs = [racer.communicate() for racer in racers]
    assert [racer.returncode for racer in racers] == [0, 0, 0], outputs
    assert sum(json.loads(output)["accepted"] for output, _ in outputs) == len(ids)
    check_all_once(out, ids)


def test_a_file_that_grows_during_the_runs(inbox, out):
    data = lines(30_000).encode()
    with (inbox / "log.jsonl").open("wb", buffering=0) as log:
        at = log.write(data[:500_001])
        while at < len(data):
            with start(out, inbox) as process:
                while process.poll() is None:
                    at += log.write(data[at : at + 7777])
                    time.sleep(0.001)
            assert process.returncode == 0
    append(out, inbox)
    assert ids_of(out) == list(range(30_000))


def test_on_every_store(place, inbox):
    env = {**os.environ, **place.env}
    (inbox / "a.jsonl").write_text(lines(300) + "bad\n")
    assert append(place.url, inbox, "--on-error=reject", env=env)["accepted"] == 300
    grow(inbox / "a.jsonl", lines(300, 400))
    racers = [start(place.url, inbox, env=env) for _ in range(2)]
    outputs = [racer.communicate() for racer in racers]
    assert [racer.returncode for racer in racers] == [0, 0], outputs
    assert ids_of(place.url, env) == list(range(400))


def test_inputs_in_a_bucket(s3, inbox, out):
    (inbox / "a.jsonl").write_text(lines(10))
    mdsio.partition(inbox, (s3 / "in").url, parts=2, storage_options=s3.options)
    settings = [f"--storage-option={key}={value}" for key, value in s3.options.items()]
    append(out, (s3 / "in/part-00001.jsonl").url, *settings)
    append(out, (s3 / "in").url, *settings)
    assert ids_of(out) == [1, 3, 5, 7, 9, 0, 2, 4, 6, 8]
    for _ in range(2):
        append((s3 / "in/d").url, s3.url, *settings)
    assert len(ids_of((s3 / "in/d").url, {**os.environ, **s3.env})) == 10
    assert "no such file" in mds("append", out, (s3 / "no").url, *settings, status=1).stderr


def test_inputs_on_the_web_are_not_fetched_again(http, proxied, out):
    http.folder.mkdir(exist_ok=True)
    (http.folder / "a b.jsonl.gz").write_bytes(gzip.compress(lines(5).encode()))
    pq.write_table(pa.Table.from_pylist([row(5)]), http.folder / "c.parquet")
    for file in http.folder.iterdir():
        os.utime(file, (1e9, 1e9))
    place, proxy = proxied(http)
    urls = [f"{place.url}/a%20b.jsonl.gz?key=secret", f"{place.url}/c.parquet"]
    assert mdsio.ingest(out, urls)["accepted"] == 6
    proxy.reset()
    assert mdsio.ingest(out, urls)["known_rows"] == 6
    assert [exchange.method for exchange in proxy.exchanges()] == ["HEAD", "HEAD"]
    fault = mds("append", out, f"{place.url}/no.jsonl?key=secret", status=1).stderr
    assert "no.jsonl" in fault and "secret" not in fault
