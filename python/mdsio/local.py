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
    """One dataset for random access, in a folder or at a URL.

    It is a map-style dataset: `len()` counts all samples, and a DataLoader's sampler chooses the
    order. It knows no ranks, epochs or checkpoints; for those, use `StreamingDataset`. To transform
    samples, override `__getitem__` in a subclass. docs/reading.md#random-access says what a sample
    costs.

    Args:
        local: The dataset's folder or URL. A URL is read through the user's cache.
        split: A subfolder of it, such as "train".
        columns: The columns to decode; by default all. Added columns that are left out are not
            fetched.
        allow_unsafe_types: Allows decoding `pkl` columns, which can run any code. It is not needed
            if `columns` leaves them out.
        view: The name of a stored view, whose samples are read instead of all.
        revision: The number or the tag of the revision to read; by default the newest at opening.
        storage_options: The endpoint, credentials and time-outs for a URL; see
            docs/object-stores.md#settings. By default they come from the environment.

    Raises:
        NotFound: The location has no dataset.
        InvalidArgument: A column, revision, tag or view does not exist, or a column holds pickles
            that are not allowed.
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
        """The number of samples."""
        return self.num_samples

    def __iter__(self) -> Iterator[Any]:
        """Yields all samples in their stored order, each through `__getitem__`."""
        return map(partial(get_transformed, self), range(len(self)))

    def counters(self) -> dict[str, float]:
        """What reading has cost this process so far; see docs/cache.md#counters."""
        return self._handle.core.counters()
