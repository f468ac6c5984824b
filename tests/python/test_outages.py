"""Stores that go away for a while."""

import os
import pickle
import threading
import time

import pytest
import torch

import mdsio
from cluster import write_blobs
from mdsio.errors import StoreError
from servers.mock import send_range


@pytest.fixture
def store(mock, tmp_path):
    """A web server that answers 503 until the time `back_at`."""
    write_blobs(tmp_path / "data", range(100))

    def respond(request):
        if time.monotonic() < server.back_at:
            return 503, {}, b""
        return send_range(request, (tmp_path / request.path[1:]).read_bytes(), {"ETag": '"1"'})

    server = mock(respond)
    server.back_at = 0
    return server


def open_from(store, storage=None, **options):
    stream = mdsio.Stream(remote=store.url + "/data", storage_options=storage, **options)
    return mdsio.StreamingDataset(streams=[stream], batch_size=10)


@pytest.mark.timeout(400)
def test_by_default_a_reader_that_has_begun_outlasts_an_outage(store):
    """With Mosaic's defaults spelt out, as many programs have them. The soak's outage is longer."""
    seconds = int(os.environ.get("MDSIO_OUTAGE", 5))
    dataset = open_from(store, download_retry=2, download_timeout=60)
    store.back_at = time.monotonic() + seconds
    with pytest.warns(match=r"data/shard.*HTTP 503. Trying again until .* 300 s") as caught:
        assert len(list(dataset)) == 100
    assert len(caught) <= 1 + seconds // 50


@pytest.mark.parametrize("fault", ["503", "drop", "stall"])
def test_every_kind_of_outage_is_outlasted_up_to_its_limit(http, proxied, fault):
    write_blobs(http.folder, range(600))
    place, proxy = proxied(http)
    storage = {"retries": 1, "timeout": 0.3, "outage_timeout": 2}
    stream = mdsio.Stream(remote=place.url, storage_options=storage)
    dataset = mdsio.StreamingDataset(streams=[stream], batch_size=10)
    proxy.configure(faults={fault: 1})
    recovery = threading.Timer(1, proxy.configure)
    recovery.start()
    assert dataset[0]["id"] == 0
    recovery.join()
    proxy.configure(faults={fault: 1})
    start = time.monotonic()
    with pytest.raises(StoreError, match=r"shard\.\d+\.mds.*cannot read"):
        list(dataset)
    assert time.monotonic() - start >= 2


def test_a_lower_limit_on_retries_keeps_its_meaning(store):
    dataset = open_from(store, download_retry=1)
    store.back_at = time.monotonic() + 100
    with pytest.raises(StoreError, match=r"HTTP 503 \(after 2 attempts"):
        dataset[0]


def test_a_store_that_has_never_answered_is_not_waited_for(store):
    url = store.url
    store.shutdown()
    store.server_close()
    with pytest.raises(StoreError, match="after 5 attempts"):
        mdsio.StreamingDataset(remote=url + "/data", batch_size=10)


def test_a_worker_that_opens_its_own_copy_waits_for_the_store(store):
    copy = pickle.loads(pickle.dumps(open_from(store)))

    class Opener(torch.utils.data.IterableDataset):
        def __iter__(self):
            with pytest.warns(match="index.json.*Trying again until"):
                yield copy[0]["id"]

    respond = store.respond

    def refuse_once(request):
        store.respond = respond
        return 503, {"Retry-After": "5"}, b""

    store.respond = refuse_once
    assert list(torch.utils.data.DataLoader(Opener(), batch_size=None, num_workers=1)) == [0]
