"""Limits on threads, forks at any moment, exits with threads still reading, and other users."""

import os
import shutil
import stat
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from cluster import script, write_blobs
from servers.mock import send_range


@pytest.fixture
def https(mock, certificate, tmp_path):
    """The URL of 600 samples, whose server makes every request begin with a handshake."""
    write_blobs(tmp_path / "data", range(600), hashes=["sha256"], size_limit="300kb")
    pem = certificate("127.0.0.1")

    def respond(request):
        file, headers = tmp_path / request.path[1:], {"Connection": "close", "ETag": '"1"'}
        return (
            send_range(request, file.read_bytes(), headers)
            if file.exists()
            else (404, headers, b"")
        )

    return mock(respond, pem).url + "/data", {
        "SSL_CERT_FILE": str(pem),
        "REQUESTS_CA_BUNDLE": str(pem),
    }


def test_with_any_number_of_threads_work_is_done_or_raises(imitation, http, tmp_path):
    program = """
import os, shutil, time
url, folder = sys.argv[1:]

def read(way, **place):
    shutil.rmtree(os.environ["MDSIO_CACHE"], ignore_errors=True)
    dataset = mdsio.StreamingDataset(shuffle=True, batch_size=8, **place)
    assert ids_of(way(dataset)) == list(range(600))

def rewrite():
    write(folder + "/new", range(600), compression="zstd", exist_ok=True)
    assert mdsio.verify(folder + "/new")["samples"] == 600

rows = lambda dataset: (row for batch in dataset.batches() for row in batch)
jobs = [
    lambda: read(iter, remote=url),
    lambda: read(rows, remote=url),
    lambda: read(lambda dataset: dataset[:], remote=url),
    lambda: read(rows, local=folder + "/data"),
    rewrite,
]
for job in jobs:
    outcomes = []
    for spare in [*range(10), 40]:
        if (child := os.fork()) == 0:
            os.environ["THREADS"] = str(1 + spare)
            try:
                job()
            except mdsio.errors.Error as error:
                assert "cannot start a thread" in str(error), error
                os._exit(3)
            os._exit(0)
        outcomes.append(os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]))
    assert set(outcomes) == {0, 3} and outcomes[0] == 3 and outcomes[-1] == 0, outcomes
"""
    write_blobs(http.folder, range(600), compression="zstd")
    shutil.copytree(http.folder, tmp_path / "data")
    script(program, http.url, tmp_path, env=imitation | {"MDSIO_THREADS": "8"})


def test_forks_during_https_reads_never_hang(https):
    program = """
import os, random, signal, threading, time
url, forks = sys.argv[1], int(sys.argv[2])
dataset = mdsio.StreamingDataset(remote=url, batch_size=8)
errors, rounds = [], []

def read():
    try:
        while True:
            assert mdsio.verify(url)["ok"]
            rounds.append(1)
    except BaseException as error:
        errors.append(error)

threading.Thread(target=read, daemon=True).start()
while not rounds and not errors:
    time.sleep(0.01)
pauses = random.Random(1)
for number in range(forks):
    time.sleep(pauses.random() / 100)
    if (child := os.fork()) == 0:
        signal.alarm(30)
        fresh = mdsio.StreamingDataset(remote=url, batch_size=8)
        os._exit(any(data[number % 600]["x"] != blob(number % 600) for data in (dataset, fresh)))
    assert os.waitpid(child, 0)[1] == 0, f"fork {number}"
assert rounds and not errors
"""
    url, env = https
    script(program, url, os.environ.get("MDSIO_FORKS", 40), env=env, timeout=280)


@pytest.mark.parametrize("work", ["samples", "batches", "random", "images", "writes", "verify"])
def test_a_program_ends_while_a_daemon_thread_is_at_work(work, https, tmp_path):
    program = """
import itertools, ssl, threading, time
url, work, folder = sys.argv[1:]

def reads(way):
    return lambda: way(mdsio.StreamingDataset(remote=url, local=folder, shuffle=True, batch_size=8))

def images():
    from PIL import Image
    with mdsio.MDSWriter(out=folder, columns={"x": "png"}, exist_ok=True) as writer:
        for _ in range(3):
            writer.write({"x": Image.effect_noise((200, 200), 50)})
            yield
    yield from mdsio.StreamingDataset(local=folder, batch_size=1)

source = {
    "samples": reads(iter),
    "batches": reads(lambda dataset: dataset.batches()),
    "random": reads(lambda dataset: (dataset[i * 7 % 600] for i in range(600))),
    "images": images,
    "writes": lambda: [
        write(folder, range(300), compression="zstd", exist_ok=True, progress_bar=True)
    ],
    "verify": lambda: [mdsio.verify(url)],
}[work]
has_begun = threading.Event()

def feed():
    while True:
        for _ in source():
            has_begun.set()

threading.Thread(target=feed, daemon=True).start()
assert has_begun.wait(60)
"""
    url, env = https
    with ThreadPoolExecutor(2) as pool:
        list(pool.map(lambda i: script(program, url, work, tmp_path / str(i), env=env), range(4)))


READ_AS = """
import os, warnings
url, cache, user = sys.argv[1], sys.argv[2], int(sys.argv[3])

def read(**options):
    dataset = mdsio.StreamingDataset(remote=url, batch_size=8, **options)
    assert ids_of(dataset) == list(range(600))
    return dataset.counters()["bytes_fetched"]

read()  # Imports all that it needs, which another user may not be able to.
os.environ["MDSIO_CACHE"] = cache + "/fallback"
os.setgroups([54320])
os.setgid(user)
os.setuid(user)
os.umask(0o077)
print(read(local=cache + "/base", cache_limit=sys.argv[4]) > 1 << 20)
"""


@pytest.fixture
def as_user(http):
    """Reads as a user of the group 54320, and returns whether that downloaded, and its warnings."""
    if os.geteuid() != 0:
        pytest.skip("only root can be other users")
    write_blobs(http.folder, range(600))
    with tempfile.TemporaryDirectory() as name:
        os.chmod(name, 0o1777)

        def read(user, limit="100mb"):
            done = script(READ_AS, http.url, name, user, limit)
            return done.stdout == "True\n", done.stderr

        read.base = Path(name, "base")
        yield read


def test_each_user_gets_a_private_cache_in_a_folder_that_anybody_may_write(as_user):
    as_user.base.mkdir()
    as_user.base.chmod(0o1777)
    for user in (54321, 54322):
        assert [as_user(user), as_user(user)] == [(True, ""), (False, "")]
    found = {
        path.stat().st_uid: stat.S_IMODE(path.stat().st_mode) for path in as_user.base.iterdir()
    }
    assert found == {54321: 0o700, 54322: 0o700}


def test_a_group_shares_a_cache_where_the_folder_says_so(as_user):
    as_user.base.mkdir()
    os.chown(as_user.base, 0, 54320)
    as_user.base.chmod(0o2775)
    assert [as_user(54321), as_user(54322)] == [(True, ""), (False, "")]
    for piece in list(as_user.base.glob("*/??/*.raw"))[::2]:
        piece.unlink()
    assert as_user(54322, "5mb") == (True, "")  # It evicts the other user's pieces.
    assert sum(path.stat().st_size for path in as_user.base.rglob("*.raw")) <= 5 << 20


def test_a_user_who_finds_the_folder_taken_gets_another(as_user):
    assert as_user(54321) == (True, "")
    has_downloaded, warnings = as_user(54322)
    assert has_downloaded and "base belongs to another user" in warnings
    assert not as_user(54322)[0]
