"""write_batch() stores what write() would, from lists, arrays and every layout of Arrow."""

import datetime as dt
import json
import math
import random
import sys
from decimal import Decimal, localcontext

import duckdb
import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pytest
from PIL import Image

import mdsio
from helpers import COLUMNS, contents, mosaic_ids, mosaic_read, row, write_ids
from mdsio.distributed import columns_from_arrow
from mdsio.errors import InvalidArgument, InvalidValue


def by_column(ids):
    return {name: [row(i)[name] for i in ids] for name in COLUMNS}


def plain(value):
    return value.tolist() if isinstance(value, np.ndarray | np.generic) else value


def stored(folder, batch, encoding):
    """Column x, written and read back."""
    with mdsio.MDSWriter(out=folder, columns={"x": encoding}, mode="overwrite") as writer:
        writer.write_batch(batch)
    return [plain(sample["x"]) for sample in mdsio.LocalDataset(folder)]


def reader_of(*batches):
    return pa.RecordBatchReader.from_batches(
        pa.schema({"id": pa.int64(), "text": pa.string()}), map(pa.record_batch, batches)
    )


FORMS = {
    "lists": lambda data: data,
    "iterators": lambda data: {name: iter(values) for name, values in data.items()},
    "numpy": lambda data: {name: np.array(values) for name, values in data.items()},
    "strided": lambda data: {**data, "id": np.repeat(data["id"], 2).astype(">i4")[::2]},
    "arrow columns": lambda data: {
        "id": pa.array(data["id"]),
        "text": pa.chunked_array([data["text"][:7], [], data["text"][7:]], pa.string()),
    },
    "table": lambda data: pa.Table.from_batches(pa.table(data).to_batches(13)),
    "record batch": pa.record_batch,
    "reader": lambda data: pa.table(data).to_reader(13),
    "pandas": lambda data: pd.DataFrame(data, index=data["id"][::-1]),
    "duckdb": lambda data: duckdb.from_arrow(pa.table(data)),
}


@pytest.mark.parametrize("form", FORMS)
def test_the_shards_are_those_of_write(form, tmp_path):
    write_ids(tmp_path / "rows", range(200))
    with mdsio.MDSWriter(out=tmp_path / "batches", columns=COLUMNS, size_limit=2000) as writer:
        writer.write_batch(FORMS[form](by_column(range(90))))
        writer.write(row(90))
        writer.write_batch({"id": [], "text": []})
        writer.write_batch(FORMS[form](by_column(range(91, 200))))
    rows, batches = contents(tmp_path / "rows"), contents(tmp_path / "batches")
    del rows["index.json"], batches["index.json"]
    assert batches == rows
    assert len(rows) > 3


@pytest.mark.parametrize("form", ["lists", "numpy", "arrow columns", "table", "pandas"])
def test_no_python_runs_for_a_row(form, tmp_path):
    calls = []
    with mdsio.MDSWriter(out=tmp_path, columns=COLUMNS) as writer:
        batch = FORMS[form](by_column(range(5000)))
        sys.setprofile(lambda *event: calls.append(event[1]))
        try:
            writer.write_batch(batch)
        finally:
            sys.setprofile(None)
    assert 0 < len(calls) < 2000


LONG = "a text of more than twelve bytes, ünï"
TENSORS = np.arange(18, dtype=np.float32).reshape(3, 2, 3)
NOON = dt.datetime(2024, 2, 29, 12, 0, 1, 500000)


def same(values, arrow_type, encoding):
    return pa.array(values, arrow_type), encoding, values


# Each has the array, the encoding that it gets, and the values that are read back.
TYPES = [
    *(
        same([int(np.iinfo(name).min), 1, int(np.iinfo(name).max)], name, name)
        for name in ("int8", "int16", "int32", "uint8", "uint16", "uint32", "uint64")
    ),
    same([-(2**63), 0, 2**63 - 1], pa.int64(), "int"),
    (pa.array(np.float16([0.5, -2, np.inf])), "float16", [0.5, -2, math.inf]),
    same([0.5, -1.0, math.inf], pa.float32(), "float32"),
    same([0.1, 5e-324, -math.inf], pa.float64(), "float64"),
    *(same(["", LONG, "é\0"], kind, "str") for kind in ("string", "large_string", "string_view")),
    *(
        same([b"", b"\xff" * 13, b"\0" * 12], kind, "bytes")
        for kind in ("binary", "large_binary", "binary_view")
    ),
    same([b"ab", b"cd", b"ef"], pa.binary(2), "bytes"),
    same(["b", "a", "b"], pa.dictionary(pa.uint8(), pa.string()), "str"),
    (pc.run_end_encode(pa.array([7, 7, 8])), "int", [7, 7, 8]),
    same([True, False, True], pa.bool_(), "json"),
    same([None] * 3, pa.null(), "json"),
    *(
        same([[1, 2], [], [3]], kind(pa.uint16()), "ndarray:uint16")
        for kind in (pa.list_, pa.large_list, pa.list_view, pa.large_list_view)
    ),
    same([[1, 2], [3, 4], [5, 6]], pa.list_(pa.int8(), 2), "ndarray:int8:2"),
    same([[[1, 2]], [], [[3, 4], [5, 6]]], pa.list_(pa.list_(pa.int8(), 2)), "ndarray:int8"),
    same(TENSORS.tolist(), pa.list_(pa.list_(pa.float32(), 3), 2), "ndarray:float32:2,3"),
    (
        pa.FixedShapeTensorArray.from_numpy_ndarray(TENSORS),
        "ndarray:float32:2,3",
        TENSORS.tolist(),
    ),
    same([[[1], [2, 3]], [], [[]]], pa.list_(pa.list_(pa.int8())), "json"),
    same([["a", None], [], [LONG]], pa.list_(pa.string()), "json"),
    same([{"a": 1, 'b"': [0.1]}, {"a": None, 'b"': []}, {"a": 3, 'b"': None}], None, "json"),
    same([{"a": 1, "b": 2}, {}, {"c": None}], pa.map_(pa.string(), pa.int8()), "json"),
    (
        pa.array([[(1, "a")], [], [(2, "b")]], pa.map_(pa.int8(), pa.string())),
        "json",
        [[[1, "a"]], [], [[2, "b"]]],
    ),
    (pa.array(['{"a": 1}', "[]", "null"], pa.json_()), "json", [{"a": 1}, [], None]),
    (
        pa.UnionArray.from_dense(
            pa.array([0, 1, 0], pa.int8()),
            pa.array([0, 0, 1], pa.int32()),
            [pa.array([5, 6]), pa.array(["a"])],
        ),
        "json",
        [5, "a", 6],
    ),
    (
        pa.UnionArray.from_sparse(
            pa.array([0, 1, 0], pa.int8()), [pa.array([5, 6, 7]), pa.array(list("abc"))]
        ),
        "json",
        [5, "b", 7],
    ),
    same([Decimal("1.50"), Decimal("-0.01"), Decimal("0.00")], pa.decimal32(5, 2), "str_decimal"),
    (
        pa.array([dt.date(1, 1, 1), dt.date(1969, 12, 31), dt.date(9999, 12, 31)]),
        "str",
        ["0001-01-01", "1969-12-31", "9999-12-31"],
    ),
    (
        pa.array([0, 86_400_000, 1], pa.date64()),
        "str",
        ["1970-01-01", "1970-01-02", "1970-01-01T00:00:00.001"],
    ),
    (
        pa.array([NOON] * 3, pa.timestamp("ms", "Asia/Tokyo")),
        "str",
        ["2024-02-29T12:00:01.500Z"] * 3,
    ),
    (
        pa.array([-1, 0, 2**63 - 1], pa.timestamp("s")),
        "str",
        ["1969-12-31T23:59:59", "1970-01-01T00:00:00", "+292277026596-12-04T15:30:07"],
    ),
    (pa.array([1, 0, 86_399], pa.time32("s")), "str", ["00:00:01", "00:00:00", "23:59:59"]),
    (pa.array([1] * 3, pa.time64("ns")), "str", ["00:00:00.000000001"] * 3),
    (pa.array([1500, 0, -1], pa.duration("ms")), "str", ["PT1.500S", "PT0.000S", "-PT0.001S"]),
    (
        pa.array([{"at": NOON, "sum": Decimal("0.10")}] * 3),
        "json",
        [{"at": "2024-02-29T12:00:01.500000", "sum": "0.10"}] * 3,
    ),
]


@pytest.mark.parametrize(
    ("array", "encoding", "values"), TYPES, ids=[str(t[0].type) for t in TYPES]
)
def test_an_arrow_type_keeps_its_values_whole_and_sliced(array, encoding, values, tmp_path):
    table = pa.table({"x": array})
    assert columns_from_arrow(table.schema) == {"x": encoding}
    records = pa.StructArray.from_arrays([array], ["x"])
    for batch, expected in [
        (table, values),
        (table.slice(1).to_reader(), values[1:]),
        ({"x": array.slice(2)}, values[2:]),
        (pa.chunked_array([records.slice(1, 1), records.slice(2)]), values[1:]),
    ]:
        assert stored(tmp_path, batch, encoding) == expected


def test_json_is_the_text_that_write_gives(tmp_path):
    values = [{"a": [1.0, 1e22, math.nan, None], "é": '"\n😀', "b": True}, None]
    for name, batch in {"arrow": pa.table({"x": values}), "python": {"x": values}}.items():
        stored(tmp_path / name, batch, "json")
    arrow, python = (contents(tmp_path / name)["shard.00000.mds"] for name in ("arrow", "python"))
    assert arrow == python
    assert json.dumps(values[0]).encode() in arrow


def test_nulls_go_into_json_from_any_offset(tmp_path):
    values = [None if i % 3 == 0 else i % 2 == 0 for i in range(30)]
    for start in (0, 5, 11):
        assert stored(tmp_path, pa.table({"x": values}).slice(start), "json") == values[start:]


@pytest.mark.parametrize("scale", [-3, 0, 2, 9, 40])
def test_decimals_are_spelled_as_python_does(scale, tmp_path):
    rng = random.Random(scale)
    numbers = [0, -(10**9), *(rng.randrange(-(10**n), 10**n) for n in range(1, 76))]
    data = b"".join(number.to_bytes(32, "little", signed=True) for number in numbers)
    kind = pa.decimal256(76, scale)
    array = pa.Array.from_buffers(kind, len(numbers), [None, pa.py_buffer(data)])
    with localcontext(prec=99):
        expected = [str(Decimal(number).scaleb(-scale)) for number in numbers]
    assert stored(tmp_path, {"x": array}, "str") == expected


@pytest.mark.parametrize("unit", ["s", "ms", "us", "ns"])
def test_timestamps_are_spelled_as_numpy_does(unit, tmp_path):
    reach = min(2**63 - 1, 6 * 10**10 * 1000 ** ["s", "ms", "us", "ns"].index(unit))
    times = np.random.default_rng(0).integers(-reach, reach, 500).astype(f"datetime64[{unit}]")
    assert stored(tmp_path, {"x": pa.array(times)}, "str") == list(map(str, times))


@pytest.mark.parametrize(
    ("values", "encoding", "expected"),
    [
        (pa.array([[1, 65535]]), "ndarray:uint16:2", [[1, 65535]]),
        (pa.array([[[1, 2], [3, 4]]]), "ndarray", [[[1, 2], [3, 4]]]),
        (pa.array([[True, False]]), "ndarray:uint8", [[1, 0]]),
        (pa.array([[]]), "ndarray:int32", [[]]),
        (pa.array([True]), "uint8", [1]),
        (pa.array([NOON]), "int", [1709208001500000]),
        (pa.array([Decimal(2**63 - 1) + Decimal("0.00")]), "int", [2**63 - 1]),
        (pa.array([Decimal("0.1")]), "float64", [0.1]),
        (pa.array(["{}"]), "json", ["{}"]),
        (pa.array([b"{}"]), "json", [{}]),
        (np.asfortranarray(TENSORS), "ndarray", TENSORS.tolist()),
        (TENSORS, "json", TENSORS.tolist()),
        (np.array([True]), "json", [True]),
        (pd.Series(pd.to_datetime([NOON])).dt.as_unit("ms"), "str", ["2024-02-29T12:00:01.500"]),
        (pd.Series([1, None], dtype="Int64"), "json", [1, None]),
    ],
)
def test_a_declared_column_converts_without_loss(values, encoding, expected, tmp_path):
    assert stored(tmp_path, {"x": values}, encoding) == expected


def test_nan_in_a_data_frame_stays_nan(tmp_path):
    assert math.isnan(stored(tmp_path, pd.DataFrame({"x": [math.nan]}), "float32")[0])


NOT_UTF8 = pa.array([b"a", b"\xff"]).view(pa.string())
PAIRS = pa.map_(pa.string(), pa.int8())


@pytest.mark.parametrize(
    ("values", "encoding", "message"),
    [
        ([1, 300], "uint8", "the value is 300"),
        (np.array([1, 300]), "uint8", "the value is 300"),
        (np.array([1, 1.5]), "int", "the value is 1.5"),
        (np.ma.array([1, 2], mask=[False, True]), "int", "is int"),
        (pa.array([1, 2**53 + 1]), "float64", "9007199254740993"),
        (pa.array(["a", None]), "str", "the value is null"),
        (pa.array([b"a", None]), "bytes", "the value is null"),
        (NOT_UTF8, "str", "not UTF-8"),
        (NOT_UTF8, "json", "not UTF-8"),
        (pa.array([[1], [None]]), "ndarray:int64", "a list with a null in it"),
        (pa.array([[1], [-1]]), "ndarray:uint16", "a list with -1 in it"),
        (pa.array([[1], [1, 2]]), "ndarray:int64:1", r"shape \(2,\)"),
        (pa.array([[[1], [2]], [[1], [], [2, 3]]]), "ndarray", "differ in length"),
        (pa.array([Decimal(1), Decimal("1.00000000000000000001")]), "int", "the decimal 1.0"),
        (pa.array([[], [("a", 1), ("a", 2)]], PAIRS), "json", 'the key "a" twice'),
        (pa.array(["1", "1, 2"], pa.json_()), "json", "not JSON"),
        (pa.DictionaryArray.from_arrays([0, 5], ["a"], safe=False), "str", "damaged"),
    ],
)
def test_a_bad_row_leaves_nothing_of_its_batch(values, encoding, message, tmp_path):
    with mdsio.MDSWriter(out=tmp_path, columns={"id": "int", "x": encoding}) as writer:
        writer.write_batch({"id": [0], "x": values[:1]})
        place = 'sample 2, row 1 of its batch: column "x" '
        with pytest.raises(InvalidValue, match=f"{place}.*{message}"):
            writer.write_batch({"id": [1, 2], "x": values})
        writer.write_batch({"id": [3], "x": values[:1]})
    assert mosaic_ids(tmp_path) == [0, 3]


def test_a_table_is_one_batch_however_large(tmp_path):
    texts = [f"{i:04}" * 10_000 for i in range(1000)]  # More than the writer keeps encoded.
    table = pa.Table.from_batches(pa.table({"x": [*texts, None]}).to_batches(100))
    with mdsio.MDSWriter(out=tmp_path, columns={"x": "str"}, size_limit="4mb") as writer:
        with pytest.raises(InvalidValue, match="row 1000 of"):
            writer.write_batch(table)
        assert contents(tmp_path) == {}
        writer.write_batch(table.drop_null())
    assert [sample["x"] for sample in mosaic_read(tmp_path)] == texts


def test_a_stream_that_fails_after_its_first_batch_ends_the_writer(tmp_path):
    bad = {"id": [8, None], "text": ["a", "b"]}

    def breaks():
        yield pa.record_batch(by_column(range(3)))
        raise OSError("the source is gone")

    schema = pa.table(bad).schema
    for stream, message in [
        (reader_of(by_column(range(3)), bad), "sample 4, row 1 .* The 3 rows before"),
        (pa.RecordBatchReader.from_batches(schema, breaks()), "the source is gone"),
    ]:
        writer = mdsio.MDSWriter(out=tmp_path, columns=COLUMNS)
        with pytest.raises(InvalidValue):
            writer.write_batch(reader_of(bad))
        with pytest.raises(mdsio.Error, match=message) as caught:
            writer.write_batch(stream)
        assert not isinstance(caught.value, InvalidValue)
        with pytest.raises(mdsio.Error, match=message):
            writer.finish()
        assert contents(tmp_path) == {}


@pytest.mark.parametrize(
    ("batch", "message"),
    [
        ({"id": [1]}, 'column "text" is missing'),
        (pa.table({"id": [1]}), 'column "text" is missing'),
        ({"id": [1], "text": ["a", "b"]}, '"text" has 2 values, but "id" has 1'),
        (pa.table([[1], [2], ["a"]], ["id", "id", "text"]), '"id" is given twice'),
        (pd.DataFrame([[1, 2, "a"]], columns=["id", "id", "text"]), "'id' is given twice"),
        (pa.table({"id": ["1"], "text": ["a"]}), '"id" is int, but each of its values is text'),
        ({"id": [1, 2], "text": "ab"}, "'text' of a batch must be an array or a list"),
        (row(1), "'id' of a batch must be an array or a list"),
        ([row(1)], "a batch must be a dict"),
        (pa.chunked_array([[1]]), "must have named columns"),
    ],
)
def test_a_batch_of_the_wrong_shape_is_refused(batch, message, tmp_path):
    with mdsio.MDSWriter(out=tmp_path, columns=COLUMNS) as writer:
        with pytest.raises(InvalidArgument, match=message):
            writer.write_batch(batch)
        writer.write_batch(by_column([5]))
    assert mosaic_ids(tmp_path) == [5]


@pytest.mark.parametrize(
    ("kind", "message"),
    [
        (pa.month_day_nano_interval(), "a calendar interval"),
        (pa.struct({"bytes": pa.binary()}), "binary within other values"),
        (pa.struct([("a", pa.int8()), ("a", pa.int8())]), 'two fields named "a"'),
        (pa.fixed_shape_tensor(pa.int8(), [2, 3], permutation=[1, 0]), "not in row-major order"),
    ],
)
def test_a_type_that_cannot_be_stored_is_refused_by_name(kind, message):
    with pytest.raises(InvalidArgument, match=f'column "odd" cannot be stored: .*{message}'):
        columns_from_arrow(pa.schema({"id": pa.int64(), "odd": kind}))


def test_other_columns_are_dropped_with_one_warning(tmp_path):
    odd = pa.array([(1, 2, 3)], pa.month_day_nano_interval())
    with mdsio.MDSWriter(out=tmp_path, columns=COLUMNS) as writer, pytest.warns() as warnings:
        writer.write_batch(pa.table({"odd": odd, **by_column([0])}))
        writer.write_batch({**by_column([1]), 7: None})
    assert ['"odd" is not a column' in str(each.message) for each in warnings] == [True]
    assert mosaic_ids(tmp_path) == [0, 1]


def test_batches_of_a_dataset_are_copied_byte_for_byte(tmp_path):
    columns = {"id": "int", "j": "json", "a": "ndarray", "t": "ndarray:int8:2", "i": "jpeg"}
    rng = np.random.default_rng(0)
    with mdsio.MDSWriter(out=tmp_path / "a", columns=columns) as writer:
        for i in range(10):
            image = Image.fromarray(rng.integers(0, 256, (8, 8, 3), np.uint8))
            writer.write(
                {"id": i, "j": [i], "a": np.ones((i, 2)), "t": np.int8([i, 1]), "i": image}
            )
    with mdsio.MDSWriter(out=tmp_path / "b", columns=columns) as writer:
        for batch in mdsio.StreamingDataset(local=tmp_path / "a", batch_size=4).batches():
            writer.write_batch(batch)
    first, copy = (contents(tmp_path / name)["shard.00000.mds"] for name in "ab")
    assert copy == first


def test_a_job_must_ask_before_a_batch_and_a_finished_writer_takes_none(tmp_path):
    write_ids(tmp_path, range(3), job="j")
    with mdsio.MDSWriter(out=tmp_path, job="j") as writer:
        with pytest.raises(InvalidArgument, match="Ask resume_from"):
            writer.write_batch(by_column(range(5)))
        writer.write_batch(by_column(range(writer.resume_from, 5)))
    with pytest.raises(InvalidArgument, match="finished"):
        writer.write_batch(by_column([]))
    assert mosaic_ids(tmp_path) == list(range(5))
