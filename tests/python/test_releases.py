"""What each release stored still opens whole. The files in tests/releases never change."""

import json
import pickle
import shutil

import pytest

import mdsio
from helpers import ROOT, mds, row
from releases import PACKS, column_job, identify, long_row, open_saved, write_deliveries

RELEASES = sorted(path.parent for path in ROOT.glob("tests/releases/*/expected.json"))


@pytest.fixture(params=RELEASES, ids=lambda path: path.name)
def expected(request, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(request.param, tmp_path / "release"))
    return json.loads((request.param / "expected.json").read_text())


since_0_2 = pytest.mark.parametrize("expected", RELEASES[1:], ids=lambda p: p.name, indirect=True)


def test_this_version_is_among_them():
    assert mdsio.__version__ in [path.name for path in RELEASES]


def test_datasets_read_and_verify(expected):
    for name, lines in expected["samples"].items():
        assert mds("cat", name).stdout == lines
        assert mdsio.verify(name)["ok"]
        assert mdsio.dataset_info(name)["revision"] > 0  # Our key is still recognised.


def test_checkpoints_resume(expected):
    for saved in expected["checkpoints"]:
        dataset = open_saved(saved["streams"], saved["options"])
        dataset.load_state_dict(saved["state"])
        assert [identify(sample) for sample in dataset] == saved["rest"]


def test_a_dataset_pickled_by_the_first_release_goes_on(monkeypatch):
    """The pickle holds a dataset with a checkpoint of epoch 3 loaded, and the ids that it gave."""
    monkeypatch.chdir(ROOT / "tests/releases/0.1.0")
    dataset, rest = pickle.loads((ROOT / "tests/python/dataset-0.1.0.pickle").read_bytes())
    assert [sample["id"] for sample in dataset] == rest
    assert (len(rest), dataset.next_epoch) == (39, 4)


def test_jobs_inputs_and_merges_go_on(expected):
    with mdsio.MDSWriter(out="job", job="feed", auto_commit=False) as writer:
        assert (writer.resume_from, writer.cursor) == (60, "after 59")
        writer.write(row(60))
        writer.commit(cursor="after 60")
    assert mds("cat", "job").stdout == expected["samples"]["job"] + json.dumps(row(60)) + "\n"
    report = mdsio.ingest("ingested", "input.jsonl", on_error="reject")
    assert (report["known_rows"], report["accepted"]) == (6, 0)
    assert not mdsio.merge_index("merged")["changed"]


@since_0_2
def test_views_and_tags_select_the_same(expected):
    assert [[args, mds("cat", *args).stdout] for args, _ in expected["selections"]] == expected[
        "selections"
    ]


@since_0_2
def test_what_a_later_release_might_ignore_is_still_used(expected, tmp_path):
    for pack in PACKS:
        assert mdsio.count_tokens("curated", mdsio.Pack(**pack))["counted"] == 0

    job = column_job()
    assert job.parts() == []
    job.commit()
    assert [s["twice"] for s in mdsio.LocalDataset("curated")] == list(range(602, 840, 2))

    write_deliveries(tmp_path / "deliveries")
    assert mdsio.ingest("delivered", tmp_path / "deliveries")["accepted"] == 0

    sliced = mdsio.LocalDataset("sliced")
    assert sliced[200] == long_row(700)
    assert 0 < sliced.counters()["bytes_decoded"] <= 4 * 4096
    assert list(sliced) == [long_row(i) for i in range(500, 900)]
