"""An ingestion job: adds the lines of a file to a dataset, once, however often it is run or killed.

python examples/ingest.py DATASET DELIVERY.txt
"""

import itertools
import sys
from pathlib import Path

import mdsio


def main(dataset: str, delivery: Path) -> None:
    columns = {"source": "str", "text": "str"}
    with (
        mdsio.MDSWriter(
            out=dataset, columns=columns, compression="zstd", job=delivery.name
        ) as writer,
        delivery.open(encoding="utf-8") as file,
    ):
        lines = filter(None, (line.rstrip("\n") for line in file))
        added = 0
        for line in itertools.islice(lines, writer.resume_from, None):
            writer.write({"source": delivery.name, "text": line})
            added += 1
    print(f"added {added} samples")


if __name__ == "__main__":
    main(sys.argv[1], Path(sys.argv[2]))
