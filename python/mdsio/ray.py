"""A sink and a source for Ray Data. Needs the extra "ray"."""

import functools
import itertools
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

try:
    import pyarrow as pa
    import ray.data
    from ray.data.block import BlockAccessor, BlockMetadata
    from ray.data.extensions import ArrowTensorArray, ArrowVariableShapedTensorArray
except ImportError as error:
    raise ImportError("mdsio.ray needs Ray Data: pip install 'ray[data]'") from error

from . import _arguments, _core
from ._arguments import column_names
from ._sinks import check_no_others, write_partition
from .distributed import DistributedWrite, columns_from_arrow
from .errors import InvalidArgument

__all__ = ["MDSDatasink", "MDSDatasource"]


def _to_arrow(block: Any) -> Any:
    accessor = BlockAccessor.for_block(block)
    table = accessor.to_arrow()
    if table is not block:
        # In a pandas block NaN is a float, but on the way to Arrow it became null.
        for i, name in enumerate(table.column_names):
            if table[i].null_count and getattr(block[name].dtype, "char", "?") in "efd":
                table = table.set_column(i, name, pa.array(block[name].to_numpy()))
    return table


class MDSDatasink(ray.data.Datasink):  # type: ignore[misc]
    """A sink for Ray's `dataset.write_datasink()`, which writes with one commit.

    Each task stores its own shards. If the job fails, nothing is published. A sink reads the index
    at once, and serves one write. See docs/scaling-out.md#ray-data.

    Args:
        out: A folder or a URL that every node can reach, or a pair (local folder, URL).
        **arguments: Those of `mdsio.distributed.DistributedWrite`. `columns` selects and converts;
            by default they are the dataset's in an append, else they follow from the blocks.
    """

    def __init__(self, out: _arguments.Out, **arguments: Any) -> None:
        self._write = DistributedWrite(out, **arguments)
        self._plan = self._write.plan
        self._columns_given = bool(arguments.get("columns"))
        #: Whether the job was committed before. Writing then adds nothing, and can be skipped.
        self.is_done = self._write.is_done
        #: The samples that the write added, once it is complete.
        self.samples: int | None = None

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "_write"}

    def on_write_start(self, schema: Any = None) -> None:
        """Ray calls this first. It refuses a second write, and `max_errored_blocks`.

        `schema` is ignored: it describes the first operator fused with the write, not its input.
        """
        # `schema` is ignored: it describes the first operator fused with the write, not its input.
        if self.samples is not None:
            raise InvalidArgument("this MDSDatasink has been written to. Make a new one")
        if ray.data.DataContext.get_current().max_errored_blocks != 0:
            raise InvalidArgument(
                "max_errored_blocks would let Ray drop a failed task's samples. Set it to 0, "
                "or materialize() the dataset with it first"
            )

    def write(self, blocks: Iterable[Any], ctx: Any) -> str:
        """Ray calls this in each task. It stores `blocks` as the partition that `ctx` names."""
        tables = filter(len, map(_to_arrow, blocks))
        first = None if self.is_done else next(tables, None)
        if first is None:
            return self._plan.empty_receipt(ctx.task_idx)
        columns = self._plan.columns or columns_from_arrow(first.schema)

        def select(table: Any) -> Any:
            if self._columns_given:
                return table.select([name for name in table.column_names if name in columns])
            check_no_others(table.column_names, columns)
            return table

        selected = map(select, itertools.chain([first], tables))
        return write_partition(self._plan, ctx.task_idx, columns, selected)

    def on_write_complete(self, write_result: Any) -> None:
        """Ray calls this last. It commits the receipts in `write_result`."""
        receipts = write_result.write_returns
        self.samples = self._write.commit(receipts, len(receipts))


class _Shard(NamedTuple):
    entry: str
    samples: int
    size: int
    columns: dict[str, str]


def _arrow_column(column: _core.BatchColumn) -> Any:
    values = column.values()
    is_missing = column.missing() is not None  # Then from all samples, which share a shard.
    if is_missing and column.encoding.startswith("ndarray"):
        raise InvalidArgument(
            f"some shards lack column {column.name!r}, and Ray's tensors cannot be null. "
            "Leave it out with `columns`"
        )
    if is_missing and column.encoding.startswith(("int", "uint", "float")):
        return pa.nulls(len(column), pa.from_numpy_dtype(values.dtype))
    if not column.is_ragged:
        return pa.array(values) if values.ndim == 1 else ArrowTensorArray.from_numpy(values)
    if column.encoding.startswith("ndarray"):
        return ArrowVariableShapedTensorArray.from_numpy(column.items())
    is_text = column.encoding.startswith("str") or column.encoding == "json"
    array = pa.Array.from_buffers(
        pa.large_string() if is_text else pa.large_binary(),
        len(column),
        [None, pa.py_buffer(column.offsets()), pa.py_buffer(values)],
    )
    if is_missing:
        array = pa.nulls(len(column), array.type)
    return pa.json_(array.type).wrap_array(array) if column.encoding == "json" else array


def _read(
    dataset: str, storage: Mapping[str, Any] | None, shards: list[_Shard], names: list[str]
) -> Iterator[Any]:
    for shard in shards:
        columns = _core.read_shard(
            dataset, _arguments.storage(storage), shard.entry, shard.columns, names
        )
        yield pa.table({column.name: _arrow_column(column) for column in columns})


class MDSDatasource(ray.data.Datasource):  # type: ignore[misc]
    """A source for `ray.data.read_datasource()`.

    Its tasks read whole shards, check their hashes, and cache nothing. The index is read at once,
    so a later append is not seen. Arrays become Ray's tensors. JSON and the `str_…` columns come as
    their text, and images and pickles as their stored bytes. Added columns are not read.

    Args:
        dataset: A folder or a URL that every node can reach.
        columns: The columns to read; by default those of the first shard, or all of an evolved
            dataset.
        storage_options: The settings of a URL's store; see docs/object-stores.md#settings.
    """

    def __init__(
        self,
        dataset: _arguments.Path,
        *,
        columns: Sequence[str] | None = None,
        storage_options: Mapping[str, Any] | None = None,
    ) -> None:
        super().__init__()
        self._dataset = _arguments.absolute(_arguments.location("dataset", dataset))
        self._storage = storage_options
        listed = _core.list_shards(self._dataset, _arguments.storage(storage_options))
        self._shards = [_Shard(*shard) for shard in listed]
        self._names = column_names(columns) or list(self._shards[0].columns if listed else ())
        for shard in self._shards:
            if missing := [name for name in self._names if name not in shard.columns]:
                raise InvalidArgument(
                    f"a shard has no column {missing[0]!r}; its columns are "
                    f"{', '.join(map(repr, shard.columns))}"
                )

    def estimate_inmemory_data_size(self) -> int:
        """Ray calls this for the bytes of all shards."""
        return sum(shard.size for shard in self._shards)

    def get_read_tasks(
        self, parallelism: int, per_task_row_limit: int | None = None, **_: Any
    ) -> list[Any]:
        """Ray calls this for up to `parallelism` tasks, to which it passes `per_task_row_limit`."""
        total = len(self._shards)
        count = min(max(parallelism, 1), total)
        limit = {} if per_task_row_limit is None else {"per_task_row_limit": per_task_row_limit}
        tasks = []
        for i in range(count):
            shards = self._shards[i * total // count : (i + 1) * total // count]
            metadata = BlockMetadata(
                num_rows=sum(shard.samples for shard in shards),
                size_bytes=sum(shard.size for shard in shards),
                input_files=None,
                exec_stats=None,
            )
            read = functools.partial(_read, self._dataset, self._storage, shards, self._names)
            tasks.append(ray.data.ReadTask(read, metadata, **limit))
        return tasks
