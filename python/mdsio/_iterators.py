"""Iterators that never look finished after an error, as a generator would."""

from collections.abc import Callable, Generator, Iterator
from typing import TYPE_CHECKING, Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from . import _core
from .batch import Batch
from .checkpoints import checkpoint_of
from .errors import Error

if TYPE_CHECKING:
    from .dataset import StreamingDataset

_Item = TypeVar("_Item")


class Guarded(Iterator[_Item]):
    """A generator that goes on raising once it has failed."""

    def __init__(self, generator: Generator[_Item, None, None]) -> None:
        self._generator = generator
        self._failure: str | None = None

    def __next__(self) -> _Item:
        if self._failure:
            raise Error(f"the epoch cannot go on after an error; begin a new one. {self._failure}")
        try:
            return next(self._generator)
        except StopIteration:
            raise
        except BaseException as error:
            self._failure = f"{type(error).__name__}: {error}"
            raise

    def close(self) -> None:
        self._generator.close()


def failing(error: BaseException) -> Iterator[Any]:
    def generator() -> Generator[Any, None, None]:
        yield from ()
        raise error

    return Guarded(generator())


def get_transformed(dataset: Any, number: int) -> Any:
    """Python would take a StopIteration from a subclass's `__getitem__` for the end."""
    try:
        return dataset[number]
    except StopIteration as error:
        raise RuntimeError(f"getting sample {number} raised StopIteration") from error


class Batches(Iterator[Batch]):
    """The iterator that `StreamingDataset.batches()` returns, over one epoch.

    The epoch begins at the first `next()`. After an error it keeps raising, and its checkpoint
    stays before the batch that failed.
    """

    def __init__(self, dataset: "StreamingDataset", load: bool) -> None:
        progress = dataset._progress
        name = progress.name_iteration()
        counters: list[_core.SampleCounter] = []

        # It must not refer to this object, or a loop that breaks off would leave threads reading.
        def generator() -> Generator[Batch, None, None]:
            core, counter, skip = dataset._begin(name)
            if skip:
                raise Error("the checkpoint lies within a batch; finish its epoch sample by sample")
            counters.append(counter)
            for batch in core.batches(counter, load):
                if name:
                    progress.report()
                yield Batch._wrap(batch)

        self._batches = Guarded(generator())
        self._counter: Callable[[], _core.SampleCounter] = lambda: (
            counters[0] if counters else progress.upcoming_counter()
        )

    def __next__(self) -> Batch:
        return next(self._batches)

    def state_dict(self) -> dict[str, Any]:
        """A checkpoint after the batches yielded so far, for the dataset's `load_state_dict()`."""
        return checkpoint_of(self._counter().checkpoint())

    def seeds(self) -> NDArray[np.uint32]:
        """For each sample of the last batch, what `StreamingDataset.sample_seed()` would give."""
        return np.array(self._counter().seeds(), np.uint32)

    def close(self) -> None:
        """Stops the threads that read ahead."""
        self._batches.close()
