"""Writes, appends, merges and streams in the working folder, and prints the ids."""

import mdsio

for number, part in enumerate(["all/a", "all/a", "all/b"]):
    with mdsio.MDSWriter(out=part, columns={"id": "int"}, compression="zstd", mode="append") as w:
        for i in range(100):
            w.write({"id": number * 100 + i})
mdsio.merge_index("all")
for sample in mdsio.StreamingDataset(local="all", shuffle=True, batch_size=10):
    print(sample["id"])
