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

from . import _core, _ranks, _torch, integrations
from ._handle import Handle, at_versions, versions_of
from ._record import Record, is_launching
from .checkpoints import checkpoint_of
from .errors import Error, InvalidArgument

_live: "weakref.WeakValueDictionary[int, Progress]" = weakref.WeakValueDictionary()


class Progress:
    """A pickled dataset holds one, so this class's name and its record's keys must stay."""

    _launch_error: str | None = None
    _skips_iteration = False  # Whether the trainer needs the next one to be empty.
    _launch_is_unused = False
    _own: str | None = None  # This worker's own checkpoint, until an iteration takes it.
    _own_process = 0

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
        has_size = has_size or "launcher" in handle.options
        self._world_is_known = bool(has_size) and handle.core.world()[0] is not None
        self._launches: Counter[int] = Counter()  # Of processes, by thread.
        self._launch = (0, 0)  # In a worker: the thread that started it, and that thread's count.
        self._reset()
        self.core()

    def _reset(self) -> None:
        """Runs in each new copy of the dataset."""
        self._iterations = 0
        #: Of the iteration that this process began last, unless the dataset was moved since.
        self.counter: _core.SampleCounter | None = None
        # After a worker has resumed by itself: its next epoch, and the record's "moves" then.
        self._own_epoch: tuple[int, int] | None = None
        self._reported: dict[str, float] = {}
        self._applied: tuple[Any, ...] | None = None
        _live[id(self)] = self

    @contextmanager
    def _edit(self) -> Iterator[tuple[_core.EpochTracker, dict[str, Any]]]:
        """The tracker and the record, to read and change while the other processes wait."""
        with self._record.edit() as record:
            if _torch.worker() is None:
                self._join_job(record)
            elif self._launch_error:
                raise Error(f"the dataset was not ready for its workers: {self._launch_error}")
            tracker = _core.EpochTracker.from_json(json.dumps(record))
            self._update_handle(record, tracker.followed())
            yield tracker, record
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
            core = at_versions(core, versions, agreed)
        self._handle.core = core.following(followed) if followed else core
        self._applied = wanted

    def _join_job(self, record: dict[str, Any]) -> None:
        """Takes this process's rank, and the revisions and the room that all ranks go by."""
        job = _ranks.current_job()
        if job is None or record["agreed"]:
            return
        handle, options = self._handle, self._handle.options
        if not self._world_is_known:
            rank, world_size = _ranks.place(options["rank"], options["world_size"])
            handle.core = handle.core.with_world(rank, world_size, options["ranks_per_node"])
            self._world_is_known = True
        rank, world_size, ranks_per_node = handle.core.world()
        if world_size == 1:
            return
        if not _ranks.can_agree(job):
            record["room"] = None
            return
        urls = [stream[0] for stream in handle.core.streams()]
        revisions = [(stream.revision, stream.view) for stream in handle.streams]
        settings = [options[name] for name in ("batch_size", "shuffle", "shuffle_seed", "exact")]
        topic = (urls, revisions, settings, handle._columns, world_size)
        versions, ranks_per_node, room = _ranks.agree(
            job, topic, [record["pins"], ranks_per_node, handle.core.room()]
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
        self.counter = None
        worker = _torch.worker()
        if worker is None:
            self._skips_iteration = integrations.before_iteration(self)
            return None
        self._iterations += 1
        thread, count = self._launch
        return f"{thread} {count - worker[0]} {self._iterations}"

    def begin(self, name: str | None) -> tuple[_core.Dataset, _core.SampleCounter, int]:
        """Starts an iteration. Also gives the number of samples that it must skip."""
        with self._edit() as (tracker, record):
            core = self._handle.core
            if self._skips_iteration:
                self._skips_iteration = False
                start = core.outline(0)
                end = start.advanced(core.progress(start, 0, True), True)
                return core, core.counter(end, 0, 1), 0
            counter, skip = self._next_counter(tracker, record, name or "")
            if self._own or self._counts_own_epochs(record):
                next_epoch = counter.start.epoch + 1, record.get("moves", 0)
                self._own_epoch = next_epoch if name else None
                tracker.begin_at(counter.start)
            self._own, self.counter = None, counter
            record["in_workers"] = name is not None
            return core, counter, skip

    def _counts_own_epochs(self, record: dict[str, Any]) -> bool:
        """Under a wrapper that never ends, the workers may have been saved in different epochs."""
        return self._own_epoch is not None and self._own_epoch[1] == record.get("moves", 0)

    def _next_counter(
        self, tracker: _core.EpochTracker, record: dict[str, Any], name: str
    ) -> tuple[_core.SampleCounter, int]:
        core = self._handle.core
        worker, workers = _torch.worker() or (0, 1)
        if self._own:
            is_inherited = _torch.worker() is not None and self._own_process != os.getpid()
            saved = _core.EpochState.from_json(self._own)
            state, skip = core.resume_worker(saved, 0 if is_inherited else workers)
            return core.counter(state, 0, workers), skip
        if self._own_epoch and self._counts_own_epochs(record):
            return core.counter(core.start_of(self._own_epoch[0]), worker, workers), 0
        return core.counter(tracker.begin(core, name, workers), worker, workers), 0

    def upcoming_counter(self) -> _core.SampleCounter:
        """That of the next iteration, which does not begin."""
        with self._edit() as (tracker, record):
            copy = _core.EpochTracker.from_json(tracker.to_json())
            return self._next_counter(copy, record, "upcoming")[0]

    def own_state(self, upcoming: bool) -> _core.EpochState:
        """Where this process stands in its iteration."""
        if self.counter and not upcoming:
            return self.counter.checkpoint()
        if self._own:
            return _core.EpochState.from_json(self._own)
        with self._edit() as (_, record):
            if record.get("in_workers") and _torch.worker() is None:
                raise InvalidArgument(
                    "DataLoader workers read this dataset, so it does not know how many samples "
                    "have been used. Pass their number, or use StreamingDataLoader.state_dict()"
                )
        return self.upcoming_counter().checkpoint()

    def state(self, upcoming: bool = False) -> _core.EpochState:
        if self._own:
            return _core.EpochState.from_json(self._own)
        with self._edit() as (tracker, _):
            return tracker.state(self._handle.core, upcoming)

    @contextmanager
    def _move(self) -> Iterator[_core.EpochTracker]:
        with self._edit() as (tracker, record):
            yield tracker
            record.update(moves=record.get("moves", 0) + 1, in_workers=False)
            self._own = self.counter = None
        self.core()

    def load(self, checkpoint: _core.EpochState) -> None:
        with self._move() as tracker:
            tracker.load(checkpoint)

    def load_own(self, checkpoint: _core.EpochState) -> None:
        """Loads one worker's checkpoint, for this process alone."""
        with self._move() as tracker:
            tracker.follow(checkpoint)
        _, is_finished = checkpoint.worker or (0, False)
        # One worker can have finished while another has a batch left.
        if not is_finished or _torch.worker():
            self._own, self._own_process = checkpoint.to_json(), os.getpid()

    def set_epoch(self, epoch: int) -> None:
        if self._own and self.state().epoch == epoch:
            return
        with self._move() as tracker:
            self._handle.core.outline(epoch)  # Refuses a number that is too large.
            tracker.set_epoch(epoch)

    def seek(self, epoch: int, samples: int) -> None:
        """Makes the next iteration the rest of `epoch`, after so many samples of this rank."""
        if samples:
            core = self.core()
            start = core.start_of(epoch)
            self.load(start.advanced(core.progress(start, samples, False), True))
        self.set_epoch(epoch)

    def set_batches(self, batch_size: int, replication: int) -> None:
        self._handle.options |= {"batch_size": batch_size, "replication": replication}
        self._handle.core = self.core().with_batches(batch_size, replication)

    def refresh(self) -> None:
        first_epoch = checkpoint_of(self.core().outline(0))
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
            if _ranks.current_job():
                self.core()
            if _torch.worker() is None:
                self._launch_is_unused = integrations.before_iteration(self)
                integrations.check_iteration(self)
            self._record.share()
            self._launch_error = None
        except Exception as error:  # A fork goes ahead whatever is raised here.
            self._launch_error = str(error)

    def _this_launch(self) -> tuple[int, int]:
        return threading.get_ident(), self._launches[threading.get_ident()]

    def __getstate__(self) -> dict[str, Any]:
        if is_launching():
            self._before_launch()
        skips = is_launching() and self._launch_is_unused
        return vars(self) | {
            "_launch": self._this_launch(),
            "_skips_iteration": skips,
            "counter": None,
        }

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
        progress._skips_iteration = progress._launch_is_unused
        progress._reset()


os.register_at_fork(before=_before_fork, after_in_child=_after_fork)
