"""Mosaic's converter for Spark, on top of `mdsio.spark`."""

import itertools
import posixpath
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any

from ... import _arguments, spark
from ...distributed import DistributedWrite, PartWriter, Plan
from ...errors import InvalidArgument
from ...writer import MDSWriter

__all__ = ["dataframe_to_mds"]

_Udf = Callable[..., Iterable[Mapping[str, Any]]]


def _map_pandas(dataframe: Any, task: Callable[[int, Iterator[Any]], str]) -> list[str]:
    def run(frames: Iterator[Any]) -> Iterator[Any]:
        import pandas
        from pyspark import TaskContext

        yield pandas.DataFrame({"result": [task(TaskContext.get().partitionId(), frames)]})

    return [row[0] for row in dataframe.mapInPandas(run, "result string").collect()]


def _part_of(paths: tuple[str, str], partition: int) -> list[str]:
    def below(location: str) -> str:
        path, mark, query = location.partition("?") if "://" in location else (location, "", "")
        return location and posixpath.join(path, str(partition)) + mark + query

    return [below(location) for location in paths]


def _begin(out: Any, arguments: dict[str, Any]) -> DistributedWrite:
    """Makes zstd the default in `arguments`, unless there is a last shard to follow."""
    appends = arguments.get("job") or arguments.get("mode") == "append"
    if not (appends and DistributedWrite(out, **{**arguments, "columns": None}).plan.columns):
        arguments.setdefault("compression", "zstd")
    return DistributedWrite(out, **arguments)


def _columns(dataframe: Any, plan: Plan, given: bool, has_udf: bool) -> Mapping[str, str]:
    if has_udf and not plan.columns:
        raise InvalidArgument("with udf_iterable, mds_kwargs must have `columns`")
    columns = plan.columns if has_udf else spark._check_columns(dataframe, plan, given)
    # Mosaic's converter stores a long as int64, which is read back as a NumPy scalar.
    return plan.columns or {name: "int64" if to == "int" else to for name, to in columns.items()}


def dataframe_to_mds(
    dataframe: Any,
    merge_index: bool = True,
    mds_kwargs: Mapping[str, Any] | None = None,
    udf_iterable: _Udf | None = None,
    udf_kwargs: Mapping[str, Any] | None = None,
) -> tuple[str, str]:
    """Writes a Spark DataFrame as a dataset, and returns its local folder and its URL.

    Args:
        dataframe: Must have rows.
        merge_index: Whether to make one dataset, with one commit. Otherwise partition n becomes a
            new dataset in the subfolder n, for `merge_index()` to join later.
        mds_kwargs: `out` and the other arguments of `MDSWriter`. A new dataset is compressed with
            zstd by default. The columns may be left out unless there is a `udf_iterable`.
        udf_iterable: Turns each pandas DataFrame of a partition into samples.
        udf_kwargs: More arguments for it.
    """
    arguments = dict(mds_kwargs or {})
    arguments.pop("progress_bar", None)
    if "out" not in arguments:
        raise InvalidArgument("mds_kwargs must have `out`")
    if dataframe is None:
        raise InvalidArgument("the DataFrame is None")
    dataset, local = _arguments.split_out(arguments.pop("out"))
    paths = (local, dataset) if local or "://" in dataset else (dataset, "")
    places = _arguments.absolute(paths[0]), _arguments.absolute(paths[1])
    if not merge_index:
        if arguments.pop("job", None) or arguments.pop("mode", None) not in (None, "create"):
            raise InvalidArgument("merge_index=False makes new datasets: leave out mode and job")
        arguments.pop("exist_ok", None)
    # Without a merge this only checks, at the first part.
    write = _begin(places if merge_index else _part_of(places, 0), arguments)
    if write.is_done:
        return paths
    plan = write.plan
    columns = _columns(dataframe, plan, bool(arguments.get("columns")), udf_iterable is not None)

    def fill(writer: PartWriter | MDSWriter, batches: Iterable[Any]) -> None:
        for batch in batches:
            if udf_iterable is None:
                writer.write_batch(batch)
            else:
                for sample in udf_iterable(batch, **(udf_kwargs or {})):
                    writer.write(sample)

    def task(partition: int, batches: Iterator[Any]) -> str:
        first = next(filter(len, batches), None)
        if first is None:
            return ""
        batches = itertools.chain([first], batches)
        if merge_index:
            with PartWriter(plan, partition, columns) as part:
                fill(part, batches)
                return part.finish()
        # A second attempt replaces what the first one wrote.
        settings = {**arguments, "columns": columns, "mode": "overwrite"}
        with MDSWriter(out=_part_of(places, partition), **settings) as writer:
            fill(writer, batches)
        return "written"

    if udf_iterable is None:
        receipts = spark._map_arrow(dataframe, columns, task)
    else:
        receipts = _map_pandas(dataframe, task)
    if not any(receipts):
        raise InvalidArgument("the DataFrame is empty")
    if merge_index:
        receipts = [text or plan.empty_receipt(i) for i, text in enumerate(receipts)]
        write.commit(receipts, len(receipts))
    return paths
