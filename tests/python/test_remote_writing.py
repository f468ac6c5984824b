"""Writing, appending and merging on each store, with and without faults."""

import random
import signal
import subprocess
import sys
import time

import pytest

import mdsio
from helpers import (
    COLUMNS,
    contents,
    mds,
    mds_merge_index,
    mosaic_ids,
    mosaic_read,
    row,
    shard_counts,
    write_ids,
)
from mdsio.errors import AccessDenied, AlreadyExists, NotFound, StoreError
from servers.clients import download, s3_client, unfinished_uploads
from servers.services import BUCKET

MIB = 1 << 20


def append(place, ids, **options):
    options = {"mode": "append", "storage_options": place.options, **options}
    write_ids(place.url, ids, **options)


def write_blob(place, blob, **options):
    options = {"columns": {"blob": "bytes"}, "storage_options": place.options, **options}
    with mdsio.MDSWriter(out=place.url, **options) as writer:
        writer.write({"blob": blob})


def append_mebibytes(place, ids, **options):
    options |= {"columns": COLUMNS, "compression": "zstd", "size_limit": 64 * MIB, "mode": "append"}
    with mdsio.MDSWriter(out=place.url, storage_options=place.options, **options) as writer:
        for i in ids:
            writer.write({"id": i, "text": chr(97 + i % 26) * MIB})


@pytest.mark.parametrize(
    ("tail", "counts"), [("fill", [63, 63, 63, 11]), ("new", [63, 37, 63, 37])]
)
def test_a_hundred_and_a_hundred_more(place, tmp_path, tail, counts):
    append_mebibytes(place, range(100))
    append_mebibytes(place, range(100, 200), tail=tail)
    assert shard_counts(download(place, tmp_path)) == counts


def test_mosaic_reads_an_appended_dataset_from_s3(s3, set_env, tmp_path):
    append_mebibytes(s3, range(100))
    append_mebibytes(s3, range(100, 200))
    set_env(s3.env)
    from streaming import Stream
    from streaming.base.world import World

    stream = Stream(remote=s3.url, local=str(tmp_path / "cache"), validate_hash="xxh3_64")
    stream.apply_default(
        {"split": "", "download_retry": 1, "download_timeout": 60, "keep_zip": False}
    )
    seen = 0
    for shard in stream.get_shards(World(1, 1, 1, 0), allow_unsafe_types=False):
        stream.prepare_shard(shard)
        for i in range(len(shard)):
            assert shard[i] == {"id": seen, "text": chr(97 + seen % 26) * MIB}
            seen += 1
    assert seen == 200


def test_a_second_writer_needs_a_mode(bucket, tmp_path):
    append(bucket, range(50))
    before = contents(download(bucket, tmp_path))
    with pytest.raises(AlreadyExists, match=bucket.url):
        append(bucket, range(5), mode=None)
    assert contents(download(bucket, tmp_path)) == before


def test_overwrite_leaves_only_the_new_dataset(bucket, tmp_path):
    append(bucket, range(200))
    append(bucket, range(3), mode="overwrite")
    folder = download(bucket, tmp_path)
    assert mosaic_ids(folder) == [0, 1, 2]
    assert len(contents(folder)) == 2


def test_merge_under_odd_names(bucket, tmp_path):
    root = bucket / "a b+c%20é"
    for number in (10, 2):
        append(root / f"year=2025/part {number}", range(number * 100, number * 100 + 50))
    mdsio.merge_index(root.url, storage_options=root.options)
    append(root / "year=2025/part 1", range(100, 150))
    mdsio.merge_index(root.url, storage_options=root.options)
    ids = [*range(200, 250), *range(1000, 1050), *range(100, 150)]
    assert mosaic_ids(download(root, tmp_path)) == ids


def test_merge_copies_a_local_part(bucket, tmp_path):
    write_ids(tmp_path / "part", range(60))
    mdsio.merge_index([tmp_path / "part"], bucket.url, copy=True, storage_options=bucket.options)
    assert mosaic_ids(download(bucket, tmp_path)) == list(range(60))


@pytest.mark.parametrize("keep_local", [False, True])
def test_a_local_folder_beside_the_remote(bucket, tmp_path, keep_local):
    local = tmp_path / "local"
    write_ids((local, bucket.url), range(90), keep_local=keep_local, storage_options=bucket.options)
    remote = download(bucket, tmp_path)
    assert mosaic_ids(remote) == list(range(90))
    assert contents(local) == (contents(remote) if keep_local else {})


def test_the_commands(bucket, set_env, tmp_path):
    set_env(bucket.env)
    for part in "ab":
        mds("append", f"{bucket.url}/{part}", "-", input='{"id": 1}\n{"id": 2}\n')
    mds_merge_index(bucket.url)
    mds("verify", bucket.url)
    assert bucket.url in mds("info", bucket.url).stdout
    assert mds("cat", bucket.url).stdout.replace(" ", "").split() == ['{"id":1}', '{"id":2}'] * 2


def test_a_large_shard_goes_in_parts(bucket, proxied, tmp_path):
    script = {
        "s3": ["503", "drop", "error_200", None, None, None, "error_200", "drop"],
        "azure": ["503", "drop", "error_200", None, None, None, "drop"],
        "gcs": [None, "503", None, "drop"],
    }[bucket.kind]
    place, proxy = proxied(bucket, script=script, match=r"^P.*shard.*(uploadId|comp=)|resumable")
    blob = random.Random(1).randbytes(20 * MIB)
    write_blob(place, blob)
    assert [each.fault for each in proxy.exchanges() if each.fault] == [*filter(None, script)]
    assert MIB < max(each.uploaded for each in proxy.exchanges()) <= 16 * MIB
    assert mosaic_read(download(bucket, tmp_path)) == [{"blob": blob}]


def test_a_failed_upload_in_parts_is_aborted(s3, proxied, tmp_path):
    place, _ = proxied(s3, faults={"403": 1}, match="partNumber=2")
    with pytest.raises(AccessDenied, match=r"shard\.00000\.mds: cannot write: HTTP 403"):
        write_blob(place, bytes(20 * MIB))
    assert unfinished_uploads(s3) == []
    assert contents(download(s3, tmp_path)) == {}


def test_a_clash_at_completion_starts_the_upload_again(s3, proxied):
    place, proxy = proxied(s3, script=["409"], match="^POST .*shard.*uploadId")
    write_blob(place, bytes(17 * MIB), retry=0)
    posts = [each for each in proxy.exchanges() if each.method == "POST"]
    assert [each.status for each in posts if "shard" in each.target] == [200, 409, 200, 200]
    assert unfinished_uploads(s3) == []


APPENDER = """
import sys
from helpers import write_ids
first = int(sys.argv[2])
for start in range(first, first + 60, 12):
    write_ids(sys.argv[1], range(start, start + 12), mode="append", size_limit=1000)
"""


def test_six_writers_through_faults(bucket, proxied, set_env, tmp_path):
    place, proxy = proxied(bucket, faults={"drop": 0.2, "503": 0.05, "cut": 0.05}, seed=7)
    set_env(place.env)
    command = [sys.executable, "-c", APPENDER, place.url]
    writers = [subprocess.Popen([*command, str(number * 60)]) for number in range(6)]
    assert [writer.wait() for writer in writers] == [0] * 6
    folder = download(bucket, tmp_path)
    assert sorted(mosaic_ids(folder)) == list(range(360))
    assert [name for name in contents(folder) if not name.startswith("shard.")] == ["index.json"]
    commits = [each for each in proxy.exchanges() if each.uploaded and "index.json" in each.target]
    assert any(each.fault == "drop" for each in commits)


def test_one_upload_fails_for_good(bucket, proxied, tmp_path):
    append(bucket, range(10))
    before = (download(bucket, tmp_path) / "index.json").read_bytes()
    place, _ = proxied(bucket, faults={"500": 1}, match=r"^P.*shard\.00001")
    with pytest.raises(StoreError, match=r"shard\.00001.*HTTP 500"):
        append(place, range(200), storage_options={**place.options, "retries": 1}, retry=0)
    assert (download(bucket, tmp_path) / "index.json").read_bytes() == before


def test_a_missing_tail_is_named(s3):
    append(s3, range(3), mode="create")
    key = s3.url.split("/", 3)[3] + "/shard.00000.mds"
    s3_client(s3).delete_object(Bucket=BUCKET, Key=key)
    with pytest.raises(NotFound, match=key):
        append(s3, range(3))


def test_a_stalled_server_raises_within_the_timeout(bucket, proxied):
    place, _ = proxied(bucket, faults={"stall": 1}, match=r"index\.json")
    start = time.monotonic()
    with pytest.raises(StoreError, match=rf"{place.url}/index\.json: .*no progress .* for 1 s"):
        append(place, range(3), storage_options={**place.options, "timeout": 1})
    assert time.monotonic() - start < 10


def test_ctrl_c_ends_a_stalled_upload_and_aborts_it(s3, proxied, set_env):
    place, proxy = proxied(s3, faults={"stall": 1}, match="shard.*partNumber")
    set_env(place.env)
    program = f"""
import mdsio
with mdsio.MDSWriter(out={place.url!r}, columns={{"blob": "bytes"}}) as writer:
    writer.write({{"blob": bytes(17 << 20)}})
"""
    with subprocess.Popen([sys.executable, "-c", program], stderr=subprocess.PIPE) as writer:
        while writer.poll() is None and not any(each.fault for each in proxy.exchanges()):
            time.sleep(0.02)
        assert len(unfinished_uploads(s3)) == 1
        writer.send_signal(signal.SIGINT)
        assert b"KeyboardInterrupt" in writer.communicate(timeout=15)[1]
    assert unfinished_uploads(s3) == []


def test_a_refused_key_is_not_shown(s3, azure):
    wrong = "d3Jvbmctc2VjcmV0"
    for place, setting in [(s3, "secret_access_key"), (azure, "account_key")]:
        with pytest.raises(AccessDenied, match=f"{place.url}.*HTTP 403.*storage_options") as caught:
            append(place, range(3), storage_options={**place.options, setting: wrong})
        assert wrong not in str(caught.value)


def test_a_missing_bucket_is_named(bucket):
    url = bucket.url.replace(BUCKET, "no-such-bucket")
    with pytest.raises(NotFound, match=url):
        write_ids(url, range(3), storage_options=bucket.options)


@pytest.fixture(params=["ignores", "rejects"])
def lax_s3(request, mock):
    """An S3 look-alike without conditional writes."""
    objects = {}

    def respond(call):
        if call.method == "PUT":
            if request.param == "rejects" and call.headers.keys() & {"if-match", "if-none-match"}:
                return 501, {}, "<Error><Code>NotImplemented</Code></Error>"
            objects[call.path] = call.body
        if "list-type" in call.query:
            return 200, {}, "<ListBucketResult/>"
        if call.path not in objects:
            return 404, {}, ""
        data = objects.pop(call.path) if call.method == "DELETE" else objects[call.path]
        return 200, {"ETag": f'"{hash(data)}"'}, data if call.method in ("GET", "HEAD") else ""

    return {"endpoint_url": mock(respond).url, "anonymous": True}, objects


def test_a_store_without_conditions_needs_a_single_writer(lax_s3):
    options, objects = lax_s3
    write_ids("s3://b/d", range(3), storage_options=options)
    with pytest.raises(StoreError, match=r"does not honour conditional writes.*single_writer"):
        write_ids("s3://b/d", range(3), storage_options=options, mode="append")
    # A second creator could overwrite a shard with Mosaic's name, and then remove it.
    assert len(objects) == 2 and "/b/d/shard.00000.mds" not in objects
    write_ids("s3://b/d", [7], storage_options={**options, "single_writer": True}, mode="append")
    assert any(row(7)["text"].encode() in data for data in objects.values())
    assert b'"samples": 4' in objects["/b/d/index.json"]


def test_an_endpoint_is_probed_once(s3, proxied):
    place, proxy = proxied(s3)
    append(place, range(3))
    proxy.reset()
    append(place / "other", range(3))
    assert not any("mdsio-tmp" in each.target for each in proxy.exchanges())
