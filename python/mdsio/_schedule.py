"""Checks a schedule's form, and shows what a run takes of its streams."""

import os
from collections.abc import Mapping, Sequence
from typing import Any

from . import _arguments
from .errors import InvalidArgument
from .stream import weight

Schedule = Sequence[tuple[int | str, Mapping[str, float]]]


def stages_of(schedule: Any) -> list[tuple[int, dict[str, float]]]:
    def is_stage(stage: Any) -> bool:
        return isinstance(stage, Sequence) and len(stage) == 2 and isinstance(stage[1], Mapping)

    if not isinstance(schedule, Sequence) or not schedule or not all(map(is_stage, schedule)):
        raise InvalidArgument(
            "schedule must be a list of positions with weights, such as "
            '[(0, {"web": 0.8, "code": 0.2}), (900_000, {"code": 1})]'
        )
    return [
        (
            _arguments.count("a stage's position", start),
            {
                _arguments.name("a stream's name", name): weight(f"the weight of {name!r}", value)
                or 0.0
                for name, value in weights.items()
            },
        )
        for start, weights in schedule
    ]


def uses_of(rows: list[tuple[bytes, int, int, int, int, float]]) -> list[dict[str, Any]]:
    keys = "stream", "begin", "end", "rows", "tokens", "passes"
    return [dict(zip(keys, (os.fsdecode(name), *rest), strict=True)) for name, *rest in rows]


def table_of(uses: list[dict[str, Any]], is_packed: bool) -> str:
    """One line for each stage and stream, and then each stream's total."""
    stages: dict[str, list[dict[str, Any]]] = {}
    totals: dict[str, dict[str, Any]] = {}
    for use in uses:
        stages.setdefault(f"{use['begin']:,} to {use['end']:,}", []).append(use)
        total = totals.setdefault(use["stream"], use | {"rows": 0, "tokens": 0, "passes": 0})
        total |= {key: total[key] + use[key] for key in ("rows", "tokens", "passes")}
    if len(stages) > 1:
        stages["all"] = list(totals.values())
    amounts = ["rows", "tokens"] if is_packed else ["rows"]
    lines = [["positions", "stream", *(amounts if is_packed else ["samples"]), "share", "passes"]]
    for stage, own in stages.items():
        tokens = max(sum(use["tokens"] for use in own), 1)
        for use in own:
            name = use["stream"] if use["stream"].isprintable() else ascii(use["stream"])
            counts = [f"{use[key]:,}" for key in amounts]
            share, passes = f"{use['tokens'] / tokens:.1%}", f"{use['passes']:.2f}"
            lines.append([stage, name, *counts, share, passes])
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    return "\n".join(
        "  ".join(f"{cell:{'<' if i < 2 else '>'}{widths[i]}}" for i, cell in enumerate(line))
        for line in lines
    )
