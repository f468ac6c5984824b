"""One stored dataset within a mix."""

import copy
import warnings
from collections.abc import Iterable, Mapping
from numbers import Real
from typing import Any

import numpy as np
from numpy.typing import NDArray

from . import _arguments
from ._arguments import Path
from .errors import InvalidArgument, OutOfRange

_MOSAICS_RETRIES = 2


class Stream:
    """One dataset of a `StreamingDataset`, and its weight in the mix.

    Give at most one of `proportion`, `repeat` and `choose`; with none, each sample comes once in an
    epoch. Settings that are left out come from the `StreamingDataset`. A stream reads nothing until
    that opens it, and is not changed by it.

    Args:
        remote: The dataset's URL or folder.
        local: The dataset's folder, or with `remote` the folder for its cache; see
            docs/cache.md#where-it-is.
        split: A subfolder of both, such as "train".
        proportion: The stream's share of an epoch, relative to the sum of all proportions. If one
            stream has it, all need it.
        repeat: How many times each sample comes in an epoch. With 2.5, half of them come twice and
            the others three times.
        choose: How many samples an epoch takes. No sample is repeated more often than it must be.
        download_retry: How many times a failed request is tried again. By default, and for Mosaic's
            default of 2, it is the store's `retries`, which is 10.
        download_timeout: The seconds that a request may go without progress; above 0. By default
            the store's `timeout`, which is 60.
        validate_hash: A hash, such as "sha256", that every shard must have and match. It makes
            uncompressed shards without block checksums download whole. Shards are checked without
            it too; see docs/cache.md#what-is-checked.
        keep_zip: Has no effect: the cache chooses what to keep by its room.
        revision: The number or the tag of the revision to read; by default the newest at opening.
            Set it where ranks cannot agree through torch.distributed or jax.distributed.
        indices: Makes the stream just these samples, in this order. They may repeat, and are
            numbered anew from 0. A delete moves samples up, so also give the `revision` in which
            you chose them.
        storage_options: The endpoint, credentials and time-outs for a URL; see
            docs/object-stores.md#settings. By default they come from the environment.
        view: Makes the stream the samples of this stored view; see `make_view()`. It rules out
            `indices`.
        name: What a schedule and its checkpoints call the stream.
    """

    # Release 0.1.0 pickled neither.
    view: str | None = None
    name: str | None = None

    def __init__(
        self,
        *,
        remote: Path | None = None,
        local: Path | None = None,
        split: str | None = None,
        proportion: float | None = None,
        repeat: float | None = None,
        choose: int | None = None,
        download_retry: int | None = None,
        download_timeout: float | None = None,
        validate_hash: str | None = None,
        keep_zip: bool | None = None,
        revision: int | str | None = None,
        indices: Iterable[int] | None = None,
        storage_options: Mapping[str, Any] | None = None,
        view: str | None = None,
        name: str | None = None,
    ) -> None:
        self.remote = _arguments.location("remote", remote) if remote else None
        self.local = _arguments.location("local", local) if local else None
        self.split = split or ""
        self.proportion = proportion
        self.repeat = repeat
        self.choose = choose
        self.download_retry = download_retry
        self.download_timeout = download_timeout
        self.validate_hash = validate_hash
        self.keep_zip = keep_zip
        self.revision = revision
        self.view = view
        if name is not None:  # A subclass may have set one.
            self.name = _arguments.name("name", name)
        self.indices = None if indices is None else sample_numbers("indices", indices)
        self.storage_options = storage_options
        self._original: Stream | None = None
        self._settings()

    def _with_defaults(self, defaults: Mapping[str, Any]) -> "Stream":
        """A copy, as the user gave it, with `defaults` for what is left out."""
        stream = copy.copy(self._original or self)
        for name, value in defaults.items():
            if getattr(stream, name) in (None, ""):
                setattr(stream, name, value)
        stream.split = stream.split or ""
        return stream

    def _derived(self, samples: int, choose: int, epoch_size: int, revision: int) -> "Stream":
        stream = copy.copy(self)
        stream.proportion = choose / epoch_size if epoch_size else 0.0
        stream.repeat = choose / samples if samples else 0.0
        stream.choose = choose
        if not _arguments.revision(self.revision)["tag"]:
            stream.revision = revision
        stream._original = self
        return stream

    def __setattr__(self, name: str, value: Any) -> None:
        if name in ("proportion", "repeat", "choose") and vars(self).get("_original"):
            warnings.warn(
                f"setting {name} on one of dataset.streams has no effect. Make a new dataset with "
                "the new weights and load the checkpoint into it; they apply from its next epoch",
                RuntimeWarning,
                stacklevel=2,
            )
        super().__setattr__(name, value)

    def _settings(self) -> dict[str, Any]:
        """Checked, and in the form that the extension takes."""
        if sum(value is not None for value in (self.proportion, self.repeat, self.choose)) > 1:
            raise InvalidArgument("give a stream only one of proportion, repeat and choose")
        timeout = weight("download_timeout", self.download_timeout)
        if timeout == 0:
            raise InvalidArgument("download_timeout must be above 0")
        retries = optional_count("download_retry", self.download_retry)
        # Programs for Mosaic pass its default on as a habit, and do not mean to fail fast.
        if retries == _MOSAICS_RETRIES:
            retries = None
        retrying = _arguments.storage({"timeout": timeout, "retries": retries})
        return {
            "remote": _arguments.location("remote", self.remote or ""),
            "local": _arguments.location("local", self.local or ""),
            "split": _arguments.location("split", self.split),
            "proportion": weight("proportion", self.proportion),
            "repeat": weight("repeat", self.repeat),
            "choose": optional_count("choose", self.choose),
            **_arguments.revision(self.revision),
            "view": "" if self.view is None else _arguments.name("view", self.view),
            "name": self.name if isinstance(self.name, str) else "",
            "indices": None if self.indices is None else sample_numbers("indices", self.indices),
            "validate_hash": str(self.validate_hash or ""),
            "storage_options": retrying | _arguments.storage(self.storage_options),
        }


def optional_count(name: str, value: Any) -> int | None:
    return None if value is None else _arguments.count(name, value)


def sample_numbers(name: str, values: Any, size: int = 0) -> NDArray[np.uint64]:
    """A flat array of whole numbers. Negative ones count back from `size`."""
    if isinstance(values, range):
        values = np.arange(values.start, values.stop, values.step)
    elif isinstance(values, set | frozenset):
        values = sorted(values)
    elif isinstance(values, Iterable) and not hasattr(values, "__array__"):
        values = list(values)
    array = np.asarray(values)
    if array.ndim != 1 or (array.size and array.dtype.kind not in "iu"):
        raise InvalidArgument(f"{name} must be a flat list of whole numbers")
    if array.size and array.min() < 0:
        if array.min() < -size:
            raise OutOfRange(f"there is no sample {array.min()}, which {name} asks for")
        array = np.where(array < 0, array.astype(np.int64) + size, array)
    return np.ascontiguousarray(array, dtype=np.uint64)


def weight(name: str, value: Any) -> float | None:
    if value is None:
        return None
    if not isinstance(value, Real) or not 0 <= float(value) < float("inf"):
        raise InvalidArgument(f"{name} must be a finite number, not negative, but is {value!r}")
    return float(value)
