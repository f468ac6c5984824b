"""Shares a dataset's EpochTracker, versions and counters between a rank and its DataLoader workers.

Workers are copies of the dataset, made anew for each epoch or kept for many, so all of this lives
in a Record that they inherit.
"""

import json
import os
import threading
import weakref
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from . import _core, _ranks, _torch
from ._handle import Handle, checkpoint_of, versions_of
from ._record import Record, is_launching
from .errors import Error

_live: "weakref.WeakValueDictionary[int, Progress]" = weakref.WeakValueDictionary()


class Progress:
    """A pickled dataset holds one, so this class's name and its record's keys must stay."""

    _launch_error: str | None = None

    def __init__(self, handle: Handle) -> None:
        self._handle = handle
        self._record = Record(
            {
                "pins": versions_of(handle.core),
                "agreed": False,  # Whether all ranks have these versions.
                # What the windows shrink to fit. Several ranks have to agree on it first.
                "room": list(handle.core.room()) if handle.core.world()[1] == 1 else None,
                **json.loads(_core.EpochTracker().to_json()),
                "counters": {},  # Of the workers.
            }
        )
        has_size = handle.options["world_size"] or os.environ.get("WORLD_SIZE")
        self._world_is_known = bool(has_size) and handle.core.world()[0] is not None
        self._launches: Counter[int] = Counter()  # Of processes, by thread.
        self._launch = (0, 0)  # In a worker: the thread that started it, and that thread's count.
        self._reset()
        self.core()

    def _reset(self) -> None:
        """Runs in each new copy of the dataset."""
        self._iterations = 0
        self._reported: dict[str, float] = {}
        self._applied: tuple[Any, ...] | None = None
        _live[id(self)] = self

    @contextmanager
    def _edit(self) -> Iterator[_core.EpochTracker]:
        """The tracker, to read and change while the other processes wait."""
        with self._record.edit() as record:
            if _torch.worker() is None:
                self._join_job(record)
            elif self._launch_error:
                raise Error(f"the dataset was not ready for its workers: {self._launch_error}")
            tracker = _core.EpochTracker.from_json(json.dumps(record))
            self._update_handle(record, tracker.followed())
            yield tracker
            record.update(json.loads(tracker.to_json()))

    def _update_handle(self, record: dict[str, Any], followed: _core.EpochState | None) -> None:
        """Another process may have changed the versions, or loaded a checkpoint."""
        versions, agreed = record["pins"], record["agreed"]
        choices = record.get("order"), record.get("room")
        wanted = versions, agreed, choices, followed and followed.to_json()
        if wanted == self._applied:
            return
        core = self._handle.core.with_choices(*choices)
        if agreed or versions != versions_of(core):
            core = core.at_versions(versions, agreed)
        self._handle.core = core.following(followed) if followed else core
        self._applied = wanted

    def _join_job(self, record: dict[str, Any]) -> None:
        """Takes this process's rank, and the revisions and the room that all ranks go by."""
        distributed = _torch.distributed()
        if distributed is None or record["agreed"]:
            return
        handle, options = self._handle, self._handle.options
        if not self._world_is_known:
            rank, world_size = _ranks.place(options["rank"], options["world_size"])
            handle.core = handle.core.with_world(rank, world_size, options["ranks_per_node"])
            self._world_is_known = True
        rank, world_size, ranks_per_node = handle.core.world()
        if world_size == 1:
            return
        if not _ranks.can_agree(distributed):
            record["room"] = None
            return
        urls = [stream[0] for stream in handle.core.streams()]
        revisions = [stream.revision for stream in handle.streams]
        settings = [options[name] for name in ("batch_size", "shuffle", "shuffle_seed", "exact")]
        topic = (urls, revisions, settings, world_size)
        versions, ranks_per_node, room = _ranks.agree(
            distributed, topic, [record["pins"], ranks_per_node, handle.core.room()]
        )
        handle.core = handle.core.with_world(rank, world_size, ranks_per_node)
        record.update(pins=versions, agreed=True, room=room)

    def core(self) -> _core.Dataset:
        """The open dataset, brought up to date with the record."""
        with self._edit():
            return self._handle.core

    def name_iteration(self) -> str | None:
        """A name that all workers of one pass over a DataLoader arrive at without talking.

        One thread starts them in turn, so a worker's launch number minus its id is the same in all.
        """
        worker = _torch.worker()
        if worker is None:
            return None
        self._iterations += 1
        thread, count = self._launch
        return f"{thread} {count - worker[0]} {self._iterations}"

    def begin(self, name: str | None, workers: int) -> tuple[_core.Dataset, _core.EpochState]:
        with self._edit() as tracker:
            return self._handle.core, tracker.begin(self._handle.core, name or "", workers)

    def state(self, upcoming: bool = False) -> _core.EpochState:
        with self._edit() as tracker:
            return tracker.state(self._handle.core, upcoming)

    def load(self, checkpoint: _core.EpochState) -> None:
        with self._edit() as tracker:
            tracker.load(checkpoint)
        self.core()

    def set_epoch(self, epoch: int) -> None:
        with self._edit() as tracker:
            self._handle.core.start_of(epoch)  # Refuses a number that is too large.
            tracker.set_epoch(epoch)

    def refresh(self) -> None:
        first_epoch = checkpoint_of(self.core().start_of(0))
        with self._record.edit() as record:
            record["order"] = first_epoch["mdsio"]["order"]  # A run keeps it as the data grows.
            self._handle.core = self._handle.core.refreshed()
            record.update(pins=versions_of(self._handle.core), agreed=False)
        self.core()

    def report(self) -> None:
        """Passes a worker's counters on to its rank."""
        counters = self._handle.core.counters()
        with self._record.edit() as record:
            for name, value in counters.items():
                increase = value - self._reported.get(name, 0)
                record["counters"][name] = record["counters"].get(name, 0) + increase
            self._reported = counters

    def counters(self) -> dict[str, float]:
        with self._record.edit() as record:
            return {
                name: value - self._reported.get(name, 0) + record["counters"].get(name, 0)
                for name, value in self._handle.core.counters().items()
            }

    def _before_launch(self) -> None:
        """Workers cannot reach the other ranks, so this is the last moment to agree with them."""
        self._launches[threading.get_ident()] += 1
        try:
            if _torch.distributed():
                self.core()
            self._record.share()
            self._launch_error = None
        except Exception as error:  # A fork goes ahead whatever is raised here.
            self._launch_error = str(error)

    def _this_launch(self) -> tuple[int, int]:
        return threading.get_ident(), self._launches[threading.get_ident()]

    def __getstate__(self) -> dict[str, Any]:
        if is_launching():
            self._before_launch()
        return vars(self) | {"_launch": self._this_launch()}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        self._reset()


def _before_fork() -> None:
    for progress in list(_live.values()):
        progress._before_launch()


def _after_fork() -> None:
    for progress in list(_live.values()):
        progress._record.after_fork()
        progress._launch = progress._this_launch()
        progress._reset()


os.register_at_fork(before=_before_fork, after_in_child=_after_fork)
