"""mdsio.spark and dataframe_to_mds on a real Spark."""

import runpy
from decimal import Decimal

import pytest
from pyspark import TaskContext

import mdsio.spark
from helpers import COLUMNS, ROOT, contents, index_of, mds, mosaic_ids, mosaic_read, row, write_ids
from mdsio.base.converters import dataframe_to_mds
from mdsio.errors import AlreadyExists, InvalidArgument
from mdsio.spark import write_mds
from servers.clients import download
from servers.engines import local_spark, sockets


@pytest.fixture(scope="module")
def spark(tmp_path_factory, minio):
    before = sockets()  # With those of MinIO.
    with local_spark(tmp_path_factory.mktemp("spark")) as session:
        yield session
        assert {address for key, address in sockets().items() if key not in before} == {"127.0.0.1"}


def pages(spark, begin, end):
    text = "concat('sample ', id, ' ', repeat('x', int(id % 50))) AS text"
    return spark.range(begin, end, numPartitions=3).selectExpr("id", text)


def encodings(folder):
    shard = index_of(folder)["shards"][-1]
    return dict(zip(shard["column_names"], shard["column_encodings"], strict=True))


@pytest.mark.parametrize("place", ["local", "s3"], indirect=True)
def test_create_and_append(spark, place, tmp_path):
    options = {"storage_options": place.options}
    first = pages(spark, 0, 300)
    assert write_mds(first, place.url, compression="zstd", size_limit=2000, **options) == 300
    with pytest.raises(AlreadyExists):
        write_mds(first, place.url, **options)
    # One of its partitions is empty.
    assert write_mds(pages(spark, 300, 302), place.url, mode="append", **options) == 2

    copy = download(place, tmp_path)
    assert mosaic_read(copy) == [row(i) for i in range(302)]
    assert [entry["operation"] for entry in index_of(copy)["mdsio"]["log"]] == ["create", "append"]


def test_added_columns_are_computed_by_tasks(spark, s3):
    options = {"storage_options": s3.options}
    with mdsio.MDSWriter(out=s3.url, columns={"id": "int", "blob": "bytes"}, **options) as writer:
        writer.write_batch({"id": range(1500), "blob": [bytes(8000)] * 1500})

    def measure(batch):
        assert TaskContext.get() is not None
        return {"size": batch["id"] + [len(blob) for blob in batch["blob"].to_list()]}

    job = mdsio.ColumnJob(s3.url, {"size": "int"}, function=measure, **options)
    assert len(job.parts()) > 1
    spark.sparkContext.parallelize(job.parts()).foreach(job.run)
    assert job.commit()["samples"] == 1500
    dataset = mdsio.StreamingDataset(remote=s3.url, columns=["size"], **options)
    assert [sample["size"] for sample in dataset] == list(range(8000, 9500))


def test_a_task_that_fails_after_staging_is_run_again(spark, tmp_path, monkeypatch):
    write_partition = mdsio.spark.write_partition

    def fails_once(plan, partition, *rest):
        receipt = write_partition(plan, partition, *rest)
        if partition == 1 and TaskContext.get().attemptNumber() == 0:
            raise RuntimeError("the executor is lost")
        return receipt

    monkeypatch.setattr(mdsio.spark, "write_partition", fails_once)
    assert write_mds(pages(spark, 0, 300), tmp_path) == 300
    assert len(contents(tmp_path)) == 1 + 3 + 1
    mds("gc", tmp_path, "--older-than", "0s")
    assert len(contents(tmp_path)) == 1 + 3
    assert mosaic_ids(tmp_path) == list(range(300))


def test_a_failed_job_publishes_nothing(spark, tmp_path):
    write_ids(tmp_path, range(5))
    before = index_of(tmp_path)
    spoilt = pages(spark, 0, 300).selectExpr("id", "if(id = 299, NULL, text) AS text")
    with pytest.raises(Exception, match=r'partition 2 .* "text" is str, but the value is null'):
        write_mds(spoilt, tmp_path, mode="overwrite")
    assert index_of(tmp_path) == before
    assert mosaic_ids(tmp_path) == list(range(5))


def test_columns_come_from_the_schema(spark, tmp_path):
    cases = {
        "a.b`c": ("-3Y", "int8", -3),
        "float": ("0.5F", "float32", 0.5),
        "binary": ("X'00FF'", "bytes", b"\0\xff"),
        "bool": ("true", "json", True),
        "decimal": ("1.50BD", "str_decimal", Decimal("1.50")),
        "date": ("DATE '2024-02-29'", "str", "2024-02-29"),
        "time": ("TIMESTAMP '2024-02-29 12:00:00+01'", "str", "2024-02-29T11:00:00.000000Z"),
        "span": ("INTERVAL 90 SECONDS", "str", "PT90.000000S"),
        "ints": ("array(7)", "ndarray:int32", [7]),
        "map": ("map('k', array('v'))", "json", {"k": ["v"]}),
        "struct": ("named_struct('n', 1)", "json", {"n": 1}),
    }
    frame = spark.sql("SELECT " + ", ".join(case[0] for case in cases.values())).toDF(*cases)
    write_mds(frame, tmp_path)
    assert encodings(tmp_path) == {name: case[1] for name, case in cases.items()}
    assert mosaic_read(tmp_path) == [{name: case[2] for name, case in cases.items()}]


def test_columns_select_and_convert(spark, tmp_path):
    frame = spark.sql("SELECT array(1, 2) AS t, string(NULL) AS s, make_interval(1) AS unused")
    write_mds(frame, tmp_path, columns={"t": "ndarray:uint16:2", "s": "json"})
    [sample] = mosaic_read(tmp_path)
    assert (sample["t"].dtype, sample["t"].tolist(), sample["s"]) == ("uint16", [1, 2], None)


@pytest.mark.parametrize(
    ("select", "options", "message"),
    [
        ("make_interval(1) AS odd", {}, "column .odd. cannot be stored"),
        ("array(X'00') AS odd", {}, "column .odd. cannot be stored"),
        ("1 AS id", {}, '"id" is given twice'),
        ("1 AS odd", {"mode": "append"}, "but not 'odd'"),
        ("1 AS odd", {"columns": {"text": "int"}}, '"text" is int, but each of its values is text'),
        ("1 AS odd", {"columns": {"txet": "str"}}, '"txet" is missing'),
    ],
)
def test_a_wrong_column_is_refused_before_any_task(spark, tmp_path, select, options, message):
    write_ids(tmp_path, range(5))
    tracker = spark.sparkContext.statusTracker()
    jobs = set(tracker.getJobIdsForGroup())
    frame = pages(spark, 0, 5).selectExpr("*", select)
    with pytest.raises(InvalidArgument, match=message):
        write_mds(frame, tmp_path, **{"mode": "overwrite", **options})
    assert set(tracker.getJobIdsForGroup()) <= jobs


def test_the_example_adds_nothing_when_run_again(spark, tmp_path, capsys):
    main = runpy.run_path(str(ROOT / "examples/spark_corpus.py"))["main"]
    for added in (10_000, 0):
        main(str(tmp_path))
        assert capsys.readouterr().out == f"added {added} samples\n"
    assert mosaic_ids(tmp_path) == list(range(10_000))


def test_dataframe_to_mds_has_mosaics_defaults(spark, tmp_path):
    arguments = {"out": str(tmp_path), "progress_bar": False}
    assert dataframe_to_mds(pages(spark, 0, 50), mds_kwargs=arguments) == (str(tmp_path), "")
    assert len(arguments) == 2
    assert encodings(tmp_path) == {"id": "int64", "text": "str"}
    assert {shard["compression"] for shard in index_of(tmp_path)["shards"]} == {"zstd"}
    assert mosaic_read(tmp_path) == [row(i) for i in range(50)]
    with pytest.raises(ValueError, match="empty"):
        dataframe_to_mds(pages(spark, 0, 5).where("id > 9"), True, {"out": tmp_path / "none"})
    assert not (tmp_path / "none").exists()


def test_dataframe_to_mds_with_a_function_and_a_remote(spark, s3, tmp_path):
    def doubled(frame, step):
        for i in frame["id"]:
            yield from ({"id": i * step + k, "text": "t"} for k in range(step))

    out = (str(tmp_path / "local"), s3.url)
    arguments = {"out": out, "storage_options": s3.options, "keep_local": True}
    with pytest.raises(ValueError, match="must have `columns`"):
        dataframe_to_mds(pages(spark, 0, 10), True, arguments, doubled, {"step": 2})
    arguments["columns"] = COLUMNS
    assert dataframe_to_mds(pages(spark, 0, 10), True, arguments, doubled, {"step": 2}) == out
    assert mosaic_ids(download(s3, tmp_path)) == mosaic_ids(out[0]) == list(range(20))


def test_dataframe_to_mds_without_a_merge_leaves_parts(spark, tmp_path):
    dataframe_to_mds(pages(spark, 0, 30), merge_index=False, mds_kwargs={"out": tmp_path})
    with pytest.raises(AlreadyExists):
        dataframe_to_mds(pages(spark, 0, 30), merge_index=False, mds_kwargs={"out": tmp_path})
    assert mdsio.merge_index(tmp_path)["added"] == ["0", "1", "2"]
    assert mosaic_ids(tmp_path) == list(range(30))


@pytest.mark.parametrize("format", ["parquet", "json", "csv"])
def test_a_folder_that_spark_wrote_is_ingested_equal(spark, format, tmp_path):
    rows = [(1, "same", "en"), (1, "same", "a/b=é"), (2, 'a, "b"\\\nc', None)]
    writer = spark.createDataFrame(rows, "id long, text string, lang string").write
    writer.partitionBy("lang").save(str(tmp_path / "in"), format, header=True)
    mdsio.ingest(tmp_path / "ds", tmp_path / "in")
    samples = mosaic_read(tmp_path / "ds")
    assert sorted(((s["id"], s["text"], s["lang"]) for s in samples), key=str) == sorted(
        rows, key=str
    )
