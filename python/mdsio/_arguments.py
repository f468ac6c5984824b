"""Validates arguments, and converts them to the forms that the extension takes."""

import operator
import os
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from datetime import datetime
from typing import Any

from . import _core
from .errors import InvalidArgument

Path = str | os.PathLike[str]
#: A folder, a URL, or Mosaic's pair of a local folder and a URL.
Out = Path | Sequence[Path | None]


def location(name: str, value: Any) -> str:
    if not isinstance(value, str | bytes | os.PathLike):
        raise InvalidArgument(f"{name} must be a path or a URL, not {type(value).__name__}")
    return os.fsdecode(value)


def is_relative(location: Path | None) -> bool:
    """Whether its meaning depends on the working folder."""
    text = os.fspath(location or "")
    return bool(text) and not (f"{text}/".startswith(("/", "~/")) or "://" in text)


def absolute(location: str) -> str:
    """Makes a local path absolute, because tasks have another working directory."""
    return os.path.abspath(location) if is_relative(location) else location


def split_out(out: Any) -> tuple[str, str]:
    """The dataset's location, and the local folder beside a remote one or ""."""
    if not isinstance(out, tuple | list):
        return location("out", out), ""
    if len(out) != 2:
        raise InvalidArgument("out must be a path, a URL, or a pair (local folder, URL)")
    local, remote = (location("out", part) if part else "" for part in out)
    return (remote, local) if remote else (local, "")


def _amount(name: str, value: Any, parse: Callable[[str], int]) -> int:
    try:
        if isinstance(value, str):
            number = parse(value)
        elif isinstance(value, float) and value.is_integer():
            number = int(value)
        else:
            number = operator.index(value)
    except InvalidArgument as error:
        raise InvalidArgument(f"{name}: {error}") from None
    except TypeError:
        raise InvalidArgument(f"{name} must be a whole number, not {value!r}") from None
    if not 0 <= number < 2**64:
        raise InvalidArgument(f"{name} must be between 0 and 2**64, not {value!r}")
    return number


def size(name: str, value: Any) -> int:
    """Bytes, from a number or from text such as "64mb"."""
    return _amount(name, value, _core.parse_size)


def count(name: str, value: Any) -> int:
    """A count, from a number or from text such as "100k"."""
    return _amount(name, value, _core.parse_count)


def choice(name: str, value: Any, choices: Sequence[str]) -> str:
    if not isinstance(value, str) or value not in choices:
        raise InvalidArgument(f"{name} must be one of {', '.join(choices)}, not {value!r}")
    return value


def _settings(options: Any) -> dict[str, str]:
    if not isinstance(options, Mapping):
        raise InvalidArgument(f"storage options must be a dict, not {type(options).__name__}")

    def text(value: Any) -> str:
        if isinstance(value, datetime):
            return value.astimezone().isoformat()
        if not isinstance(value, Mapping):
            return str(value)
        lines = [f"{key}: {item}" for key, item in value.items()]
        if any("\n" in line or "\r" in line for line in lines):
            raise InvalidArgument("a header in the storage options holds a line break")
        return "".join(f"{line}\n" for line in lines)

    return {str(key): text(value) for key, value in options.items() if value is not None}


def storage(options: Mapping[str, Any] | None) -> dict[str, Any]:
    """Settings as text, and under "credentials" a function that gives more of them."""
    callback = options.get("credentials") if isinstance(options, Mapping) else None
    if options is None or not callable(callback):
        return _settings({} if options is None else options)
    return {
        **_settings({**options, "credentials": None}),
        "credentials": lambda: _settings(callback()),
    }


def text(name: str, value: Any) -> str:
    if not isinstance(value, str) or value != value.encode(errors="replace").decode():
        raise InvalidArgument(f"{name} must be text, not {value!r}")
    return value


def name(what: str, value: Any) -> str:
    if not text(what, value):
        raise InvalidArgument(f"{what} must not be empty")
    return str(value)


def revision(value: Any) -> dict[str, Any]:
    """A number or a tag, in the form that the extension takes."""
    if isinstance(value, str) and not re.fullmatch("[+-]?[0-9]*", value):
        return {"revision": None, "tag": text("revision", value)}
    return {"revision": None if value is None else count("revision", value), "tag": ""}


def column_names(columns: Sequence[str] | None) -> list[str]:
    if columns is None:
        return []
    names = list(columns) if isinstance(columns, Iterable) and not isinstance(columns, str) else []
    if not names or not all(isinstance(name, str) for name in names):
        raise InvalidArgument(f"columns must be a list of one or more names, not {columns!r}")
    return list(dict.fromkeys(names))


def names(name: str, value: Sequence[str] | None) -> list[str]:
    if isinstance(value, str) or not all(isinstance(item, str) for item in value or ()):
        raise InvalidArgument(f"{name} must be a list of names, not {value!r}")
    return list(value or ())
