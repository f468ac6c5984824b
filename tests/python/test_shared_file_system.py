"""Appends from several hosts, whose kernel locks do not reach each other."""

import fcntl
import os
import signal
import subprocess
import sys

import pytest

from helpers import BIN, mosaic_ids, other_machine, run, write_ids

APPEND = """
import sys
from helpers import write_ids
for i in range(int(sys.argv[2]), int(sys.argv[3])):
    write_ids(sys.argv[1], [i], mode="append")
"""


@pytest.fixture(scope="module")
def host(tmp_path_factory):
    """Starts a process on the named host, which appends the ids of a range one by one."""
    library = other_machine(tmp_path_factory.mktemp("shim"))

    def start(name, folder, first, end, **variables):
        env = os.environ | {"LD_PRELOAD": str(library), "HOST_NAME": name} | variables
        command = [sys.executable, "-c", APPEND, str(folder), str(first), str(end)]
        return subprocess.Popen(command, env=env, stderr=subprocess.PIPE, text=True)

    return start


@pytest.fixture
def folder(tmp_path):
    write_ids(tmp_path / "data", [0])
    return tmp_path / "data"


def succeeds(process):
    """Returns its warnings."""
    errors = process.communicate(timeout=120)[1]
    assert process.returncode == 0, errors
    return errors


def hidden(folder):
    return [path.name for path in folder.glob(".*")]


def test_three_hosts_lose_no_commit(host, folder):
    writers = [host(f"host-{i}", folder, 1 + 100 * i, 101 + 100 * i) for i in range(3)]
    for writer in writers:
        succeeds(writer)
    assert sorted(mosaic_ids(folder)) == list(range(301))
    assert hidden(folder) == []


@pytest.mark.parametrize("successor", ["same", "other"])
def test_a_writer_killed_in_its_commit_blocks_nobody(host, folder, successor):
    assert host("same", folder, 1, 2, SIGNAL_IN_COMMIT=str(int(signal.SIGKILL))).wait() == -9
    assert hidden(folder) == [".index.json.lock"]
    assert ("waiting for" in succeeds(host(successor, folder, 2, 3))) == (successor == "other")
    assert mosaic_ids(folder) == [0, 2]
    assert hidden(folder) == []


@pytest.mark.parametrize("lock", [".index.json.lock", ".0123456789abcdef.mdsio-tmp"])
def test_gc_removes_what_a_killed_holder_or_waiter_left(folder, lock):
    before = sorted(os.listdir(folder))
    (folder / lock).mkdir()
    (folder / lock / ".host@1.0123456789ab.mdsio-tmp").touch()
    run([BIN / "mds", "gc", folder, "--older-than", "0s"])
    assert sorted(os.listdir(folder)) == before


def test_a_writer_stopped_in_its_commit_does_not_undo_later_ones(host, folder):
    stopped = host("a", folder, 1, 2, SIGNAL_IN_COMMIT=str(int(signal.SIGSTOP)))
    try:
        assert os.WIFSTOPPED(os.waitpid(stopped.pid, os.WUNTRACED)[1])
        warnings = succeeds(host("b", folder, 2, 4))
        assert f"waiting for the commit of process {stopped.pid} on a." in warnings
    finally:
        stopped.send_signal(signal.SIGCONT)
    succeeds(stopped)
    assert mosaic_ids(folder) == [0, 2, 3, 1]


def test_a_mounted_bucket_needs_a_single_writer(host, folder):
    before = sorted(folder.iterdir())
    message = host("a", folder, 1, 2, BUCKET_MOUNT="1").communicate()[1]
    assert f"{folder}: this file system has no atomic rename" in message
    assert "single_writer=true" in message
    assert sorted(folder.iterdir()) == before
    succeeds(host("a", folder, 1, 2, BUCKET_MOUNT="1", MDSIO_SINGLE_WRITER="true"))
    assert mosaic_ids(folder) == [0, 1]


def test_an_append_under_a_lock_on_its_own_folder(folder, tmp_path):
    (tmp_path / "new.jsonl").write_text('{"id": 1, "text": "new"}\n')
    run(["flock", folder, BIN / "mds", "append", folder, tmp_path / "new.jsonl"])
    assert mosaic_ids(folder) == [0, 1]


@pytest.mark.parametrize("has_written", [False, True])
def test_a_stopped_writer_of_the_first_release_cannot_undo_a_commit(folder, has_written):
    """That release takes the flock, compares, writes a fixed temporary name and renames it."""
    index, temporary = folder / "index.json", folder / ".index.json.mdsio-tmp"
    stale = index.read_bytes()
    held = os.open(folder, os.O_RDONLY)
    fcntl.flock(held, fcntl.LOCK_EX)
    if has_written:
        temporary.write_bytes(stale)
    write_ids(folder, [1], mode="append")
    with pytest.raises(IsADirectoryError):
        temporary.write_bytes(stale)
    with pytest.raises(NotADirectoryError):
        temporary.rename(index)
    os.close(held)
    write_ids(folder, [2], mode="append")
    assert mosaic_ids(folder) == [0, 1, 2]
    assert not temporary.exists()
