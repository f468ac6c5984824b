"""Runs tests/cpp/store/conformance_test.cpp on each kind of server."""

import os
import re

from helpers import BIN, run
from servers import Place
from servers.stand_ins import GcsXml


def conform(place, tests, count):
    env = {**os.environ, **place.env, "MDSIO_TEST_URL": place.url}
    if place.folder:
        env["MDSIO_TEST_FOLDER"] = str(place.folder)
    # GoogleTest reports on standard output, and `run` shows standard error.
    command = ["sh", "-c", 'exec "$@" >&2', "sh", BIN / "store_test", f"--gtest_filter={tests}"]
    assert re.search(rf"PASSED +\] {count} tests", run(command, env=env).stderr)


def test_a_bucket(bucket):
    conform(bucket, "Conformance*", 24)


def test_gcs_with_an_hmac_key(mock):
    service = GcsXml()
    server = mock(service)
    env = {
        "STORAGE_EMULATOR_HOST": server.url,
        "GCS_KEY": service.KEY,
        "GCS_SECRET": service.SECRET,
    }
    conform(Place("gcs", "gs://bucket/folder", env=env), "Conformance*", 24)


def test_a_web_server(http):
    conform(http, "ConformanceRead*", 14)


def test_the_hub(hub):
    conform(hub.place, "ConformanceRead*:ConformanceList*", 17)


def test_reading_through_faults(bucket, proxied):
    faults = {"drop": 0.08, "cut": 0.15, "503": 0.04, "429": 0.04, "redirect": 0.05}
    place, proxy = proxied(bucket, faults=faults, match="^(GET|HEAD)", seed=1)
    conform(place, "ConformanceRead*", 14)
    assert {exchange.fault for exchange in proxy.exchanges()} == {None, *faults}
