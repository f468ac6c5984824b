"""`mds append` on folders as pandas, DuckDB and Hugging Face write them. See also test_spark."""

import base64
import io
import shutil
from pathlib import Path

import datasets
import duckdb
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from PIL import Image

import mdsio
from helpers import ROOT, mosaic_read
from records import columns_of, jsonl, samples_of

# Rows 0 and 1 differ in their partition alone.
ROWS = [
    {"id": 1, "text": "same", "lang": "en", "year": 2025},
    {"id": 1, "text": "same", "lang": "de", "year": 2025},
    {"id": 2, "text": 'a, "b"', "lang": "a/b c=%é", "year": 2026},
]


@pytest.fixture(autouse=True)
def in_scratch(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def table(path, **columns):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    pq.write_table(pa.table(columns), path)


def by_lang(rows):
    return sorted(rows, key=lambda row: str(row["lang"]))


def by_pandas(rows):
    pd.DataFrame(rows, index=[7, 3, 5]).to_parquet("in", partition_cols=["lang", "year"])


def by_duckdb(format):
    def write(rows):
        query = f"COPY rows TO 'in' (FORMAT {format}, PARTITION_BY (lang, year))"
        duckdb.connect().register("rows", pa.Table.from_pylist(rows)).sql(query)

    return write


def by_datasets(rows):
    dataset = datasets.Dataset.from_list(rows)
    datasets.DatasetDict(train=dataset).save_to_disk("in", num_shards={"train": 2})


@pytest.mark.parametrize("write", [by_pandas, by_duckdb("parquet"), by_duckdb("csv"), by_datasets])
def test_a_tools_folder_comes_back_equal(write):
    write(ROWS)
    assert mdsio.ingest("ds", "in")["accepted"] == 3
    assert by_lang(samples_of("ds")) == by_lang(ROWS)
    shutil.copytree("in", "copy")
    assert mdsio.ingest("ds", "copy")["known_rows"] == 3


@pytest.mark.parametrize("write", [by_pandas, by_duckdb("parquet")])
def test_a_null_partition_is_null(write):
    rows = [ROWS[0] | {"lang": None}, *ROWS[1:]]
    write(rows)
    mdsio.ingest("ds", "in")
    assert by_lang(samples_of("ds")) == by_lang(rows)


def test_one_partition_can_be_named():
    by_pandas(ROWS)
    mdsio.ingest("ds", "in/lang=en")
    assert mdsio.ingest("ds", "in")["known_rows"] == 1
    assert by_lang(samples_of("ds")) == by_lang(ROWS)


def test_a_named_index_is_a_column():
    pd.DataFrame(ROWS).set_index("lang").to_parquet("in.parquet")
    mdsio.ingest("ds", "in.parquet")
    assert samples_of("ds") == ROWS


def test_a_named_index_of_a_range_is_a_column():
    for day in (1, 2):
        index = pd.RangeIndex(2 * day, 2 * day + 2, name="id")
        pd.DataFrame({"v": [7, 8]}, index=index).to_parquet(f"{day}.parquet")
    mdsio.ingest("ds", ["1.parquet", "2.parquet"])
    assert [(s["id"], s["v"]) for s in samples_of("ds")] == [(2, 7), (3, 8), (4, 7), (5, 8)]
    mdsio.ingest("older", "1.parquet", columns=["v"])
    with pytest.warns(UserWarning, match='its index "id" is not a column'):
        assert mdsio.ingest("older", "2.parquet")["accepted"] == 2


def test_a_dataset_without_the_partition_column_goes_on():
    table("first.parquet", id=[0])
    mdsio.ingest("ds", "first.parquet")
    table("in/lang=de/a.parquet", id=[1])
    table("in/lang=en/a.parquet", id=[1])
    with pytest.warns(UserWarning, match='the column "lang".*--evolve'):
        mdsio.ingest("ds", "in")
    table("in/lang=fr/a.parquet", id=[2])
    mdsio.ingest("ds", "in", evolve=True)
    assert [tuple(s.values()) for s in samples_of("ds")] == [
        (0, None),
        (1, None),
        (1, None),
        (2, "fr"),
    ]


def test_a_row_is_known_by_all_its_content():
    table("in/a.parquet", id=[1], text=["same"])
    table("in/b.parquet", id=[2], text=["same"])
    assert mdsio.ingest("ds", "in", columns=["text"])["accepted"] == 2
    shutil.copytree("in", "copy")
    assert mdsio.ingest("ds", "copy", evolve=True)["known_rows"] == 2


def test_rejected_rows_that_differ_are_all_counted():
    table("first.parquet", n=[1])
    mdsio.ingest("ds", "first.parquet")
    table("in/a.parquet", n=[None, 5], x=["a", "c"])
    table("in/b.parquet", n=[None, 5], x=["b", "c"])
    report = mdsio.ingest("ds", "in", columns=["n"], on_error="reject")
    assert (report["accepted"], sum(report["rejected"].values())) == (2, 2)


def test_files_whose_columns_differ_get_nulls():
    table("in/a.parquet", id=[1])
    table("in/b.parquet", id=[2], score=[0.5])
    mdsio.ingest("ds", "in")
    assert samples_of("ds") == [{"id": 1, "score": None}, {"id": 2, "score": 0.5}]


def test_hugging_faces_images_and_audio_keep_their_bytes(tmp_path):
    file = io.BytesIO()
    Image.new("RGB", (4, 3)).save(file, "PNG")
    png, wav = file.getvalue(), b"RIFF\xff"
    columns = {"image": [{"bytes": png, "path": None}], "audio": [{"bytes": wav, "path": "a.wav"}]}
    dataset = datasets.Dataset.from_dict(columns).cast_column("image", datasets.Image())
    dataset.to_parquet("in.parquet")
    mdsio.ingest("ds", "in.parquet")
    assert base64.b64decode(samples_of("ds")[0]["image"]) == png
    [sample] = mosaic_read("ds")
    assert (sample["image"].size, sample["audio"], sample["audio_path"]) == ((4, 3), wav, "a.wav")
    assert columns_of(tmp_path / "ds")["image"] == "png"


def test_binary_with_nulls_becomes_base64():
    table("in.parquet", data=[b"\xff", None, b""])
    with pytest.warns(UserWarning, match="Base64"):
        mdsio.ingest("ds", "in.parquet")
    assert [sample["data"] for sample in mosaic_read("ds")] == ["/w==", None, ""]


@pytest.mark.parametrize(
    ("log", "format"), [("_delta_log/0.json", "Delta"), ("metadata/v1.metadata.json", "Iceberg")]
)
def test_a_table_with_a_log_is_refused(log, format):
    table("in/a.parquet", id=[1])
    Path("in", log).parent.mkdir()
    Path("in", log).write_text("{}")
    with pytest.raises(ValueError, match=f"{format} format.*live rows"):
        mdsio.ingest("ds", "in")


@pytest.mark.filterwarnings("ignore:.*lang")
def test_what_the_first_release_took_stays_known():
    """Its records knew no partitions, and knew a table's row by the encoded sample."""
    table("in/lang=de/a.parquet", id=[1, 2], text=["a", "b"])
    table("in/plain.parquet", id=[5, 6], text=["e", "f"])
    Path("in/lang=en").mkdir()
    Path("in/lang=en/log.jsonl").write_text(jsonl([{"id": 3, "text": "c"}]))
    shutil.copytree(ROOT / "tests/python/first_ingest", "ds")
    before = samples_of("ds")
    assert len(before) == 5
    for _ in range(2):
        report = mdsio.ingest("ds", "in")
        assert (report["accepted"], report["known_rows"]) == (0, len(before))
    with open("in/lang=en/log.jsonl", "a") as log:
        log.write(jsonl([{"id": 8, "text": "h"}]))
    shutil.copy("in/lang=de/a.parquet", "in/lang=de/copy.parquet")
    table("in/plain.parquet", id=[5, 6, 9], text=["e", "f", "i"])
    mdsio.ingest("ds", "in")
    assert samples_of("ds") == [*before, {"id": 8, "text": "h"}, {"id": 9, "text": "i"}]
