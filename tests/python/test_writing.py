"""MDSWriter as its users meet it."""

import collections
import os
import re
import textwrap
import threading
import warnings
from decimal import Decimal

import numpy as np
import pytest
from PIL import Image

import mdsio
from encodings_table import image
from helpers import (
    COLUMNS,
    contents,
    index_of,
    mosaic_ids,
    mosaic_read,
    python,
    row,
    shard_counts,
    write_ids,
)
from mdsio import errors


def read(folder):
    return list(mdsio.StreamingDataset(local=str(folder), batch_size=1))


def script(text, *args, **options):
    return python("-c", textwrap.dedent(text), *args, **options)


@pytest.mark.parametrize(
    ("tail", "counts"), [("fill", [63, 63, 63, 11]), ("new", [63, 37, 63, 37])]
)
def test_a_hundred_samples_of_1_mib_twice(tmp_path, tail, counts):
    first = {"columns": {"id": "int", "v": "bytes"}, "compression": "zstd", "size_limit": "64mb"}
    for start, options in ((0, first), (100, {"mode": "append", "tail": tail})):
        with mdsio.MDSWriter(out=tmp_path, **options) as writer:
            for i in range(start, start + 100):
                writer.write({"id": i, "v": bytes([i]) * 2**20})
    assert shard_counts(tmp_path) == counts
    assert {shard["compression"] for shard in index_of(tmp_path)["shards"]} == {"zstd"}
    assert [(s["id"], s["v"].count(s["id"])) for s in read(tmp_path)] == [
        (i, 2**20) for i in range(200)
    ]


@pytest.mark.parametrize("mode", ["append", "overwrite"])
def test_an_exception_leaves_the_dataset_as_it_was(tmp_path, mode):
    write_ids(tmp_path, range(10))
    before = contents(tmp_path)

    def ids():
        yield from range(40)
        raise KeyError("the source broke")

    with pytest.raises(KeyError):
        write_ids(tmp_path, ids(), mode=mode, size_limit=500)
    assert contents(tmp_path) == before


def test_an_existing_dataset_needs_a_mode(tmp_path):
    write_ids(tmp_path, range(10))
    with pytest.raises(FileExistsError, match=r'mode="append".*mode="overwrite"'):
        write_ids(tmp_path, range(10))


def test_exist_ok_replaces_the_dataset_and_nothing_else(tmp_path):
    write_ids(tmp_path, range(100))
    (tmp_path / "NOTES.txt").write_text("mine")
    write_ids(tmp_path, range(5), exist_ok=True)
    assert mosaic_ids(tmp_path) == list(range(5))
    assert (tmp_path / "NOTES.txt").read_text() == "mine"
    assert len(contents(tmp_path)) == 3


def test_overwrite_mends_a_damaged_index(tmp_path):
    write_ids(tmp_path, range(100))
    (tmp_path / "index.json").write_text('{"shards": [')
    write_ids(tmp_path, range(5), mode="overwrite")
    assert mosaic_ids(tmp_path) == list(range(5))


BAD_VALUES = [
    ("uint8", 300, "300"),
    ("uint8", np.int64(-1), "-1"),
    ("int", 2**64, "18446744073709551616"),
    ("int", 1.5, "1.5"),
    ("int", Decimal("9007199254740993.5"), "Decimal"),
    ("int", "7", "'7' (str)"),
    ("float64", 2**53 + 1, "9007199254740993"),
    ("float64", Decimal("1e999"), "Decimal"),
    ("float32", None, "None"),
    ("float32", 1j, "1j"),
    ("float16", 1e6, "1000000.0"),
    ("str", None, "None"),
    ("str", "\ud800", "text with a lone surrogate"),
    ("str", b"\xff", "1 bytes: byte 0 is not UTF-8"),
    ("bytes", "text", "'text' (str)"),
    ("json", {1, 2}, "{1, 2} (set): JSON has no set"),
    ("ndarray", [1, 2], "[1, 2] (list): make it a NumPy array"),
    ("ndarray", np.array([True]), "an array of bool"),
    ("ndarray", np.ma.array([1, 2], mask=[0, 1]), "an array of int64 with shape (2,): its mask"),
    ("ndarray:uint16", np.arange(3), "an array of int64 with shape (3,)"),
    ("ndarray:int64:2", np.arange(3), "an array of int64 with shape (3,)"),
    ("str_int", 1.0, "1.0 (float)"),
    ("pil", image(0, "P"), "<PIL"),
    ("jpeg", "cat.jpg", "'cat.jpg' (str)"),
]


@pytest.mark.parametrize(("encoding", "value", "described"), BAD_VALUES)
def test_a_wrong_value_is_named_and_nothing_of_it_is_written(tmp_path, encoding, value, described):
    message = f'sample 0: column "v" is {encoding}, but the value is {described}'
    with (
        mdsio.MDSWriter(out=tmp_path, columns={"id": "int", "v": encoding}) as writer,
        pytest.raises(errors.InvalidValue, match=re.escape(message)),
    ):
        writer.write({"id": 0, "v": value})
    assert shard_counts(tmp_path) == []


def test_the_writer_stays_usable_after_a_wrong_sample(tmp_path):
    with mdsio.MDSWriter(out=tmp_path, columns=COLUMNS) as writer:
        writer.write(row(0))
        with pytest.raises(ValueError, match='sample 1: column "text" is missing'):
            writer.write({"id": 1})
        with pytest.raises(ValueError, match="must be a dict, not list"):
            writer.write([1, "a"])
        writer.write(collections.OrderedDict(row(1)))
    assert mosaic_read(tmp_path) == [row(0), row(1)]


def test_undeclared_keys_are_dropped_with_one_warning(tmp_path):
    with (
        warnings.catch_warnings(record=True) as caught,
        mdsio.MDSWriter(out=tmp_path, columns=COLUMNS) as writer,
    ):
        warnings.simplefilter("always")
        for i in range(3):
            writer.write({**row(i), f"extra{i}": 1})
    assert [str(w.message)[:33] for w in caught] == ['the key "extra0" is not a column,']
    assert mosaic_read(tmp_path) == [row(i) for i in range(3)]


def test_arrays_of_any_layout_come_back_equal(tmp_path):
    grid = np.arange(24, dtype=np.int32).reshape(4, 6)
    arrays = [grid.astype(">i4"), grid[::2, ::-1], grid.T, np.zeros(0, np.int32), grid[:0, :4]]
    with mdsio.MDSWriter(out=tmp_path, columns={"a": "ndarray", "b": "ndarray:int32"}) as writer:
        for array in arrays:
            writer.write({"a": array, "b": array})
    for samples in (read(tmp_path), mosaic_read(tmp_path)):
        for sample, array in zip(samples, arrays, strict=True):
            for value in sample.values():
                np.testing.assert_array_equal(value, array.astype(np.int32), strict=True)


def test_a_jpeg_file_is_kept_as_it_is_unless_its_pixels_were_changed(tmp_path):
    image(3).save(tmp_path / "a.jpg", quality=99)
    edited = Image.open(tmp_path / "a.jpg")
    edited.paste((0, 0, 0), (0, 0, *edited.size))
    with mdsio.MDSWriter(out=tmp_path / "d", columns={"v": "jpeg"}) as writer:
        writer.write({"v": Image.open(tmp_path / "a.jpg")})
        writer.write({"v": edited})
    assert (tmp_path / "d/shard.00000.mds").read_bytes().count(
        (tmp_path / "a.jpg").read_bytes()
    ) == 1
    assert not np.asarray(read(tmp_path / "d")[1]["v"]).any()


def test_arguments_as_people_write_them(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    write_ids("~/é d", range(5), size_limit="64MiB", hashes=["xxh64", "md5"], max_samples="2")
    shard = index_of(tmp_path / "é d")["shards"][0]
    assert (shard["size_limit"], shard["hashes"], shard["samples"]) == (2**26, ["md5", "xxh64"], 2)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"columns": {"a": "text"}}, 'column "a": unknown encoding "text"'),
        ({"columns": {"a": int}}, "the encoding of column 'a' must be text"),
        ({"columns": None}, "the columns must be given"),
        ({"compression": "gzip"}, 'unknown compression "gzip"'),
        ({"hashes": ["crc"]}, 'unknown hash "crc"'),
        ({"size_limit": "4gb"}, "less than 4 GiB"),
        ({"size_limit": -1}, "size_limit must be between"),
        ({"size_limit": "big"}, 'size_limit: "big" is not a size'),
        ({"mode": "a"}, "mode must be one of create, append, overwrite"),
        ({"mode": "overwrite", "job": "j"}, "a job appends"),
    ],
)
def test_a_wrong_setting_is_named_and_writes_nothing(tmp_path, options, message):
    with pytest.raises(errors.InvalidArgument, match=message):
        write_ids(tmp_path / "d", range(5), **options)
    assert not (tmp_path / "d").exists()


def test_other_columns_are_an_error_that_shows_the_difference(tmp_path):
    write_ids(tmp_path, range(5))
    with pytest.raises(ValueError, match=r'"id" is int32, not int; "url" \(str\) is new; "text"'):
        mdsio.MDSWriter(out=tmp_path, mode="append", columns={"id": "int32", "url": "str"})


def test_a_cursor_is_committed_with_its_samples(tmp_path):
    options = {"out": tmp_path, "columns": COLUMNS, "job": "feed", "auto_commit": False}
    with mdsio.MDSWriter(**options) as writer:
        assert writer.cursor is None
        writer.write(row(0))
        writer.commit(cursor="page é")
        writer.write(row(99))
        writer.abort()
    with pytest.warns(match="without a cursor"), mdsio.MDSWriter(**options) as writer:
        assert (writer.cursor, writer.resume_from) == ("page é", 1)
        writer.write(row(1))
    assert mosaic_ids(tmp_path) == [0, 1]


def test_keep_local_keeps_a_whole_copy(tmp_path, capfd):
    out = (tmp_path / "local", tmp_path / "remote")
    write_ids(out, range(100), keep_local=True, progress_bar=True)
    assert "100 samples" in capfd.readouterr().err
    write_ids(out, range(100, 200), keep_local=True, mode="append")
    assert contents(out[0]) == contents(out[1])
    write_ids(out, range(7), keep_local=True, mode="overwrite")
    assert mosaic_ids(out[0]) == list(range(7))
    assert contents(out[0]).keys() == contents(out[1]).keys()
    with pytest.raises(FileExistsError, match="holds another dataset"):
        write_ids((out[0], tmp_path / "other"), range(5), keep_local=True)


def test_threads_may_share_a_writer(tmp_path):
    with mdsio.MDSWriter(out=tmp_path, columns=COLUMNS, size_limit=5000) as writer:

        def work(first):
            for i in range(first, 2000, 4):
                writer.write(row(i))

        threads = [threading.Thread(target=work, args=(first,)) for first in range(4)]
        for thread in threads:
            thread.start()
        for thread in threads:
            thread.join()
    assert sorted(read(tmp_path), key=lambda s: s["id"]) == [row(i) for i in range(2000)]


def test_a_forked_child_leaves_the_parents_writer_alone(tmp_path):
    script(
        """
        import os, sys, mdsio
        from helpers import COLUMNS, row
        options = {"columns": COLUMNS, "size_limit": 2000, "compression": "zstd"}
        with mdsio.MDSWriter(out=sys.argv[1], **options) as w:
            for i in range(200):
                w.write(row(i))
            if os.fork() == 0:
                try:
                    w.write(row(0))
                except ValueError as error:
                    sys.exit(7 if "fork" in str(error) else 1)
            assert os.waitstatus_to_exitcode(os.wait()[1]) == 7
        assert not {"torch", "PIL"} & sys.modules.keys()
        """,
        tmp_path,
    )
    assert mosaic_ids(tmp_path) == list(range(200))


@pytest.mark.parametrize("samples", [1, 5000], ids=["the index", "a shard"])
def test_a_full_disk_is_named_and_changes_nothing(tmp_path, samples):
    write_ids(tmp_path, range(1000))
    before = contents(tmp_path)
    done = script(
        """
        import resource, sys
        from helpers import write_ids
        resource.setrlimit(resource.RLIMIT_FSIZE, (4096, 4096))
        write_ids(sys.argv[1], range(int(sys.argv[2])), mode="append", size_limit=None)
        """,
        tmp_path,
        samples,
        status=1,
    )
    assert re.search(f"StoreError: {tmp_path}/.*: cannot write: File too large", done.stderr)
    assert before.items() <= contents(tmp_path).items()
    assert not [name for name in os.listdir(tmp_path) if name.startswith(".")]


def test_ctrl_c_ends_a_wait(tmp_path):
    write_ids(tmp_path, range(5))
    done = script(
        """
        import fcntl, os, signal, sys, threading
        from helpers import write_ids
        fcntl.flock(os.open(sys.argv[1], os.O_RDONLY), fcntl.LOCK_EX)
        threading.Timer(0.3, os.kill, (os.getpid(), signal.SIGINT)).start()
        try:
            write_ids(sys.argv[1], range(5), mode="append")
        except KeyboardInterrupt:
            print("interrupted")
        """,
        tmp_path,
    )
    assert done.stdout == "interrupted\n"
    assert mosaic_ids(tmp_path) == list(range(5))


def test_past_4_gib_without_a_limit_a_second_shard_begins_in_bounded_memory(tmp_path):
    done = script(
        """
        import sys, mdsio
        options = {"columns": {"id": "int", "v": "bytes"}, "size_limit": None, "compression": "lz4"}
        with mdsio.MDSWriter(out=sys.argv[1], **options) as w:
            data = bytes(2**23)
            for i in range(520):
                w.write({"id": i, "v": data})
        print(open("/proc/self/status").read().split("VmHWM:")[1].split()[0])
        """,
        tmp_path,
    )
    assert shard_counts(tmp_path) == [511, 9]
    assert int(done.stdout) < 600 * 1024
    dataset = mdsio.StreamingDataset(local=str(tmp_path))
    for i in (0, 300, 510, 519):
        assert dataset[i] == {"id": i, "v": bytes(2**23)}
