"""Converts the many kinds of batch to the few forms that the extension reads."""

import sys
from collections.abc import Mapping, Set
from typing import Any

import numpy as np

from . import _core
from .batch import Batch
from .errors import InvalidArgument
from .ragged import Ragged

_NUMBERS = {"int", "float16", "float32", "float64"} | {
    f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64)
}


def _is_pandas(value: Any, kind: str) -> bool:
    return isinstance(value, getattr(sys.modules.get("pandas"), kind, ()))


def _from_ragged(values: Ragged, encoding: str) -> tuple[Any, ...]:
    is_stored_bytes = not (encoding.startswith("ndarray") or encoding in _NUMBERS)
    if values.encoding != encoding or not is_stored_bytes or values._has_missing():
        return tuple(values.to_list())
    # The stored bytes pass as they are: no image is encoded again, and no pickle is opened.
    data, offsets = values.values.tobytes(), values.offsets.tolist()
    return tuple(map(data.__getitem__, map(slice, offsets, offsets[1:])))


def _from_array(array: Any, encoding: str) -> Any:
    takes_rows = encoding in _NUMBERS if array.ndim == 1 else encoding.startswith("ndarray")
    if takes_rows and array.dtype.name in _NUMBERS and not np.any(getattr(array, "mask", False)):
        return np.ascontiguousarray(array, array.dtype.newbyteorder("="))
    return tuple(array)


def _column(name: str, values: Any, encoding: str) -> Any:
    if isinstance(values, Ragged):
        return _from_ragged(values, encoding)
    # On the way to Arrow, pandas would turn NaN into null.
    if _is_pandas(values, "Series") and getattr(values.dtype, "char", "M") not in "mM":
        values = values.to_numpy()
    if hasattr(values, "__arrow_c_array__"):
        return list(values.__arrow_c_array__())
    if hasattr(values, "__arrow_c_stream__"):
        return [values.__arrow_c_stream__()]
    if hasattr(values, "__array__") and (array := np.asanyarray(values)).ndim > 0:
        return _from_array(array, encoding)
    is_single = isinstance(values, str | bytes | bytearray) or hasattr(values, "__array__")
    if is_single or isinstance(values, Mapping | Set) or not hasattr(values, "__iter__"):
        raise InvalidArgument(
            f"column {name!r} of a batch must be an array or a list with a value for each row, "
            f"not {type(values).__name__}"
        )
    return tuple(values)


def write_batch(writer: _core.Writer, encodings: Mapping[str, str], batch: Any) -> None:
    if isinstance(batch, Batch):
        batch = batch.to_dict()
    if isinstance(batch, Mapping) or _is_pandas(batch, "DataFrame"):
        columns: dict[str, Any] = {}
        for name, values in batch.items():
            if name not in encodings:
                columns.setdefault(name if isinstance(name, str) else f"<{name!r}>", None)
            elif name in columns:
                raise InvalidArgument(f"column {name!r} is given twice")
            else:
                columns[name] = _column(name, values, encodings[name])
        writer.write_columns(columns)
    elif hasattr(batch, "__arrow_c_stream__"):
        # An object that knows its size in bytes, such as a pyarrow or Polars table, is in memory.
        in_memory = any(hasattr(type(batch), size) for size in ("nbytes", "estimated_size"))
        writer.write_arrow(batch.__arrow_c_stream__(), in_memory)
    else:
        raise InvalidArgument(
            "a batch must be a dict of arrays or lists, or have the Arrow stream interface, "
            f"not {type(batch).__name__}"
        )
