"""Runs the parts of a job in forked processes, so that its function need not be picklable."""

import multiprocessing
import os
import sys
import threading
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor, as_completed

_Run = Callable[[range], None]

_run_of_worker: list[_Run] = []


def _start_worker(run: _Run) -> None:
    _run_of_worker.append(run)
    if torch := sys.modules.get("torch"):
        torch.set_num_threads(1)  # Its threads do not survive a fork.

    def end_with_parent() -> None:
        if parent := multiprocessing.parent_process():
            parent.join()
            os._exit(1)

    threading.Thread(target=end_with_parent, daemon=True).start()


def _run_in_worker(part: range) -> None:
    _run_of_worker[0](part)


def run_parts(run: _Run, parts: list[range], workers: int) -> None:
    """Stays in this process if one is enough, or if this one may have no children."""
    workers = min(workers, len(parts))
    if workers <= 1 or multiprocessing.current_process().daemon:
        for part in parts:
            run(part)
        return
    fork = multiprocessing.get_context("fork")
    pool = ProcessPoolExecutor(workers, fork, initializer=_start_worker, initargs=(run,))
    try:
        for done in as_completed([pool.submit(_run_in_worker, part) for part in parts]):
            done.result()
    finally:
        pool.shutdown(cancel_futures=True)
