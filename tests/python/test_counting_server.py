"""The server and the nominal datasets that downloads are counted with."""

from collections import Counter
from contextlib import closing
from http.client import HTTPConnection

import pytest

import mdsio
from servers import CountingServer, nominal


def test_one_connection_gets_ranges_of_a_file_under_any_copys_name(tmp_path):
    (tmp_path / "a.mds").write_bytes(b"0123456789")
    (tmp_path / "index.json").write_bytes(b"{}")
    with (
        CountingServer(tmp_path) as server,
        closing(HTTPConnection(server.url.removeprefix("http://"))) as connection,
    ):

        def ask(path, span=None, method="GET"):
            connection.request(method, path, headers={"Range": f"bytes={span}"} if span else {})
            reply = connection.getresponse()
            return reply.status, reply.read()

        assert ask("/copy7-a.mds") == (200, b"0123456789")
        assert ask("/copy7-a.mds", method="HEAD") == (200, b"")
        assert ask("/copy8-a.mds", "2-4") == (206, b"234")
        assert ask("/a.mds", "8-99") == ask("/a.mds", "8-") == ask("/a.mds", "-2") == (206, b"89")
        assert ask("/a.mds", "10-") == (416, b"")
        assert ask("/copy7-a.mds.sums") == (404, b"")
        assert ask("/index.json") == (200, b"{}")
        counts = server.counts()
    assert (counts.requests, counts.bytes) == (8, 19)
    assert (counts.index_requests, counts.index_bytes) == (1, 2)


@pytest.mark.parametrize("rows", [nominal.TOKENS, nominal.BLOBS], ids=["tokens", "blobs"])
def test_each_copy_of_a_shard_is_downloaded(tmp_path, monkeypatch, rows):
    monkeypatch.setenv("MDSIO_CACHE", str(tmp_path / "cache"))
    real = nominal.write_real(tmp_path / "real", rows, shard_bytes=1 << 19)
    data = nominal.repeat(real, tmp_path / "large", 2_800_000)
    assert len(data.files) == 3 * nominal.REAL_SHARDS
    with CountingServer(tmp_path) as server:
        ids = Counter(row["id"] for row in mdsio.StreamingDataset(remote=f"{server.url}/large"))
        assert data.stored_bytes <= server.counts().bytes < 1.1 * data.stored_bytes
    assert ids == dict.fromkeys(range(data.samples // 3), 3)
