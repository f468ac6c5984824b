"""Writes a Spark DataFrame as a dataset, with one commit. Needs the extra "spark"."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from inspect import signature
from typing import Any

try:
    import pyarrow as pa
    from pyspark import TaskContext
    from pyspark.sql.pandas.types import to_arrow_type
except ImportError as error:
    raise ImportError("mdsio.spark needs PySpark: pip install 'pyspark[sql]'") from error

from . import _arguments, _core
from ._sinks import check_no_others, write_partition
from .distributed import DistributedWrite, Plan, columns_from_arrow
from .errors import InvalidArgument

__all__ = ["write_mds"]


def _arrow_field(field: Any) -> Any:
    zone = {"timezone": "UTC"} if "timezone" in signature(to_arrow_type).parameters else {}
    try:
        return pa.field(field.name, to_arrow_type(field.dataType, **zone))
    except (TypeError, NotImplementedError):
        raise InvalidArgument(
            f"column {field.name!r} cannot be stored: it is {field.dataType.simpleString()}. "
            "Convert the column, or leave it out"
        ) from None


def _check_columns(dataframe: Any, plan: Plan, given: bool) -> Mapping[str, str]:
    """The columns to write. Runs no task."""
    fields = [field for field in dataframe.schema if not given or field.name in plan.columns]
    schema = pa.schema(map(_arrow_field, fields))
    columns = plan.columns or columns_from_arrow(schema)
    check_no_others(schema.names, columns)
    if not columns:
        raise InvalidArgument("the DataFrame has no columns")
    _core.check_arrow_columns(schema.__arrow_c_schema__(), dict(columns))
    return columns


def _map_arrow(
    dataframe: Any, columns: Iterable[str], task: Callable[[int, Iterator[Any]], str]
) -> list[str]:
    """What `task(partition, record batches)` returns for each partition."""
    names = list(columns)
    # By position, because Spark reads dots and backticks in a name as syntax, and ignores case.
    numbered = dataframe.toDF(*(f"c{i}" for i in range(len(dataframe.columns))))
    chosen = numbered.select(*(f"c{dataframe.columns.index(name)}" for name in names))

    def run(batches: Iterator[Any]) -> Iterator[Any]:
        named = (pa.RecordBatch.from_arrays(batch.columns, names) for batch in batches)
        yield pa.record_batch({"result": [task(TaskContext.get().partitionId(), named)]})

    return [row[0] for row in chosen.mapInArrow(run, "result string").collect()]


def write_mds(dataframe: Any, out: _arguments.Out, **arguments: Any) -> int:
    """Writes a Spark DataFrame to a dataset, with one commit.

    The rows keep the order of their partitions. If the job fails, nothing is published. See
    docs/scaling-out.md#spark.

    Args:
        dataframe: The rows. A type that cannot be stored is refused before any task starts.
        out: A folder or a URL that every node can reach, or a pair (local folder, URL).
        **arguments: Those of `mdsio.distributed.DistributedWrite`. `columns` selects and converts;
            by default they are the dataset's in an append, else they follow from the schema.

    Returns:
        How many samples were added: 0 if the `job` was committed before.
    """
    write = DistributedWrite(out, **arguments)
    if write.is_done:
        return 0
    plan = write.plan
    columns = _check_columns(dataframe, plan, bool(arguments.get("columns")))
    receipts = _map_arrow(
        dataframe, columns, lambda number, batches: write_partition(plan, number, columns, batches)
    )
    return write.commit(receipts, len(receipts))
