"""A web server that counts what it sends, at little cost. It runs in a process of its own."""

import json
import subprocess
import sys
from contextlib import closing
from dataclasses import dataclass
from http.client import HTTPConnection
from pathlib import Path


@dataclass(frozen=True)
class Counts:
    """Since the server's start. Bytes are those of bodies, as far as the socket took them."""

    requests: int  # For all but the index, refused ones included.
    bytes: int
    index_requests: int
    index_bytes: int
    cpu_seconds: float  # The server's own.


def counts_at(url: str) -> Counts:
    """Of the server that `url` leads to. Any process may ask."""
    with closing(HTTPConnection(url.split("/")[2])) as connection:
        connection.request("GET", "/.counts")
        return Counts(**json.load(connection.getresponse()))


class CountingServer:
    """Serves `folder` at `url`, with the file NAME also as "copy0-NAME", "copy1-NAME" and so on.

    Each reply waits `delay` seconds, and each connection carries at most `rate` bytes a second.
    """

    def __init__(self, folder: Path, *, delay: float = 0, rate: float | None = None) -> None:
        program = Path(__file__).with_name("counting_process.py")
        self._process = subprocess.Popen(
            [sys.executable, "-I", program, folder, str(delay), str(rate or 0)],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
        )
        assert self._process.stdout
        self.url: str = self._process.stdout.readline().strip()

    def counts(self) -> Counts:
        return counts_at(self.url)

    def close(self) -> None:
        self._process.kill()
        self._process.communicate()

    def __enter__(self) -> "CountingServer":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()
