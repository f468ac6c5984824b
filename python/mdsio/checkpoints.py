"""Reads and changes checkpoints without their dataset."""

import json
from collections.abc import Iterable, Mapping
from typing import Any

from . import _arguments, _core
from .errors import InvalidArgument


def checkpoint_of(state: _core.EpochState) -> dict[str, Any]:
    return dict(json.loads(state.to_json()))


def state_of(checkpoint: Mapping[str, Any]) -> _core.EpochState:
    if not isinstance(checkpoint, Mapping):
        raise InvalidArgument(f"a checkpoint is a dict, not {type(checkpoint).__name__}")
    return _core.EpochState.from_json(json.dumps(checkpoint, default=_plain))


def _plain(value: Any) -> Any:
    """Checkpoint libraries give numbers back as arrays and tensors, and dicts as other mappings."""
    if hasattr(value, "tolist"):
        return value.tolist()
    if isinstance(value, Mapping):
        return dict(value)
    raise InvalidArgument(f"the checkpoint is not valid: it holds a {type(value).__name__}")


def next_step(checkpoint: Mapping[str, Any]) -> int:
    """The number of the step that comes next in a run with `pack` or `schedule`.

    A step is one batch of every rank. Steps count from 0, through the epochs.
    """
    return state_of(checkpoint).step()


def skip_steps(checkpoint: Mapping[str, Any], steps: Iterable[int]) -> dict[str, Any]:
    """A checkpoint at the same place, whose run leaves out the data of `steps`.

    They must lie ahead. Later data moves up, so their epoch gets shorter.
    """
    if not isinstance(steps, Iterable) or isinstance(steps, str):
        raise InvalidArgument(f"steps must be a list or a range of numbers, not {steps!r}")
    numbers = [_arguments.count("a step", step) for step in steps]
    return checkpoint_of(state_of(checkpoint).skipping(numbers))
