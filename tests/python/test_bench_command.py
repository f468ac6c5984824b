"""mds bench. Its counts are checked, and no time."""

import json
import os
import signal
import subprocess
import time

import pytest

from helpers import BIN, contents, mds, write_ids


def test_a_remote_dataset_is_read_cold_and_then_from_a_cache_that_is_removed(s3, tmp_path):
    write_ids(s3.url, range(500), compression="zstd", storage_options=s3.options)
    env = {**os.environ, **s3.env, "TMPDIR": str(tmp_path)}
    report = json.loads(mds("bench", s3.url, "--json", env=env).stdout)
    stored = json.loads(mds("info", s3.url, "--json", env=env).stdout)["bytes"]
    first, second = report["first_pass"], report["second_pass"]
    assert (first["samples"], first["bytes_fetched"]) == (500, stored)
    assert (second["samples"], second["bytes_fetched"]) == (500, 0)
    assert report["store_bytes_per_second"] > 0 < report["decompression_bytes_per_second"]
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGHUP])
def test_a_signal_ends_it_and_leaves_no_cache(s3, proxied, tmp_path, number):
    write_ids(s3.url, range(500), storage_options=s3.options)
    place, _ = proxied(s3, faults={"stall": 1}, match=r"00001\.mds")
    env = {**os.environ, **place.env, "TMPDIR": str(tmp_path)}
    with subprocess.Popen(
        ["env", "--default-signal", BIN / "mds", "bench", s3.url], env=env
    ) as run:
        while not list(tmp_path.iterdir()):
            assert run.poll() is None
            time.sleep(0.01)
        run.send_signal(number)
        assert run.wait(timeout=15) == -number
    assert not list(tmp_path.iterdir())


def test_a_local_dataset_is_left_as_it_is(tmp_path):
    write_ids(tmp_path, range(500))
    before = contents(tmp_path)
    output = mds("bench", tmp_path, "--seconds", 0, "--batch-size", 7, "--no-shuffle").stdout
    assert "(7 samples in " in output
    assert "not compressed" in output
    assert contents(tmp_path) == before


def test_a_time_that_only_fills_the_window_gets_a_warning(tmp_path):
    write_ids(tmp_path, range(5000), compression="zstd", size_limit="1mb")
    assert "Raise --seconds" in mds("bench", tmp_path, "--seconds", 0).stderr
    assert mds("bench", tmp_path).stderr == ""


def test_an_empty_dataset_is_refused(tmp_path):
    write_ids(tmp_path, [])
    assert "the dataset is empty" in mds("bench", tmp_path, status=1).stderr
