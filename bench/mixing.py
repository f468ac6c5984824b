"""How well sorted data is mixed in a fixed amount of memory, and what that does to a model.

Shards are 64 MiB of 8 KiB samples, and only their order is computed. The peers get as much memory
as mdsio's window, and as much as its reader holds for that window. Mosaic's py1e spreads a shard
over one block, so its shuffle_block_size is the samples in that memory. LitData's workers each read
one chunk at a time and fill whole batches in turn, so it gets a worker for each chunk in that
memory, and a full shuffle within chunks. What the peers download ahead is not counted against them.
"""

import argparse
import itertools
import json
import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import numpy as np
from litdata.streaming.shuffle import FullShuffle
from litdata.utilities.env import _DistributedEnv
from numpy.typing import NDArray

import mdsio
from harness import print_table
from shuffle import Case, Numbers, mosaic_order, variety
from workloads import SHARD_BYTES

BATCH = 256
SHARD_SIZE = 8192
PEER_SHARDS = (8, 21)  # 512 MiB and 1.3 GiB.

CLASSES = 10
CLUSTERS = 8  # Of each class, so that no linear model will do.
FEATURES = 32
NOISE = 1.6
HIDDEN = 64
LEARNING_RATE = 0.05
MOMENTUM = 0.9
TEST_SAMPLES = 50_000

Floats = NDArray[np.floating[Any]]


def our_order(shards: int, seed: int) -> Numbers:
    """With default settings, from an index that has no shard files."""
    with tempfile.TemporaryDirectory() as folder:
        with mdsio.MDSWriter(out=folder, columns={"data": "bytes"}) as writer:
            writer.write({"data": b""})
        index = Path(folder, "index.json")
        (entry,) = json.loads(index.read_text())["shards"]
        files = (
            {"basename": f"{n}.mds", "bytes": SHARD_BYTES, "hashes": {}} for n in range(shards)
        )
        common = entry | {"samples": SHARD_SIZE, "hashes": []}
        entries = [common | {"raw_data": file} for file in files]
        index.write_text(json.dumps({"version": 2, "shards": entries}))
        data = mdsio.StreamingDataset(
            local=folder, batch_size=BATCH, shuffle=True, shuffle_seed=seed
        )
        return np.concatenate([batch.indices for batch in data.batches(load=False)])


def mosaic_within(held: int, shards: int, seed: int) -> Numbers:
    return mosaic_order(Case(shards, SHARD_SIZE, SHARD_SIZE, held * SHARD_SIZE), seed)


def litdata_within(held: int, shards: int, seed: int) -> Numbers:
    """From the shuffler that its StreamingDataset uses for a remote dataset."""
    ends = itertools.pairwise(range(0, (shards + 1) * SHARD_SIZE, SHARD_SIZE))
    intervals = [[start, start, end, end] for start, end in ends]
    cache = SimpleNamespace(get_chunk_intervals=lambda: intervals, _reader=None)
    shuffler = FullShuffle(cache, seed, drop_last=False, item_window=0)
    plan = shuffler.get_chunks_and_intervals_per_workers(_DistributedEnv(1, 0, 1), held, BATCH, 1)
    workers = []
    for chunks, spans in zip(*plan, strict=True):
        parts = [
            np.array(shuffler(np.arange(span[1], span[2]), len(chunks), 1, int(chunk)))
            for chunk, span in zip(chunks, spans, strict=True)
        ]
        workers.append(np.concatenate(parts).reshape(-1, BATCH))
    turns = itertools.chain.from_iterable(itertools.zip_longest(*workers))
    return np.concatenate([batch for batch in turns if batch is not None])


#: Each takes the number of shards and a seed.
ORDERS: dict[str, Callable[[int, int], Numbers]] = {
    "perfect": lambda shards, seed: np.random.default_rng(seed).permutation(shards * SHARD_SIZE),
    "mdsio": our_order,
    **{
        f"{name}, {held * SHARD_BYTES >> 20:,} MiB": partial(order, held)
        for name, order in (("Mosaic", mosaic_within), ("LitData", litdata_within))
        for held in PEER_SHARDS
    },
    "stored": lambda shards, _: np.arange(shards * SHARD_SIZE),
}


def order_of(name: str, shards: int, seed: int) -> Numbers:
    order = ORDERS[name](shards, seed)
    if not np.array_equal(np.bincount(order), np.ones(shards * SHARD_SIZE)):
        raise RuntimeError(f"the order of {name} does not hold each sample once")
    return order


class Problem:
    """Points around random centres, sorted by class."""

    def __init__(self, samples: int) -> None:
        rng = np.random.default_rng(0)
        centres = rng.standard_normal((CLASSES, CLUSTERS, FEATURES), np.float32)

        def draw(count: int) -> tuple[Floats, Numbers]:
            labels = np.arange(count) * CLASSES // count
            points = NOISE * rng.standard_normal((count, FEATURES), np.float32)
            points += centres[labels, rng.integers(CLUSTERS, size=count)]
            return points / (1 + NOISE**2) ** 0.5, labels

        self._points, self._labels = draw(samples)
        self._test_points, self._test_labels = draw(TEST_SAMPLES)

    def accuracy(self, order: Numbers, seed: int) -> float:
        """In percent, of a perceptron with one hidden layer after one epoch of SGD.

        The learning rate is constant: a decay would hide what the last batches do.
        """
        rng = np.random.default_rng(seed)
        inner = rng.standard_normal((FEATURES, HIDDEN), np.float32) * (2 / FEATURES) ** 0.5
        outer = rng.standard_normal((HIDDEN, CLASSES), np.float32) * (1 / HIDDEN) ** 0.5
        inner_bias, outer_bias = np.zeros(HIDDEN, np.float32), np.zeros(CLASSES, np.float32)
        weights = [inner, inner_bias, outer, outer_bias]
        velocities = [np.zeros_like(weight) for weight in weights]

        def forward(points: Floats) -> tuple[Floats, Floats]:
            hidden = np.maximum(points @ inner + inner_bias, 0)
            return hidden, hidden @ outer + outer_bias

        for batch in order.reshape(-1, BATCH):
            points = self._points[batch]
            hidden, scores = forward(points)
            error = np.exp(scores - scores.max(axis=1, keepdims=True))
            error /= error.sum(axis=1, keepdims=True)
            error[np.arange(BATCH), self._labels[batch]] -= 1
            back = (error @ outer.T) * (hidden > 0)
            gradients = [points.T @ back, back.sum(axis=0), hidden.T @ error, error.sum(axis=0)]
            for weight, velocity, gradient in zip(weights, velocities, gradients, strict=True):
                velocity *= MOMENTUM
                velocity += gradient
                weight -= LEARNING_RATE / BATCH * velocity
        guesses = forward(self._test_points)[1].argmax(axis=1)
        return 100 * float(np.mean(guesses == self._test_labels))


def label_row(name: str, curve: Floats) -> list[object]:
    hundredths = [part.mean() for part in np.array_split(curve, 100)]
    values = (hundredths[0], hundredths[50], hundredths[-1], curve[-1], curve.min())
    return [name, *(f"{value:.0f}" for value in values)]


def accuracy_row(name: str, scores: dict[str, Floats]) -> list[object]:
    each, loss = scores[name], scores["perfect"].mean() - scores[name].mean()
    return [name, *(f"{value:.2f}" for value in (each.mean(), each.std(), each.min(), loss))]


def plot(curves: dict[str, Floats], scores: dict[str, Floats], out: Path) -> None:
    from matplotlib.figure import Figure

    figure = Figure(figsize=(10, 3.8), layout="constrained")
    left, right = figure.subplots(1, 2)
    colours = ("black", "#4477aa", "#ee9988", "#cc3311", "#99cc88", "#228833", "#999999")
    for (name, curve), colour in zip(curves.items(), colours, strict=True):
        smooth = [part.mean() for part in np.array_split(curve, 200)]
        left.plot(np.linspace(0, 100, len(smooth)), smooth, color=colour, label=name)
    left.set(title="One label in each shard", xlabel="% of the epoch")
    left.set(ylabel=f"labels in a batch of {BATCH}")
    left.legend(loc="center", ncols=2, fontsize="small")

    means = [each.mean() for each in scores.values()]
    spreads = [each.std() for each in scores.values()]
    bars = right.barh(list(scores), means, xerr=spreads, color=colours, ecolor="#666666")
    right.bar_label(bars, fmt="%.1f", padding=4)
    right.set(title="One epoch on data sorted into ten labels", xlabel="test accuracy, %")
    right.set_xlim(0, 100)
    right.invert_yaxis()
    figure.savefig(out, dpi=90)


def main() -> None:
    parser = argparse.ArgumentParser(prog="./run bench mixing", description=__doc__)
    parser.add_argument("--shards", type=int, default=1024, help="for counting labels")
    parser.add_argument("--training-shards", type=int, default=160)
    parser.add_argument("--seeds", type=int, default=5, help="for training")
    parser.add_argument("--plot", type=Path, help="also draw both tables into this file")
    args = parser.parse_args()
    order = "Order".ljust(max(map(len, ORDERS)))

    curves: dict[str, Floats] = {
        name: variety(order_of(name, args.shards, 0), SHARD_SIZE, BATCH) for name in ORDERS
    }
    print_table(
        f"Labels in a batch of {BATCH}, from {args.shards:,} shards with one label each",
        [order, "First 1%", "Middle 1%", "Last 1%", "Last batch", "Fewest"],
        itertools.starmap(label_row, curves.items()),
    )

    shards, seeds = args.training_shards, range(args.seeds)
    problem = Problem(shards * SHARD_SIZE)
    scores: dict[str, Floats] = {
        name: np.array([problem.accuracy(order_of(name, shards, seed), seed) for seed in seeds])
        for name in ORDERS
    }
    print_table(
        f"Test accuracy in % after an epoch on {shards} shards sorted into {CLASSES} labels, "
        f"over {args.seeds} seeds",
        [order, "Mean", "Standard deviation", "Worst", "Below perfect"],
        (accuracy_row(name, scores) for name in ORDERS),
    )
    if args.plot:
        plot(curves, scores, args.plot)


if __name__ == "__main__":
    main()
