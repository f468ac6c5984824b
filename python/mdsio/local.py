"""A dataset for random access."""

from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from typing import Any

from . import _torch
from ._arguments import Path, column_names
from ._handle import Handle
from ._iterators import get_transformed
from ._samples import Samples
from .stream import Stream


class LocalDataset(Samples, _torch.Dataset[Any]):
    """A map-style dataset: `len()` counts all samples, and a sampler chooses the order.

    Args:
        local: The dataset's folder or URL.
        split: A subfolder of it.
        columns: The columns to decode; by default all.
        allow_unsafe_types: Allows pickled columns, which can run any code.
        view: Reads only the samples of this stored view.
        revision: Reads the dataset as it was at this revision, given by its number or its tag.
        storage_options: The endpoint and credentials for a URL.
    """

    def __init__(
        self,
        local: Path,
        split: str | None = None,
        *,
        columns: Sequence[str] | None = None,
        allow_unsafe_types: bool = False,
        view: str | None = None,
        revision: int | str | None = None,
        storage_options: Mapping[str, Any] | None = None,
    ) -> None:
        stream = Stream(
            local=local, split=split, view=view, revision=revision, storage_options=storage_options
        )
        self.local = stream.local
        self.split = stream.split
        self._handle = Handle([stream], {}, column_names(columns), bool(allow_unsafe_types))

    def __len__(self) -> int:
        return self.num_samples

    def __iter__(self) -> Iterator[Any]:
        return map(partial(get_transformed, self), range(len(self)))

    def counters(self) -> dict[str, float]:
        """What reading has cost this process so far."""
        return self._handle.core.counters()
