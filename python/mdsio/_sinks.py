"""What the sinks for Ray and Spark share."""

from collections.abc import Iterable, Mapping
from typing import Any

from .distributed import PartWriter, Plan
from .errors import InvalidArgument, InvalidValue


def check_no_others(names: Iterable[str], columns: Mapping[str, str]) -> None:
    """Raises if a name is not a column. Data is dropped only if the user chose the columns."""
    if others := [name for name in names if name not in columns]:
        raise InvalidArgument(
            f"the dataset has the columns {', '.join(map(repr, columns))}, but not "
            f"{', '.join(map(repr, others))}. Select the columns to write, or pass `columns`"
        )


def write_partition(
    plan: Plan, partition: int, columns: Mapping[str, str], batches: Iterable[Any]
) -> str:
    """Writes one partition, and returns its receipt."""
    with PartWriter(plan, partition, columns) as part:
        for batch in batches:
            try:
                part.write_batch(batch)
            except InvalidValue as error:
                hint = ""
                if str(error).endswith(("is null", "a null in it")):
                    hint = ". Fill or drop the nulls, or make it a json column with `columns`"
                raise InvalidValue(f"partition {partition} of {error}{hint}") from None
        return part.finish()
