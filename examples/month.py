"""A month in the life of a corpus: deliveries, mistakes, an erasure, new columns and training.

    python month.py s3://bucket/corpus workfolder/

The dataset must not exist yet. The work folder gets the deliveries and the checkpoint.
"""

import json
import multiprocessing
import os
import random
import signal
import socket
import subprocess
import sys
from pathlib import Path
from typing import Any

import numpy as np
import torch
import torch.distributed as dist

import mdsio

ROWS_A_DAY = 400
GLOBAL_BATCH = 24
WORDS = ["data", "shard", "train", "stream", "epoch", "spam"]


def mds(*arguments: object) -> None:
    print("$ mds", *arguments, flush=True)
    subprocess.run([sys.executable, "-m", "mdsio", *map(str, arguments)], check=True)


def pages_of(day: int) -> list[dict[str, Any]]:
    rng = random.Random(day)
    return [
        {"id": i, "user": f"u{rng.randrange(300)}", "text": " ".join(rng.choices(WORDS, k=12))}
        for i in range(day * ROWS_A_DAY, (day + 1) * ROWS_A_DAY)
    ]


def deliver(folder: Path, name: str, pages: list[dict[str, Any]]) -> None:
    (folder / f"{name}.jsonl").write_text("".join(json.dumps(page) + "\n" for page in pages))


def score(batch: mdsio.Batch) -> dict[str, Any]:
    return {"score": [1 - text.count("spam") / 12 for text in batch["text"].to_list()]}


def tokenize(batch: mdsio.Batch) -> dict[str, Any]:
    return {"tokens": [list(map(WORDS.index, text.split())) for text in batch["text"].to_list()]}


def prepare(corpus: str) -> None:
    """Each of these does only the samples that are new to it."""
    mdsio.add_columns(corpus, {"score": "float32"}, inputs=["text"], function=score)
    mdsio.add_columns(corpus, {"tokens": "ndarray:uint16:12"}, inputs=["text"], function=tokenize)
    mds("view", corpus, "good", "--where", "score > 0.8 and bucket(user) >= 0.01")
    mds("view", corpus, "validation", "--where", "bucket(user) < 0.01")


def train(corpus: str, checkpoint: Path, port: int, rank: int, ranks: int, dies_at: int) -> None:
    """Trains to the end of an epoch, unless it is killed at the step `dies_at`."""
    dist.init_process_group("gloo", f"tcp://127.0.0.1:{port}", rank=rank, world_size=ranks)
    data = mdsio.StreamingDataset(
        remote=corpus,
        view="good",
        columns=["id", "tokens"],
        shuffle=True,
        batch_size=GLOBAL_BATCH // ranks,
    )
    model = torch.nn.parallel.DistributedDataParallel(torch.nn.Embedding(len(WORDS), len(WORDS)))
    optimizer = torch.optim.SGD(model.parameters(), lr=1.0)
    seen: list[int] = []
    if checkpoint.exists():
        saved = torch.load(checkpoint)
        model.load_state_dict(saved["model"])
        data.load_state_dict(saved["data"])
        seen = saved["seen"]
    batches = data.batches()
    for step, batch in enumerate(batches):
        tokens = torch.from_numpy(batch["tokens"].astype(np.int64))
        guesses = model(tokens[:, :-1]).transpose(1, 2)
        optimizer.zero_grad()
        torch.nn.CrossEntropyLoss()(guesses, tokens[:, 1:]).backward()
        optimizer.step()
        used: list[Any] = [None] * ranks
        dist.all_gather_object(used, batch["id"].tolist())
        seen += [number for numbers in used for number in numbers]
        if step == dies_at:
            dist.barrier()
            os.kill(os.getpid(), signal.SIGKILL)
        if rank == 0 and (step % 10 == 0 or dies_at < 0):
            state = {"model": model.state_dict(), "data": batches.state_dict(), "seen": seen}
            torch.save(state, checkpoint.with_suffix(".new"))
            checkpoint.with_suffix(".new").replace(checkpoint)
    dist.destroy_process_group()


def launch(corpus: str, checkpoint: Path, ranks: int, dies_at: int = -1) -> None:
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    jobs = [
        multiprocessing.get_context("spawn").Process(
            target=train, args=(corpus, checkpoint, port, rank, ranks, dies_at)
        )
        for rank in range(ranks)
    ]
    for job in jobs:
        job.start()
    for job in jobs:
        job.join()
    print(f"{ranks} ranks ended with {[job.exitcode for job in jobs]}", flush=True)


def main(corpus: str, work: Path) -> None:
    incoming = work / "incoming"
    incoming.mkdir(parents=True)

    def take(day: int, pages: list[dict[str, Any]] | None = None) -> None:
        deliver(incoming, f"day{day:02}", pages or pages_of(day))
        mdsio.ingest(corpus, incoming, size_limit="100kb")

    for day in range(10):
        take(day)
    # Day 4 comes again, in another order, so it is not recognised as the same file.
    deliver(incoming, "day04-again", pages_of(4)[::-1])
    mds("append", corpus, incoming)
    mds("delete", corpus, "--duplicates", "id")

    # Day 10 turns out to be garbled, a day after it was taken.
    last_good = mdsio.dataset_info(corpus)["revision"]
    take(10, [page | {"text": "???"} for page in pages_of(10)])
    take(11)
    mds("revert", corpus, "--to", last_good)
    take(10)  # This also takes day 11 again.
    for day in range(12, 29):
        take(day)

    mds("tag", corpus, "paper-v1")
    mds("delete", corpus, "--where", "user = 'u17'")

    prepare(corpus)
    launch(corpus, work / "run.pt", ranks=2, dies_at=45)
    take(29)
    prepare(corpus)
    launch(corpus, work / "run.pt", ranks=3)

    mds("gc", corpus, "--older-than", "0s")
    mds("info", corpus)


if __name__ == "__main__":
    main(sys.argv[1], Path(sys.argv[2]))
