"""Lance, Vortex, Hugging Face datasets and ArrayRecord, each with the ways that may be quickest.

A batch has every column end to end in memory. These run in an environment of their own.
"""

import os
import pickle
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow
from numpy.typing import NDArray

from libraries import BATCH
from workloads import Row

Ids = NDArray[np.int64]
TYPES = {
    "int": pyarrow.int64(),
    "float32": pyarrow.float32(),
    "str": pyarrow.string(),
    "bytes": pyarrow.binary(),
    "ndarray:uint16:2048": pyarrow.list_(pyarrow.uint16(), 2048),
}


def _table(rows: list[Row], columns: dict[str, str]) -> Any:
    def array(values: list[Any], encoding: str) -> Any:
        if not encoding.startswith("ndarray"):
            return pyarrow.array(values, TYPES[encoding])
        return pyarrow.FixedSizeListArray.from_arrays(np.concatenate(values), len(values[0]))

    return pyarrow.table(
        {name: array([row[name] for row in rows], encoding) for name, encoding in columns.items()}
    )


def _end_to_end(table: Any) -> Any:
    """A view of text only points at its bytes."""
    plain = {pyarrow.string_view(): pyarrow.string(), pyarrow.binary_view(): pyarrow.binary()}
    schema = pyarrow.schema([(own.name, plain.get(own.type, own.type)) for own in table.schema])
    (batch,) = (
        (table if schema == table.schema else table.cast(schema)).combine_chunks().to_batches()
    )
    return batch


class Peer:
    """A way is how the samples are found, and how many at a time."""

    way = ""

    def store(self, out: Path, rows: list[Row], columns: dict[str, str]) -> None:
        raise NotImplementedError

    def open(self, source: Path) -> Any:
        raise NotImplementedError

    def load(self, dataset: Any) -> Any:
        """All samples, as an Arrow table."""
        return dataset.to_table()

    def count(self, dataset: Any) -> int:
        return int(dataset.count_rows())

    def fetch(self, dataset: Any, ids: Ids) -> Any:
        return _end_to_end(dataset.take(pyarrow.array(ids)))

    def write(self, out: str, rows: Iterable[Row], columns: dict[str, str], _: object) -> None:
        os.mkdir(out)
        self.store(Path(out), list(rows), columns)
        for path in [*Path(out).rglob("*"), Path(out)]:
            descriptor = os.open(path, os.O_RDONLY)
            os.fsync(descriptor)
            os.close(descriptor)

    def take(self, source: str, ids: Ids) -> Any:
        dataset = self.open(Path(source))
        if self.way == "table":
            table = self.load(dataset)
            has_views = any("view" in str(kind) for kind in table.schema.types)
            return _end_to_end(
                (pyarrow.table(_end_to_end(table)) if has_views else table).take(ids)
            )
        return self.fetch(dataset, ids)

    def batches(self, source: str, _cache: str, _size: int) -> Iterator[Any]:
        how, step = self.way.split()
        dataset = self.open(Path(source))
        order = np.random.default_rng(0).permutation(self.count(dataset))
        whole = _end_to_end(self.load(dataset)) if how == "table" else None
        for at in range(0, len(order), int(step)):
            ids = order[at : at + int(step)]
            part = self.fetch(dataset, ids) if whole is None else whole.take(ids)
            for first in range(0, len(ids), BATCH):
                yield part if len(ids) <= BATCH else part.slice(first, BATCH)


class Lance(Peer):
    def __init__(self) -> None:
        os.environ["LANCE_CPU_THREADS"] = str(len(os.sched_getaffinity(0)))
        import lance

        self._lance = lance

    def store(self, out: Path, rows: list[Row], columns: dict[str, str]) -> None:
        self._lance.write_dataset(_table(rows, columns), out / "data")

    def open(self, source: Path) -> Any:
        return self._lance.dataset(source / "data")


class Vortex(Peer):
    def __init__(self) -> None:
        import vortex
        import vortex.dataset

        self._vortex = vortex

    def store(self, out: Path, rows: list[Row], columns: dict[str, str]) -> None:
        self._vortex.io.write(_table(rows, columns), str(out / "data"))

    def open(self, source: Path) -> Any:
        return self._vortex.open(str(source / "data"), memory_map=True).to_dataset()

    def fetch(self, dataset: Any, ids: Ids) -> Any:
        """It takes only rising numbers."""
        rising = np.argsort(ids)
        return super().fetch(dataset, ids[rising]).take(np.argsort(rising))


class Datasets(Peer):
    def __init__(self) -> None:
        import datasets
        import datasets.arrow_writer

        datasets.disable_progress_bars()
        self._datasets = datasets

    def store(self, out: Path, rows: list[Row], columns: dict[str, str]) -> None:
        with self._datasets.arrow_writer.ArrowWriter(path=str(out / "data")) as writer:
            writer.write_table(_table(rows, columns))
            writer.finalize()

    def open(self, source: Path) -> Any:
        return self._datasets.Dataset.from_file(str(source / "data")).with_format("arrow")

    def load(self, dataset: Any) -> Any:
        return dataset.data.table

    def count(self, dataset: Any) -> int:
        return len(dataset)

    def fetch(self, dataset: Any, ids: Ids) -> Any:
        return _end_to_end(dataset[ids.tolist()])


class ArrayRecord(Peer):
    """A record is a pickled row."""

    def __init__(self) -> None:
        from array_record.python import array_record_module

        self._module = array_record_module

    def store(self, out: Path, rows: list[Row], columns: dict[str, str]) -> None:
        is_text = "str" in columns.values()
        options = "group_size:1" if is_text else "group_size:1,uncompressed"
        writer = self._module.ArrayRecordWriter(str(out / "data"), options)
        writer.write(pickle.dumps(columns))
        for row in rows:
            writer.write(pickle.dumps(row, pickle.HIGHEST_PROTOCOL))
        writer.close()

    def open(self, source: Path) -> Any:
        reader = self._module.ArrayRecordReader(str(source / "data"), "readahead_buffer_size:0")
        return reader, pickle.loads(reader.read([0])[0])

    def count(self, dataset: Any) -> int:
        return int(dataset[0].num_records()) - 1

    def fetch(self, dataset: Any, ids: Ids) -> Any:
        reader, columns = dataset
        return _end_to_end(
            _table(list(map(pickle.loads, reader.read((ids + 1).tolist()))), columns)
        )


CLASSES = {"Lance": Lance, "Vortex": Vortex, "datasets": Datasets, "ArrayRecord": ArrayRecord}
