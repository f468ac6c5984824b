"""Writes a dataset from Ray Data, then reads it back in parallel.

Usage: python ray_corpus.py DATASET
"""

import sys
from typing import Any

import ray.data

from mdsio.ray import MDSDatasink, MDSDatasource


def make_page(row: dict[str, Any]) -> dict[str, Any]:
    return {"id": row["id"], "text": f"page {row['id']}"}


def main(dataset: str) -> None:
    # The job's name makes a second run add nothing.
    sink = MDSDatasink(dataset, job="pages", compression="zstd")
    if not sink.is_done:
        ray.data.range(10_000, override_num_blocks=4).map(make_page).write_datasink(sink)

    ids = ray.data.read_datasource(MDSDatasource(dataset, columns=["id"]))
    largest = max(batch["id"].max() for batch in ids.iter_batches())
    print(f"added {sink.samples or 0} samples; the largest id is {largest}")


if __name__ == "__main__":
    main(sys.argv[1])
