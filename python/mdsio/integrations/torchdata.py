"""torchdata's StatefulDataLoader asks each worker's copy of a dataset for its own checkpoint."""

import inspect
import warnings
from types import FrameType

from .._progress import Progress
from .._stack import caller

_LOADER = "torchdata.stateful_dataloader.stateful_dataloader"
_WORKER = "torchdata.stateful_dataloader.worker"


def is_loading() -> bool:
    """It expects an empty rest of a checkpoint at the end of an epoch, not the next epoch."""
    return caller(_LOADER, _WORKER) is not None


def is_between_epochs() -> bool:
    """Whether a persistent worker asks about a new iteration that has yet to reach the dataset.

    That is so if a subclass's or a wrapper's `__iter__` is a generator.
    """
    frame = caller(_WORKER, function="_make_state_dict")
    iterator = frame and frame.f_locals["fetcher"].dataset_iter
    return inspect.isgenerator(iterator) and inspect.getgeneratorstate(iterator) == "GEN_CREATED"


def check_resume(start: FrameType, progress: Progress) -> None:
    """`start` is the call that makes the loader's iterator."""
    from .._wrappers import datasets_in  # It imports this module, by way of the dataset.

    source = getattr(start.f_locals.get("loader"), "dataset", None)
    if start.f_locals.get("next_iter_state") is None or hasattr(source, "state_dict"):
        return
    if any(data._progress is progress and not data._moves for data in datasets_in(source)):
        warnings.warn(
            f"{type(source).__name__} does not pass on state_dict() and load_state_dict(), so the "
            "loader resumes in the first epoch, whichever it was saved in. Add both methods",
            RuntimeWarning,
            stacklevel=1,
        )
