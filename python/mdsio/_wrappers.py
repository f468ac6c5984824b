"""Looks for the StreamingDatasets that a DataLoader's dataset is made of."""

import functools
import gc
import itertools
from collections import deque
from types import CellType, FunctionType, MethodType
from typing import Any

from . import _torch
from .dataset import StreamingDataset

_CONTAINERS = (dict, list, tuple, functools.partial, MethodType, CellType)
_MOST_OBJECTS = 10_000
_MOST_MEMBERS = 1000  # Of one object, so that a long list does not hide its neighbours.


def is_plain(dataset: Any) -> bool:
    """Whether it certainly yields one item for each sample, in their order."""
    return type(dataset).__iter__ is StreamingDataset.__iter__ if _is_iterable(dataset) else False


def datasets_in(dataset: Any) -> list[StreamingDataset]:
    """The dataset itself, or those that a wrapper has in its attributes and closures."""
    found = []
    seen = {id(dataset): dataset}
    waiting = deque(seen.values() if _is_iterable(dataset) else ())
    while waiting and len(seen) < _MOST_OBJECTS:
        if isinstance(value := waiting.popleft(), StreamingDataset):
            found.append(value)
            continue
        for member in itertools.islice(_members(value), _MOST_MEMBERS):
            if gc.is_tracked(member) and id(member) not in seen:
                waiting.append(seen.setdefault(id(member), member))
    return found


def _is_iterable(dataset: Any) -> bool:
    return isinstance(dataset, _torch.IterableDataset)


def _members(value: Any) -> Any:
    if isinstance(value, FunctionType):
        return value.__closure__ or ()
    # Other objects, such as a trainer, can lead to datasets that the wrapper never reads.
    is_source = isinstance(value, _torch.Dataset | _torch.DataLoader) or (
        hasattr(type(value), "__iter__") and not isinstance(value, type)
    )
    if _is_iterable(value):
        return [type(value).__iter__, *gc.get_referents(value)]
    return gc.get_referents(value) if is_source or isinstance(value, _CONTAINERS) else ()
