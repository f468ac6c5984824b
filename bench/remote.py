"""A cold epoch, and the first batch, from MinIO behind 20 ms of added delay."""

from collections.abc import Iterator
from importlib import import_module
from pathlib import Path
from typing import Any

from harness import LIBRARIES, Harness, print_table, ratio, seconds, servers
from trial import Trial

DELAY = 0.02
COPIES_IN_2_GB = 8
ENOUGH_SECONDS = 12.0


def _upload(folder: Path, place: Any) -> None:
    client = import_module("servers.clients").s3_client(place)
    bucket, _, prefix = place.url.removeprefix("s3://").partition("/")
    for file in folder.iterdir():
        client.upload_file(str(file), bucket, f"{prefix}/{file.name}")


def run(harness: Harness) -> None:
    (harness.folder / "minio").mkdir()
    with (
        servers.minio(harness.folder / "minio") as server,
        servers.FaultProxy(server.endpoint, delay=DELAY) as proxy,
    ):

        def trial(library: str, job: str, writer: str, copies: int) -> Trial:
            place = server.place()
            delayed = place.through(proxy)
            environment = {**delayed.env, "AWS_ENDPOINT_URL": delayed.options["endpoint_url"]}
            _upload(harness.dataset(writer, "text", copies=copies), place)
            return harness.trial(
                library, job, "text", dataset=place.url, copies=copies, environment=environment
            )

        def row(label: str, trials: list[Trial]) -> list[object]:
            times = [result.seconds for result in harness.measure(trials, ENOUGH_SECONDS)]
            lead = min(times[1:]) / times[0]
            cells = [*map(seconds, times), *[""] * (len(LIBRARIES) - len(times))]
            return [label, *cells, ratio(lead)]

        def rows() -> Iterator[list[object]]:
            yield row("cold epoch", [trial(name, "read", name, 1) for name in LIBRARIES])
            firsts = [trial(name, "first", "mdsio", COPIES_IN_2_GB) for name in LIBRARIES[:2]]
            yield row("first batch", firsts)

        header = ["Text from MinIO", *LIBRARIES, "Ratio"]
        print_table("Seconds, with 20 ms added to each request", header, rows())
