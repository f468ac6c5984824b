"""Real and imitated file systems, and small programs that run on them."""

import os
import subprocess
import sys
import time
from contextlib import ExitStack, contextmanager
from pathlib import Path

import pytest

import mdsio
from helpers import other_machine, run

# Most of these programs have no use for torch, which is slow to import.
WITHOUT_TORCH = "import sys; sys.modules['torch'] = None\n"

BLOBS = """
import mdsio

def blob(i):
    return i.to_bytes(4, "little") * 2500

def write(out, ids, **options):
    options = {"columns": {"id": "int", "x": "bytes"}, "size_limit": "2mb"} | options
    with mdsio.MDSWriter(out=out, **options) as writer:
        for i in ids:
            writer.write({"id": i, "x": blob(i)})

def ids_of(samples):
    ids = []
    for sample in samples:
        assert sample["x"] == blob(sample["id"])
        ids.append(sample["id"])
    return sorted(ids)
"""


def write_blobs(out, ids, **options):
    """Samples of 10 kB, as the programs' `write` makes them."""
    options = {"columns": {"id": "int", "x": "bytes"}, "size_limit": "2mb"} | options
    with mdsio.MDSWriter(out=out, **options) as writer:
        for i in ids:
            writer.write({"id": i, "x": i.to_bytes(4, "little") * 2500})


def command(program, *args):
    return [sys.executable, "-u", "-c", WITHOUT_TORCH + BLOBS + program, *map(str, args)]


def script(program, *args, env=None, **options):
    return run(command(program, *args), env=os.environ | (env or {}), **options)


@contextmanager
def running(program, *args, env=None):
    pipes = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.PIPE)
    env = os.environ | (env or {})
    with subprocess.Popen(command(program, *args), env=env, text=True, **pipes) as process:
        try:
            yield process
        finally:
            process.kill()


@pytest.fixture(scope="module")
def imitation(tmp_path_factory):
    """The environment in which other_machine.c is at work."""
    return {"LD_PRELOAD": str(other_machine(tmp_path_factory.mktemp("imitation")))}


@contextmanager
def fuse(daemon, folder, env):
    """Runs a file system that stays in the foreground, with `folder` as its last argument."""
    if not os.access("/dev/fuse", os.R_OK | os.W_OK):
        pytest.skip("this machine has no FUSE")
    folder.mkdir()
    process = subprocess.Popen([*daemon, folder], env=os.environ | env, stderr=subprocess.PIPE)
    try:
        while not os.path.ismount(folder):
            if process.poll() is not None:
                message = process.stderr.read()
                assert b"not permitted" in message or b"denied" in message, message
                pytest.skip("this machine allows no mounts")
            time.sleep(0.01)
        yield folder
    finally:
        subprocess.run(["fusermount3", "-quz", folder], check=False)
        process.kill()
        process.communicate()


@pytest.fixture(scope="module")
def mount_program(tmp_path_factory):
    program = tmp_path_factory.mktemp("mount") / "mount"
    flags = run(["pkg-config", "--cflags", "--libs", "fuse3"]).stdout.split()
    run(["gcc", "-o", program, Path(__file__).with_name("mount.c"), *flags])
    return program


@pytest.fixture
def mount(mount_program, tmp_path):
    """`mount(name, lacks)` shows the folder "behind" as `name`. mount.c says what it can lack."""
    (tmp_path / "behind").mkdir()
    with ExitStack() as stack:

        def start(name, lacks=""):
            env = {"BEHIND": str(tmp_path / "behind"), "LACKS": lacks}
            return stack.enter_context(fuse([mount_program, "-f"], tmp_path / name, env))

        yield start
