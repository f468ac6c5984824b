"""Folders and indexes as Mosaic's cache and its users' scripts leave them."""

import json
import shutil
import socket
import warnings

import pytest

import mdsio
from helpers import COLUMNS, contents, index_of, mds, mosaic_ids, row, write_ids
from mdsio import StreamingDataset, errors
from mdsio.base.compression import compress, decompress
from mdsio.base.format import reader_from_json
from reading import ids
from servers.clients import s3_client
from servers.mock import send_range
from servers.services import BUCKET

ALL = list(range(200))
# Enough bytes for several windows, and for shards that are read by pieces.
LARGE = [{"id": i, "text": "x" * (20_000 if i < 150 else 1)} for i in ALL]
pytestmark = pytest.mark.filterwarnings("ignore:.*can only be read whole")


def write_with_mosaic(folder, compression="zstd", samples=None, **settings):
    import streaming

    settings = {"columns": COLUMNS, "compression": compression, "size_limit": 2000} | settings
    with streaming.MDSWriter(out=str(folder), **settings) as writer:
        for sample in samples or map(row, ALL):
            writer.write(sample)


def drop_raw_sizes(folder):
    index = index_of(folder)
    for entry in index["shards"]:
        entry["raw_data"]["bytes"] = 0
    (folder / "index.json").write_text(json.dumps(index))


def leave_only_decompressed(folder):
    for entry in index_of(folder)["shards"]:
        packed = folder / entry["zip_data"]["basename"]
        raw = decompress(entry["compression"], packed.read_bytes())
        (folder / entry["raw_data"]["basename"]).write_bytes(raw)
        packed.unlink()


@pytest.mark.parametrize("compression", ["zstd", "gz", "bz2", "br:1", "snappy"])
def test_an_index_without_uncompressed_sizes(tmp_path, compression):
    write_with_mosaic(tmp_path, compression, LARGE, size_limit="200kb", hashes=["sha1"])
    whole, info = index_of(tmp_path)["shards"], mdsio.dataset_info(tmp_path)
    options = {"local": tmp_path, "shuffle": True, "shuffle_window": "1mb"}
    order = ids(StreamingDataset(**options))
    drop_raw_sizes(tmp_path)
    before = contents(tmp_path)
    assert ids(StreamingDataset(**options)) == order
    assert mdsio.dataset_info(tmp_path)["raw_bytes"] == info["raw_bytes"]
    assert mdsio.verify(tmp_path)["ok"]
    assert reader_from_json(tmp_path, None, index_of(tmp_path)["shards"][0])[1] == LARGE[1]
    assert contents(tmp_path) == before
    write_ids(tmp_path, [200], mode="append")
    assert index_of(tmp_path)["shards"][: len(whole) - 1] == whole[:-1]
    assert mosaic_ids(tmp_path) == [*ALL, 200]


def test_a_zstd_frame_without_its_size_is_counted(tmp_path):
    import pyarrow as pa

    write_with_mosaic(tmp_path, size_limit=None)
    file = tmp_path / "shard.00000.mds.zstd"
    raw = decompress("zstd", file.read_bytes())
    with pa.output_stream(file, compression="zstd") as stream:
        stream.write(raw)
    assert file.read_bytes()[4] >> 5 == 0  # The flags that announce a size.
    index = index_of(tmp_path)
    index["shards"][0]["zip_data"]["bytes"] = file.stat().st_size
    (tmp_path / "index.json").write_text(json.dumps(index))
    drop_raw_sizes(tmp_path)
    assert ids(StreamingDataset(local=tmp_path)) == ALL


def test_remote_sizes_cost_a_header_each_until_they_are_stored(s3, set_env, proxied, tmp_path):
    write_with_mosaic(tmp_path / "data")
    shards = index_of(tmp_path / "data")["shards"]
    drop_raw_sizes(tmp_path / "data")
    for name, data in contents(tmp_path / "data").items():
        key = f"{s3.url.split('/', 3)[3]}/{name}"
        s3_client(s3).put_object(Bucket=BUCKET, Key=key, Body=data)
    place, proxy = proxied(s3)
    options = {"remote": place.url, "storage_options": place.options}
    with pytest.warns(UserWarning, match=f"lacks the uncompressed size of {len(shards)} shards"):
        dataset = StreamingDataset(**options)
    assert proxy.requests <= 1 + len(shards) + 2  # Two shards without hashes give the lineage.
    assert ids(dataset) == ALL
    with pytest.warns(UserWarning), pytest.raises(errors.InvalidArgument, match="cache_limit is"):
        StreamingDataset(**options, cache_limit=1000)
    set_env(s3.env)
    mds("compact", s3.url, "--compression", "zstd")
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        assert ids(StreamingDataset(**options)) == ALL


@pytest.mark.parametrize(
    ("size", "message"),
    [
        (None, "the shard is missing"),
        (3, "gives a possible uncompressed size"),
        (1000, "decompresses to more than 1000 bytes"),
        (2**32 - 1, "which they cannot"),
    ],
)
def test_a_file_that_gives_no_size_or_a_false_one(tmp_path, size, message):
    write_with_mosaic(tmp_path, "gz")
    drop_raw_sizes(tmp_path)
    file = tmp_path / "shard.00001.mds.gz"
    if size is None:
        file.unlink()
    elif size == 1000:  # A second member's size hides the first one's.
        file.write_bytes(file.read_bytes() + compress("gz", bytes(size)))
        index = index_of(tmp_path)
        index["shards"][1]["zip_data"]["bytes"] = file.stat().st_size
        (tmp_path / "index.json").write_text(json.dumps(index))
    else:
        file.write_bytes(file.read_bytes()[:-4] + size.to_bytes(4, "little"))
    with pytest.raises(mdsio.Error, match=rf"shard\.00001\.mds\.gz: .*{message}"):
        list(StreamingDataset(local=tmp_path))
    (bad,) = mdsio.verify(tmp_path)["bad"]
    assert message in str(bad)


@pytest.mark.parametrize("hashes", [[], ["sha1"]])
@pytest.mark.parametrize("way", ["local", "remote", "both", "no sizes", "merged"])
def test_a_folder_with_only_decompressed_shards(tmp_path, way, hashes):
    folder = tmp_path / "root/part"
    write_with_mosaic(folder, samples=LARGE, size_limit="1.4mb", hashes=hashes)
    leave_only_decompressed(folder)
    options = {"remote" if way in ("remote", "both") else "local": folder}
    if way == "both":
        options["local"] = tmp_path / "cache"
    elif way == "no sizes":
        drop_raw_sizes(folder)
    elif way == "merged":
        mdsio.merge_index(folder.parent)
        options["local"] = folder.parent
    before = contents(folder)
    assert list(StreamingDataset(**options)) == LARGE
    assert sorted(ids(StreamingDataset(**options, shuffle=True, shuffle_window="2mb"))) == ALL
    assert mdsio.verify(folder)["ok"]
    assert contents(folder) == before


@pytest.fixture
def copy(tmp_path):
    """What Mosaic leaves in `local` after an epoch of the split "train"."""
    write_with_mosaic(tmp_path / "remote/train", hashes=["sha1"])
    shutil.copytree(tmp_path / "remote", tmp_path / "local")
    leave_only_decompressed(tmp_path / "local/train")
    return tmp_path / "local"


def open_with(copy, url):
    return StreamingDataset(remote=url, local=copy, split="train", download_retry=0, batch_size=1)


def test_a_whole_local_copy_stands_in_for_a_remote_that_cannot_be_reached(copy):
    from torch.utils.data import DataLoader

    before = contents(copy)
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        url = f"http://127.0.0.1:{closed.getsockname()[1]}/data"
        with pytest.warns(UserWarning, match=r"index\.json.*Reading the copy in .*local/train"):
            dataset = open_with(copy, url)
        assert sorted(ids(DataLoader(dataset, batch_size=None, num_workers=2))) == ALL
        assert contents(copy) == before

        (copy / "train/shard.00002.mds").write_bytes(b"short")
        with pytest.raises(errors.StoreError, match=r"cannot stand in: .*00002\.mds.*has 5 bytes"):
            open_with(copy, url)
        (copy / "train/shard.00002.mds").unlink()
        with pytest.raises(errors.StoreError, match=r"cannot stand in: .*00002.*is missing"):
            open_with(copy, url)


@pytest.mark.parametrize(
    ("status", "error"),
    [(401, errors.AccessDenied), (403, errors.AccessDenied), (404, errors.NotFound)],
)
def test_a_remote_that_says_no_is_believed(copy, mock, status, error):
    with pytest.raises(error):
        open_with(copy, mock(lambda request: (status, {}, b"")).url)


def test_refresh_returns_to_the_remote_and_never_goes_back(copy, mock, tmp_path):
    def respond(request):
        file = tmp_path / "remote" / request.path[1:]
        if is_down or not file.exists():
            return 503 if is_down else 404, {}, b""
        return send_range(request, file.read_bytes(), {})

    is_down = True
    with pytest.warns(UserWarning, match="503.*Reading the copy"):
        dataset = open_with(copy, mock(respond).url)
    assert ids(dataset) == ALL
    write_ids(tmp_path / "remote/train", [200], mode="append")
    is_down = False
    dataset.refresh()
    assert ids(dataset) == [*ALL, 200]
    is_down = True
    with pytest.raises(errors.StoreError, match="503"):
        dataset.refresh()
