"""Finds this process's rank, and lets the ranks of a job make one choice without waiting."""

import hashlib
import json
import os
import sys
from collections import Counter
from collections.abc import Callable
from typing import Any, NamedTuple

from . import _arguments, _torch
from .errors import InvalidArgument
from .stream import optional_count


class Job(NamedTuple):
    rank: int
    size: int
    connection: Any  # To the job's key-value store.
    choose: Callable[[str, str], str | bytes]  # Sets a key unless it is set, and gives its value.


_calls: Counter[str] = Counter()
_inherited: list[Any] = []  # The connections of the processes that this one was forked from.


def current_job() -> Job | None:
    """That of torch.distributed or else of jax.distributed, once it is initialised."""
    if distributed := _torch.distributed():

        def choose(key: str, value: str) -> Any:
            return distributed.distributed_c10d._get_default_store().compare_set(key, "", value)

        world = distributed.group.WORLD
        return Job(distributed.get_rank(), distributed.get_world_size(), world, choose)
    if "jax._src.distributed" in sys.modules:
        from .integrations import jax

        return jax.current_job()
    return None


def options(rank: Any, world_size: Any, ranks_per_node: Any) -> dict[str, Any]:
    """The dataset's arguments, in the form that the extension takes."""
    launcher = {}
    if isinstance(rank, str) and not rank.isdigit():
        launcher["launcher"], rank = _arguments.choice("rank", rank, ("slurm", "mpi")), None
    elif (members := _members(rank)) is not None:
        if world_size not in (None, len(members)):
            raise InvalidArgument(f"world_size is {world_size}, but the group has {len(members)}")
        rank, world_size = members.index(_torch.distributed().get_rank()), len(members)
        local = _arguments.count("$LOCAL_WORLD_SIZE", os.environ.get("LOCAL_WORLD_SIZE") or 1)
        ranks_per_node = ranks_per_node or sum(m // local == members[0] // local for m in members)
    else:
        rank, world_size = place(rank, world_size)
    return launcher | {
        "rank": optional_count("rank", rank),
        "world_size": optional_count("world_size", world_size),
        "ranks_per_node": optional_count("ranks_per_node", ranks_per_node),
    }


def _members(group: Any) -> list[int] | None:
    """The job's ranks in a DeviceMesh or a process group. None for anything else."""
    if not (distributed := _torch.distributed()):
        return None
    if isinstance(group, distributed.ProcessGroup):
        return list(distributed.get_process_group_ranks(group))
    return list(group.mesh.flatten().tolist()) if hasattr(group, "mesh_dim_names") else None


def place(rank: Any, world_size: Any) -> tuple[Any, Any]:
    """The arguments, filled in from the job unless the environment completes them.

    Lightning sets WORLD_SIZE but not RANK.
    """
    job = current_job()
    has_rank = rank is not None or os.environ.get("RANK")
    if not job or world_size == 1 or (has_rank and os.environ.get("WORLD_SIZE")):
        return rank, world_size
    return job.rank if rank is None else rank, job.size if world_size is None else world_size


def can_agree(job: Job) -> bool:
    """False in a forked child, which must not use its parent's connection to the job's store."""
    return job.size > 1 and job.connection not in _inherited


def agree(job: Job, topic: Any, proposal: Any) -> Any:
    """The n-th call for a `topic` returns, on every rank, the proposal of the first to make it.

    It goes through the job's key-value store, not through a collective call, so a rank may ask at
    any time, or never.
    """
    # A restarted job can meet the store of the attempt before.
    attempt = os.environ.get("TORCHELASTIC_RESTART_COUNT", "0")
    name = hashlib.sha256(repr((attempt, topic)).encode()).hexdigest()
    choice = job.choose(f"mdsio/1/{name}/{_calls[name]}", json.dumps(proposal))
    _calls[name] += 1
    return json.loads(choice)


def _after_fork() -> None:
    if job := current_job():
        _inherited.append(job.connection)


os.register_at_fork(after_in_child=_after_fork)
