"""Columns that are added to stored samples."""

import os
import pickle
import signal
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest

import mdsio
from helpers import contents, index_of, mds, mosaic_read, row
from living import add_twice, append_ids, collect, read, write_lines
from mdsio.errors import AlreadyExists, Conflict, InvalidArgument, InvalidValue
from reading import data, ids, other, shuffled
from servers.counting import CountingServer

__all__ = ["data", "other"]

TOKENS = {"tokens": "ndarray:uint16"}


def tokenize(batch):
    return {
        "tokens": [
            np.frombuffer(t.encode(), np.uint8).astype(np.uint16) for t in batch["text"].to_list()
        ]
    }


def write_large(folder, count=3000, **options):
    """Enough for several parts."""
    rng = np.random.default_rng(0)
    columns = {"id": "int", "blob": "bytes"}
    with mdsio.MDSWriter(out=folder, columns=columns, size_limit="5mb", **options) as writer:
        writer.write_batch({"id": range(count), "blob": [rng.bytes(8000) for _ in range(count)]})
    return folder


def test_no_shard_changes_and_every_reader_sees_the_columns(data):
    shards, before = index_of(data)["shards"], contents(data)
    assert mdsio.add_columns(data, TOKENS, inputs=["text"], function=tokenize)["samples"] == 200
    add_twice(data)
    assert index_of(data)["shards"] == shards
    del before["index.json"]
    assert before.items() <= contents(data).items()
    assert mosaic_read(data) == list(map(row, range(200)))

    def is_right(sample):
        return (
            bytes(sample["tokens"].tolist()).decode() == sample["text"]
            and sample["twice"] == 2 * sample["id"]
        )

    dataset = shuffled(data)
    assert sum(map(is_right, dataset)) == sum(map(is_right, dataset.take(range(200)))) == 200
    assert is_right(dataset[77])
    assert dataset.shards[1][0] == row(dataset.samples_per_shard[0])
    for batch in dataset.batches():
        assert np.array_equal(batch["twice"], 2 * batch["id"])
    assert read(data, ["twice"]) == [{"twice": 2 * i} for i in range(200)]
    assert list(read(data, ["twice", "tokens"])[0]) == ["twice", "tokens"]
    assert "twice: int" in mds("info", data).stdout


def test_a_stream_with_added_columns_mixes_with_one_that_has_its_own(data, tmp_path):
    add_twice(data)
    with mdsio.MDSWriter(out=tmp_path / "own", columns={"id": "int", "twice": "int"}) as writer:
        writer.write_batch({"id": range(1000, 1050), "twice": range(2000, 2100, 2)})
    streams = [mdsio.Stream(local=data), mdsio.Stream(local=tmp_path / "own")]
    for columns in (["twice"], ["id", "twice"]):
        dataset = mdsio.StreamingDataset(
            streams=streams, columns=columns, shuffle=True, batch_size=9
        )
        seen = []
        for batch in dataset.batches():
            assert np.array_equal(batch.streams, batch["twice"] >= 2000)
            seen += batch["twice"].tolist()
        assert sorted(seen) == [*range(0, 400, 2), *range(2000, 2100, 2)]


@pytest.mark.parametrize("order", [{}, {"shuffle": True}, {"shuffle": True, "order_version": 2}])
def test_reading_a_column_alone_downloads_only_its_own_bytes(tmp_path, order):
    folder = write_large(tmp_path / "d")

    def head(batch):
        return {"head": [blob[:1000] for blob in batch["blob"].to_list()]}

    mdsio.add_columns(folder, {"head": "bytes"}, function=head)
    own = mdsio.dataset_info(folder)["added_columns"][0]["bytes"]
    with CountingServer(tmp_path) as server:
        dataset = mdsio.StreamingDataset(remote=f"{server.url}/d", columns=["head"], **order)
        assert len({sample["head"] for sample in dataset}) == 3000
        counts = server.counts()
    assert own <= counts.bytes + counts.index_bytes < 1.1 * own


def test_a_checkpoint_resumes_with_other_columns(tmp_path):
    folder = write_large(tmp_path / "d")
    plain = shuffled(folder, shuffle_window="4mb")
    order, state = ids(plain), plain.state_dict(400)
    wide = {"wide": "ndarray:uint8:30000"}
    mdsio.add_columns(
        folder, wide, function=lambda batch: {"wide": np.zeros((len(batch), 30000), np.uint8)}
    )
    dataset = shuffled(folder, shuffle_window="4mb")
    assert dataset.shuffle_block_size < plain.shuffle_block_size / 3  # The window counts its bytes.
    wide_order, wide_state = ids(dataset), dataset.state_dict(400)
    dataset.load_state_dict(state)
    assert ids(dataset) == order[400:]
    narrow = shuffled(folder, shuffle_window="4mb", columns=["id"])
    narrow.load_state_dict(wide_state)
    assert ids(narrow) == wide_order[400:]


def test_a_column_lags_with_a_warning_until_it_is_filled_in(data):
    add_twice(data)
    append_ids(data, range(200, 250))
    with pytest.warns(UserWarning, match='"twice" covers only the first 200 of 250'):
        assert len(read(data)) == 200
    assert len(read(data, ["id"])) == 250
    assert [add_twice(data)["samples"] for _ in range(2)] == [50, 0]
    assert read(data)[-1] == row(249) | {"twice": 498}
    assert "twice" not in read(data, revision=1)[0]
    with (
        pytest.raises(InvalidArgument, match="cannot bring it along"),
        mdsio.MDSWriter(out=data, mode="append", evolve=True) as writer,
    ):
        writer.write(row(250) | {"twice": 500})


@pytest.mark.parametrize(
    ("columns", "function", "error", "message"),
    [
        ({"text": "str"}, tokenize, AlreadyExists, '"text" exists already'),
        ({"twice": "int"}, lambda batch: {"twice": batch["id"]}, AlreadyExists, "by the job"),
        ({"twice": "int", "x": "int"}, tokenize, AlreadyExists, "added as twice=int"),
        (
            {"x": "int"},
            lambda batch: {"x": batch["id"][1:]},
            InvalidArgument,
            "199 rows for a batch of 200",
        ),
        ({"x": "int"}, lambda batch: {"y": batch["id"]}, InvalidArgument, '"x"'),
        ({"x": "uint8"}, lambda batch: {"x": batch["id"] * 2}, InvalidValue, "256"),
        ({"x": "int"}, lambda batch: 1 / 0, ZeroDivisionError, "samples 0 to 199"),
        ({"x": "nope"}, tokenize, InvalidArgument, "nope"),
    ],
)
def test_a_mistake_changes_nothing(data, columns, function, error, message):
    add_twice(data)
    before = contents(data)
    with pytest.raises(error, match=message):
        mdsio.add_columns(data, columns, function=function)
    assert contents(data) == before


def test_pickled_inputs_need_permission(tmp_path):
    with mdsio.MDSWriter(out=tmp_path, columns={"id": "int", "thing": "pkl"}) as writer:
        writer.write({"id": 1, "thing": {1}})
    with pytest.raises(InvalidArgument, match="allow_unsafe_types"):
        mdsio.add_columns(tmp_path, {"x": "int"}, function=lambda batch: {"x": [1]})
    assert add_twice(tmp_path)["samples"] == 1


KILLED = """
import os, sys, time, mdsio
def score(batch):
    if batch["id"][0] > 1500 and os.path.exists(sys.argv[2]):
        print(os.getpid(), flush=True)
        time.sleep(100)
    return {"pid": [os.getpid()] * len(batch), "same": batch["id"]}
columns = {"pid": "int", "same": "int"}
print(mdsio.add_columns(sys.argv[1], columns, function=score, workers=2)["samples"])
"""


def test_a_killed_job_leaves_no_worker_and_goes_on_after_an_append_and_a_compaction(tmp_path):
    folder, flag = write_large(tmp_path / "d"), tmp_path / "hang"
    flag.touch()
    command = [sys.executable, "-c", KILLED, folder, flag]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as job:
        workers = {int(job.stdout.readline()) for _ in range(2)}
        os.kill(job.pid, signal.SIGKILL)
        assert job.stdout.read() == ""  # It ends when the workers have let go of it.
    assert list(read(folder)[0]) == ["blob", "id"]

    flag.unlink()
    write_large(folder, 10, mode="append")
    mdsio.compact(folder, size_limit="11mb")
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    assert (done.stdout, "going on from an earlier call" in done.stderr) == ("3010\n", True)
    samples = read(folder, ["id", "same", "pid"])
    assert all(sample["id"] == sample["same"] for sample in samples)
    assert {sample["pid"] for sample in samples[:1500]} == workers
    assert not list(folder.glob(".mdsio/part-*"))


def halve(batch):
    return {"half": batch["id"] // 2}


def test_any_scheduler_can_run_the_parts_in_any_order_and_twice(place):
    storage = {"storage_options": place.options}
    write_large(place.url, 1500, **storage)
    job = mdsio.ColumnJob(place.url, {"half": "int"}, inputs=["id"], function=halve, **storage)
    first, *rest = job.parts()
    assert rest
    for part in [*reversed(rest), rest[0]]:
        pickle.loads(pickle.dumps(job)).run(part)
    with pytest.raises(InvalidArgument, match="begins with sample 0 has not been run"):
        job.commit()
    assert job.parts() == [first]
    job.run(first)
    assert job.commit()["samples"] == 1500
    collect(place.url, **storage)
    assert read(place.url, ["half"], **storage) == [{"half": i // 2} for i in range(1500)]


def test_parts_do_not_count_after_gc_or_a_delete(data):
    def run_all():
        job = mdsio.ColumnJob(data, {"half": "int"}, function=halve)
        for part in job.parts():
            job.run(part)
        return job

    job = run_all()
    collect(data)
    with pytest.raises(InvalidArgument, match="gc has removed it"):
        job.commit()
    job = run_all()
    mdsio.delete_samples(data, where="id = 0")
    with pytest.raises(Conflict, match="renumbered"):
        job.commit()
    run_all().commit()
    assert read(data, ["half"]) == [{"half": i // 2} for i in range(1, 200)]


def test_an_erased_sample_leaves_no_added_value_behind(data):
    def upper(batch):
        return {"upper": [text.upper() for text in batch["text"].to_list()]}

    mdsio.add_columns(data, {"upper": "str"}, function=upper, compression=None)
    mdsio.delete_samples(data, where="id = 150")
    collect(data)
    stored = b"".join(contents(data).values())
    assert (b"SAMPLE 150" in stored, b"SAMPLE 151" in stored) == (False, True)
    [shard] = data.glob(".mdsio/shard.*.mds")
    shard.write_bytes(shard.read_bytes().replace(b"SAMPLE 151", b"SAMPLE 999"))
    assert [bad["file"] for bad in mdsio.verify(data)["bad"]] == [f".mdsio/{shard.name}"]


def test_a_group_is_removed_as_a_whole(data):
    columns = {"a": "int", "b": "int"}
    mdsio.add_columns(data, columns, function=lambda batch: dict.fromkeys("ab", batch["id"]))
    assert "only be removed together" in mds("add-columns", data, "--remove", "a", status=1).stderr
    assert "no added column" in mds("add-columns", data, "--remove", "id", status=1).stderr
    mds("add-columns", data, "--remove", "a,b")
    collect(data)
    assert read(data) == list(map(row, range(200)))
    assert not list(data.glob(".mdsio/*"))


def test_files_give_values_by_position(data, tmp_path):
    same = [write_lines(tmp_path / f"{name}.jsonl", [{"score": 0.5}] * 100) for name in "ab"]
    assert "Added score=float64 to 200 samples" in mds("add-columns", data, *same).stdout
    assert "exists already" in mds("add-columns", data, *same, status=1).stderr
    append_ids(data, [200, 201])
    error = mds("add-columns", data, *same, status=1).stderr
    assert "the files have 200 rows, but 2 appended samples need one" in error
    mds("add-columns", data, write_lines(tmp_path / "c.jsonl", [{"score": 1}, {"score": 2}]))
    assert [sample["score"] for sample in read(data)] == [0.5] * 200 + [1.0, 2.0]


@pytest.mark.parametrize("suffix", ["csv", "parquet", "jsonl"])
def test_files_are_joined_on_a_key(data, tmp_path, suffix):
    append_ids(data, [7])
    keys = np.random.default_rng(0).permutation(230)
    frame = pd.DataFrame(
        {"label": [f"l{key}" for key in keys], "id": keys, "text": "", "n": keys / 2}
    )
    file = tmp_path / f"scores.{suffix}"
    {
        "csv": lambda: frame.to_csv(file, index=False),
        "parquet": lambda: frame.to_parquet(file),
        "jsonl": lambda: frame.astype({"id": str}).to_json(file, orient="records", lines=True),
    }[suffix]()
    columns = {"label": "", "n": "float32"}
    assert mdsio.add_columns_from_files(data, file, on="id", columns=columns)["unused_rows"] == 30
    append_ids(data, [229])
    assert mdsio.add_columns_from_files(data, file, on="id", columns=["label", "n"])["samples"] == 1
    assert read(data) == [row(i) | {"label": f"l{i}", "n": i / 2} for i in [*range(200), 7, 229]]


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        (
            [{"id": i, "x": 1} for i in range(200) if i % 70 != 9],
            "3 samples, such as sample 9, whose key is 9",
        ),
        ([{"id": i, "x": 1} for i in [*range(200), 17]], "key 17 is repeated: rows 18 and 201"),
        ([{"id": i or None, "x": 1} for i in range(200)], "row 1 of the files has no key"),
        ([{"key": i, "x": 1} for i in range(200)], 'no column "id"; they have key=int, x=int'),
        ([{"id": i, "text": ""} for i in range(200)], '"text" exists already'),
        ([{"id": i} for i in range(200)], "no column to add"),
        ([], "no rows"),
    ],
)
def test_a_join_that_fails_changes_nothing(data, tmp_path, monkeypatch, rows, message):
    (tmp_path / "tmp").mkdir()
    monkeypatch.setenv("TMPDIR", str(tmp_path / "tmp"))
    before = contents(data)
    file = write_lines(tmp_path / "x.jsonl", rows)
    assert message in mds("add-columns", data, file, "--on", "id", status=1).stderr
    assert (contents(data), list((tmp_path / "tmp").iterdir())) == (before, [])


def test_a_view_of_a_column_that_was_made_anew_is_not_extended(data):
    add_twice(data)
    mdsio.make_view(data, "low", where="twice < 20")
    mdsio.make_view(data, "other", where="id < 20")
    with pytest.warns(UserWarning, match='view "low" keeps the samples') as caught:
        mdsio.remove_columns(data, ["twice"])
    assert len(caught) == 1
    mdsio.add_columns(data, {"twice": "int"}, function=lambda rows: {"twice": 4 * rows["id"]})
    with pytest.raises(Conflict, match='"twice" was made anew after the view "low"'):
        mdsio.make_view(data, "low", where="twice < 20")
    assert mdsio.make_view(data, "other")["samples"] == 20
    assert mdsio.make_view(data, "low", replace=True)["samples"] == 5


def test_rows_by_position_are_refused_after_a_delete_since_their_revision(data, tmp_path):
    file = write_lines(tmp_path / "scores.jsonl", [{"score": i} for i in range(200)])
    mdsio.add_tag(data, "2027-01-01")
    mdsio.delete_samples(data, where="id = 0")
    append_ids(data, [200])
    said = mds("add-columns", data, file, "--revision", "2027-01-01", status=1).stderr
    assert "have had other numbers since" in said
    assert mdsio.add_columns_from_files(data, file, revision=4)["samples"] == 200
    assert len(read(data, revision="2027-01-01")) == 200


def test_a_name_that_differs_only_in_case_is_refused(data):
    with pytest.raises(AlreadyExists, match='could not tell "ID" from the column "id"'):
        mdsio.add_columns(data, {"ID": "int"}, function=lambda rows: {"ID": rows["id"]})
