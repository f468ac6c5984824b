"""Values for every encoding, and a comparison that also looks at types."""

import io
import math
from decimal import Decimal

import numpy as np
from PIL import Image

DTYPES = [f"{kind}{bits}" for kind in ("uint", "int") for bits in (8, 16, 32, 64)]
DTYPES += ["float16", "float32", "float64"]


def image(seed, mode="RGB"):
    pixels = np.random.default_rng(seed).integers(0, 256, (5 + seed, 7, 3), np.uint8)
    return Image.fromarray(pixels).convert(mode)


def jpeg_file(seed):
    file = io.BytesIO()
    image(seed).save(file, format="JPEG")
    return file.getvalue()


def scalars(dtype):
    if dtype.startswith("float"):
        largest = float(np.finfo(dtype).max)
        return [0.1, -0.0, largest, 1e-7, math.inf, math.nan, 3, np.dtype(dtype).type(2.5)]
    return [np.iinfo(dtype).min, np.iinfo(dtype).max, np.dtype(dtype).type(7), True]


IMAGES = [image(0), image(1, "L")]
VALUES = {
    "bytes": [b"", b"\x00\xff" * 300],
    "str": ["", "plain", "naïve 😀 \x00 \u2028", b"already encoded"],
    "int": [0, -(2**63), 2**63 - 1],
    **{dtype: scalars(dtype) for dtype in DTYPES},
    "str_int": [0, -(10**30)],
    "str_float": [0.1, 1e16, -math.inf, np.float64(2.5)],
    "str_decimal": [Decimal("1.10"), Decimal("-1E+40"), Decimal("Infinity")],
    "json": [None, "é\ud800", {"b": [1, 2.5, True], "a": 10**30}, [math.inf], np.arange(3)],
    "ndarray": [np.arange(6).astype(dtype).reshape(1, 2, 3) for dtype in DTYPES],
    "ndarray:uint8": [np.ones(size, np.uint8) for size in (1, 255, 256, 65535, 65536)],
    "ndarray:float16:2,3": [np.arange(6, dtype=np.float16).reshape(2, 3)],
    "pil": [*IMAGES, image(2, "RGBA"), image(3, "1")],
    "jpeg": [*IMAGES, jpeg_file(2)],
    "png": IMAGES,
    "list[pil]": [IMAGES, []],
    "list[jpeg]": [IMAGES, []],
    "list[png]": [IMAGES, []],
    "jpeg_array": [[bytearray(jpeg_file(0)), jpeg_file(1)]],
    "jpegarray": [[jpeg_file(3)]],
    "pkl": [{"set": {1, 2}, "tuple": (None,)}],
}


def comparable(value):
    if isinstance(value, np.ndarray | np.generic):
        return (type(value), value.dtype, value.shape, value.tobytes())
    if isinstance(value, Image.Image):
        return (type(value), value.mode, value.size, value.tobytes())
    if isinstance(value, list):
        return [comparable(item) for item in value]
    if isinstance(value, dict):
        return {key: comparable(item) for key, item in value.items()}
    return (type(value), repr(value))
