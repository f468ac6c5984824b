"""The user's own encodings. `mdsio.base.format.mds.encodings._encodings` writes to this."""

import operator
import pickle
from abc import ABC, abstractmethod
from contextlib import suppress
from typing import Any, NoReturn

from .errors import InvalidArgument


class Encoding(ABC):
    """The base of an encoding of your own; see docs/writing.md#encodings-of-your-own.

    A class that is registered as "name" also serves "name:options" if it has a class method
    `from_str(options)`.
    """

    #: The bytes in each value, or None if that varies.
    size: int | None = None

    @abstractmethod
    def encode(self, obj: Any) -> bytes: ...

    @abstractmethod
    def decode(self, data: bytes) -> Any: ...

    @staticmethod
    def _validate(data: Any, expected_type: Any) -> None:
        """Subclasses that were written for Mosaic call this."""
        if not isinstance(data, expected_type):
            raise TypeError(f"the encoding takes {expected_type}")


#: The extension holds this very dict, and looks into it for each value.
registered: dict[str, type[Encoding]] = {}


def find_coder(encoding: str) -> Encoding | None:
    """An instance of the class that is registered for `encoding`, unless that is built in."""
    name, colon, options = encoding.partition(":")
    kind: Any = registered.get(name)
    if kind is None or name in getattr(kind, "_built_in_names", ()):
        return None
    if colon and not hasattr(kind, "from_str"):
        return None
    if not colon and (isinstance(kind, Encoding) or not callable(kind)):
        raise InvalidArgument(f"the encoding {name!r} must be registered as a class, not {kind!r}")
    coder: Encoding = kind.from_str(options) if colon else kind()
    return coder


def writer_encoding(encoding: str) -> str:
    """The extension's name for `encoding`: "custom(NAME)" or "custom(NAME):SIZE" if registered."""
    coder = find_coder(encoding)
    if coder is None:
        return encoding
    size = getattr(coder, "size", None)
    return f"custom({encoding})" + ("" if size is None else f":{operator.index(size)}")


class Transfer:
    """Unpickling this registers the pickling process's classes, as a fork would keep them."""

    def __reduce__(self) -> tuple[Any, ...]:
        # Each is pickled alone, so that one which cannot travel matters only if it is used.
        pickles = dict.fromkeys(registered, b"")
        for name, kind in registered.items():
            with suppress(Exception):
                pickles[name] = pickle.dumps(kind)
        return _register_all, (pickles,)


def _register_all(pickles: dict[str, bytes]) -> None:
    for name, data in pickles.items():
        try:
            kind = pickle.loads(data)
        except Exception:
            kind = _missing(name)
        registered.setdefault(name, kind)


def _missing(name: str) -> type[Encoding]:
    def fail(*_: Any) -> NoReturn:
        raise ImportError(
            f"a spawned process cannot import the class of the encoding {name!r}. Define it at "
            "the top level of a module, or register it in the DataLoader's worker_init_fn"
        )

    return type("Missing", (Encoding,), dict.fromkeys(("encode", "decode", "from_str"), fail))
