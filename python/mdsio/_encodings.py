"""The encodings whose values are Python's own: JSON, decimals, images and pickles.

The extension handles plain numbers, text, bytes and arrays, and calls this module for the rest.
"""

import io
import json
import math
import numbers
import operator
import pickle
import reprlib
import struct
import sys
from collections.abc import Callable
from decimal import Decimal
from fractions import Fraction
from typing import TYPE_CHECKING, Any

import numpy as np

from ._registry import Encoding

if TYPE_CHECKING:
    from PIL.Image import Image


class _WrongType(TypeError):
    """The value has the wrong type. The caller words the message."""


def describe(value: Any, error: BaseException | None = None) -> str:
    """Completes the sentence "the value is …"."""
    if isinstance(value, np.ndarray):
        text = f"an array of {value.dtype} with shape {value.shape}"
    elif isinstance(value, int) and value.bit_length() > 128:
        text = f"an integer of {value.bit_length()} bits"
    elif value is None:
        text = "None"
    else:
        text = f"{reprlib.repr(value)} ({type(value).__name__})"
    if error is not None and not isinstance(error, _WrongType):
        text += f": {error}"
    return text.encode(errors="backslashreplace").decode()


def _require(value: Any, *types: type) -> None:
    if not isinstance(value, types):
        raise _WrongType


def _pillow() -> Any:
    try:
        from PIL import Image
    except ImportError as error:
        raise ImportError("image columns need Pillow: pip install pillow") from error
    return Image


def _is_masked(value: Any) -> bool:
    return isinstance(value, np.ma.MaskedArray) and bool(np.any(value.mask))


def number(value: Any) -> int | float:
    if getattr(value, "ndim", None) == 0 and not _is_masked(value):
        value = value.item()
    if isinstance(value, numbers.Integral):
        return int(value)
    _require(value, float, Decimal, Fraction)
    near = float(value)
    # A fraction may be rounded. An integer must stay exact, and a finite number finite.
    if near != value and (near.is_integer() or math.isinf(near)):
        if math.isinf(near) or int(value) != value:
            raise ValueError("it would change")
        return int(value)
    return near


def _array(value: Any) -> Any:
    if _is_masked(value):
        raise ValueError("its mask would be lost")
    if not hasattr(value, "__array__"):
        raise TypeError("make it a NumPy array")
    return np.asarray(value)


def _buffer(value: Any) -> bytes:
    _require(value, bytes, bytearray, memoryview)
    return bytes(value)


def _already_encoded(value: Any) -> bytes:
    if not isinstance(value, bytearray | memoryview):
        raise TypeError("no class is registered for the encoding, so it takes only bytes")
    return bytes(value)


def _plain_for_json(value: Any) -> Any:
    if isinstance(value, np.ndarray | np.generic) and value.dtype.kind in "biufUO":
        return value.tolist()
    raise TypeError(f"JSON has no {type(value).__name__}")


_json_encoder = json.JSONEncoder(default=_plain_for_json)


def _str_int(value: Any) -> bytes:
    _require(value, numbers.Integral)
    return str(int(operator.index(value))).encode()


def _str_float(value: Any) -> bytes:
    _require(value, float, np.floating, numbers.Integral)
    if isinstance(value, numbers.Integral) and float(value) != int(value):
        raise ValueError("a float cannot hold it exactly")
    return repr(float(value)).encode()


def _str_decimal(value: Any) -> bytes:
    _require(value, Decimal, int)
    return str(Decimal(value)).encode()


def _pil(image: Any) -> bytes:
    _require(image, _pillow().Image)
    if image.mode in ("P", "PA"):
        raise ValueError("its palette would be lost; convert it to RGB, or use png")
    mode: bytes = image.mode.encode()
    pixels: bytes = image.tobytes()
    return struct.pack("<3I", *image.size, len(mode)) + mode + pixels


def _saved(image: Any, file_format: str) -> bytes:
    _require(image, _pillow().Image)
    file = io.BytesIO()
    image.save(file, format=file_format)
    return file.getvalue()


def _jpeg(image: Any) -> bytes:
    """Takes the image's own file if its pixels are unchanged, since encoding again is lossy."""
    if getattr(image, "format", None) == "JPEG" and getattr(image, "filename", None):
        try:
            with open(image.filename, "rb") as file:
                data = file.read()
            stored = _open_image(data)
            if (stored.size, stored.mode) == (image.size, image.mode) and (
                image.tile or stored.tobytes() == image.tobytes()  # A tile is not loaded yet.
            ):
                return data
        except OSError:
            pass
    return _saved(image, "JPEG")


def _png(image: Any) -> bytes:
    return _saved(image, "PNG")


def _list_of(encode_item: Callable[[Any], bytes], lead: bytes) -> Callable[[Any], bytes]:
    def encode_list(values: Any) -> bytes:
        _require(values, list, tuple)
        items = [bytes(v) if isinstance(v, bytes | bytearray) else encode_item(v) for v in values]
        sizes = struct.pack(f"<{len(items) + 1}I", len(items), *map(len, items))
        return b"".join([lead, sizes, *items])

    return encode_list


_ENCODERS: dict[str, Callable[[Any], Any]] = {
    "bytes": _buffer,
    "ndarray": _array,
    "json": lambda value: _json_encoder.encode(value).encode(),
    "str_int": _str_int,
    "str_float": _str_float,
    "str_decimal": _str_decimal,
    "pkl": pickle.dumps,
    "pil": _pil,
    "jpeg": _jpeg,
    "png": _png,
    "list[pil]": _list_of(_pil, bytes(4)),
    "list[jpeg]": _list_of(_jpeg, bytes(4)),
    "list[png]": _list_of(_png, bytes(4)),
    "jpeg_array": _list_of(_jpeg, b""),
    "jpegarray": _list_of(_jpeg, b""),
}


def encode(encoding: str, value: Any) -> Any:
    """Gives the encoded bytes, or a plain number or array for the extension to encode."""
    if encoding.startswith("custom("):
        return _already_encoded(value)
    encoder: Callable[[Any], Any] = _ENCODERS.get(encoding.partition(":")[0], number)
    return encoder(value)


def infer(value: Any) -> tuple[str, int | float | None]:
    """The encoding of a new column for `value`, and the plain number that it is, if any."""
    if hasattr(value, "__array__") and not isinstance(value, np.generic | str | bytes):
        array = np.asanyarray(value)
        if array.ndim == 0:
            value = array.item()
        elif array.dtype.kind in "iuf" and array.dtype.itemsize <= 8:
            return f"ndarray:{array.dtype.name}", None
    if isinstance(value, numbers.Integral) and not isinstance(value, bool):
        whole = int(value)
        if not -(2**63) <= whole < 2**64:
            return "str_int", None
        return "int" if whole < 2**63 else "uint64", whole
    if isinstance(value, float | np.floating):
        return "float64", float(value)
    if isinstance(value, getattr(sys.modules.get("PIL.Image"), "Image", ())):
        return "png", None
    if isinstance(value, bytes | bytearray | memoryview):
        return "bytes", None
    if isinstance(value, Decimal):
        return "str_decimal", None
    return "str" if isinstance(value, str) else "json", None


def encode_with(coder: Encoding, value: Any) -> bytes:
    data = coder.encode(value)
    if not isinstance(data, bytes | bytearray | memoryview):
        raise TypeError(f"{type(coder).__name__}.encode() gave {type(data).__name__}, not bytes")
    return bytes(data)


def _open_image(data: bytes) -> "Image":
    image: Image = _pillow().open(io.BytesIO(data))
    return image


def _open_pil(data: bytes) -> "Image":
    width, height, length = struct.unpack_from("<3I", data)
    pixels = data[12 + length :]
    if width * height > 8 * len(pixels):  # Pillow would allocate before it looks.
        raise ValueError(f"{len(pixels)} bytes cannot hold an image of {width} by {height}")
    image: Image = _pillow().frombytes(data[12 : 12 + length].decode(), (width, height), pixels)
    return image


def _open_images(files: list[bytes]) -> list["Image"]:
    return [_open_image(file) for file in files]


_DECODERS: dict[str, Callable[[Any], Any]] = {
    "json": lambda data: json.loads(data.decode()),
    "str_int": int,
    "str_float": float,
    "str_decimal": lambda data: Decimal(data.decode()),
    "pkl": pickle.loads,
    "pil": _open_pil,
    "jpeg": _open_image,
    "png": _open_image,
    "list[pil]": lambda items: [_open_pil(item) for item in items],
    "list[jpeg]": _open_images,
    "list[png]": _open_images,
    "jpeg_array": _open_images,
    "jpegarray": _open_images,
}


def decode(encoding: str, data: bytes | list[bytes]) -> Any:
    return _DECODERS[encoding](data)
