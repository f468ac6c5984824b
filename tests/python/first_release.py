"""What the `mds` of release 0.1.0 makes of today's datasets. `./run soak` runs this."""

import json
import os

import pytest

import mdsio
from helpers import contents, mds, row, run, write_ids
from living import add_twice, stored_ids


def old_mds(*args, **options):
    return run([os.environ["MDSIO_FIRST_RELEASE"]], *args, **options)


@pytest.mark.parametrize(
    "change",
    [
        lambda data: mdsio.add_tag(data, "t"),
        lambda data: mdsio.make_view(data, "v", where="id < 5"),
        add_twice,
    ],
)
def test_it_reads_plain_mds_and_refuses_to_write(tmp_path, change):
    data, more = tmp_path / "data", tmp_path / "more.jsonl"
    write_ids(data, range(100))
    change(data)
    more.write_text(json.dumps(row(100)))
    before = contents(data)
    assert list(map(json.loads, old_mds("cat", data).stdout.splitlines())) == list(
        map(row, range(100))
    )
    old_mds("verify", data)
    for command in (
        ["append", more],
        ["gc", "--older-than", "0s"],
        ["compact", "--size-limit", "1mb"],
    ):
        assert "Upgrade mdsio" in old_mds(command[0], data, *command[1:], status=1).stderr
    assert contents(data) == before


def test_a_revert_does_not_cross_its_commits(tmp_path):
    data = tmp_path / "data"
    for i, program in enumerate([mds, old_mds, mds, mds]):
        (tmp_path / f"{i}.jsonl").write_text(json.dumps(row(i)))
        program("append", data, tmp_path / f"{i}.jsonl")
    assert "release 0.1.0 wrote" in mds("revert", data, "--to", 1, status=1).stderr
    mds("revert", data, "--to", 2)
    old_mds("append", data, *sorted(tmp_path.glob("*.jsonl")))
    assert stored_ids(data) == [0, 1, 2, 3]


@pytest.mark.parametrize("codec", ["zstd", "lz4"])
def test_it_reads_shards_with_slices(tmp_path, codec):
    write_ids(tmp_path, range(40_000), compression=codec, piece_size="4kb", size_limit="64mb")
    lines = old_mds("cat", tmp_path, "--shuffle").stdout.splitlines()
    assert sorted(map(json.loads, lines), key=lambda sample: sample["id"]) == list(
        map(row, range(40_000))
    )
