"""The process behind CountingServer: counting_process.py FOLDER DELAY RATE.

It prints its address, and serves until its standard input closes. It shares the cores with what is
being measured, so it parses the least that it can and leaves the bodies to sendfile(). Each
connection has a thread, which holds the GIL only between system calls.
"""

import contextlib
import email.utils
import json
import os
import re
import resource
import socket
import sys
import threading
import time

SLICE = 2 << 20  # A body is counted and paced so many bytes at a time.
COPY = re.compile(rb"copy\d+-")
RANGE = re.compile(rb"\r\nrange: *bytes=(\d*)-(\d*)\r\n", re.IGNORECASE)


def send_head(peer: socket.socket, status: str, length: int, fields: str = "", more: int = 0):
    peer.sendall(f"HTTP/1.1 {status}\r\nContent-Length: {length}\r\n{fields}\r\n".encode(), more)


def wanted(request: bytes, size: int) -> tuple[int, int] | None:
    """The start and end of the request's range, if it has one."""
    found = RANGE.search(request)
    if not found or not any(found.groups()):
        return None
    first, last = found.groups()
    if not first:
        return max(size - int(last), 0), size
    return int(first), min(int(last) + 1, size) if last else size


class Server:
    def __init__(self, folder: bytes, delay: float, rate: float) -> None:
        self._folder, self._delay, self._rate = folder, delay, rate
        self._counts = dict.fromkeys(("requests", "bytes", "index_requests", "index_bytes"), 0)
        self._lock = threading.Lock()

    def accept(self, listener: socket.socket) -> None:
        while True:
            threading.Thread(target=self._serve, args=listener.accept()[:1], daemon=True).start()

    def _serve(self, peer: socket.socket) -> None:
        with peer, contextlib.suppress(ConnectionError):
            peer.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            pending = b""
            while received := peer.recv(8192):
                *requests, pending = (pending + received).split(b"\r\n\r\n")
                for request in requests:
                    self._answer(peer, request + b"\r\n")

    def _count(self, name: str, amount: int) -> None:
        with self._lock:
            self._counts[name] += amount

    def _answer(self, peer: socket.socket, request: bytes) -> None:
        method, target, _ = request.split(b" ", 2)
        path = COPY.sub(b"", target.partition(b"?")[0])
        if path == b"/.counts":
            body = json.dumps(self._counts | {"cpu_seconds": time.process_time()}).encode()
            send_head(peer, "200 OK", len(body))
            peer.sendall(body)
            return
        kind = "index_" if path.endswith(b".json") else ""
        self._count(f"{kind}requests", 1)
        if self._delay:
            time.sleep(self._delay)
        if method not in (b"GET", b"HEAD"):
            send_head(peer, "405 Method Not Allowed", 0, "Connection: close\r\n")
            raise ConnectionAbortedError  # Its body would be taken for the next request.
        if b"/../" in path or not os.path.isfile(self._folder + path):
            send_head(peer, "404 Not Found", 0)
            return
        file = os.open(self._folder + path, os.O_RDONLY)
        try:
            self._send_file(peer, request, file, f"{kind}bytes")
        finally:
            os.close(file)

    def _send_file(self, peer: socket.socket, request: bytes, file: int, counter: str) -> None:
        stat = os.fstat(file)
        span = wanted(request, stat.st_size)
        start, end = span or (0, stat.st_size)
        fields = (
            f'Accept-Ranges: bytes\r\nETag: "{stat.st_mtime_ns:x}-{stat.st_size:x}"\r\n'
            f"Last-Modified: {email.utils.formatdate(stat.st_mtime, usegmt=True)}\r\n"
        )
        if span and start >= end:
            fields += f"Content-Range: bytes */{stat.st_size}\r\n"
            send_head(peer, "416 Range Not Satisfiable", 0, fields)
            return
        if span:
            fields += f"Content-Range: bytes {start}-{end - 1}/{stat.st_size}\r\n"
        has_body = request.startswith(b"GET") and start < end
        status = "206 Partial Content" if span else "200 OK"
        send_head(peer, status, end - start, fields, socket.MSG_MORE if has_body else 0)

        due = time.monotonic()
        while has_body and start < end:
            size = min(SLICE, end - start)
            if self._rate:
                # A client that stalls earns no credit to catch up with.
                now = time.monotonic()
                due = max(due + size / self._rate, now)
                time.sleep(due - now)
            # Counted first, so that a client never has bytes which the counts lack.
            self._count(counter, size)
            sent = 0
            try:
                sent = os.sendfile(peer.fileno(), file, start, size)
            finally:
                self._count(counter, sent - size)
            if not sent:
                raise ConnectionAbortedError  # The file has shrunk.
            start += sent


def main() -> None:
    most_files = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    resource.setrlimit(resource.RLIMIT_NOFILE, (most_files, most_files))
    server = Server(os.fsencode(sys.argv[1]), float(sys.argv[2]), float(sys.argv[3]))
    listener = socket.create_server(("127.0.0.1", 0), backlog=4096)
    # Where BBR is the default, it more than doubles the CPU time of sending on loopback.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_CONGESTION, b"reno")
    threading.Thread(target=server.accept, args=[listener], daemon=True).start()
    print(f"http://127.0.0.1:{listener.getsockname()[1]}", flush=True)
    sys.stdin.read()


if __name__ == "__main__":
    main()
