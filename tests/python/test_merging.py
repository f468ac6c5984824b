"""merge_index() and mds-merge-index."""

import json
import shutil

import pytest

import mdsio
from helpers import contents, index_of, mds, mds_merge_index, mosaic_ids, write_ids


def write_parts(root, *names):
    for i, name in enumerate(names):
        write_ids(root / name, range(i * 100, i * 100 + 100))


def lineage(root):
    return index_of(root)["mdsio"]["lineage"]


@pytest.mark.parametrize(
    "names",
    [
        ["year=2024/month=1", "year=2024/month=2", "year=2025/month=1"],
        ["old/train", "train"],
        ["part2", "part10", "part10b"],
    ],
)
def test_paths_stay_whole_and_sort_naturally(tmp_path, names):
    write_parts(tmp_path, *names)
    assert (
        f"Merged {len(names)} parts, {len(names) * 100} samples" in mds_merge_index(tmp_path).stdout
    )
    assert mosaic_ids(tmp_path) == list(range(len(names) * 100))


def test_a_new_part_goes_last_and_a_rerun_does_nothing(tmp_path):
    write_parts(tmp_path, "b", "c")
    mdsio.merge_index(tmp_path)
    first = lineage(tmp_path)
    write_ids(tmp_path / "a", range(200, 300))
    assert mdsio.merge_index(tmp_path)["added"] == ["a"]
    assert (mosaic_ids(tmp_path), lineage(tmp_path)) == (list(range(300)), first)
    before = contents(tmp_path)
    assert "Nothing changed" in mds_merge_index(tmp_path).stdout
    assert contents(tmp_path) == before


def test_a_changed_part_is_replaced_in_place_and_the_roots_own_shards_stay(tmp_path):
    write_parts(tmp_path, "a", "b")
    mdsio.merge_index(tmp_path)
    first, part = lineage(tmp_path), contents(tmp_path / "b")
    write_ids(tmp_path, [900], mode="append")
    assert contents(tmp_path / "b") == part
    write_ids(tmp_path / "a", [500], mode="append")
    mds("gc", tmp_path / "a", "--older-than", "0s")  # The root still names a's old tail.
    assert mosaic_ids(tmp_path) == [*range(200), 900]
    assert mdsio.merge_index(tmp_path)["replaced"] == ["a"]
    assert mosaic_ids(tmp_path) == [*range(100), 500, *range(100, 200), 900]
    assert lineage(tmp_path) != first


def test_mosaics_call_forms_merge_and_delete_nothing(tmp_path):
    write_parts(tmp_path, "a", "b")
    parts = contents(tmp_path)
    files = [str(tmp_path / name / "index.json") for name in "ab"]
    for call in (
        lambda: mdsio.merge_index(str(tmp_path), keep_local=False),
        lambda: mdsio.merge_index(out=tmp_path),
        lambda: mdsio.merge_index((str(tmp_path), None), False, 60),
        lambda: mdsio.merge_index(files + files, str(tmp_path), False),
        lambda: mdsio.merge_index(index_file_urls=[(file, "") for file in files], out=tmp_path),
    ):
        call()
        assert mosaic_ids(tmp_path) == list(range(200))
        (tmp_path / "index.json").unlink()
        assert contents(tmp_path) == parts
    mdsio.merge_index(files[::-1], tmp_path)
    assert mosaic_ids(tmp_path) == [*range(100, 200), *range(100)]


def test_other_files_and_inner_indexes_are_passed_over(tmp_path):
    write_parts(tmp_path, "a/x", "a/y", "b")
    mdsio.merge_index(tmp_path / "a")
    (tmp_path / "b/stats.json").write_text('{"rows": 100}')
    shutil.copytree(tmp_path / "b", tmp_path / ".snapshot/b")
    assert mdsio.merge_index(tmp_path)["parts"] == ["a", "b"]
    assert not mdsio.merge_index([tmp_path / "a/x", tmp_path / "a"], tmp_path)["changed"]
    assert mosaic_ids(tmp_path) == list(range(300))


def test_the_command_takes_parts_and_can_only_report(tmp_path):
    write_parts(tmp_path, "p2", "p10", "other")
    report = json.loads(mds_merge_index(tmp_path, "--dry-run", "--json").stdout)
    assert (report["samples"], report["changed"]) == (300, True)
    assert not (tmp_path / "index.json").exists()
    mds_merge_index(tmp_path, "p10", "p2/")
    assert mosaic_ids(tmp_path) == list(range(200))
    assert "ROOT is required" in mds_merge_index(status=2).stderr


def test_faults_name_the_folder_and_write_nothing(tmp_path):
    def refused(message, *args):
        assert message in mds_merge_index(tmp_path, *args, status=1).stderr
        assert not (tmp_path / "index.json").exists()

    refused(f"{tmp_path}: there is nothing to merge")
    write_parts(tmp_path, "a", "b")
    with mdsio.MDSWriter(out=tmp_path / "c", columns={"id": "int"}) as writer:
        writer.write({"id": 0})
    refused(f"{tmp_path}/c: its columns differ from those of {tmp_path}/a")
    (tmp_path / "c/index.json").write_text("{")
    refused(f"{tmp_path}/c/index.json: it is not JSON")
    (tmp_path / "c/index.json").unlink()
    refused(f"{tmp_path}/c: this folder has shards but no index.json")
    refused(f"{tmp_path}/d: there is no dataset here", tmp_path / "d")
    (tmp_path / "b/shard.00001.mds").rename(tmp_path / "moved")
    refused(f"{tmp_path}/b/shard.00001.mds: this shard of a part is missing", "--skip-incomplete")
    (tmp_path / "moved").rename(tmp_path / "b/shard.00001.mds")
    assert "skipped   c" in mds_merge_index(tmp_path, "--skip-incomplete").stdout
    assert mosaic_ids(tmp_path) == list(range(200))


def test_a_part_that_is_gone_is_left_out_with_a_warning(tmp_path):
    write_parts(tmp_path, "a", "b")
    mdsio.merge_index(tmp_path)
    shutil.rmtree(tmp_path / "a")
    with pytest.warns(match="/a: this folder is gone"):
        assert mdsio.merge_index(tmp_path)["removed"] == ["a"]
    assert mosaic_ids(tmp_path) == list(range(100, 200))


def test_parts_outside_are_copied_once(tmp_path):
    root, parts = tmp_path / "root", [tmp_path / "new/train", tmp_path / "old/train"]
    write_parts(tmp_path, "new/train", "old/train")
    assert "Use --copy" in mds_merge_index(root, *parts, status=1).stderr
    mds_merge_index(root, *parts, "--copy")
    before = contents(root)
    mds_merge_index(root, *parts, "--copy")
    assert contents(root) == before
    write_ids(parts[1], [200], mode="append")
    mds_merge_index(root, *parts, "--copy")
    shutil.rmtree(tmp_path / "old")
    assert mosaic_ids(root) == list(range(201))
