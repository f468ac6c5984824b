"""A small JSON record that a process shares with its DataLoader workers.

It lives in a file without a name, which the workers inherit, and is guarded by a lock that ends
with its holder. So nothing is left behind, however a process ends.
"""

import fcntl
import itertools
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

_SLOT_BYTES = 1 << 28  # Only what is written takes room.
_LENGTH_BYTES = 4


def _nameless_file() -> int:
    try:
        return os.memfd_create("mdsio")
    except (AttributeError, OSError):
        with tempfile.TemporaryFile() as file:
            return os.dup(file.fileno())


class _File:
    """Has a slot for each record of a process, so that any number of them take one descriptor."""

    def __init__(self, descriptor: int) -> None:
        self.descriptor = descriptor
        self.slots = itertools.count(0, _SLOT_BYTES)
        weakref.finalize(self, os.close, descriptor).atexit = False

    def __reduce__(self) -> tuple[Any, ...]:
        return _attach, (reduction.DupFd(self.descriptor),)


def _attach(duplicate: Any) -> _File:
    return _File(duplicate.detach())


_files: "weakref.WeakValueDictionary[int, _File]" = weakref.WeakValueDictionary()  # By process.


def is_launching() -> bool:
    """Whether this thread is pickling the arguments of a new process."""
    return context.get_spawning_popen() is not None


class Record:
    """Only DataLoader workers share it. Any other child process gets a private copy."""

    def __init__(self, value: dict[str, Any]) -> None:
        self._value = value  # Once there is a file, only a copy of what it last held.
        self._slot: tuple[_File, int] | None = None
        self._owner = os.getpid()
        self._lock = threading.RLock()

    @contextmanager
    def edit(self) -> Iterator[dict[str, Any]]:
        """The record, to read and change while others wait."""
        with self._lock:
            if self._owner != os.getpid() and _torch.worker() is None:
                self._owner, self._slot = os.getpid(), None
            if self._slot is None:
                yield self._value
                return
            file, at = self._slot
            fcntl.lockf(file.descriptor, fcntl.LOCK_EX, 1, at)
            try:
                length = int.from_bytes(os.pread(file.descriptor, _LENGTH_BYTES, at), "little")
                self._value = json.loads(os.pread(file.descriptor, length, at + _LENGTH_BYTES))
                yield self._value
                self._write(file, at)
            finally:
                fcntl.lockf(file.descriptor, fcntl.LOCK_UN, 1, at)

    def share(self) -> None:
        """Moves the record into the file. Must be called before a worker is started."""
        with self.edit():
            if self._slot is None:
                file = _files.get(os.getpid()) or _File(_nameless_file())
                _files[os.getpid()] = file
                slot = file, next(file.slots)
                self._write(*slot)
                self._slot = slot

    def after_fork(self) -> None:
        self._lock = threading.RLock()

    def _write(self, file: _File, at: int) -> None:
        text = json.dumps(self._value).encode()
        data = len(text).to_bytes(_LENGTH_BYTES, "little") + text
        if len(data) > _SLOT_BYTES or os.pwrite(file.descriptor, data, at) != len(data):
            raise OSError("there is no room for the state that a dataset shares with its workers")

    def __getstate__(self) -> tuple[str, Any]:
        with self.edit() as value:
            return json.dumps(value), self._slot if is_launching() else None

    def __setstate__(self, state: tuple[str, Any]) -> None:
        text, slot = state
        Record.__init__(self, json.loads(text))
        if slot is not None:
            self._owner, self._slot = 0, slot
