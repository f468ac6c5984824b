"""Gives the Trainer's epoch to a dataset that its loader does not pass it on to."""

from types import FrameType

from .._wrappers import datasets_in


def before_iteration(frame: FrameType) -> None:
    """`frame` is of the loop over epochs."""
    variables = frame.f_locals
    for dataset in datasets_in(getattr(variables.get("train_dataloader"), "dataset", None)):
        dataset._catch_up(variables.get("epoch", 0))
