"""Tags and revert."""

import json
import shutil

import pytest

import mdsio
from helpers import contents, index_of, mds, mosaic_ids, row, write_ids
from living import add_twice, append_ids, collect, read, revision_of, stored_ids, write_lines
from mdsio.errors import AlreadyExists, InvalidArgument, NotFound
from reading import data, ids, shuffled

__all__ = ["data"]

ALL = list(range(200))


def test_a_tag_reads_exactly_after_every_kind_of_commit_and_gc(place):
    url, storage = place.url, {"storage_options": place.options}
    write_ids(url, range(200), **storage)
    add_twice(url, **storage)
    mdsio.make_view(url, "odd", where="id % 2 = 1", **storage)
    assert mdsio.add_tag(url, "paper", **storage)["samples"] == 200
    before = read(url, **storage)
    append_ids(url, range(200, 230), **storage)
    with pytest.warns(UserWarning, match='"paper" still holds 10 of these'):
        mdsio.delete_samples(url, where="id < 10", **storage)
    mdsio.compact(url, size_limit="1mb", compression="zstd", **storage)
    mdsio.remove_columns(url, ["twice"], **storage)
    write_ids(url, [7], mode="overwrite", **storage)
    collect(url, **storage)

    assert read(url, revision="paper", **storage) == before
    assert read(url, revision="paper", view="odd", **storage) == before[1::2]
    assert mdsio.verify(url, **storage)["ok"]
    mdsio.remove_tag(url, "paper", **storage)
    assert mdsio.collect_garbage(url, **storage)["files"] == []  # Its readers get the grace period.
    assert len(collect(url, **storage)["files"]) > 8
    assert mdsio.dataset_info(url, **storage)["reclaimable_bytes"] == 0


def test_a_checkpoint_of_a_tag_outlasts_a_delete_and_gc(data):
    mdsio.add_tag(data, "t")
    first = shuffled(data, revision="t")
    order, state = ids(first), first.state_dict(60)
    mds("delete", data, "--index", "0:100", "--revision", "t")
    collect(data)
    for dataset in (shuffled(data, revision="t"), shuffled(data)):
        dataset.load_state_dict(state)
        assert ids(dataset) == order[60:]
    assert stored_ids(data, revision=1) == ALL


def test_an_earlier_revision_is_tagged_without_what_came_later(data):
    append_ids(data, [200, 201])
    collect(data)  # Its last shard is gone now, and has to be cut from the larger one.
    assert "Revision 1, with 200 samples" in mds("tag", data, "first", "--revision", 1).stdout
    assert mdsio.delete_samples(data, where="id = 201")["holding_tags"] == {}
    collect(data)
    assert stored_ids(data, revision="first") == ALL
    assert not any(b"sample 201" in file for file in contents(data).values())


def test_every_command_takes_a_tag(data, tmp_path):
    mds("tag", data, "v1.0")
    append_ids(data, [200])
    for command in ("cat", "export"):
        assert len(mds(command, data, "--revision", "v1.0").stdout.splitlines()) == 200
    assert mdsio.export_dataset(data, tmp_path / "out.parquet", revision="v1.0") == 200
    assert len(mdsio.LocalDataset(data, revision="v1.0")) == 200
    assert mdsio.add_tag(data, "copy", revision="v1.0")["revision"] == 1
    assert "v1.0: revision 1, 200 samples" in mds("info", data).stdout
    error = mds("cat", data, "--revision", "v2", status=1).stderr
    assert 'there is no tag "v2"; the tags are "copy", "v1.0"' in error


def test_a_tag_never_moves_but_may_be_set_twice(data):
    assert mdsio.add_tag(data, "t") == mdsio.add_tag(data, "t")
    append_ids(data, [200])
    with pytest.raises(AlreadyExists, match="is the tag of revision 1"):
        mdsio.add_tag(data, "t")
    for name in ("17", "-x", "a\nb", "x" * 201):
        with pytest.raises(InvalidArgument, match="cannot name a tag"):
            mdsio.add_tag(data, name)
    assert list(mdsio.dataset_info(data)["tags"]) == ["t"]


def test_only_a_dataset_that_needs_it_has_format_version_2(data):
    def version():
        return index_of(data)["mdsio"]["version"]

    append_ids(data, [200])
    mdsio.revert(data, 1)
    assert version() == 1
    for add, remove in [
        (lambda: mdsio.add_tag(data, "t"), lambda: mdsio.remove_tag(data, "t")),
        (lambda: mdsio.make_view(data, "v", where="id > 5"), lambda: mdsio.remove_view(data, "v")),
        (lambda: add_twice(data), lambda: mdsio.remove_columns(data, ["twice"])),
    ]:
        add()
        assert version() == 2
        assert mosaic_ids(data) == ALL
        remove()
        assert version() == 1


def test_a_tag_outlasts_an_edit_of_the_index_and_can_be_set_on_mosaics_data(data):
    index = index_of(data)
    (data / "index.json").write_text(json.dumps({"shards": index["shards"], "version": 2}))
    assert mdsio.add_tag(data, "t")["revision"] == 0
    index = index_of(data)
    (data / "index.json").write_text(json.dumps(index | {"shards": index["shards"][:1]}))
    collect(data)
    assert stored_ids(data, revision="t") == ALL
    mdsio.revert(data, "t")
    assert stored_ids(data) == ALL


def test_a_tag_above_keeps_the_shards_of_a_merged_part(tmp_path):
    write_ids(tmp_path / "a", range(50))
    mdsio.merge_index(tmp_path)
    mdsio.add_tag(tmp_path, "t")
    mdsio.delete_samples(tmp_path / "a", where="id >= 0 and id != 7")
    mdsio.merge_index(tmp_path)
    collect(tmp_path / "a")
    assert (stored_ids(tmp_path), stored_ids(tmp_path, revision="t")) == ([7], list(range(50)))


def test_an_erasure_names_each_tag_that_holds_the_samples(data):
    mdsio.add_tag(data, "early")
    append_ids(data, range(200, 210))
    mdsio.add_tag(data, "late")
    mdsio.revert(data, "early")  # Only the tag has these ten now.
    done = mds("delete", data, "--where", "id in (205, 206)", "--json")
    assert json.loads(done.stdout)["holding_tags"] == {"late": 2}
    assert '"late" still holds 2 of these samples' in done.stderr
    assert f"mds tag {data} late --remove" in done.stderr
    with pytest.warns(UserWarning, match="may still hold"):
        report = mdsio.delete_samples(data, [3], revision=revision_of(data))
    assert report["holding_tags"] == {"early": None, "late": None}  # They have other numbers.


def test_a_bad_day_is_reverted_and_its_mended_file_taken(tmp_path):
    data = tmp_path / "data"
    days = [
        write_lines(tmp_path / f"{i}.jsonl", map(row, range(10 * i, 10 * i + 10))) for i in range(3)
    ]
    mended = days[1].read_text()
    days[1].write_text(mended.replace("sample 15", "garbage") + "broken\n")
    for day in days:
        mds("append", data, day, "--on-error", "reject")
    collect(data)
    assert "10 samples in place of 30" in mds("revert", data, "--to", 1).stdout
    report = mdsio.dataset_info(data)["report"]
    assert (report["accepted"], report["rejected"], report["rejects"]) == (10, {}, [])
    days[1].write_text(mended)
    assert mdsio.ingest(data, days)["accepted"] == 20
    assert read(data) == list(map(row, range(30)))


def test_a_revert_takes_inputs_out_of_their_lists(tmp_path):
    data = tmp_path / "data"
    for day in range(3):
        (tmp_path / f"day{day}").mkdir()
        for i in range(150 * day, 150 * day + 150):
            write_lines(tmp_path / f"day{day}/{i}.jsonl", [row(i)])
        mdsio.ingest(data, tmp_path / f"day{day}")
    assert index_of(data)["mdsio"]["input_lists"]
    collect(data)
    mdsio.revert(data, 1)
    collect(data)
    report = mdsio.ingest(data, sorted(tmp_path.glob("day*")))
    assert (report["known_rows"], report["accepted"]) == (150, 300)


def test_a_revert_restores_jobs_and_can_itself_be_undone(tmp_path):
    def run_job(end, cursor):
        options = {"columns": {"id": "int"}, "job": "crawl", "auto_commit": False}
        writer = mdsio.MDSWriter(out=tmp_path, **options)
        for i in range(writer.resume_from, end):
            writer.write({"id": i})
        writer.finish(cursor=cursor)

    run_job(5, "page 1")
    run_job(9, "page 2")
    mdsio.revert(tmp_path, 1)
    assert mdsio.dataset_info(tmp_path)["jobs"] == {"crawl": {"samples": 5, "cursor": "page 1"}}
    mdsio.revert(tmp_path, 2)
    collect(tmp_path)
    run_job(12, "page 3")
    assert stored_ids(tmp_path) == list(range(12))


def test_a_write_of_more_commits_than_the_log_holds_is_reverted_as_a_whole(tmp_path):
    data = tmp_path / "data"
    mdsio.ingest(data, write_lines(tmp_path / "good.jsonl", [row(0)]))
    with mdsio.MDSWriter(out=data, job="bad day", auto_commit=False, tail="new") as writer:
        for i in range(1, 1100):
            writer.count("pages")
            writer.commit(cursor=f"page {i}")
    assert len(json.dumps(index_of(data)["mdsio"]["undo"])) < 60_000
    with pytest.raises(InvalidArgument, match="in the middle of a write"):
        for revision in range(2, 100):
            mdsio.revert(data, revision, dry_run=True)
    mdsio.revert(data, 1)
    info = mdsio.dataset_info(data)
    assert (info["jobs"], info["report"]["counters"], info["report"]["accepted"]) == ({}, {}, 1)


def test_a_revert_into_the_middle_of_a_file_is_refused(tmp_path):
    data = tmp_path / "data"
    mdsio.ingest(data, write_lines(tmp_path / "a.jsonl", [row(0)]), size_limit=2000)
    mdsio.ingest(data, write_lines(tmp_path / "b.jsonl", map(row, range(1, 3000))))
    assert revision_of(data) > 2
    with pytest.raises(InvalidArgument, match="revision before that write is 1"):
        mdsio.revert(data, 2)


def test_a_revert_restores_views_and_added_columns_as_they_were(data):
    add_twice(data)
    mdsio.make_view(data, "odd", where="twice % 4 = 2")
    append_ids(data, range(200, 260))
    lagging = revision_of(data)
    add_twice(data)
    mdsio.make_view(data, "odd")
    mdsio.make_view(data, "later", where="id < 5")
    whole, before = revision_of(data), read(data, view="odd")
    mdsio.remove_view(data, "odd")
    mdsio.remove_columns(data, ["twice"])
    mdsio.revert(data, whole)
    assert read(data, view="odd") == before

    assert mdsio.revert(data, lagging)["removed_views"] == ["later"]
    collect(data)
    info = mdsio.dataset_info(data)
    assert (info["views"]["odd"]["covered"], info["added_columns"][0]["covered"]) == (200, 200)
    assert add_twice(data)["samples"] == 60
    mdsio.make_view(data, "odd")
    assert read(data, view="odd") == before


def test_a_revert_warns_that_it_undoes_an_erasure_and_needs_its_files(data, tmp_path):
    mdsio.delete_samples(data, where="id = 3")
    before = contents(data)
    assert "undoes `mds delete` (revision 2)" in mds("revert", data, "--to", 1, "--dry-run").stderr
    assert contents(data) == before
    shutil.copytree(data, tmp_path / "copy")
    (tmp_path / "copy/shard.00000.mds").unlink()
    assert "it is missing" in mds("revert", tmp_path / "copy", "--to", 1, status=1).stderr
    collect(data)
    with pytest.raises(NotFound, match="gc has removed"):
        mdsio.revert(data, 1)


def test_a_revert_takes_back_columns_that_have_grown(tmp_path):
    data = tmp_path / "data"
    mdsio.ingest(data, write_lines(tmp_path / "a.jsonl", [{"id": 1}]))
    mdsio.ingest(data, write_lines(tmp_path / "b.jsonl", [{"id": 2, "x": "y"}]), evolve=True)
    mdsio.revert(data, 1)
    assert read(data) == [{"id": 1}]
    assert not mdsio.dataset_info(data)["evolved"]
