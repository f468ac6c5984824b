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
    """The number of the step that comes after `checkpoint`.

    A step is one batch of every rank. Steps count from 0, through the epochs.

    Raises:
        InvalidArgument: The run does not number its steps. Only one with `pack` or `schedule`, and
            with random batches, does.
    """
    return state_of(checkpoint).step()


def skip_steps(checkpoint: Mapping[str, Any], steps: Iterable[int]) -> dict[str, Any]:
    """Leaves the data of some steps out of a run, as after a loss spike.

    Later data moves up and takes their numbers, so that epoch gets shorter.

    Args:
        checkpoint: Of a run that numbers its steps; see `next_step()`. It is not changed.
        steps: The numbers of the steps, such as `range(38, 43)`. They must lie ahead of it.

    Returns:
        A checkpoint at the same place, to resume from. That run's later checkpoints remember the
        steps.
    """
    if not isinstance(steps, Iterable) or isinstance(steps, str):
        raise InvalidArgument(f"steps must be a list or a range of numbers, not {steps!r}")
    numbers = [_arguments.count("a step", step) for step in steps]
    return checkpoint_of(state_of(checkpoint).skipping(numbers))
