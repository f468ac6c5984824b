"""An index.json that another tool or a person has changed."""

import json
import os
import time
from datetime import timedelta

import pytest

import mdsio
from helpers import contents, index_of, mds, write_ids
from reading import ids


def edit(folder, change):
    index = index_of(folder)
    change(index)
    (folder / "index.json").write_text(json.dumps(index))


@pytest.mark.parametrize("keeps_key", [True, False])
@pytest.mark.parametrize("appends", [True, False])
def test_gc_keeps_its_grace_period_after_an_edit(tmp_path, keeps_key, appends):
    write_ids(tmp_path, range(200))
    reader = mdsio.StreamingDataset(local=tmp_path, batch_size=1)
    mdsio.compact(tmp_path, size_limit=4000)
    for file in tmp_path.iterdir():
        os.utime(file, (time.time() - 30 * 86400,) * 2)
    edit(tmp_path, lambda index: (index["shards"].pop(), keeps_key or index.pop("mdsio")))
    if appends:
        write_ids(tmp_path, [200], mode="append", tail="new")
    before = contents(tmp_path)
    assert mdsio.collect_garbage(tmp_path, dry_run=True)["files"] == []
    assert mdsio.collect_garbage(tmp_path)["files"] == []
    assert contents(tmp_path) == before
    if keeps_key:
        assert ids(reader) == list(range(200))
    assert mdsio.collect_garbage(tmp_path, older_than=timedelta(0))["files"]
    assert len(contents(tmp_path)) == 1 + len(index_of(tmp_path)["shards"])


@pytest.mark.parametrize("compression", [None, "zstd"])
@pytest.mark.parametrize(
    "wrong",
    [
        {"column_names": ["b", "a", "c"]},
        {"column_encodings": ["float64", "int", "str"]},
        {"column_encodings": ["int", "int", "json"]},
        {"column_encodings": ["int", "int32", "str"], "column_sizes": [8, 4, None]},
    ],
)
def test_verify_notices_columns_that_are_not_the_shards(tmp_path, wrong, compression):
    columns = {"a": "int", "b": "int", "c": "str"}
    with mdsio.MDSWriter(out=tmp_path, columns=columns, compression=compression) as writer:
        writer.write({"a": 1, "b": 2, "c": "text"})
    edit(tmp_path, lambda index: index["shards"][0].update(wrong))
    report = mds("verify", tmp_path, status=1).stdout
    assert "shard.00000.mds" in report and "the index contradicts the shard" in report
    assert 'written with the columns "a" int, "b" int, "c" str, not' in report


def test_a_revision_opens_after_it_has_left_the_log(tmp_path):
    with mdsio.MDSWriter(out=tmp_path, columns={"id": "int"}, size_limit=1000) as writer:
        for i in range(1005):
            writer.write({"id": i})
            writer.commit()
    mdsio.collect_garbage(tmp_path, older_than=timedelta(0))
    assert min(commit["revision"] for commit in mdsio.dataset_log(tmp_path)) > 3
    pinned = mdsio.StreamingDataset(
        streams=[mdsio.Stream(local=tmp_path, revision=3)], batch_size=1
    )
    assert ids(pinned) == [0, 1, 2]
