"""mdsio.ray on a real Ray."""

import os
import runpy
from decimal import Decimal

import numpy as np
import pytest

import mdsio
from helpers import COLUMNS, ROOT, contents, index_of, mds, mosaic_ids, mosaic_read, row, write_ids
from mdsio.errors import AlreadyExists, InvalidArgument
from servers.clients import download
from servers.engines import local_ray, sockets


@pytest.fixture(scope="module")
def ray(minio):
    before = sockets()  # With those of MinIO.
    with local_ray():
        import ray.data

        import mdsio.ray  # noqa: F401

        yield ray
        assert {address for key, address in sockets().items() if key not in before} == {"127.0.0.1"}


def pages(ray, begin, end):
    def page(item):
        i = item["id"] + begin
        return {"id": i, "text": f"sample {i} " + "x" * (i % 50)}

    return ray.data.range(end - begin, override_num_blocks=3).map(page)


def read(ray, *arguments, **options):
    return ray.data.read_datasource(mdsio.ray.MDSDatasource(*arguments, **options))


@pytest.mark.parametrize("place", ["local", "s3"], indirect=True)
def test_create_append_and_read(ray, place, tmp_path):
    options = {"storage_options": place.options}
    sink = mdsio.ray.MDSDatasink(place.url, compression="zstd", size_limit=2000, **options)
    pages(ray, 0, 300).write_datasink(sink)
    assert sink.samples == 300
    with pytest.raises(AlreadyExists):
        mdsio.ray.MDSDatasink(place.url, **options)
    pages(ray, 300, 400).write_datasink(mdsio.ray.MDSDatasink(place.url, mode="append", **options))

    copy = download(place, tmp_path)
    assert mosaic_read(copy) == [row(i) for i in range(400)]
    assert [entry["operation"] for entry in index_of(copy)["mdsio"]["log"]] == ["create", "append"]
    source = mdsio.ray.MDSDatasource(place.url, columns=["id"], **options)
    assert len(source.get_read_tasks(4)) == 4
    rows = ray.data.read_datasource(source, override_num_blocks=4).take_all()
    assert sorted(rows, key=lambda each: each["id"]) == [{"id": i} for i in range(400)]


def test_added_columns_are_computed_by_tasks(ray, s3):
    options = {"storage_options": s3.options}
    with mdsio.MDSWriter(out=s3.url, columns={"id": "int", "blob": "bytes"}, **options) as writer:
        writer.write_batch({"id": range(1500), "blob": [bytes(8000)] * 1500})

    def measure(batch):
        return {"size": batch["id"] + [len(blob) for blob in batch["blob"].to_list()]}

    job = mdsio.ColumnJob(s3.url, {"size": "int"}, function=measure, **options)
    run = ray.remote(lambda job, part: job.run(part))
    assert len(ray.get([run.remote(job, part) for part in job.parts()])) > 1
    assert job.commit()["samples"] == 1500
    dataset = mdsio.StreamingDataset(remote=s3.url, columns=["size"], **options)
    assert [sample["size"] for sample in dataset] == list(range(8000, 9500))


def test_a_task_that_dies_after_staging_is_run_again(ray, tmp_path):
    died = tmp_path / "died"

    class DiesOnce(mdsio.ray.MDSDatasink):
        def write(self, blocks, ctx):
            receipt = super().write(blocks, ctx)
            if ctx.task_idx == 1 and not died.exists():
                died.touch()
                os._exit(1)
            return receipt

    out = tmp_path / "data"
    pages(ray, 0, 300).write_datasink(DiesOnce(out))
    assert died.exists()
    assert len(contents(out)) == 1 + 3 + 1
    mds("gc", out, "--older-than", "0s")
    assert len(contents(out)) == 1 + 3
    assert mosaic_ids(out) == list(range(300))


def test_a_failed_job_publishes_nothing(ray, tmp_path):
    write_ids(tmp_path, range(5))
    before = index_of(tmp_path)
    spoilt = pages(ray, 0, 300).map(lambda r: {**r, "text": None if r["id"] == 299 else r["text"]})
    with pytest.raises(Exception, match=r'partition 2 .* "text" is str, but the value is null'):
        spoilt.write_datasink(mdsio.ray.MDSDatasink(tmp_path, mode="overwrite"))
    assert index_of(tmp_path) == before
    assert mosaic_ids(tmp_path) == list(range(5))


def test_nothing_is_dropped_unasked(ray, tmp_path, monkeypatch):
    write_ids(tmp_path, range(5))
    wider = pages(ray, 5, 10).map(lambda each: {**each, "more": 1})
    with pytest.raises(Exception, match="but not 'more'"):
        wider.write_datasink(mdsio.ray.MDSDatasink(tmp_path, mode="append"))
    sink = mdsio.ray.MDSDatasink(tmp_path, mode="append", columns=COLUMNS)
    wider.write_datasink(sink)
    with pytest.raises(InvalidArgument, match="Make a new one"):
        wider.write_datasink(sink)
    monkeypatch.setattr(ray.data.DataContext.get_current(), "max_errored_blocks", 1)
    with pytest.raises(InvalidArgument, match="max_errored_blocks"):
        pages(ray, 0, 5).write_datasink(mdsio.ray.MDSDatasink(tmp_path, mode="append"))
    assert mosaic_ids(tmp_path) == list(range(10))


def test_tensors_and_nan_from_pandas_blocks_and_empty_blocks(ray, tmp_path):
    def make(batch):
        ids = batch["id"][batch["id"] >= 2]
        return {"id": ids, "x": np.where(ids == 3, np.nan, 1), "t": np.ones((len(ids), 2, 3), "u2")}

    data = ray.data.range(6, override_num_blocks=3).map_batches(make, batch_size=None)
    data = data.map_batches(lambda frame: frame, batch_format="pandas", batch_size=None)
    data.write_datasink(mdsio.ray.MDSDatasink(tmp_path))
    assert index_of(tmp_path)["shards"][0]["column_encodings"] == [
        "int",
        "ndarray:uint16:2,3",
        "float64",
    ]
    np.testing.assert_equal([each["x"] for each in mosaic_read(tmp_path)], [1, np.nan, 1, 1])


def test_every_kind_of_column_passes_through_ray_unchanged(ray, tmp_path):
    def sample(i):
        return {
            "int": i,
            "float16": i / 2,
            "str": "é" * i,
            "bytes": bytes(i),
            "json": {"a": [i]},
            "str_decimal": Decimal("1.50"),
            "ndarray:uint16:2,2": np.full((2, 2), i, np.uint16),
            "ndarray:float32": np.ones((i + 1, 2), np.float32),
            "pkl": {i},
        }

    columns = {name: name for name in sample(0)}
    with mdsio.MDSWriter(out=tmp_path / "a", columns=columns) as writer:
        for i in range(5):
            writer.write(sample(i))
    data = ray.data.read_datasource(mdsio.ray.MDSDatasource(tmp_path / "a"), override_num_blocks=1)
    data.write_datasink(mdsio.ray.MDSDatasink(tmp_path / "b", columns=columns))
    first, copy = (index_of(tmp_path / name)["shards"] for name in "ab")
    assert [shard["raw_data"]["hashes"] for shard in copy] == [first[0]["raw_data"]["hashes"]]
    last = data.take_all()[4]
    assert (last["json"], last["str"]) == ('{"a": [4]}', "éééé")
    assert last["ndarray:float32"].shape == (5, 2)


def test_the_source_refuses_a_missing_column_and_a_damaged_shard(ray, tmp_path):
    write_ids(tmp_path, range(5))
    with pytest.raises(InvalidArgument, match="no column 'txet'"):
        read(ray, tmp_path, columns=["txet"])
    shard = tmp_path / "shard.00000.mds"
    shard.write_bytes(shard.read_bytes().replace(b"sample 3", b"simple 3"))
    with pytest.raises(mdsio.errors.CorruptData, match=r"shard\.00000\.mds"):
        read(ray, tmp_path).take_all()


def test_the_example_and_a_finished_job_add_nothing_more(ray, tmp_path, capsys):
    main = runpy.run_path(str(ROOT / "examples/ray_corpus.py"))["main"]
    for added in (10_000, 0):
        main(str(tmp_path))
        assert f"added {added} samples; the largest id is 9999" in capsys.readouterr().out
    before = contents(tmp_path)
    pages(ray, 0, 5).write_datasink(mdsio.ray.MDSDatasink(tmp_path, job="pages"))
    assert contents(tmp_path) == before
    assert mosaic_ids(tmp_path) == list(range(10_000))
