"""Where the real services differ from their emulators. A Mock in front adds each difference."""

import base64
import gzip
import hashlib
import random
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import pytest

import mdsio
from helpers import row, write_ids
from mdsio.errors import CorruptData, StoreError
from servers.clients import s3_client, unfinished_uploads
from servers.mock import forward, send_range
from servers.services import BUCKET
from servers.stand_ins import GcsXml

LARGE = random.Random(1).randbytes(11 << 20)


@pytest.fixture
def behind(mock):
    """`behind(place, respond)` is `place` behind `respond(request, ask_server)`."""

    def start(place, respond):
        server = mock(lambda request: respond(request, lambda: forward(request, place.endpoint)))
        return place.through(server), server

    return start


def append(place, ids, **options):
    write_ids(place.url, ids, mode="append", storage_options=place.options | options)


def dataset(url, options=None):
    return mdsio.StreamingDataset(streams=[mdsio.Stream(remote=url, storage_options=options)])


def ids(place):
    return [sample["id"] for sample in dataset(place.url, place.options)]


def write_large(place, blob=LARGE):
    options = {"storage_options": place.options | {"part_size": "5mb"}, "retry": 0}
    with mdsio.MDSWriter(out=place.url, columns={"blob": "bytes"}, **options) as writer:
        writer.write({"blob": blob})


def s3_error(status, code, message=""):
    return status, {}, f"<Error><Code>{code}</Code><Message>{message}</Message></Error>"


class TestGoogle:
    @pytest.fixture(params=["anonymous", "token", "hmac"])
    def api(self, request, gcs, mock):
        if request.param == "hmac":
            url = mock(GcsXml()).url
            options = {"endpoint_url": url, "key": GcsXml.KEY, "secret": GcsXml.SECRET}
            return replace(gcs, options=options, endpoint=url)
        if request.param == "token":
            return replace(gcs, options={"endpoint_url": gcs.endpoint, "token": "t"})
        return gcs

    def test_no_cache_serves_an_old_index(self, api, behind):
        cache = {}

        # It ignores "no-store", as for an index that another tool has written.
        def caching(request, ask_server):
            is_download = request.query.get("alt") == "media" or "/storage/v1/" not in request.path
            if (
                request.method not in ("GET", "HEAD")
                or not is_download
                or "prefix" in request.query
            ):
                return ask_server()
            key = request.method, request.target, request.headers.get("range")
            if key not in cache or cache[key][0] >= 300:
                cache[key] = ask_server()
            return cache[key]

        place, _ = behind(api, caching)
        for end in (3, 6, 9):
            append(place, range(end - 3, end))
            assert ids(place) == list(range(end))

    def test_only_the_index_is_stored_uncached(self, api, behind):
        place, server = behind(api, lambda _, ask_server: ask_server())
        append(place, range(3))
        append(place, range(3))
        uploads = [each for each in server.requests if each.body and "tmp" not in each.target]
        assert len(uploads) == 4
        for each in uploads:
            uncached = each.headers.get("cache-control") == "no-store"
            uncached |= b'"cacheControl":"no-store"' in each.body
            assert uncached == ("index.json" in each.target)

    def test_racing_appenders_outlast_the_limit_on_writes(self, gcs, behind):
        last_write = 0

        def limited(request, ask_server):
            nonlocal last_write
            if request.method != "POST" or "index.json" not in request.target:
                return ask_server()
            if time.monotonic() < last_write + 0.04:
                return 429, {}, {"error": {"message": "too many mutations of the object"}}
            reply = ask_server()
            if reply[0] == 200:
                last_write = time.monotonic()
            return reply

        append(gcs, [0])
        place, _ = behind(gcs, limited)

        # The store's interval and the retries are both cut, so that the retries run out as often.
        def add(i):
            options = place.options | {"retries": 1}
            write_ids(place.url, [i], mode="append", tail="new", storage_options=options)

        with ThreadPoolExecutor(48) as pool:
            list(pool.map(add, range(1, 49)))
        assert sorted(ids(gcs)) == list(range(49))

    def test_a_lasting_429_is_an_error(self, gcs, behind):
        def limited(request, ask_server):
            is_commit = request.method == "POST" and "index.json" in request.target
            return (429, {}, "") if is_commit else ask_server()

        with pytest.raises(StoreError, match=r"index\.json: cannot write: HTTP 429"):
            append(behind(gcs, limited)[0], [0], retries=0)


class TestS3:
    def test_a_server_that_matches_only_bare_etags(self, s3, behind):
        def ceph(request, ask_server):
            is_quoted = request.headers.get("if-match", "").startswith('"')
            return s3_error(412, "PreconditionFailed") if is_quoted else ask_server()

        place, server = behind(s3, ceph)
        with ThreadPoolExecutor(4) as pool:
            list(pool.map(lambda i: append(place, [i]), range(8)))
        assert sorted(ids(s3)) == list(range(8))
        commits = [each for each in server.requests if each.body and "index.json" in each.path]
        assert all(each.headers.keys() & {"if-match", "if-none-match"} for each in commits)

    @pytest.mark.parametrize("manner", ["ignores", "rejects"])
    def test_a_server_without_conditions_on_parts(self, s3, behind, manner):
        client = s3_client(s3)

        def old_ceph(request, ask_server):
            if "uploadId" in request.query and "if-none-match" in request.headers:
                if manner == "rejects":
                    return s3_error(501, "NotImplemented")
                client.delete_object(Bucket=BUCKET, Key=request.path.split("/", 2)[2])
            return ask_server()

        place, server = behind(s3, old_ceph)
        write_large(place)
        (upload,) = [each for each in server.requests if each.body and each.path.endswith(".mds")]
        assert (upload.query, upload.headers["if-none-match"]) == ({}, "*")
        assert dataset(s3.url, s3.options)[0]["blob"] == LARGE
        listed = client.list_objects_v2(Bucket=BUCKET, Prefix=s3.url.split("/", 3)[3])
        assert not any("mdsio-tmp" in each["Key"] for each in listed["Contents"])
        assert unfinished_uploads(s3) == []

    def test_object_lock_gets_its_checksums(self, s3, behind):
        def locked(request, ask_server):
            digest = base64.b64encode(hashlib.md5(request.body).digest()).decode()
            if request.method == "PUT" and request.headers.get("content-md5") != digest:
                return s3_error(400, "InvalidRequest", "Object Lock needs a Content-MD5 header")
            return ask_server()

        place, server = behind(s3, locked)
        write_large(place)
        assert dataset(s3.url, s3.options)[0]["blob"] == LARGE
        puts = [each for each in server.requests if each.method == "PUT"]
        assert sum("content-md5" not in each.headers for each in puts) == 1

    @pytest.mark.parametrize(
        ("target", "reply", "uploads"),
        [
            ("shard.00000.mds?uploadId", s3_error(200, "ConditionalRequestConflict"), 2),
            ("shard.00000.mds?uploadId", (200, {}, '<?xml version="1.0"?>\n \n'), 1),
            ("index.json", s3_error(200, "ConditionalRequestConflict"), 1),
        ],
    )
    def test_a_failure_inside_a_200(self, s3, behind, target, reply, uploads):
        replies = [reply]

        def failing(request, ask_server):
            return (
                replies.pop()
                if replies and request.body and target in request.target
                else ask_server()
            )

        place, server = behind(s3, failing)
        write_large(place)
        assert replies == []
        assert sum("shard.00000.mds?uploads" in each.target for each in server.requests) == uploads
        assert dataset(s3.url, s3.options)[0]["blob"] == LARGE
        assert unfinished_uploads(s3) == []


class TestContentEncoding:
    IDS = range(30_000)

    def serve(self, mock, folder, encode=gzip.compress, coding="gzip", spoil=lambda reply: reply):
        """As a bucket serves files that were uploaded encoded: ranges count the encoded bytes."""
        files = {f"/{path.name}": encode(path.read_bytes()) for path in folder.iterdir()}

        def respond(request):
            if request.path not in files:
                return 404, {}, ""
            headers = {"Content-Encoding": coding, "ETag": '"1"'}
            return spoil(send_range(request, files[request.path], headers))

        return mock(respond).url

    @pytest.mark.parametrize(
        "options", [{}, {"compression": "zstd"}, {"hashes": []}], ids=["raw", "zstd", "no hash"]
    )
    def test_is_undone(self, mock, tmp_path, options):
        write_ids(tmp_path, self.IDS, size_limit="1500kb", **options)
        url = self.serve(mock, tmp_path, lambda data: gzip.compress(data, 1))
        data = dataset(url)
        assert [data[i] for i in (29_999, 0, 15_000)] == [row(29_999), row(0), row(15_000)]
        assert mdsio.verify(url)["ok"]

    def test_a_cut_reply_is_resumed(self, mock, tmp_path):
        write_ids(tmp_path, range(300), size_limit="1mb")
        cuts = iter([True, False] * 100)

        def cut(reply):
            status, headers, body = reply
            if status != 200 or not next(cuts):
                return reply
            ends_early = {"content-length": str(len(body)), "Connection": "close"}
            return status, headers | ends_early, body[: len(body) // 2]

        assert list(dataset(self.serve(mock, tmp_path, spoil=cut))) == [*map(row, range(300))]

    def test_may_only_describe_the_file(self, mock, tmp_path):
        write_ids(tmp_path, range(50), compression="gz")
        encode = lambda data: gzip.compress(data) if data.startswith(b"{") else data  # noqa: E731
        assert dataset(self.serve(mock, tmp_path, encode))[49] == row(49)

    def test_faults_are_named(self, mock, tmp_path):
        write_ids(tmp_path, range(5))
        assert dataset(self.serve(mock, tmp_path, bytes, "aws-chunked"))[4] == row(4)
        with pytest.raises(StoreError, match=r'index\.json: .*Content-Encoding "deflate" is not'):
            dataset(self.serve(mock, tmp_path, coding="deflate"))
        with pytest.raises(CorruptData, match=r"index\.json: .*Content-Encoding.*cut short"):
            dataset(self.serve(mock, tmp_path, lambda data: gzip.compress(data)[:-9]))

    def test_google_decodes_it_but_tells_the_stored_size(self, gcs, tmp_path):
        from google.auth.credentials import AnonymousCredentials
        from google.cloud.storage import Client

        write_ids(tmp_path, range(100), hashes=[])
        client = Client(
            "test", AnonymousCredentials(), client_options={"api_endpoint": gcs.endpoint}
        )
        for path in tmp_path.iterdir():
            blob = client.bucket(BUCKET).blob(f"{gcs.url.split('/', 3)[3]}/{path.name}")
            blob.content_encoding = "gzip"
            blob.upload_from_string(gzip.compress(path.read_bytes()))
        assert ids(gcs) == list(range(100))
        append(gcs, [100])
        assert ids(gcs) == list(range(101))
