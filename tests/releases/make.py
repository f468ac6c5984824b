"""Stores what this version writes, for every later one to open. Run it once for each release:

./run python tests/releases/make.py
"""

import itertools
import json
import os
import shutil
import sys
from pathlib import Path

HERE = Path(__file__).resolve().parent
sys.path.insert(0, str(HERE.parent / "python"))

import mdsio  # noqa: E402
from encodings_table import VALUES  # noqa: E402
from helpers import COLUMNS, mds, row, write_ids  # noqa: E402
from releases import PACKS, column_job, identify, long_row, open_saved, write_deliveries  # noqa: E402


def tokenize(batch):
    return {"tokens": [[i] * (1 + i % 11) for i in batch["id"].tolist()]}


def checkpoint(streams, **options):
    """A state 40 samples into an epoch, with the ids or the packed rows that must follow it."""
    options = {"shuffle": True, "batch_size": 4, **options}
    dataset = open_saved(streams, options)
    samples = iter(dataset)
    list(itertools.islice(samples, 40))
    state = dataset.state_dict(40, True)
    return {
        "streams": streams,
        "options": options,
        "state": state,
        "rest": [identify(sample) for sample in samples],
    }


def write_curated():
    """Added columns, a view, token counts, a tag on an earlier state, and an uncommitted job."""
    write_ids("curated", range(300, 420), compression="zstd")
    mdsio.add_columns("curated", {"tokens": "ndarray:uint16"}, inputs=["id"], function=tokenize)
    mdsio.make_view("curated", "even", where="id % 2 = 0")
    mdsio.add_tag("curated", "paper")
    mdsio.delete_samples("curated", where="id = 300")
    for pack in PACKS:
        mdsio.count_tokens("curated", mdsio.Pack(**pack))
    job = column_job()
    [part] = job.parts()
    job.run(part)


def write_ingested():
    Path("input.jsonl").write_text("".join(json.dumps(row(i)) + "\n" for i in range(5)) + "{bad\n")
    mds("append", "ingested", "input.jsonl", "--on-error", "reject")
    write_deliveries(Path("deliveries"))
    mds("append", "delivered", "deliveries", "--evolve")
    Path("deliveries/later.jsonl").write_text('{"id": 0.5, "lang": "en"}\n')
    mds("append", "delivered", "deliveries", "--evolve")
    shutil.rmtree("deliveries")


def main():
    folder = HERE / mdsio.__version__
    folder.mkdir()
    os.chdir(folder)

    with mdsio.MDSWriter(out="encodings", columns={e: e for e in VALUES}, compression="zstd") as w:
        w.write({encoding: values[0] for encoding, values in VALUES.items()})
    for i, codec in enumerate([None, "zstd", "lz4", "gz", "bz2", "br", "snappy"]):
        write_ids(
            "codecs", range(i * 10, i * 10 + 10), compression=codec, mode="append", tail="new"
        )
    write_ids("merged/a", range(100, 150), compression="zstd")
    write_ids("merged/b", range(150, 200), compression="zstd")
    mdsio.merge_index("merged")
    with mdsio.MDSWriter(
        out="job",
        columns=COLUMNS,
        job="feed",
        auto_commit=False,
        compression="zstd",
        max_samples=40,
    ) as writer:
        for i in range(60):
            writer.write(row(i))
            if i % 30 == 29:
                writer.commit(cursor=f"after {i}")
    write_ingested()
    write_curated()
    with mdsio.MDSWriter(
        out="sliced", columns=COLUMNS, compression="zstd", piece_size="4kb"
    ) as writer:
        for i in range(500, 900):
            writer.write(long_row(i))

    # Without a hash, even a small shard gets block checksums.
    write_ids("plain", range(200, 300), hashes=[])

    checkpoints = [
        checkpoint([{"local": "job"}]),  # Of the lineage that the delete below retires.
        checkpoint(
            [{"local": "codecs", "proportion": 0.7}, {"local": "merged", "proportion": 0.3}],
            num_canonical_nodes=3,
        ),
        checkpoint(
            [{"local": "plain", "repeat": 0.7}, {"local": "merged", "repeat": 1.5}],
            num_canonical_nodes=2,
            shuffle_window="1mb",
        ),
        checkpoint([{"local": "curated", "view": "even"}]),
        checkpoint([{"local": "curated", "revision": "paper"}]),
        *(checkpoint([{"local": "curated"}], pack=pack) for pack in PACKS),
        checkpoint(
            [{"local": "plain", "name": "a"}, {"local": "sliced", "name": "b"}],
            schedule=[(0, {"a": 0.8, "b": 0.2}), (60, {"a": 0.3, "b": 0.7})],
            epoch_size=120,
        ),
    ]
    mdsio.delete_samples("job", [0], revision=2)
    names = ("encodings", "codecs", "merged", "job", "ingested", "plain")
    names += ("delivered", "curated")
    selections = [["curated", "--view", "even"], ["curated", "--revision", "paper"]]
    expected = {
        "samples": {name: mds("cat", name).stdout for name in names},
        "selections": [(args, mds("cat", *args).stdout) for args in selections],
        "checkpoints": checkpoints,
    }
    Path("expected.json").write_text(json.dumps(expected) + "\n")


if __name__ == "__main__":
    main()
