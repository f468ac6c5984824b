"""Each module trains a model of one parameter under one real trainer, as one rank of two.

Its `train(variant, workers, folder, resume)` returns the ids of each batch that the model got. It
saves a checkpoint into `folder` after each step and each epoch, or goes on from the one named.
"""

import json
import os
import sys
import warnings
from pathlib import Path

import mdsio

SAMPLES, BATCH, EPOCHS = 38, 4, 3
STEPS = 5  # In an epoch. The last batch is short.
#: The checkpoints to resume from, with the steps before each.
STOPS = {"step-1": 1, "step-8": 8, "step-10": 10, "epoch-2": 10}


def dataset(kind=None, **options):
    options = {"shuffle": True, "batch_size": BATCH, **options}
    return (kind or mdsio.StreamingDataset)(local=sys.argv[1], columns=["id"], **options)


def wrapped(source):
    """Without a length, an epoch or a state of its own."""
    import torch

    class Wrapper(torch.utils.data.IterableDataset):
        def __iter__(self):
            yield from source

    return Wrapper()


def main(train, variants, extra=dict, worker_counts=(0, 2)):
    """Writes this rank's results, by variant and number of workers."""
    warnings.filterwarnings("ignore", module=r"(?!mdsio)")
    out = Path(sys.argv[2])
    results = {}
    for variant in variants:
        for workers in worker_counts:
            name = f"{variant}, {workers} workers"
            folder = out / name
            folder.mkdir(exist_ok=True)
            results[name] = {stop: train(variant, workers, folder, stop) for stop in ["", *STOPS]}
    rank = os.environ.get("RANK") or os.environ["PROCESS"]
    (out / f"{rank}.json").write_text(json.dumps({"runs": results, **extra()}))
