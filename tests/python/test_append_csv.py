"""`mds append` on CSV and TSV, as people and programs save them."""

import csv
import gzip
import io
import lzma
import random

import pandas as pd
import pytest

import mdsio
from helpers import mds
from records import append, columns_of, rejects_of, samples_of

HEADER = ["id", "code", "text", "score"]
CELLS = [
    ["1", "007", 'héllo, "w"; ok', "0.5"],
    ["2", "12", "two\nlines", "2"],
    ["-3", "", "", "-1e-07"],
]
ROWS = [
    {"id": 1, "code": "007", "text": 'héllo, "w"; ok', "score": 0.5},
    {"id": 2, "code": "12", "text": "two\nlines", "score": 2.0},
    {"id": -3, "code": "", "text": "", "score": -1e-7},
]


def written(rows=(HEADER, *CELLS), **dialect):
    text = io.StringIO()
    csv.writer(text, **{"lineterminator": "\n", **dialect}).writerows(rows)
    return text.getvalue()


CLEAN = written()
VARIANTS = {
    "clean": CLEAN,
    "bom": "\ufeff" + CLEAN,
    "crlf": CLEAN.replace("\n", "\r\n"),
    "excel": "\ufeff" + written(lineterminator="\r\n"),
    "semicolons": written(delimiter=";"),
    "tabs": written(delimiter="\t"),
    "pipes": written(delimiter="|"),
    "named-separator": "sep=;\n" + written(delimiter=";"),
    "all-quoted": written(quoting=csv.QUOTE_ALL),
    "spark-quotes": CLEAN.replace('""w""', '\\"w\\"'),
    "title": "Sales, 2026\n\n" + CLEAN,
    "padded-title": "Sales,,,\n,,,\n" + CLEAN,
    "blank-lines": "\n" + CLEAN + "\n\n",
    "empty-rows-at-the-end": CLEAN + ",,,\n,,,\n",
    "empty-column": written([[*cells, ""] for cells in (HEADER, *CELLS)]),
    "pandas-index": pd.DataFrame(CELLS, columns=HEADER).to_csv(),
    "no-final-newline": CLEAN.rstrip(),
    "joined-files": written([HEADER, CELLS[0], HEADER, *CELLS[1:]]),
    "utf-16": written(delimiter="\t").encode("utf-16"),
    "gzip": gzip.compress(CLEAN.encode()),
    "xz": lzma.compress(CLEAN.encode()),
}


@pytest.fixture(autouse=True)
def in_scratch(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def save(content, name="in.csv"):
    with open(name, "wb") as file:
        file.write(content.encode() if isinstance(content, str) else content)
    return name


@pytest.mark.parametrize("variant", VARIANTS)
def test_each_way_to_save_gives_the_same_rows(variant, tmp_path):
    append("ds", save(VARIANTS[variant]))
    assert samples_of("ds") == ROWS
    expected = {"id": "int", "code": "str", "text": "str", "score": "float64"}
    assert columns_of(tmp_path / "ds") == expected
    assert append("ds", save(CLEAN, "copy.csv"))["known_rows"] == 3


def test_a_title_is_reported_and_can_be_overruled():
    done = mds("append", "ds", save("Sales\na,b\n1,2\n3,4\n"))
    assert '"Sales" is taken for a title' in done.stderr
    append("other", save("a,b\nc,d\n1,2\n"), "--header-line", "2")
    assert samples_of("other") == [{"c": 1, "d": 2}]


@pytest.mark.parametrize(
    ("cells", "values"),
    [
        (["1", "007"], ["1", "007"]),
        (["1", "+49"], ["1", "+49"]),
        (["1.5", "2"], [1.5, 2.0]),
        (["1", ""], [1, None]),
        (["1,5", "2"], ["1,5", "2"]),
        (["01/02/2024", "NA"], ["01/02/2024", "NA"]),
        (["true", "False"], [True, False]),
    ],
)
def test_a_cell_is_a_number_only_if_nothing_is_lost(cells, values):
    append("ds", save(written([["id", "v"], *enumerate(cells)])))
    assert [sample["v"] for sample in samples_of("ds")] == values


@pytest.mark.parametrize(
    ("content", "warning"),
    [
        ("a;b\nx;1\ny;2\nz;n/a\n", 'column "b" holds mostly numbers, but also "n/a"'),
        ("a;b\nx;0,5\ny;1,5\n", 'column "b" holds mostly numbers, but also "0,5"'),
        ("a;;c;d\nx;y;z;w\n", "no name for column 2"),
    ],
)
def test_a_surprising_column_gets_a_warning(content, warning):
    assert warning in mds("append", "ds", save(content)).stderr


def test_a_later_cell_does_not_change_to_fit():
    append("ds", save("id,v\n1,5\n"))
    error = mds("append", "ds", save("id,v\n2,007\n", "b.csv"), status=1).stderr
    assert 'b.csv:2: column "v" is int' in error and "007" in error
    append("ds", "b.csv", *error.split("any value: ")[1].split("\n")[0].replace("'", "").split())
    assert [sample["v"] for sample in samples_of("ds")] == [5, "007"]


@pytest.mark.parametrize(
    ("content", "cause", "options", "rows"),
    [
        ("a,b;c\n1,2;3\n", "--separator", ["--separator", ";"], [{"a,b": "1,2", "c": 3}]),
        ("1,x\n2,y\n", "--names", ["--names", "n,s"], [{"n": 1, "s": "x"}, {"n": 2, "s": "y"}]),
        (
            'a,b\n"x" y,1\n"z" w,2\n',
            "--quoting",
            ["--quoting", "none"],
            [{"a": '"x" y', "b": 1}, {"a": '"z" w', "b": 2}],
        ),
    ],
)
def test_what_is_ambiguous_names_the_option_that_settles_it(content, cause, options, rows):
    error = mds("append", "ds", save(content), status=1).stderr
    assert "in.csv" in error and cause in error
    append("ds", "in.csv", *options)
    assert samples_of("ds") == rows


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("a,a\nx,y\n", 'has "a" twice'),
        ("a,b\nx,y\nz\nu,v\n", "in.csv:3: it has 1 cell, but the header has 2"),
        ("a,b\nx,y\nx,é\n".encode("cp1252"), "UTF-8"),
    ],
)
def test_a_bad_file_is_refused_with_its_cause(content, message, tmp_path):
    assert message in mds("append", "ds", save(content), status=1).stderr
    assert not (tmp_path / "ds/index.json").exists()


def test_a_bad_row_is_set_aside_with_its_line(tmp_path):
    report = append("ds", save('a,b\n"x\ny",1\nz,2,3\nw,4\n'), "--on-error", "reject")
    assert (report["accepted"], samples_of("ds")[1]) == (2, {"a": "w", "b": 4})
    [reject] = rejects_of(tmp_path / "ds")
    assert (reject["line"], reject["row"]) == (4, '{"unread": "z,2,3"}')


@pytest.mark.parametrize("compress", [bytes, gzip.compress])
def test_an_open_quote_does_not_swallow_the_file(compress):
    save(compress(b'a,b\n1,x\n2,"open\n3,y\n4,z\n'))
    [error] = append("ds", "in.csv", "--on-error=reject", status=1)["failed"].values()
    assert "in.csv:3: a quote is never closed" in error


def test_text_stays_text_in_a_column_that_some_files_lack():
    append("ds", save("id\n1\n", "a.csv"), save("id,v\n2,1.10\n3,beta\n", "b.csv"))
    append("ds", save("id,v\n4,true\n5,\n6,2.0\n"))
    assert [s["v"] for s in samples_of("ds")] == [None, "1.10", "beta", "true", "", "2.0"]


def test_a_last_row_that_has_grown_gets_a_warning():
    append("ds", save("a,b\nx,100\ny,20"))
    assert mds("append", "ds", save("a,b\nx,100\ny,20\nz,30")).stderr == ""
    assert "row 3 was taken before" in mds("append", "ds", save("a,b\nx,100\ny,20\nz,300\n")).stderr


def test_a_growing_file_is_continued():
    assert "left unread" in mds("append", "ds", save('a,b\n1,x\n2,"unfin')).stderr
    assert append("ds", save('a,b\n1,x\n2,"unfinished"\n'))["accepted"] == 1
    assert samples_of("ds") == [{"a": 1, "b": "x"}, {"a": 2, "b": "unfinished"}]


@pytest.mark.parametrize("separator", ",;\t|")
def test_what_pythons_writer_wrote_comes_back(separator):
    rng = random.Random(separator)
    cells = [
        ["".join(rng.choices('ab é"\n,;\t|\\', k=rng.randrange(1, 40))) for _ in range(3)]
        for _ in range(30_000)
    ]
    save(written([["a", "b", "c"], *cells], delimiter=separator))
    mdsio.ingest("ds", "in.csv")
    assert [list(sample.values()) for sample in samples_of("ds")] == cells


def test_a_pipe_and_python_take_the_same_options():
    append("piped", "-", "--format", "csv", input=CLEAN)
    mdsio.ingest("named", save("x y\n"), csv={"separator": " ", "names": ["a", "b"]})
    assert (samples_of("piped"), samples_of("named")) == (ROWS, [{"a": "x", "b": "y"}])
