"""One write, spread over the tasks of a cluster and published by one commit.

`mdsio.ray` and `mdsio.spark` are built on this, and any other engine can be.
"""

import dataclasses
import threading
from collections.abc import Iterable, Mapping
from typing import Any

from . import _arguments, _core
from .errors import InvalidArgument
from .writer import _BaseWriter, writer_settings

__all__ = ["DistributedWrite", "PartWriter", "Plan", "columns_from_arrow"]


def columns_from_arrow(schema: Any) -> dict[str, str]:
    """The columns, with their encodings, that can hold every non-null value of an Arrow `schema`.

    Raises:
        InvalidArgument: A field's type cannot be stored; see docs/arrow.md.
    """
    if not hasattr(schema, "__arrow_c_schema__"):
        raise InvalidArgument(f"an Arrow schema is needed, not {type(schema).__name__}")
    return _core.arrow_columns(schema.__arrow_c_schema__())


@dataclasses.dataclass(frozen=True)
class Plan:
    """All that a task of a `DistributedWrite` needs.

    It is small and can be pickled. It carries the storage options, with any credentials in them.
    """

    out: str = dataclasses.field(repr=False)
    text: str
    #: The encoding of each column. Empty if the tasks are to give them.
    columns: dict[str, str]
    storage_options: dict[str, Any] | None = dataclasses.field(repr=False)

    def empty_receipt(self, partition: int) -> str:
        """The receipt for a `partition` without samples, which needs no writer and no columns."""
        return _core.empty_receipt(self.text, _arguments.count("partition", partition))


class PartWriter(_BaseWriter):
    """A task's half of a `DistributedWrite`: it stores the shards of one partition.

    It never touches the index. Any number of attempts at a partition may run, also at once. Leaving
    the `with` block without `finish()` removes the shards. Only the published attempt's counters
    reach the report.

    Args:
        plan: The driver's `DistributedWrite.plan`.
        partition: The partition's number, from 0.
        columns: The encoding of each column, which is needed if the plan has none. All partitions
            must then have the same.
    """

    _writer: _core.PartWriter

    def __init__(self, plan: Plan, partition: int, columns: Mapping[str, str] | None = None):
        settings = writer_settings(columns=columns, storage_options=plan.storage_options)
        number = _arguments.count("partition", partition)
        super().__init__(_core.PartWriter(plan.out, plan.text, number, settings), columns)

    def finish(self) -> str:
        """Stores the last shard, closes, and returns the receipt for the driver."""
        return self._writer.receipt()

    def __exit__(self, *_: object) -> None:
        self._writer.abort()


class DistributedWrite:
    """The driver's half of a write that is spread over the tasks of any engine.

    Send `plan` to the tasks, which each fill a `PartWriter`, and pass their receipts to `commit()`.
    It reads the index at once, and writes nothing before that call. See
    docs/scaling-out.md#any-other-engine.

    Args:
        out: A folder or a URL that every task can reach, or a pair (local folder, URL).
        **arguments: Those of `MDSWriter`, but not `tail`, `auto_commit`, `progress_bar` or
            `evolve`. `columns` may be left to the tasks. With `job`, a write that was committed
            adds nothing when it is run again, and an unfinished one starts over. `max_workers` is 2
            for each task by default.

    Raises:
        AlreadyExists: The mode is "create", and `out` has a dataset.
    """

    def __init__(self, out: _arguments.Out, **arguments: Any) -> None:
        if arguments.pop("exist_ok", False) and not (arguments.get("mode") or arguments.get("job")):
            arguments["mode"] = "overwrite"
        if "auto_commit" in arguments or arguments.get("tail", "new") != "new":
            raise InvalidArgument(
                "a distributed write commits once and starts a new shard: "
                "leave out auto_commit and tail"
            )
        settings = writer_settings(**arguments)
        dataset, settings["local"] = map(_arguments.absolute, _arguments.split_out(out))
        self._write = _core.DistributedWrite(dataset, settings)
        self._lock = threading.Lock()
        storage = arguments.get("storage_options")
        #: The `Plan` to send to the tasks.
        self.plan = Plan(
            dataset, self._write.plan(), self._write.columns(), storage and {**storage}
        )

    @property
    def is_done(self) -> bool:
        """Whether the job was committed before. No task need run, and `commit()` does nothing."""
        with self._lock:
            return self._write.is_done()

    def commit(self, receipts: Iterable[str], partitions: int) -> int:
        """Publishes all partitions in one commit, in the order of their numbers.

        Args:
            receipts: What each task's `PartWriter.finish()` gave, in any order. Of several for one
                partition the first counts.
            partitions: How many there are. They are numbered from 0.

        Returns:
            How many samples were added.

        Raises:
            InvalidArgument: A receipt is missing, damaged or of another write. Nothing was
                published, and the call may be repeated.
            NotFound: A shard is not in the store. The same holds.
        """
        texts = list(receipts)
        for text in texts:
            if not isinstance(text, str):
                raise InvalidArgument(f"a receipt is what PartWriter.finish() gives, not {text!r}")
        with self._lock:
            return self._write.commit(texts, _arguments.count("partitions", partitions))
