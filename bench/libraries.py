"""The same three jobs in mdsio, Mosaic and LitData, each with its default settings."""

import importlib
import sys
from collections.abc import Iterable
from typing import Any

from workloads import SHARD_BYTES, Row

BATCH = 256
FORKABLE = ("mdsio", "Mosaic", "LitData")
#: mdsio as the columnar peers are run: without PyTorch, and imported in the process of the job.
OURS = "mdsio-alone"


class Mds:
    """mdsio and Mosaic share their Python API."""

    piece_size: int | None = None

    def __init__(self, module: str) -> None:
        self.module: Any = importlib.import_module(module)
        self.dataset_class = self.module.StreamingDataset  # May import torch.

    def _writer(self, out: str, columns: dict[str, str], codec: str | None) -> Any:
        more = {"piece_size": self.piece_size} if self.piece_size else {}
        return self.module.MDSWriter(
            out=out, columns=columns, compression=codec, size_limit=SHARD_BYTES, **more
        )

    def write(
        self, out: str, rows: Iterable[Row], columns: dict[str, str], codec: str | None
    ) -> None:
        with self._writer(out, columns, codec) as writer:
            for row in rows:
                writer.write(row)

    def write_batches(
        self, out: str, batches: Iterable[Row], columns: dict[str, str], codec: str | None
    ) -> None:
        """Only mdsio has it."""
        with self._writer(out, columns, codec) as writer:
            for batch in batches:
                writer.write_batch(batch)

    def take(self, source: str, ids: Any) -> Any:
        """Only mdsio has it."""
        return self.dataset_class(local=source).take_batch(ids)

    def samples(self, source: str, cache: str, batch_size: int = BATCH) -> Any:
        place = {"remote": source, "local": cache} if "://" in source else {"local": source}
        return self.dataset_class(**place, shuffle=True, batch_size=batch_size)

    def batches(self, source: str, cache: str, batch_size: int = BATCH) -> Any:
        dataset = self.samples(source, cache, batch_size)
        if self.module.__name__ == "mdsio":
            return dataset.batches()
        return self.module.StreamingDataLoader(dataset, batch_size=batch_size, num_workers=2)


class LitData:
    def __init__(self) -> None:
        self.module: Any = importlib.import_module("litdata")
        # It has no setting for an endpoint without TLS, such as the local MinIO.
        self.module.streaming.downloader._OBSTORE_CLIENT_OPTIONS["allow_http"] = True

    def write(
        self, out: str, rows: Iterable[Row], columns: dict[str, str], codec: str | None
    ) -> None:
        cache = self.module.streaming.Cache(out, chunk_bytes=SHARD_BYTES, compression=codec)
        for i, row in enumerate(rows):
            cache[i] = row
        cache.done()
        cache.merge()

    def samples(self, source: str, cache: str, batch_size: int = BATCH) -> Any:
        return self.module.StreamingDataset(
            source, cache_dir=cache if "://" in source else None, shuffle=True
        )

    def batches(self, source: str, cache: str, batch_size: int = BATCH) -> Any:
        dataset = self.samples(source, cache)
        return self.module.StreamingDataLoader(dataset, batch_size=batch_size, num_workers=2)


def load(name: str) -> Any:
    if name == OURS:
        sys.modules["torch"] = None  # type: ignore[assignment]
        return Mds("mdsio")
    if name not in FORKABLE:
        return importlib.import_module("columnar_libraries").CLASSES[name]()
    return LitData() if name == "LitData" else Mds("streaming" if name == "Mosaic" else "mdsio")
