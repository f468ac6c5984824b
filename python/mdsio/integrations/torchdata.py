"""torchdata's StatefulDataLoader asks each worker's copy of a dataset for its own checkpoint."""

import inspect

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
