"""A loopback server whose replies come from a function, for what no emulator offers."""

import contextlib
import http.client
import json
import re
import ssl
import threading
from collections.abc import Callable
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import Any
from urllib.parse import parse_qsl, unquote

#: The status, the headers and the body. A body that is neither bytes nor text is sent as JSON.
Reply = tuple[int, dict[str, str], Any]


@dataclass(frozen=True)
class Request:
    method: str
    target: str
    headers: dict[str, str]  # With names in lower case.
    body: bytes

    @property
    def path(self) -> str:
        return unquote(self.target.partition("?")[0])

    @property
    def query(self) -> dict[str, str]:
        return dict(parse_qsl(self.target.partition("?")[2], keep_blank_values=True))

    @property
    def form(self) -> dict[str, str]:
        return dict(parse_qsl(self.body.decode()))


def send_range(request: Request, data: bytes, headers: dict[str, str]) -> Reply:
    """The reply to a GET of `data`."""
    wanted = re.fullmatch(r"bytes=(\d+)-(\d*)", request.headers.get("range", ""))
    if not wanted:
        return 200, headers, data
    first, last = int(wanted[1]), min(int(wanted[2] or len(data)), len(data) - 1)
    if first >= len(data):
        return 416, {}, b""
    covered = {"Content-Range": f"bytes {first}-{last}/{len(data)}"}
    return 206, headers | covered, data[first : last + 1]


def forward(request: Request, endpoint: str) -> Reply:
    """The reply of the server at `endpoint`, for a Mock that changes only some of its ways."""
    headers = {name: value for name, value in request.headers.items() if name != "expect"}
    with contextlib.closing(http.client.HTTPConnection(endpoint.removeprefix("http://"))) as server:
        server.request(request.method, request.target, request.body, headers)
        reply = server.getresponse()
        hidden = {"connection", "transfer-encoding"}
        if request.method != "HEAD":
            hidden.add("content-length")
        headers = {name.lower(): value for name, value in reply.getheaders()}
        return reply.status, {name: headers[name] for name in headers.keys() - hidden}, reply.read()


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True
    server: "Mock"

    def handle(self) -> None:
        with contextlib.suppress(OSError):
            super().handle()

    def answer(self) -> None:
        headers = {name.lower(): value for name, value in self.headers.items()}
        length = int(headers.get("content-length", 0))
        request = Request(self.command, self.path, headers, self.rfile.read(length))
        if len(request.body) < length:
            raise ConnectionError
        with self.server.lock:
            self.server.requests.append(request)
            status, headers, body = self.server.respond(request)
        if not isinstance(body, bytes):
            body = (body if isinstance(body, str) else json.dumps(body)).encode()
        self.send_response_only(status)
        for name, value in {"content-length": str(len(body)), **headers}.items():
            self.send_header(name, value)
        self.end_headers()
        if self.command != "HEAD":
            self.wfile.write(body)

    do_GET = do_HEAD = do_PUT = do_POST = do_DELETE = answer


class Mock(ThreadingHTTPServer):
    """Answers one request at a time. `pem` holds a key and a certificate, for HTTPS."""

    request_queue_size = 64

    def __init__(
        self, respond: Callable[[Request], Reply], pem: Path | None = None, port: int = 0
    ) -> None:
        super().__init__(("127.0.0.1", port), _Handler)
        self.respond = respond
        self.requests: list[Request] = []
        self.lock = threading.Lock()
        self.url = f"{'https' if pem else 'http'}://127.0.0.1:{self.server_port}"
        if pem:
            context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
            context.load_cert_chain(pem)
            self.socket = context.wrap_socket(self.socket, server_side=True)
        threading.Thread(target=self.serve_forever, args=[0.01], daemon=True).start()

    def __exit__(self, *_: object) -> None:
        self.shutdown()
        self.server_close()
