"""How documents of tokens become rows of one length."""

import json
import operator
from collections.abc import Mapping, Sequence
from dataclasses import KW_ONLY, dataclass
from numbers import Real
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from . import _arguments, _core
from ._arguments import Path
from .errors import InvalidArgument


@dataclass(frozen=True)
class Pack:
    """How `StreamingDataset(pack=…)` turns documents of tokens into rows of one length.

    A row has `column`, the aligned columns, and two int32 arrays. `segment_ids` counts the row's
    documents from 1, and `position_ids` counts the tokens of each from 0; padding has 0 in both. A
    row holds documents of one shard only. See docs/packing.md.

    Args:
        column: The column of tokens: 1-D arrays of integers, or `bytes` that hold values of
            `dtype`.
        length: The tokens in a row, from 2 to 16,777,216.
        separator: A token that follows each document; by default none.
        padding: The token that fills up a row.
        method: "concat" lays documents end to end and splits them where a row ends, so only a
            shard's last row is padded. "best_fit" splits no document that fits into a row; it pads
            more, and must count the rows first; see `count_tokens()`.
        too_long: What "best_fit" does with a document that, with its separator, is longer than a
            row: "refuse" raises when the dataset opens; or "split", "truncate" or "drop".
        dtype: The type of the values in `bytes` columns, such as "uint16". A wrong one gives wrong
            tokens.
        row_dtype: The type of the tokens in the rows, such as "int64" for an embedding. By default
            as they are stored. It must hold `separator` and `padding`.
        aligned: Columns with a value for each token, which are cut alike: `["loss_mask"]`. A
            separator repeats the document's last value, and padding is 0. A dict sets those and the
            type: `{"labels": {"separator": 2, "padding": -100, "row_dtype": "int64"}}`.
    """

    column: str
    length: int
    _: KW_ONLY
    separator: int | None = None
    padding: int = 0
    method: str = "concat"
    too_long: str = "refuse"
    dtype: DTypeLike | None = None
    row_dtype: DTypeLike | None = None
    aligned: Sequence[str] | Mapping[str, Mapping[str, Any]] = ()

    def __post_init__(self) -> None:
        self._settings()

    def _settings(self) -> dict[str, Any]:
        """Checked, and in the form that the extension takes."""
        aligned = self.aligned
        if not isinstance(aligned, Mapping):
            aligned = {name: {} for name in _arguments.names("aligned", aligned)}
        return {
            "column": _arguments.name("column", self.column),
            "length": _arguments.count("length", self.length),
            "separator": None if self.separator is None else _token("separator", self.separator),
            "padding": _token("padding", self.padding),
            "method": _arguments.choice("method", self.method, ("concat", "best_fit")),
            "too_long": _arguments.choice(
                "too_long", self.too_long, ("refuse", "split", "truncate", "drop")
            ),
            "dtype": _dtype_name(self.dtype),
            "row_dtype": _dtype_name(self.row_dtype),
            "aligned": [_aligned(name, values) for name, values in aligned.items()],
        }


def _token(name: str, value: Any) -> int:
    if not hasattr(value, "__index__") or not -(2**63) <= operator.index(value) < 2**63:
        raise InvalidArgument(f"{name} must be the number of a token, not {value!r}")
    return operator.index(value)


def _dtype_name(dtype: DTypeLike | None) -> str | None:
    try:
        return None if dtype is None else np.dtype(dtype).name
    except TypeError:
        raise InvalidArgument(f'dtype must be a name such as "int64", not {dtype!r}') from None


def _aligned(name: str, values: Any) -> tuple[str, float | None, float, str | None]:
    if not isinstance(values, Mapping) or not all(
        key == "row_dtype" or (key in ("separator", "padding") and isinstance(value, Real))
        for key, value in values.items()
    ):
        raise InvalidArgument(
            f"aligned[{name!r}] is {values!r}, but must be like "
            '{"separator": 2, "padding": -100, "row_dtype": "int64"}'
        )
    separator = float(values["separator"]) if "separator" in values else None
    padding, dtype = float(values.get("padding", 0)), _dtype_name(values.get("row_dtype"))
    return _arguments.name("aligned", name), separator, padding, dtype


def settings_of(pack: Any) -> dict[str, Any]:
    if not isinstance(pack, Pack):
        raise InvalidArgument(f"pack must be an mdsio.Pack, not {type(pack).__name__}")
    return pack._settings()


def count_tokens(
    dataset: Path,
    pack: Pack,
    *,
    view: str | None = None,
    replace: bool = False,
    storage_options: Mapping[str, Any] | None = None,
) -> dict[str, Any]:
    """Stores each shard's count of tokens and rows, so that a packed dataset opens quickly.

    Counts that are not stored are made at each opening, by reading the shards; see
    docs/packing.md#counts. The call makes no commit and changes no row. After an append it counts
    only the new shards.

    Args:
        dataset: The dataset's folder or URL.
        pack: The packing to count for. Counts for "concat" hold for any length and separator.
        view: Counts for a stream that reads this view.
        replace: Also counts the shards that have been counted.
        storage_options: The settings of a URL's store; see docs/object-stores.md#settings.

    Returns:
        The dataset's "documents", "tokens", "rows" and "shards", and how many shards were "counted"
        now.
    """
    upkeep = _core.Upkeep(
        _arguments.location("dataset", dataset), _arguments.storage(storage_options)
    )
    name = "" if view is None else _arguments.name("view", view)
    return dict(json.loads(upkeep.count_tokens(settings_of(pack), name, bool(replace))))
