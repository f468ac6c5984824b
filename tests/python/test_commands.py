"""`mds help`, suggestions, the inputs in `mds log`, and `mds rejects`."""

import json

import pytest

import mdsio
from helpers import contents, index_of, mds, mds_merge_index, write_ids

DELIVERY = '{"user":"keep","n":1}\n{"user":"erase-me","n":2}\n{"user":"erase-me","n":null}\n'


def deliver(dataset, file):
    file.write_text(DELIVERY.replace("keep", file.stem))
    mds("append", dataset, file, "--columns", "user=str,n=int", "--on-error", "reject")


def rejects_in(folder):
    return sorted(str(path.relative_to(folder)) for path in folder.rglob("rejects.*"))


def test_help():
    assert mds("help").stdout == mds("--help").stdout
    assert mds("help", "cat").stdout == mds("cat", "--help").stdout


@pytest.mark.parametrize(
    ("args", "meant"),
    [
        (["apend", "d", "cat"], "append"),
        (["help", "cta"], "cat"),
        (["cat", "d", "--limt", "3"], "--limit"),
        (["delete", "d", "--revison=3"], "--revision"),
        (["gc", "d", "--dry"], "--dry-run"),
        (["xylophone"], None),
        (["cat", "d", "--xylophone"], None),
    ],
)
def test_a_slip_gets_a_suggestion(args, meant):
    error = mds(*args, status=2).stderr
    assert f"Did you mean `{meant}`?" in error if meant else "Did you mean" not in error


def test_the_log_names_the_inputs(tmp_path):
    write_ids(tmp_path, range(3))
    assert "INPUTS" not in mds("log", tmp_path).stdout
    index = index_of(tmp_path)
    index["mdsio"]["log"][-1] |= {"inputs": ["a.csv", "b\x1b.csv"], "input_count": 5}
    (tmp_path / "index.json").write_text(json.dumps(index))
    shown = mds("log", tmp_path).stdout
    assert "INPUTS" in shown and ".csv and 3 more" in shown and "\x1b" not in shown
    (entry,) = mdsio.dataset_log(tmp_path)
    assert (entry["inputs"], entry["input_count"]) == (["a.csv", "b\x1b.csv"], 5)


def test_an_erased_user_leaves_the_rejects_too(tmp_path):
    data = tmp_path / "d"
    deliver(data, tmp_path / "day1.jsonl")
    (stored,) = data.glob("rejects.*")
    assert mds("rejects", data).stdout == stored.read_text()
    assert [(r["line"], r["reason"]) for r in mdsio.read_rejects(data)] == [(3, "wrong value: n")]
    summary = mds("rejects", data, "--summary").stdout.splitlines()[1]
    assert summary.startswith("1 ") and summary.endswith("day1.jsonl  wrong value: n")

    revision = mdsio.dataset_info(data)["revision"]
    warning = mds("delete", data, "--index", 1, "--revision", revision).stderr
    assert f"`mds rejects {data} --purge`" in warning
    mds("gc", data, "--older-than", "0s")
    (data / "rejects.0123456789ab.jsonl").write_text("erase-me, left by a crash")
    (data / "rejects.of.mine").write_text("not ours")
    before = contents(data)
    assert len(mdsio.purge_rejects(data, dry_run=True)["files"]) == 2
    assert contents(data) == before

    assert "Removed 2 files" in mds("rejects", data, "--purge").stdout
    assert rejects_in(data) == ["rejects.of.mine"]
    assert not any(b"erase-me" in stored for stored in contents(data).values())
    assert mdsio.dataset_info(data)["report"]["rejected"] == {"wrong value: n": 1}
    assert "since purged" in mds("rejects", data).stderr
    assert mds("verify", data).stderr == ""
    deliver(data, tmp_path / "day1.jsonl")
    assert mdsio.read_rejects(data) == []


def test_a_purge_covers_merged_parts_and_says_what_remains(tmp_path):
    root = tmp_path / "root"
    for part in "abc":
        deliver(root / part, tmp_path / f"{part}.jsonl")
        mds_merge_index(root)
    assert len(mdsio.read_rejects(root)) == 3
    joined = sorted(map(str, root.glob("rejects.*")))
    remaining = mdsio.purge_rejects(root / "a")["remaining"]
    assert sorted(file["url"] for file in remaining) == joined
    assert f"mds rejects {root} --purge" in remaining[0]["reason"]

    deliver(root / "unmerged", tmp_path / "u.jsonl")
    (left,) = mdsio.purge_rejects(root)["remaining"]
    assert [str(root / name) for name in rejects_in(root)] == [left["url"]]
    assert left["reason"] == "its folder is not a merged part"
    assert not mdsio.merge_index([str(root / part) for part in "abc"], root)["changed"]
    assert mdsio.dataset_info(root)["report"]["rejected"] == {"wrong value: n": 3}
