"""Lists for array columns, and bytes for image columns."""

import base64
import io
import json
import re

import numpy as np
import pytest

import mdsio
from encodings_table import comparable, image, jpeg_file
from helpers import mds, mosaic_read, shard_counts
from mdsio import LocalDataset, MDSWriter, errors

WAYS = {
    "write": lambda writer, value: writer.write({"v": value}),
    "write_batch": lambda writer, value: writer.write_batch({"v": [value]}),
}
PAGE = b"<html><body>404 Not Found</body></html>"


@pytest.mark.parametrize("way", WAYS)
@pytest.mark.parametrize(
    ("encoding", "value"),
    [
        ("ndarray:uint16", [0, 65535, 7]),
        ("ndarray:uint16", (np.int64(1), True, 2.0)),
        ("ndarray:uint16", []),
        ("ndarray:uint64", [2**64 - 1, 0]),
        ("ndarray:int8:2,2", [[1, -2], (3, 4)]),
        ("ndarray:float32", [0.1, 2**24, np.float16(0.5)]),
    ],
)
def test_a_list_is_stored_as_the_array_would_be(tmp_path, way, encoding, value):
    with MDSWriter(out=tmp_path, columns={"v": encoding}) as writer:
        WAYS[way](writer, value)
    expected = np.array(value, encoding.split(":")[1])
    assert comparable(mosaic_read(tmp_path)) == comparable([{"v": expected}])


def endless():
    value = []
    value.append(value)
    return value


@pytest.mark.parametrize("way", WAYS)
@pytest.mark.parametrize(
    ("encoding", "value", "described"),
    [
        ("ndarray:uint16", [1, 65536], "a list that holds 65536"),
        ("ndarray:uint16", [-100], "a list that holds -100"),
        ("ndarray:uint16", [1.5], "a list that holds 1.5"),
        ("ndarray:uint16", [1, None], "a list that holds None"),
        ("ndarray:uint16", ["1"], "a list that holds '1'"),
        ("ndarray:uint16", [1, [2]], "a list that holds [2]"),
        ("ndarray:uint16", endless(), "a list that holds [[["),
        ("ndarray:uint16", [[1], [2, 3]], "a list whose rows differ in length"),
        ("ndarray:uint16", [[1], 2], "a list whose rows differ in length"),
        ("ndarray:uint16:3", [1, 2], "an array of uint16 with shape (2,)"),
        ("ndarray:int64", [2**70], "1180591620717411303424"),
        ("ndarray:float32", [2**24 + 1], "a list that holds 16777217"),
        ("jpeg", PAGE, '39 bytes: it is not an image file; it begins with "<html>'),
        ("jpeg", b"", "0 bytes: it is not an image file"),
        ("png", b"BMW and other makes of car", "26 bytes: it is not an image file"),
        ("pil", PAGE, "39 bytes"),
        ("list[jpeg]", [jpeg_file(0), PAGE], "item 1 is not an image file"),
        ("list[png]", [PAGE], "item 0 is not an image file"),
        ("jpeg_array", [bytearray(PAGE)], "item 0 is not an image file"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_value_that_does_not_fit_is_refused(tmp_path, way, encoding, value, described):
    with (
        MDSWriter(out=tmp_path, columns={"v": encoding}) as writer,
        pytest.raises(errors.InvalidValue, match=f'column "v" .*{re.escape(described)}'),
    ):
        WAYS[way](writer, value)
    assert shard_counts(tmp_path) == []


@pytest.mark.parametrize("kind", ["JPEG", "PNG", "GIF", "WEBP", "BMP", "TIFF", "PPM", "JPEG2000"])
def test_an_image_file_of_another_format_is_still_taken(tmp_path, kind):
    file = io.BytesIO()
    image(0).save(file, format=kind)
    with MDSWriter(out=tmp_path, columns={"a": "jpeg", "b": "list[png]"}) as writer:
        writer.write({"a": file.getvalue(), "b": [file.getvalue()]})
    sample = LocalDataset(tmp_path)[0]
    assert (sample["a"].format, sample["b"][0].format) == (kind, kind)


def test_a_stored_page_can_be_looked_at_and_deleted_but_not_added(tmp_path):
    import pyarrow as pa
    import streaming

    folder = tmp_path / "data"
    with streaming.MDSWriter(out=str(folder), columns={"v": "jpeg"}) as writer:
        for value in (PAGE, PAGE, jpeg_file(0)):
            writer.write({"v": value})
    line = mds("cat", folder).stdout.splitlines()[0]
    assert base64.b64decode(json.loads(line)["v"]) == PAGE
    (tmp_path / "page.jsonl").write_text(line + "\n")
    with pytest.raises(errors.InvalidValue, match="not an image file"):
        mdsio.ingest(folder, [tmp_path / "page.jsonl"])
    with MDSWriter(out=folder, mode="append") as writer:
        with pytest.raises(errors.InvalidValue, match="not an image file"):
            writer.write_batch(pa.table({"v": [PAGE]}))
        writer.write({"v": jpeg_file(1)})
    mdsio.delete_samples(folder, [0], revision=1)
    assert shard_counts(folder) == [3]
