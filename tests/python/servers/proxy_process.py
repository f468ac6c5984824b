"""The process behind FaultProxy: takes commands on standard input, and ends with it."""

import contextlib
import http.client
import itertools
import json
import random
import re
import select
import sys
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any

HOP_HEADERS = {"connection", "keep-alive", "transfer-encoding", "expect"}
BLOCK = 1 << 20
ERROR_CODES = {503: "SlowDown", 409: "ConditionalRequestConflict", 403: "AccessDenied"}


class Proxy(ThreadingHTTPServer):
    request_queue_size = 256

    def __init__(self, upstream: str) -> None:
        super().__init__(("127.0.0.1", 0), Handler)
        self.upstream = upstream.removeprefix("http://")
        self.lock = threading.Lock()
        self.connections = itertools.count()
        self.log: list[dict[str, Any]] = []

    def url(self) -> str:
        return f"http://127.0.0.1:{self.server_port}"

    def configure(
        self, delay: float, faults: dict[str, float], script: list[str], match: str, seed: int
    ) -> None:
        self.delay, self.faults, self.script, self.match = delay, faults, script, match
        self.random = random.Random(seed)

    def exchanges(self) -> list[dict[str, Any]]:
        return list(self.log)

    def reset(self) -> None:
        self.log = []

    def choose_fault(self, request: str) -> str | None:
        with self.lock:
            if not re.search(self.match, request):
                return None
            if self.script:
                return self.script.pop(0)
            draw = self.random.random()
            for fault, rate in self.faults.items():
                if (draw := draw - rate) < 0:
                    return fault
            return None


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True
    server: Proxy

    def handle(self) -> None:
        self.number = next(self.server.connections)
        self.upstream = http.client.HTTPConnection(self.server.upstream)
        with (
            contextlib.closing(self.upstream),
            contextlib.suppress(OSError, http.client.HTTPException),
        ):
            super().handle()

    def exchange(self) -> None:
        length = int(self.headers.get("content-length", 0))
        body = self.rfile.read(length)
        if len(body) < length:
            raise ConnectionError
        fault = self.server.choose_fault(f"{self.command} {self.path}")
        self.record: dict[str, Any] = {
            "method": self.command,
            "target": self.path,
            "headers": {name.lower(): value for name, value in self.headers.items()},
            "connection": self.number,
            "fault": fault,
            "status": 0,
            "uploaded": length,
            "downloaded": 0,
        }
        self.server.log.append(self.record)
        time.sleep(self.server.delay)
        if fault == "stall":
            self.stall()
        elif fault == "redirect":
            self.answer(307, "TemporaryRedirect", ("Location", self.path))
        elif fault == "error_200":
            self.answer(200, "InternalError")
        elif fault and fault.isdigit():
            self.answer(int(fault), ERROR_CODES.get(int(fault), "InjectedFault"))
        else:
            self.relay(self.forward(body, fault), fault)

    do_GET = do_HEAD = do_PUT = do_POST = do_DELETE = exchange

    def stall(self) -> None:
        self.rfile.read()  # Until the client gives up.
        raise ConnectionError

    def start_reply(self, status: int, headers: list[tuple[str, str]]) -> None:
        self.record["status"] = status
        self.send_response_only(status)
        for name, value in headers:
            self.send_header(name, value)
        self.end_headers()

    def answer(self, status: int, code: str, *headers: tuple[str, str]) -> None:
        body = f"<Error><Code>{code}</Code><Message>From the proxy</Message></Error>".encode()
        self.start_reply(status, [*headers, ("Content-Length", str(len(body)))])
        if self.command != "HEAD":
            self.wfile.write(body)

    def forward(self, body: bytes, fault: str | None) -> http.client.HTTPResponse:
        upstream = self.upstream
        if upstream.sock and select.select([upstream.sock], [], [], 0)[0]:
            upstream.close()  # The server has hung up on the idle connection.
        hidden = HOP_HEADERS | ({"range"} if fault == "ignore_range" else set())
        # The Host header passes unchanged, because it is signed.
        upstream.putrequest(self.command, self.path, skip_host=True, skip_accept_encoding=True)
        for name, value in self.headers.items():
            if name.lower() not in hidden:
                upstream.putheader(name, value)
        with contextlib.suppress(BrokenPipeError, ConnectionResetError):  # It may refuse early.
            upstream.endheaders(body)
        return upstream.getresponse()

    def relay(self, reply: http.client.HTTPResponse, fault: str | None) -> None:
        headers = [pair for pair in reply.getheaders() if pair[0].lower() not in HOP_HEADERS]
        whole = reply.read() if reply.length is None else None
        size = len(whole) if whole is not None else reply.length or 0
        if whole is not None:
            headers.append(("Content-Length", str(size)))
        if fault == "drop" or (fault == "cut" and size == 0):
            raise ConnectionError
        self.start_reply(reply.status, headers)
        left = size // 2 if fault in ("cut", "stall_body") else size
        while left:
            block = whole[:left] if whole else reply.read(min(left, BLOCK))
            if not block:
                raise ConnectionError
            left -= len(block)
            self.record["downloaded"] += len(block)
            self.wfile.write(block)
        if fault == "stall_body":
            self.stall()
        if fault == "cut":
            raise ConnectionError
        reply.read()  # Frees the connection for the next request.


def main() -> None:
    proxy = Proxy(sys.argv[1])
    threading.Thread(target=proxy.serve_forever, daemon=True).start()
    for line in sys.stdin:
        command, arguments = json.loads(line)
        print(json.dumps(getattr(proxy, command)(**arguments)), flush=True)


if __name__ == "__main__":
    main()
