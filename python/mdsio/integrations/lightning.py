"""Keeps the datasets of Lightning's training loaders in step with its counters.

Lightning tells an iterable dataset nothing of the epoch, and restores a loader's checkpoint only
within an epoch. So each time that it has set up its loaders, they are put where it stands.
"""

import math
import warnings
import weakref
from types import FrameType
from typing import Any

from .._counting_loader import CountingLoader
from .._progress import Progress
from .._wrappers import datasets_in, is_plain
from ..dataset import StreamingDataset

#: For each fetcher that has been seen to: the datasets whose first iteration must be empty.
_unused: "weakref.WeakKeyDictionary[Any, list[Progress]]" = weakref.WeakKeyDictionary()


class _Counters:
    """Those of a fit loop, or of the checkpoint that it has yet to load.

    `trainer.estimated_stepping_batches` sets up the loaders before that.
    """

    def __init__(self, loop: Any) -> None:
        saved = loop.trainer._checkpoint_connector._loaded_checkpoint.get("loops")
        if saved:
            saved = saved["fit_loop"]
            epochs = saved["epoch_progress"]["current"]
            progress = saved["epoch_loop.batch_progress"]
            self.batches = progress["current"]
            states = saved["state_dict"].get("combined_loader", [])
        else:
            epochs = vars(loop.epoch_progress.current)
            progress = vars(loop.epoch_loop.batch_progress)
            self.batches = vars(progress["current"])
            states = getattr(loop, "_combined_loader_states_to_load", [])
        resumes = bool(saved) or getattr(loop, "_loaded_from_state_dict", loop.restarting)
        #: Of the loaders that have one, unless Lightning has loaded them.
        self.states = states if resumes else []
        self.has_ended_epoch = resumes and progress["is_last_batch"]

        started, processed = epochs["started"], epochs["processed"]
        done = self.batches["processed"]
        restarts = resumes and (started != processed or loop.max_steps != -1)
        self.is_within_epoch = restarts and done > 0 and not self.has_ended_epoch
        #: It then ends that epoch once more, and iterates anew for the next.
        self.skips_iteration = (
            restarts and self.has_ended_epoch and self.batches["completed"] == done
        )
        if self.is_within_epoch:
            self.epoch = started - 1
        else:
            self.epoch = max(started, processed) if done else processed


def before_iteration(frame: FrameType, progress: Progress) -> bool:
    """`frame` is of the fit loop."""
    loop = frame.f_locals["self"]
    fetcher = loop._data_fetcher
    if fetcher is None:
        return False
    if fetcher not in _unused:
        _unused[fetcher] = []
        _unused[fetcher] = _align(loop)
    return frame.f_code.co_name == "setup_data" and progress in _unused[fetcher]


def batches_ahead(loop: Any, loader: Any) -> int:
    """It fetches one ahead from a loader that has no length."""
    is_for_training = (
        loop._combined_loader is not None and loader in loop._combined_loader.flattened
    )
    return len(getattr(loop._data_fetcher, "batches", ())) if is_for_training else 0


def _align(loop: Any) -> list[Progress]:
    counters = _Counters(loop)
    loaders = loop._combined_loader.flattened
    stateful = [loader for loader in loaders if hasattr(loader, "load_state_dict")]
    states = dict(zip(map(id, stateful), counters.states, strict=False))
    unused = []
    for loader in loaders:
        datasets = datasets_in(getattr(loader, "dataset", None))
        is_ours = isinstance(loader, CountingLoader)
        if is_ours and states.get(id(loader)) and not any(dataset._moves for dataset in datasets):
            loader.load_state_dict(states[id(loader)])
        for dataset in datasets:
            if dataset._moves:
                _follow_checkpoint(dataset, counters, is_alone=len(loaders) == 1)
            else:
                _follow_counters(dataset, loader, counters, _passes(loop._combined_loader, loader))
            if counters.skips_iteration and (is_ours or loader not in stateful):
                unused.append(dataset._progress)
    return unused


def _passes(combined: Any, loader: Any) -> int:
    """Beside a longer loader, a short one goes round several times in an epoch."""
    longest = max(combined.limits or [math.inf])
    if combined._mode != "max_size_cycle" or longest == math.inf:
        return 1
    return math.ceil(longest / len(loader)) if hasattr(loader.dataset, "__len__") else 1


def _follow_counters(
    dataset: StreamingDataset, loader: Any, counters: _Counters, passes: int
) -> None:
    rounds = steps = 0
    if counters.is_within_epoch and is_plain(loader.dataset):
        rounds, steps = divmod(counters.batches["processed"], len(loader))
    elif counters.is_within_epoch and (
        isinstance(loader, CountingLoader) or not hasattr(loader, "load_state_dict")
    ):
        warnings.warn(
            f"{type(loader.dataset).__name__} may drop or join samples, so Lightning's count of "
            "batches gives no position, and this epoch's samples begin again. Checkpoints that "
            "are made with mdsio.StreamingDataLoader hold the position",
            RuntimeWarning,
            stacklevel=1,
        )
    dataset._progress.seek(counters.epoch * passes + rounds, steps * (loader.batch_size or 1))


def _follow_checkpoint(dataset: StreamingDataset, counters: _Counters, is_alone: bool) -> None:
    progress = dataset._progress
    state = progress.state(upcoming=True)
    if state.position == 0:
        return
    if counters.has_ended_epoch:  # Under limit_train_batches, the checkpoint does not show it.
        progress.set_epoch(state.epoch + 1)
    elif counters.is_within_epoch and is_alone:
        # With another global batch size, Lightning would count wrongly and cut the epoch short.
        size = dataset.batch_size or 1
        left = math.ceil(progress.upcoming_counter().length / size)
        shift = max(math.ceil(dataset.length / size) - left, 0) - counters.batches["processed"]
        for name in counters.batches:
            counters.batches[name] += shift
