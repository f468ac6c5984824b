"""An HTTP proxy that delays, counts and spoils exchanges. It runs in a process of its own."""

import json
import subprocess
import sys
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any


@dataclass(frozen=True)
class Exchange:
    method: str
    target: str  # The path and query, as sent.
    headers: dict[str, str]  # Of the request, with names in lower case.
    connection: int
    fault: str | None
    status: int
    uploaded: int  # Bytes of the bodies.
    downloaded: int


class FaultProxy:
    """Stands at `url` in front of `upstream`. Keywords are those of `configure`."""

    def __init__(self, upstream: str, **settings: Any) -> None:
        self._process = subprocess.Popen(
            [sys.executable, "-I", str(Path(__file__).with_name("proxy_process.py")), upstream],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
        )
        self.url: str = self._ask("url")
        self.configure(**settings)

    def configure(
        self,
        *,
        delay: float = 0,
        faults: dict[str, float] | None = None,
        script: Sequence[str | None] = (),
        match: str = "",
        seed: int = 0,
    ) -> None:
        """Replaces all settings.

        Every request waits `delay` seconds. Those whose "METHOD target" holds the regular
        expression `match` get the faults in `script`, one each, and after that each of `faults`
        at its rate. The faults are:

        drop           the server acts, but the connection closes instead of a reply
        cut            the connection closes halfway through the reply's body
        stall          no reply comes
        stall_body     the reply stops halfway through its body
        ignore_range   the server does not see the Range header
        redirect       307 to the same address
        error_200      200 with an S3 error in the body
        503, 429, ...  that status, without asking the server
        """
        self._ask(
            "configure", delay=delay, faults=faults or {}, script=script, match=match, seed=seed
        )

    def exchanges(self) -> list[Exchange]:
        """All since the start or the last `reset`, in order of arrival."""
        return [Exchange(**fields) for fields in self._ask("exchanges")]

    @property
    def requests(self) -> int:
        return len(self.exchanges())

    @property
    def downloaded(self) -> int:
        return sum(exchange.downloaded for exchange in self.exchanges())

    def reset(self) -> None:
        self._ask("reset")

    def close(self) -> None:
        self._process.kill()
        self._process.communicate()

    def __enter__(self) -> "FaultProxy":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _ask(self, command: str, **arguments: Any) -> Any:
        assert self._process.stdin and self._process.stdout
        print(json.dumps([command, arguments]), file=self._process.stdin, flush=True)
        return json.loads(self._process.stdout.readline())
