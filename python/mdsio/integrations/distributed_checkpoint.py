"""torch.distributed.checkpoint loads only the keys that `state_dict()` has, and needs them all.

Checkpoints of release 0.1.0 and of Mosaic have other keys than today's, so to load one of those, a
loader must offer the keys that are stored.
"""

from types import FrameType
from typing import Any

from torch.distributed.checkpoint._traverse import set_element


def as_stored(load: FrameType, state: dict[str, Any]) -> dict[str, Any]:
    """`load` is the call that asks a Stateful for its state."""
    variables = load.f_locals
    if "key" not in variables or variables["key"] in variables.get("stateful_sd", ()):
        return state
    stored = variables["storage_reader"].read_metadata().planner_data or {}
    paths = [path for path in stored.values() if path[0] == variables["key"]]
    forms = {
        tuple(path[len(root) :] for path in paths if path[: len(root)] == root)
        for root in (path[:-1] for path in paths if path[-1] == "sample_in_epoch")
    }
    # With several forms there is no telling which is this loader's.
    if len(forms) != 1 or ("mdsio", "details") in (form := forms.pop()):
        return state
    template: dict[str, Any] = {}
    for path in form:
        if path[0] in state:
            set_element(template, path, None)
    return template
