"""Streams a shuffled mix of two datasets that have a `text` column, 70% to 30%.

python read_mix.py s3://bucket/web code/
"""

import sys

import mdsio


def main(first: str, second: str) -> None:
    data = mdsio.StreamingDataset(
        streams=[
            mdsio.Stream(remote=first, proportion=0.7),
            mdsio.Stream(remote=second, proportion=0.3),
        ],
        batch_size=32,
        shuffle=True,
    )
    samples = size = 0
    for samples, sample in enumerate(data, 1):
        if samples <= 5:
            print(sample["text"][:60])
        size += len(sample["text"].encode())
    print(f"{samples} samples, {size} bytes of text")


if __name__ == "__main__":
    if len(sys.argv) != 3:
        sys.exit("usage: read_mix.py DATASET DATASET")
    main(*sys.argv[1:])
