"""Lets the ranks of a torch.distributed job make one choice, without waiting for each other."""

import hashlib
import json
import os
from collections import Counter
from typing import Any

from . import _torch

_calls: Counter[str] = Counter()
_inherited: list[Any] = []  # The groups of the processes that this one was forked from.


def place(rank: Any, world_size: Any) -> tuple[Any, Any]:
    """The arguments, filled in from the process group unless the environment completes them.

    Lightning sets WORLD_SIZE but not RANK.
    """
    distributed = _torch.distributed()
    has_rank = rank is not None or os.environ.get("RANK")
    if not distributed or world_size == 1 or (has_rank and os.environ.get("WORLD_SIZE")):
        return rank, world_size
    return (
        distributed.get_rank() if rank is None else rank,
        distributed.get_world_size() if world_size is None else world_size,
    )


def can_agree(distributed: Any) -> bool:
    """False in a forked child, which must not use its parent's connection to the job's store."""
    return bool(distributed.get_world_size() > 1) and distributed.group.WORLD not in _inherited


def agree(distributed: Any, topic: Any, proposal: Any) -> Any:
    """The n-th call for a `topic` returns, on every rank, the proposal of the first to make it.

    It goes through the job's key-value store, not through a collective call, so a rank may ask at
    any time, or never.
    """
    # A restarted job can meet the store of the attempt before.
    attempt = os.environ.get("TORCHELASTIC_RESTART_COUNT", "0")
    name = hashlib.sha256(repr((attempt, topic)).encode()).hexdigest()
    store = distributed.distributed_c10d._get_default_store()
    choice = store.compare_set(f"mdsio/1/{name}/{_calls[name]}", "", json.dumps(proposal))
    _calls[name] += 1
    return json.loads(choice)


def _after_fork() -> None:
    if distributed := _torch.distributed():
        _inherited.append(distributed.group.WORLD)


os.register_at_fork(after_in_child=_after_fork)
