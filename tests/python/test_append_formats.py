"""`mds append`: what it reads, the columns that it finds, and the rows that it refuses."""

import bz2
import gzip
import json
import lzma
import math
import os
import pty
import subprocess
from decimal import Decimal

import numpy as np
import pyarrow as pa
import pyarrow.feather as feather
import pyarrow.parquet as pq
import pytest

import mdsio
from helpers import BIN, contents, index_of, mds, mosaic_read, python
from records import append, columns_of, jsonl, rejects_of, samples_of

ROWS = [
    {"id": 1, "text": 'héllo "w"\n😀', "score": 0.5, "ids": [1, 2], "meta": {"a": [1, None]}},
    {"id": 2, "text": "}{ ], \\", "score": 2.0, "ids": [], "meta": None},
    {"id": -3, "text": "", "score": -1e-7, "ids": [3], "meta": {"b": True}},
]
CLEAN = jsonl(ROWS, ensure_ascii=False)
LINES = CLEAN.splitlines()


def zstd(data):
    return pa.compress(data, "zstd", asbytes=True)


VARIANTS = {
    "bom": "\ufeff" + CLEAN,
    "bom-on-each-line": "".join(f"\ufeff{line}\n" for line in LINES),
    "crlf": CLEAN.replace("\n", "\r\n"),
    "cr": CLEAN.replace("\n", "\r"),
    "blank-lines": "\n \n" + CLEAN.replace("\n", "\n\t\r\n") + "\n\n",
    "indented": "".join(f"  {line} \n" for line in LINES),
    "no-final-newline": CLEAN.rstrip(),
    "dos-end-mark": CLEAN + "\x1a",
    "text-sequence": "".join(f"\x1e{line}\n" for line in LINES),
    "escaped": jsonl(ROWS),
    "other-key-order": jsonl([ROWS[0], dict(reversed(ROWS[1].items())), ROWS[2]]),
    "minified": jsonl(ROWS, separators=(",", ":")),
    "array": json.dumps(ROWS),
    "pretty-array": json.dumps(ROWS, indent=2),
    "pretty-array-crlf": json.dumps(ROWS, indent="\t").replace("\n", "\r\n"),
    "pretty-objects": "\n".join(json.dumps(row, indent=2) for row in ROWS),
    "wrapped-objects": CLEAN.replace(', "score"', ',\n "score"'),
    "run-together": "".join(LINES),
    "an-array-a-line": "".join(f"[{line}]\n" for line in LINES),
    "utf-16": CLEAN.replace("\n", "\r\n").encode("utf-16"),
    "utf-16-be": ("\ufeff" + CLEAN).encode("utf-16-be"),
    "utf-16-no-mark": CLEAN.encode("utf-16-le"),
    "utf-32": CLEAN.encode("utf-32"),
    "gzip": gzip.compress(CLEAN.encode()),
    "xz-streams": b"".join(lzma.compress(f"{line}\n".encode()) for line in LINES),
    "gzip-members": b"".join(gzip.compress(f"{line}\n".encode()) for line in LINES),
    "zstd": zstd(CLEAN.encode()),
    "zstd-utf-16-array": zstd(json.dumps(ROWS, indent=1).encode("utf-16")),
    "bzip2": bz2.compress(CLEAN.encode()),
    "lz4": pa.compress(CLEAN.encode(), "lz4", asbytes=True),
}


@pytest.fixture
def add(tmp_path):
    """Appends one file with this content to tmp_path/d."""

    def run(content, *args, name="in.jsonl", **options):
        (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return mds("append", "d", name, *args, cwd=tmp_path, **options)

    return run


def test_mosaic_reads_the_inferred_columns(add, tmp_path):
    done = add(CLEAN)
    assert done.stderr == "Columns: id=int, ids=ndarray:int64, meta=json, score=float64, text=str\n"
    assert done.stdout == "Added 3 samples from 1 input.\n"
    assert index_of(tmp_path / "d")["shards"][0]["compression"] == "zstd"
    assert [{**row, "ids": row["ids"].tolist()} for row in mosaic_read(tmp_path / "d")] == ROWS


@pytest.mark.parametrize("variant", VARIANTS)
def test_a_variant_gives_the_same_shard_as_a_clean_file(add, tmp_path, variant):
    def shard(name):
        return [entry["raw_data"]["hashes"] for entry in index_of(tmp_path / name)["shards"]]

    mds("append", tmp_path / "clean", "-", input=CLEAN)
    assert "warning" not in add(VARIANTS[variant], name="no-suffix").stderr
    mds("append", tmp_path / "piped", "-", input=(tmp_path / "no-suffix").read_bytes(), text=False)
    assert shard("d") == shard("piped") == shard("clean")


@pytest.mark.parametrize(
    "values, encoding",
    [
        ("1 -9223372036854775808 9223372036854775807", "int"),
        ("1 18446744073709551615", "uint64"),
        ("-1 9223372036854775808", "str_int"),
        ("1 99999999999999999999 -99999999999999999999", "str_int"),
        ("1 0.1 9007199254740992 NaN -Infinity", "float64"),
        ("0.5 9007199254740993", "json"),
        ("0.5 99999999999999999999", "json"),
        ("0.5 1e999", "json"),
        ("true false", "json"),
        ("1 true", "json"),
        ("1 null", "json"),
        ('1 "1"', "json"),
        ('"a\\u0000b" "\\ud83d\\ude00"', "str"),
        ('{"a":99999999999999999999,"b":"\\ud800"} {}', "json"),
        ("[1] [] [[1,2],[3,4]]", "ndarray:int64"),
        ("[1] [0.5,NaN] [[Infinity],[2]]", "ndarray:float64"),
        ("[18446744073709551615]", "ndarray:uint64"),
        ("[0.5] [9007199254740993]", "json"),
        ("[99999999999999999999]", "json"),
        ("[[1],[2,3]]", "json"),
        ("[1,[2]]", "json"),
        ("[[],1]", "json"),
        ("[[NaN],2]", "json"),
        ("[true]", "json"),
        ("[1,null]", "json"),
        ("[] []", "json"),
    ],
)
def test_inference_changes_no_value(add, tmp_path, values, encoding):
    add("".join(f'{{"v": {value}}}\n' for value in values.split()))
    assert columns_of(tmp_path / "d") == {"v": encoding}
    exact = {"parse_float": Decimal, "parse_constant": str}
    stored = [sample["v"] for sample in samples_of(tmp_path / "d", **exact)]
    assert stored == [json.loads(value, **exact) for value in values.split()]


def test_columns_come_from_the_whole_input(tmp_path):
    rows = [{"a": i, "b": i, "c": i} for i in range(60_000)]
    (tmp_path / "1.jsonl").write_text(jsonl([*rows, {"a": 0.5, "b": "x", "c": 1}]))
    (tmp_path / "2.jsonl").write_text(jsonl([{"a": 1, "b": 1, "c": 2, "d": 3}]))
    done = mds("append", tmp_path / "d", tmp_path)
    assert columns_of(tmp_path / "d") == {"a": "float64", "b": "json", "c": "int", "d": "json"}
    assert 'column "b" holds numbers and text' in done.stderr
    assert samples_of(tmp_path / "d")[:60_000] == [{**row, "d": None} for row in rows]


def test_long_strings_do_not_mislead_the_inference(add, tmp_path):
    long = 'say \\"a": ' * 30 + "\\"
    rows = [{long: long, "n": 1, "list": [long, 1]}, {long: "", "n": 0.5, "list": [2]}]
    cut = jsonl(rows)[:-3]
    fault = add(f"{cut}x\n", status=1).stderr
    assert f"in.jsonl:2:{len(cut.splitlines()[1]) + 1}: invalid JSON" in fault
    add(jsonl(rows))
    assert columns_of(tmp_path / "d") == {long: "str", "n": "float64", "list": "json"}
    assert samples_of(tmp_path / "d") == rows


def test_a_pipe_is_judged_by_its_first_rows(tmp_path):
    rows = jsonl([*({"a": i} for i in range(100_000)), {"a": 0.5}])
    fault = mds("append", tmp_path / "d", "-", input=rows, status=1).stderr
    assert 'standard input:100001: column "a" is int, but the value is 0.5' in fault


GOOD = '{"id": 1, "text": "a"}\n'
BAD_ROWS = {
    '  {"id": 2, "text": "é" x}': ("invalid JSON", ":2:25: invalid JSON: expected ',' or '}'"),
    '{"id": 2, "text": "b"': ("invalid JSON", ":2:22: invalid JSON: the text ends early"),
    "{'id': 2}": ("invalid JSON", ":2:2: invalid JSON: expected a key in double quotes"),
    '{"id":' + "[" * 1024 + "]" * 1024 + "}": ("invalid JSON", "nested more than 1,024 deep"),
    "// a comment": ("invalid JSON", ":2:1: invalid JSON: expected a value"),
    '{"id": 2, "text": ""},': ("invalid JSON", ":2:22: invalid JSON: more text follows the value"),
    "[1, 2]": ("not an object", ':2: a row must be a JSON object, but this is "[1, 2]"'),
    '{"id": 2, "text": "b", "id": 3}': ("duplicate key", ':2: the key "id" is given twice'),
    '{"id": 2, "text": "b", "\\u001b": 3}': ("unknown key", ':2: the key "\\x1b" is not one of'),
    '{"id": 2}': ("missing key: text", ':2: column "text" is missing'),
    '{"id": "n/a", "text": ""}': ("wrong value: id", 'is int, but the value is the text "n/a"'),
    '{"id": 2.5, "text": ""}': ("wrong value: id", "is int, but the value is 2.5"),
    '{"id": true, "text": ""}': ("wrong value: id", "is int, but the value is true"),
    '{"id": NaN, "text": ""}': ("wrong value: id", "is int, but the value is nan"),
    '{"id": 9007199254740993.0, "text": ""}': ("wrong value: id", "is 9007199254740993.0"),
    '{"id": 99999999999999999999, "text": ""}': ("wrong value: id", "is 99999999999999999999"),
    '{"id": 2, "text": null}': ("wrong value: text", "is str, but the value is null"),
    '{"id": 2, "text": 7}': ("wrong value: text", "is str, but the value is 7"),
    '{"id": 2, "text": "\\ud83d"}': ("wrong value: text", "half of a surrogate pair"),
    '{"id": 2, "text": "\\ude00"}': ("wrong value: text", "half of a surrogate pair"),
    '{"id": 2, "text": "caf\udce9"}': ("not UTF-8", ":2:23: the byte 0xe9 is not UTF-8"),
}


def raw(text):
    return text.encode(errors="surrogateescape")


@pytest.mark.parametrize("row", BAD_ROWS, ids=range(len(BAD_ROWS)))
def test_a_bad_row_stops_with_its_place_and_cause(add, tmp_path, row):
    add('{"id": 0, "text": ""}', name="first.jsonl")
    before = contents(tmp_path / "d")
    fault = add(raw(f"{GOOD}{row}\n{GOOD}"), status=1).stderr
    assert fault.startswith("mds: in.jsonl:2:")
    assert BAD_ROWS[row][1] in fault
    assert ("--on-error reject" in fault) != ("--evolve" in fault) and "Nothing was added." in fault
    assert contents(tmp_path / "d") == before


def test_rejected_rows_are_kept_and_counted(add, tmp_path):
    add('{"id": 0, "text": ""}', name="first.jsonl")
    content = raw("".join(f"{row}\n{GOOD}" for row in BAD_ROWS))
    report = json.loads(add(content, "--on-error", "reject", "--json").stdout)
    reasons = [reason for reason, _ in BAD_ROWS.values()]
    assert report["accepted"] == len(BAD_ROWS) == len(samples_of(tmp_path / "d")) - 1
    assert report["rejected"] == {reason: reasons.count(reason) for reason in reasons}

    assert add(content, "--on-error", "reject").stdout.endswith("Nothing was added.\n")
    mds("gc", tmp_path / "d", "--older-than", "0s")
    assert report["rejects"] == [file.name for file in tmp_path.glob("d/rejects.*")]
    assert [
        (r["file"], r["line"], r["reason"], raw(r.get("row", "")) or bytes.fromhex(r["row_hex"]))
        for r in rejects_of(tmp_path / "d")
    ] == [("in.jsonl", 2 * i + 1, reasons[i], raw(row.strip())) for i, row in enumerate(BAD_ROWS)]


def test_broken_json_across_lines_is_never_passed_over(add, tmp_path):
    text = json.dumps([{"a": 1}, {"a": {"b": 2}}, {"a": 3}], indent=1)
    for broken, place in [('"b: 2', "7:9"), ('"b": 2 2', "7:11"), ('"b": [2', "8:3")]:
        fault = add(text.replace('"b": 2', broken), "--on-error", "reject", status=1).stderr
        assert f"in.jsonl:{place}: invalid JSON" in fault and "must be mended" in fault
    assert "before its array is closed" in add(gzip.compress(text[:-1].encode()), status=1).stderr
    assert not (tmp_path / "d").exists()


def test_columns_pick_keys_and_encodings(add, tmp_path):
    row = {"id": 1, "x": "dropped", "m": [[1, 2, 3], [4, 5, 6]], "f": 0.5}
    add(jsonl([row]), "--columns", "id, m=ndarray:uint8:2,3,f=float16")
    assert columns_of(tmp_path / "d") == {"f": "float16", "id": "int", "m": "ndarray:uint8:2,3"}
    add(jsonl([{**row, "id": 2}]), "--columns", "id,m,f", name="2.jsonl")
    assert [sample["id"] for sample in samples_of(tmp_path / "d")] == [1, 2]
    fault = add(jsonl([{**row, "m": [[300]]}]), "--columns", "id,m,f", status=1).stderr
    assert "a list that holds 300" in fault
    assert "columns differ" in add(jsonl([row]), "--columns", "id", status=1).stderr
    for wrong in ["--columns=id=integer", "--columns=a,a", "--size-limit=big", "--compression=zip"]:
        add(jsonl([row]), wrong, status=2)


def test_what_cat_prints_goes_back_in_unchanged(tmp_path):
    values = {
        "bytes": bytes(range(256)),
        "str": "é\u2028\x7f😀",
        "uint64": 2**64 - 1,
        "float16": np.float16(0.1),
        "float32": np.float32(1 / 3),
        "float64": -math.inf,
        "str_int": -(10**30),
        "str_float": 1e-300,
        "str_decimal": Decimal("1.50"),
        "json": {"é": [math.nan, 10**30, None]},
        "ndarray:float32": np.array([[0.1, math.nan]], np.float32),
        "ndarray:int8:2": np.array([-1, 1], np.int8),
        "ndarray:uint8": np.zeros((4, 0), np.uint8),
        "ndarray": np.array([1.5]),
        "pkl": {1, 2},
    }
    columns = {f"c{i}": encoding for i, encoding in enumerate(values)}
    with mdsio.MDSWriter(out=tmp_path / "a", columns=columns) as writer:
        writer.write(dict(zip(columns, values.values(), strict=True)))
    printed = mds("cat", tmp_path / "a").stdout
    declared = ",".join(f"{name}={encoding}" for name, encoding in columns.items())
    mds("append", tmp_path / "b", "-", "--columns", declared, "--compression=none", input=printed)
    assert contents(tmp_path / "b")[next(tmp_path.glob("b/shard*")).name] == (
        (tmp_path / "a/shard.00000.mds").read_bytes()
    )
    mds("append", tmp_path / "inferred", "-", input=printed)
    assert mds("cat", tmp_path / "inferred").stdout == printed
    not_base64 = printed.replace('"c0": "', '"c0": "====')
    assert "Base64" in mds("append", tmp_path / "b", "-", input=not_base64, status=1).stderr


def test_plain_text(add, tmp_path):
    add('\ufeffOne, two, three.\r\n\r\n  {"indented": 1} \r\nfünf\0'.encode("utf-16"), name="a.txt")
    add('{"a": 1}\n', "--format", "text")
    texts = [sample["text"] for sample in mosaic_read(tmp_path / "d")]
    assert texts == ["One, two, three.", '  {"indented": 1} ', "fünf\0", '{"a": 1}']
    assert "b.txt:2:4: the byte 0xe9" in add(b"ok\ncaf\xe9\n", name="b.txt", status=1).stderr


@pytest.mark.parametrize(
    "name, content, cause",
    [
        ("a.txt", "id\ttext\n1\ta\n".encode("utf-16"), "--format text"),
        ("export", '"id";"text"\n1;a\n', "--format csv"),
        ("export", "Sales, 2024\n\nid,text\n1,a\n2,b\n", "--format csv"),
        ("a.jsonl.xz", b"\xfd7zXZ\x00\x00", "cut short"),
        ("a.jsonl", b"PK\x03\x04\x14\x00", "zip archive"),
        ("picture", b"\x89PNG\r\n\x1a\n\0\0\0\r", "binary data"),
        ("a.jsonl.gz", gzip.compress(CLEAN.encode(), mtime=0)[:-9], "cut short"),
        ("a.parquet", b"PAR1\x15\x04", "python -m mdsio"),
    ],
)
def test_what_is_not_read_is_refused_with_advice(add, tmp_path, name, content, cause):
    fault = add(content, name=name, status=1).stderr
    assert fault.startswith(f"mds: {name}: ") and cause in fault
    assert not (tmp_path / "d").exists()


@pytest.mark.parametrize("content", ["", "\n \n", "\ufeff", "[]", "[\n]\n", zstd(b"")])
def test_no_rows_make_no_dataset(add, tmp_path, content):
    for args in [(), ("--columns", "a=int")]:
        assert add(content, *args).stdout == "Found no rows in 1 input.\nNothing was added.\n"
    assert not (tmp_path / "d/index.json").exists()


def test_a_line_past_the_limit_is_refused(tmp_path):
    (tmp_path / "long.jsonl").write_bytes(zstd(b'{"a": "') + zstd(b"x" * 2**24) * 1000)
    fault = mds("append", tmp_path / "d", tmp_path / "long.jsonl", status=1).stderr
    assert "long.jsonl:1: the row is longer than the limit of 1 GiB" in fault


def test_progress_shows_on_a_terminal_and_is_erased(tmp_path):
    (tmp_path / "in.jsonl").write_text(CLEAN)
    screen, terminal = pty.openpty()
    subprocess.run([BIN / "mds", "append", "d", "in.jsonl"], cwd=tmp_path, stderr=terminal)
    shown = os.read(screen, 4096).decode()
    os.close(screen)
    os.close(terminal)
    assert "Finding the columns: " in shown and "(100%)" in shown and "\r\x1b[KColumns: " in shown


TABLE = pa.table(
    {
        "id": range(5),
        "blob": [b"\xff", b"", b"a", b"b", b"c"],
        "tokens": pa.array([[1, 2], [], [3], [4], [5]], pa.list_(pa.uint16())),
        "maybe": [1, 2, 3, 4, None],
    }
)


def write_stream(table, path):
    with pa.ipc.new_stream(path, table.schema) as writer:
        writer.write_table(table)


def test_tables_are_taken_once_in_any_container(tmp_path):
    pq.write_table(TABLE, tmp_path / "a.parquet", row_group_size=2)
    done = python("-m", "mdsio", "append", tmp_path / "d", tmp_path / "a.parquet")
    assert "blob=bytes, id=int, maybe=json, tokens=ndarray:uint16" in done.stderr
    stored = [{**row, "tokens": row["tokens"].tolist()} for row in mosaic_read(tmp_path / "d")]
    assert stored == TABLE.to_pylist()

    feather.write_feather(TABLE, tmp_path / "b.arrow")
    write_stream(pa.concat_tables([TABLE, TABLE.slice(3)]), tmp_path / "c.arrows")
    pq.write_table(pa.table({"other": pa.array([], pa.int8())}), tmp_path / "empty.parquet")
    report = mdsio.ingest(tmp_path / "d", tmp_path)
    assert (report["accepted"], report["known_inputs"]) == (2, 2)
    piped = (tmp_path / "a.parquet").read_bytes()
    python("-m", "mdsio", "append", tmp_path / "e", "-", input=piped, text=False)
    assert samples_of(tmp_path / "e") == samples_of(tmp_path / "d")[:5]


def test_tables_with_other_types_are_widened(tmp_path):
    for name, number, other in [("a", pa.int8(), 1), ("b", pa.int64(), None)]:
        table = pa.table({"n": pa.array([1], number), "o": pa.array([other], pa.int64())})
        pq.write_table(table, tmp_path / f"{name}.parquet")
    assert mdsio.ingest(tmp_path / "d", tmp_path)["columns"] == {"n": "int", "o": "json"}
    assert samples_of(tmp_path / "d") == [{"n": 1, "o": 1}, {"n": 1, "o": None}]


def test_bad_tables(tmp_path):
    append(tmp_path / "d", "-", input='{"id": 9, "maybe": 9}')
    file = tmp_path / "a.parquet"
    pq.write_table(TABLE, file)
    with pytest.raises(mdsio.Error, match=r'a\.parquet: the key "blob" is not one of'):
        mdsio.ingest(tmp_path / "d", file)
    with pytest.raises(mdsio.errors.InvalidValue, match=r'a\.parquet: row 5: column "maybe"'):
        mdsio.ingest(tmp_path / "d", file, columns=["id", "maybe"])
    report = mdsio.ingest(tmp_path / "d", file, columns=["id", "maybe"], on_error="reject")
    assert (report["accepted"], report["rejected"]) == (4, {"wrong value: maybe": 1})
    assert [reject["line"] for reject in rejects_of(tmp_path / "d")] == [5]
    file.write_bytes(file.read_bytes()[:-20])
    with pytest.raises(mdsio.errors.CorruptData, match=r"a\.parquet: pyarrow cannot read it"):
        mdsio.ingest(tmp_path / "d", file)


@pytest.mark.parametrize("compression", [None, "none"])
def test_ingest_without_compression(compression, tmp_path):
    (tmp_path / "in.jsonl").write_text('{"id": 1}\n')
    mdsio.ingest(tmp_path / "ds", tmp_path / "in.jsonl", compression=compression)
    assert [shard["compression"] for shard in index_of(tmp_path / "ds")["shards"]] == [None]
