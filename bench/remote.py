"""A cold epoch, and the first batch, from MinIO behind 20 ms of added delay."""

import sys
from collections.abc import Iterator
from importlib import import_module
from pathlib import Path
from typing import Any

from harness import LIBRARIES, Harness, print_table, seconds

DELAY = 0.02
COPIES_IN_2_GB = 8


def _upload(folder: Path, place: Any) -> None:
    client = import_module("servers.clients").s3_client(place)
    bucket, _, prefix = place.url.removeprefix("s3://").partition("/")
    for file in folder.iterdir():
        client.upload_file(str(file), bucket, f"{prefix}/{file.name}")


def run(harness: Harness) -> None:
    sys.path.append(str(Path(__file__).parents[1] / "tests/python"))
    servers = import_module("servers")
    (harness.folder / "minio").mkdir()
    with (
        servers.minio(harness.folder / "minio") as server,
        servers.FaultProxy(server.endpoint, delay=DELAY) as proxy,
    ):

        def measure(library: str, job: str, writer: str, copies: int) -> float:
            place = server.place()
            delayed = place.through(proxy)
            environment = {**delayed.env, "AWS_ENDPOINT_URL": delayed.options["endpoint_url"]}
            _upload(harness.dataset(writer, "text", copies=copies), place)
            return harness.measure(
                library, job, "text", dataset=place.url, copies=copies, environment=environment
            ).seconds

        def rows() -> Iterator[list[object]]:
            ours, *peers = (measure(library, "read", library, 1) for library in LIBRARIES)
            yield ["cold epoch", *map(seconds, [ours, *peers]), f"{min(peers) / ours:.1f}×", "3×"]
            ours, mosaic = (
                measure(name, "first", "mdsio", COPIES_IN_2_GB) for name in LIBRARIES[:2]
            )
            yield ["first batch", seconds(ours), seconds(mosaic), "", f"{mosaic / ours:.1f}×", "5×"]

        header = ["Text from MinIO", *LIBRARIES, "Ratio", "Target"]
        print_table("Seconds, with 20 ms added to each request", header, rows())
