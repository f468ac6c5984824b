"""The encodings as classes, and the registry that takes your own: `_encodings["name"] = Class`."""

from collections import ChainMap
from typing import Any, ClassVar, TypeVar

from .... import _core
from ...._registry import Encoding, find_coder, registered, writer_encoding
from ....errors import InvalidArgument

__all__ = [
    "Encoding",
    "get_mds_encoded_size",
    "get_mds_encodings",
    "is_mds_encoding",
    "is_mds_encoding_safe",
    "mds_decode",
    "mds_encode",
]

_Self = TypeVar("_Self", bound="NDArray")

_built_in: dict[str, type[Encoding]] = {}
#: Every encoding by its name. What is assigned here applies to all readers and writers.
_encodings = ChainMap(registered, _built_in)


class _BuiltIn(Encoding):
    """Calls the extension, so that the user's classes can build on a built-in encoding."""

    _built_in_names: ClassVar[tuple[str, ...]]
    _name: str

    def __init_subclass__(cls, names: tuple[str, ...] = ()) -> None:
        cls._built_in_names = names
        if names:
            cls._name = names[0]
            cls.size = _core.encoded_size(cls._name)
            _built_in.update(dict.fromkeys(names, cls))

    def encode(self, obj: Any) -> bytes:
        return _core.encode_built_in(self._name, obj)

    def decode(self, data: bytes) -> Any:
        return _core.decode_built_in(self._name, bytes(data))


class NDArray(_BuiltIn, names=("ndarray",)):
    def __init__(self, dtype: str | None = None, shape: tuple[int, ...] | None = None) -> None:
        self.dtype, self.shape = dtype, shape
        sizes = "" if shape is None else ":" + ",".join(map(str, shape))
        self._name = f"ndarray:{dtype or ''}{sizes}"
        self.size = _core.encoded_size(self._name)

    @classmethod
    def from_str(cls: type[_Self], text: str) -> _Self:
        """From what follows "ndarray:" in an encoding's name."""
        dtype, _, sizes = text.partition(":")
        return cls(dtype or None, tuple(map(int, sizes.split(","))) if sizes else None)


# fmt: off
class Bytes(_BuiltIn, names=("bytes",)): ...
class Str(_BuiltIn, names=("str",)): ...
class Int(_BuiltIn, names=("int",)): ...
class UInt8(_BuiltIn, names=("uint8",)): ...
class UInt16(_BuiltIn, names=("uint16",)): ...
class UInt32(_BuiltIn, names=("uint32",)): ...
class UInt64(_BuiltIn, names=("uint64",)): ...
class Int8(_BuiltIn, names=("int8",)): ...
class Int16(_BuiltIn, names=("int16",)): ...
class Int32(_BuiltIn, names=("int32",)): ...
class Int64(_BuiltIn, names=("int64",)): ...
class Float16(_BuiltIn, names=("float16",)): ...
class Float32(_BuiltIn, names=("float32",)): ...
class Float64(_BuiltIn, names=("float64",)): ...
class StrInt(_BuiltIn, names=("str_int",)): ...
class StrFloat(_BuiltIn, names=("str_float",)): ...
class StrDecimal(_BuiltIn, names=("str_decimal",)): ...
class JSON(_BuiltIn, names=("json",)): ...
class Pickle(_BuiltIn, names=("pkl",)): ...
class PIL(_BuiltIn, names=("pil",)): ...
class JPEG(_BuiltIn, names=("jpeg",)): ...
class PNG(_BuiltIn, names=("png",)): ...
class PILList(_BuiltIn, names=("list[pil]",)): ...
class JPEGList(_BuiltIn, names=("list[jpeg]",)): ...
class PNGList(_BuiltIn, names=("list[png]",)): ...
class JPEGArray(_BuiltIn, names=("jpeg_array", "jpegarray")): ...
# fmt: on


def get_mds_encodings() -> set[str]:
    """The names of the built-in and the registered encodings."""
    return set(_encodings)


def get_mds_encoded_size(encoding: str) -> int | None:
    """The bytes in each value, or None if that varies."""
    return _core.encoded_size(writer_encoding(encoding))


def is_mds_encoding(encoding: str) -> bool:
    """Whether `encoding` is built in or registered."""
    try:
        get_mds_encoded_size(encoding)
    except InvalidArgument:
        return False
    return True


def is_mds_encoding_safe(encoding: str) -> bool:
    """False if decoding can run any code."""
    return encoding != "pkl"


def mds_encode(encoding: str, obj: Any) -> bytes:
    """A value as a shard stores it. `bytes` are taken as already encoded."""
    coder = find_coder(encoding)
    if coder is None:
        return _core.encode_built_in(encoding, obj)
    return obj if isinstance(obj, bytes) else coder.encode(obj)


def mds_decode(encoding: str, data: bytes) -> Any:
    """The value that the stored bytes `data` hold."""
    coder = find_coder(encoding)
    return _core.decode_built_in(encoding, bytes(data)) if coder is None else coder.decode(data)
