"""What tests/releases/make.py and the tests of its files both need."""

import mdsio

PACKS = [
    {"column": "tokens", "length": 12, "separator": 1, "method": method}
    for method in ("concat", "best_fit")
]


def open_saved(streams, options):
    pack = {"pack": mdsio.Pack(**options["pack"])} if "pack" in options else {}
    return mdsio.StreamingDataset(streams=[mdsio.Stream(**s) for s in streams], **options | pack)


def identify(sample):
    return sample["tokens"].tolist() if "segment_ids" in sample else sample["id"]


def long_row(i):
    """400 of them make a shard that is too large to be read whole."""
    return {"id": i, "text": f"{i} " * 1000}


def column_job():
    return mdsio.ColumnJob(
        "curated",
        {"twice": "int"},
        inputs=["id"],
        function=lambda batch: {"twice": 2 * batch["id"]},
        job="twice",
    )


def write_deliveries(folder):
    """More inputs than index.json holds itself."""
    folder.mkdir(exist_ok=True)
    for i in range(250):
        (folder / f"{i:03}.jsonl").write_text(f'{{"id": {i}}}\n')
