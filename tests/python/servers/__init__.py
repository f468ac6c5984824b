"""Object stores, a fault proxy and a counting server on 127.0.0.1, for tests and benchmarks.

with minio(folder) as service, FaultProxy(service.endpoint, delay=0.02) as proxy:
    place = service.place().through(proxy)
    mdsio.StreamingDataset(streams=[mdsio.Stream(remote=place.url, storage_options=place.options)])

`servers.fixtures` offers the same to pytest.
"""

from .counting import CountingServer, counts_at
from .proxy import Exchange, FaultProxy
from .services import NotInstalled, Place, Service, azurite, fake_gcs, minio, nginx

__all__ = [
    "CountingServer",
    "Exchange",
    "FaultProxy",
    "NotInstalled",
    "Place",
    "Service",
    "azurite",
    "counts_at",
    "fake_gcs",
    "minio",
    "nginx",
]
