"""Which epoch comes next, and from where: one answer for a rank and all its DataLoader workers.

Workers are copies of the dataset, made anew for each epoch or kept for many, so the answer lives
in a shared Record. No worker waits for another. Each names the iteration that it is part of, the
first to arrive takes the next epoch for it, and the others find that in the record.
"""

import json
import os
import threading
import warnings
import weakref
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from . import _core, _ranks, _torch
from ._handle import Handle, pins_of
from ._record import Record, is_launching
from .errors import Error

#: How many iterations that some worker never joined are remembered.
_MAX_OPEN_ITERATIONS = 64

_live: "weakref.WeakValueDictionary[int, Progress]" = weakref.WeakValueDictionary()


class Progress:
    """Plans are the JSON text of checkpoints."""

    def __init__(self, handle: Handle) -> None:
        self._handle = handle
        self._record = Record(
            {
                "pins": pins_of(handle.core),
                "agreed": False,  # Whether all ranks have these pins.
                "followed": None,  # The last checkpoint loaded, whose seed and lanes stay.
                "loaded": None,  # A checkpoint that no iteration has taken yet.
                "move_on": True,  # Whether a finished epoch in it leads to the next.
                "current": None,  # The plan that the last iteration began with.
                "next_epoch": 0,
                "iterations": {},  # Name: the plan, and how many workers have yet to join.
                "counters": {},  # Of the workers.
            }
        )
        has_size = handle.options["world_size"] or os.environ.get("WORLD_SIZE")
        self._world_is_known = bool(has_size) and handle.core.world()[0] is not None
        self._launches: Counter[int] = Counter()  # Of processes, by thread.
        self._launch = (0, 0)  # In a worker: the thread that started it, and that thread's count.
        self._launch_fault: str | None = None
        self._reset()
        self.core()

    def _reset(self) -> None:
        """For each new copy."""
        self._iterations = 0
        self._reported: dict[str, float] = {}
        self._applied: tuple[Any, ...] | None = None
        _live[id(self)] = self

    @contextmanager
    def _edit(self) -> Iterator[dict[str, Any]]:
        """The record, with the handle brought in line with it."""
        with self._record.edit() as record:
            if _torch.worker() is None:
                self._join_job(record)
            elif self._launch_fault:
                raise Error(f"the dataset was not ready for its workers: {self._launch_fault}")
            self._apply(record)
            yield record

    def _apply(self, record: dict[str, Any]) -> None:
        wanted = pins, agreed, followed = record["pins"], record["agreed"], record["followed"]
        if wanted == self._applied:
            return
        core = self._handle.core
        if agreed or pins != pins_of(core):
            core = core.pinned(pins, agreed)
        self._handle.core = core.following(followed) if followed else core
        self._applied = wanted

    def _join_job(self, record: dict[str, Any]) -> None:
        """Takes this process's rank, and the revisions that all ranks read."""
        distributed = _torch.distributed()
        if distributed is None or record["agreed"]:
            return
        handle, options = self._handle, self._handle.options
        if not self._world_is_known:
            rank, world_size = _ranks.place(options["rank"], options["world_size"])
            handle.core = handle.core.placed(rank, world_size, options["ranks_per_node"])
            self._world_is_known = True
        rank, world_size, ranks_per_node = handle.core.world()
        if world_size == 1 or not _ranks.can_agree(distributed):
            return
        urls = [stream[0] for stream in handle.core.streams()]
        revisions = [stream.revision for stream in handle.streams]
        settings = [options[name] for name in ("batch_size", "shuffle", "shuffle_seed", "exact")]
        topic = (urls, revisions, settings, world_size)
        pins, ranks_per_node = _ranks.agree(distributed, topic, [record["pins"], ranks_per_node])
        handle.core = handle.core.placed(rank, world_size, ranks_per_node)
        record.update(pins=pins, agreed=True)

    def core(self) -> _core.Dataset:
        with self._edit():
            return self._handle.core

    def name_iteration(self) -> str | None:
        """The same in all workers of one pass over a DataLoader, which starts them in turn."""
        worker = _torch.worker()
        if worker is None:
            return None
        self._iterations += 1
        thread, count = self._launch
        return f"{thread} {count - worker[0]} {self._iterations}"

    def begin(self, name: str | None) -> tuple[_core.Dataset, str]:
        """Takes the next epoch for the iteration, unless one of its workers already has."""
        with self._edit() as record:
            core, iterations = self._handle.core, record["iterations"]
            if name in iterations:
                plan, absent = iterations[name]
            else:
                loaded = record["loaded"]
                if loaded:
                    plan = core.resume(loaded, record["move_on"])
                else:
                    plan = core.plan(record["next_epoch"])
                record.update(loaded=None, current=plan, next_epoch=json.loads(plan)["epoch"] + 1)
                absent = (_torch.worker() or (0, 1))[1]
            iterations[name] = [plan, absent - 1]
            if absent == 1:
                del iterations[name]
            if len(iterations) > _MAX_OPEN_ITERATIONS:
                del iterations[next(iter(iterations))]
            return core, plan

    def plan(self, upcoming: bool = False) -> str:
        """Where the last iteration began, or with `upcoming`, or if it is set, the next one."""
        with self._edit() as record:
            plan: str | None = record["loaded"] or (None if upcoming else record["current"])
            return plan or self._handle.core.plan(record["next_epoch"])

    def load(self, checkpoint: str) -> None:
        with self._edit() as record:
            self._handle.core.following(checkpoint)  # Refuses what is no checkpoint.
            record.update(loaded=checkpoint, followed=checkpoint, move_on=True)
            self._apply(record)

    def set_epoch(self, epoch: int) -> None:
        with self._edit() as record:
            self._handle.core.plan(epoch)  # Refuses a number that is too large.
            saved = json.loads(record["loaded"] or "null")
            if saved and saved["epoch"] != epoch:
                if saved["sample_in_epoch"] and epoch < saved["epoch"]:
                    message = f"set_epoch({epoch}) goes back before the checkpoint that was loaded"
                    warnings.warn(f"{message}, which is in epoch {saved['epoch']}", stacklevel=3)
                record["loaded"] = json.dumps(saved | {"epoch": epoch, "sample_in_epoch": 0})
            record.update(current=None, next_epoch=epoch, move_on=False)

    def refresh(self) -> None:
        with self._edit() as record:
            self._handle.core = self._handle.core.refreshed()
            record.update(pins=pins_of(self._handle.core), agreed=False)
        self.core()

    def report(self) -> None:
        """Passes a worker's counters on to its rank."""
        counters = self._handle.core.counters()
        with self._record.edit() as record:
            for name, value in counters.items():
                news = value - self._reported.get(name, 0)
                record["counters"][name] = record["counters"].get(name, 0) + news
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
            self._launch_fault = None
        except Exception as error:  # A fork goes ahead whatever is raised here.
            self._launch_fault = str(error)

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
