"""Finds out which framework is calling. Trainers tell a dataset little, and disagree on much."""

import sys
from collections.abc import Iterator
from types import FrameType


def frames(*modules: str, function: str | None = None) -> Iterator[FrameType]:
    """The running calls of code in these modules, the innermost first."""
    if not any(module in sys.modules for module in modules):
        return
    frame: FrameType | None = sys._getframe()
    while frame := frame and frame.f_back:
        if frame.f_globals.get("__name__") in modules and function in (None, frame.f_code.co_name):
            yield frame


def caller(*modules: str, function: str | None = None) -> FrameType | None:
    return next(frames(*modules, function=function), None)
