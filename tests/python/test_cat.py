"""mds cat"""

import json
import subprocess

import pytest

from helpers import BIN, mds, row, write_ids
from reading import data, ids, mix, other

__all__ = ["data", "other"]


def cat(*args):
    return [json.loads(line) for line in mds("cat", *args).stdout.splitlines()]


def test_prints_every_sample_of_each_dataset_whatever_the_rank(data, other, monkeypatch):
    monkeypatch.setenv("WORLD_SIZE", "4")
    monkeypatch.setenv("RANK", "3")
    assert cat(data, other) == [row(i) for i in [*range(200), *range(1000, 1100)]]


def test_a_shuffle_is_the_first_epoch_of_training(data, other):
    assert ids(cat(data, other, "--shuffle")) == ids(mix(data, other))
    assert ids(cat(data, other, "--seed", 5, "--limit", 9)) == ids(
        mix(data, other, shuffle_seed=5), 9
    )


def test_index_limit_columns_and_revision(data):
    assert ids(cat(data, "--index", "5,10:13,-1,198:999,:2,9:3")) == [
        5,
        10,
        11,
        12,
        199,
        198,
        199,
        0,
        1,
    ]
    assert ids(cat(data, "--index", "50:", "--limit", 2)) == [50, 51]
    assert ids(cat(data, "--limit", 3)) == [0, 1, 2]
    assert cat(data, "--limit", 0) == []
    assert list(cat(data, "--columns", "text,id")[0]) == ["text", "id"]
    assert cat(data, "--columns", "id", "--index", 7) == [{"id": 7}]
    write_ids(data, range(200, 3000), mode="append")
    assert ids(cat(data, "--index", ":")) == list(range(3000))
    assert ids(cat(data, "--limit", 2000)) == list(range(2000))
    assert ids(cat(data, "--revision", 1)) == list(range(200))


@pytest.mark.parametrize(
    ("args", "status", "message"),
    [
        (["--index", "1,200"], 1, "there is no sample 200 in a dataset of 200 samples"),
        (["--columns", "label"], 1, 'there is no column "label"; the columns are id=int, text=str'),
        (["--index", "1-5"], 2, '"1-5" is not a number or a range like 10:20'),
        (["--index", "1,,2"], 2, "has an empty item"),
        (["--index", "1", "--shuffle"], 2, "cannot be combined"),
        (["nowhere"], 1, "there is no dataset here"),
    ],
)
def test_wrong_use_prints_no_sample(data, args, status, message):
    done = mds("cat", data, *args, status=status)
    assert message in done.stderr
    assert done.stdout == ""


def test_a_missing_shard_fails_after_whole_lines(data):
    (data / "shard.00004.mds").unlink()
    done = mds("cat", data, status=1)
    assert "shard.00004.mds" in done.stderr
    printed = ids(map(json.loads, done.stdout.splitlines()))
    assert printed == list(range(len(printed)))


def test_a_closed_pipe_ends_it_quietly(tmp_path):
    write_ids(tmp_path, range(20_000), size_limit="1mb")
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    with subprocess.Popen([BIN / "mds", "cat", tmp_path], **pipes) as process:
        assert json.loads(process.stdout.readline()) == row(0)
        process.stdout.close()
        assert process.stderr.read() == b""


@pytest.mark.parametrize("options", [[], ["--shuffle"], ["--index", "13"]])
def test_a_damaged_value_is_named_with_its_file(tmp_path, options):
    write_ids(tmp_path, range(30), max_samples=10, hashes=[])
    shard = tmp_path / "shard.00001.mds"
    shard.with_suffix(".mds.sums").unlink()  # Or a checksum would be the first to notice.
    shard.write_bytes(shard.read_bytes().replace(b"sample 13", b"\xffample 13"))
    error = mds("cat", tmp_path, *options, status=1).stderr
    assert f'{shard}: sample 3 (13 of the dataset): column "text": byte 0 is not UTF-8' in error
