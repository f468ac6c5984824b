"""`mds append` where files are the samples: tars, folders of images, and whole files."""

import base64
import io
import os
import shutil
import subprocess
import tarfile
from pathlib import Path

import pytest
from PIL import Image

import mdsio
from helpers import mds, mosaic_read, python
from records import append, columns_of, rejects_of, samples_of


@pytest.fixture(autouse=True)
def in_scratch(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def image(format, shade=0):
    file = io.BytesIO()
    Image.new("RGB", (4, 3), (shade, 9, 9)).save(file, format)
    return file.getvalue()


def save(files):
    for name, content in files.items():
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).write_bytes(content)


def tar(name, members, compression=""):
    with tarfile.open(name, f"w:{compression}") as archive:
        for path, content in members:
            info = tarfile.TarInfo(path)
            info.size = len(content)
            archive.addfile(info, io.BytesIO(content))
    return name


def stored(dataset, column):
    return [base64.b64decode(sample[column]) for sample in samples_of(dataset)]


MEMBERS = [
    (f"a/{i}.{suffix}", content)
    for i in range(3)
    for suffix, content in {
        "jpg": image("JPEG", 80 * i),
        "cls": b"%d" % i,
        "txt": "é".encode(),
        "json": b'{"k": [1]}',
        "seg.npy": b"\0\xff",
    }.items()
]


@pytest.mark.parametrize("locale", ["C", "C.UTF-8"])
def test_the_names_in_a_tar_are_kept_whatever_the_locale(locale):
    keys = ["日本/e\u0301", "日本/\u00e9", "\u1100\u1161"]
    tar("in.tar", [(f"{key}.txt", b"x") for key in keys])
    python("-c", "import mdsio; mdsio.ingest('ds', 'in.tar')", env=os.environ | {"LC_ALL": locale})
    assert [sample["__key__"] for sample in samples_of("ds")] == keys
    shutil.copy("in.tar", "copy.tar")
    assert append("ds", "copy.tar")["known_rows"] == 3


@pytest.mark.parametrize("compression", ["", "gz", "xz", "bz2"])
def test_a_webdataset_tar_is_taken_once(compression, tmp_path):
    append("ds", tar(f"in.tar.{compression}".rstrip("."), MEMBERS, compression))
    assert columns_of(tmp_path / "ds") == {
        "__key__": "str",
        "cls": "int",
        "jpg": "jpeg",
        "json": "json",
        "seg.npy": "bytes",
        "txt": "str",
    }
    assert stored("ds", "jpg") == [image("JPEG", 80 * i) for i in range(3)]
    last = mosaic_read("ds")[2]
    assert last.pop("jpg").size == (4, 3)
    assert last == {
        "__key__": "a/2",
        "cls": 2,
        "json": {"k": [1]},
        "seg.npy": b"\0\xff",
        "txt": "é",
    }
    assert append("ds", tar("copy.tar", MEMBERS))["known_rows"] == 3


def test_a_tar_comes_through_a_pipe():
    content = Path(tar("in.tar", MEMBERS)).read_bytes()
    mds("append", "ds", "-", input=content, text=False)
    assert [sample["cls"] for sample in samples_of("ds")] == [0, 1, 2]


def test_a_sample_without_its_image_is_a_bad_row(tmp_path):
    append("ds", tar("a.tar", MEMBERS))
    members = [(path.replace("a/", "b/"), content) for path, content in MEMBERS]
    tar("b.tar", [member for member in members if member[0] != "b/1.jpg"])
    assert '"b/1"' in mds("append", "ds", "b.tar", status=1).stderr
    assert append("ds", "b.tar", "--on-error=reject")["accepted"] == 2
    assert [each["reason"] for each in rejects_of(tmp_path / "ds")] == ["missing key: jpg"]


@pytest.mark.parametrize(
    ("members", "message"),
    [
        ([("0.txt", b"a"), ("1.txt", b"b"), ("0.cls", b"1")], "--sort=name"),
        ([("day.jsonl", b'{"a": 1}\n')], "Unpack it"),
    ],
)
def test_other_tars_are_refused(members, message):
    assert message in mds("append", "ds", tar("in.tar", members), status=1).stderr


def test_a_cut_tar_is_an_error():
    content = Path(tar("in.tar", [("0.bin", bytes(5000)), ("1.bin", bytes(5000))])).read_bytes()
    save({"in.tar": content[:8000]})
    assert 'in.tar: the archive is damaged at "1"' in mds("append", "ds", "in.tar", status=1).stderr


def test_images_get_labels_from_their_folders_and_keep_their_bytes():
    files = {"in/cat/2.jpg": image("JPEG"), "in/cat/10.png": image("PNG")}
    files["in/dog/2.JPG"] = image("JPEG")
    save(files | {"in/.DS_Store": b"\0"})
    assert mdsio.ingest("ds", "in")["ignored"] == ["in/.DS_Store"]
    assert stored("ds", "image") == list(files.values())
    assert [(s["path"], s["label"], s["image"].size) for s in mosaic_read("ds")] == [
        ("cat/2.jpg", "cat", (4, 3)),
        ("cat/10.png", "cat", (4, 3)),
        ("dog/2.JPG", "dog", (4, 3)),
    ]
    save({"in/ant/1.jpg": image("JPEG"), "in/ant/2.jpg": b"<html>404</html>"})
    report = append("ds", "in", "--on-error=reject")
    assert (report["accepted"], report["known_rows"]) == (1, 3)
    assert report["rejected"] == {"wrong value: image": 1}


def test_an_image_beside_records_is_passed_over():
    save({"in/logo.png": image("PNG"), "in/a.jsonl": b'{"id": 1}\n'})
    assert "name them with --include" in mds("append", "ds", "in").stderr
    assert samples_of("ds") == [{"id": 1}]
    assert append("images", "in", "--include", "*.png")["accepted"] == 1


def test_a_stray_file_does_not_displace_the_tars_of_a_dataset():
    Path("in").mkdir()
    tar("in/0.tar", [("0.txt", b"a")])
    append("ds", "in")
    tar("in/1.tar", [("1.txt", b"b")])
    save({"in/sizes.json": b'{"n": 2}'})
    assert append("ds", "in", "--evolve")["ignored"] == ["in/sizes.json"]
    assert samples_of("ds") == [{"__key__": "0", "txt": "a"}, {"__key__": "1", "txt": "b"}]


def test_whole_files_are_samples():
    files = {"in/a.pdf": b"%PDF-\xff", "in/b/c.jsonl.gz": b"\x1f\x8b", "in/empty": b""}
    save(files)
    append("ds", "in", "--format", "file")
    assert {f"in/{s['path']}": s["data"] for s in mosaic_read("ds")} == files


def test_files_can_be_taken_as_text():
    save({"in/a.md": "é\n\nb\n".encode()})
    append("ds", "in", "--format", "file", "--columns", "path,data=str")
    assert samples_of("ds") == [{"path": "a.md", "data": "é\n\nb\n"}]


def test_a_link_in_a_tar_is_a_bad_row():
    save({"in/0.txt": b"a"})
    Path("in/1.txt").symlink_to("0.txt")
    subprocess.run(["tar", "--sort=name", "-cf", "in.tar", "in"], check=True)
    assert "--dereference" in mds("append", "ds", "in.tar", status=1).stderr
