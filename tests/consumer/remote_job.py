"""Appends twice to the dataset at the URL in the first argument, and streams and prints its ids."""

import sys

import mdsio

for start in (0, 150):
    with mdsio.MDSWriter(
        out=sys.argv[1], columns={"id": "int"}, compression="zstd", hashes=["sha256"], mode="append"
    ) as writer:
        for i in range(start, start + 150):
            writer.write({"id": i})
for sample in mdsio.StreamingDataset(remote=sys.argv[1], shuffle=True, batch_size=10):
    print(sample["id"])
