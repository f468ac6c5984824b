"""A small JSON record that a process shares with its DataLoader workers.

It lives in a file without a name, which the workers inherit, and is guarded by a lock that ends
with its holder. So nothing is left behind, however a process ends.
"""

import fcntl
import json
import os
import tempfile
import threading
import weakref
from collections.abc import Iterator
from contextlib import contextmanager
from multiprocessing import context, reduction
from typing import Any

from . import _torch


def _nameless_file() -> int:
    try:
        return os.memfd_create("mdsio")
    except (AttributeError, OSError):
        with tempfile.TemporaryFile() as file:
            return os.dup(file.fileno())


def is_launching() -> bool:
    """Whether this thread is pickling the arguments of a new process."""
    return context.get_spawning_popen() is not None


class Record:
    """Only DataLoader workers share it. Any other child process gets a private copy."""

    def __init__(self, value: dict[str, Any]) -> None:
        self._value = value  # Once there is a file, only a copy of what it last held.
        self._file: int | None = None
        self._owner = os.getpid()
        self._lock = threading.RLock()

    @contextmanager
    def edit(self) -> Iterator[dict[str, Any]]:
        """The record, to read and change while others wait."""
        with self._lock:
            if self._owner != os.getpid() and _torch.worker() is None:
                self._owner, self._file = os.getpid(), None
            file = self._file
            if file is None:
                yield self._value
                return
            fcntl.lockf(file, fcntl.LOCK_EX)
            try:
                # What follows the record is left over from a longer one.
                text = os.pread(file, os.fstat(file).st_size, 0).decode()
                self._value = json.JSONDecoder().raw_decode(text)[0]
                yield self._value
                self._write(file)
            finally:
                fcntl.lockf(file, fcntl.LOCK_UN)

    def share(self) -> None:
        """Moves the record into its file. Must be called before a worker is started."""
        with self.edit():
            if self._file is None:
                file = self._hold(_nameless_file())
                self._write(file)
                self._file = file

    def after_fork(self) -> None:
        self._lock = threading.RLock()

    def _hold(self, file: int) -> int:
        weakref.finalize(self, os.close, file).atexit = False
        return file

    def _write(self, file: int) -> None:
        data = json.dumps(self._value).encode()
        if os.pwrite(file, data, 0) != len(data):
            raise OSError("there is no room for the state that a dataset shares with its workers")

    def __getstate__(self) -> tuple[str, Any]:
        with self.edit() as value:
            shared = self._file is not None and is_launching()
            return json.dumps(value), reduction.DupFd(self._file or 0) if shared else None

    def __setstate__(self, state: tuple[str, Any]) -> None:
        text, file = state
        Record.__init__(self, json.loads(text))
        if file is not None:
            self._owner, self._file = 0, self._hold(file.detach())
