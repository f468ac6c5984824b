"""How well the shuffle mixes data that is sorted by label, beside Mosaic's default.

python bench/shuffle.py [--plot docs/shuffle.png]
"""

import argparse
import tempfile
import warnings
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from streaming.base.partition import get_partitions
from streaming.base.shuffle import get_shuffle

import mdsio
from harness import print_table

Numbers = NDArray[np.int64]
BATCH = 64
SEEDS = range(5)


@dataclass(frozen=True)
class Case:
    shards: int
    shard_size: int
    label_size: int  # So many samples in a row have one label.
    block: int
    lanes: int = 1


CASES = [
    Case(200, 1000, 1000, 20_000),
    Case(200, 1000, 100, 20_000),
    Case(211, 977, 1500, 20_000),
    Case(200, 1000, 1000, 5000),
    Case(200, 1000, 1000, 1000),
    Case(200, 1000, 50, 300),
    Case(200, 1000, 1000, 5000, lanes=8),
    Case(200, 1000, 1000, 262_144),
]


def dataset(folder: Path, case: Case) -> Path:
    path = folder / f"{case.shards}x{case.shard_size}"
    if not path.exists():
        with mdsio.MDSWriter(out=path, columns={"id": "int"}, max_samples=case.shard_size) as out:
            for number in range(case.shards * case.shard_size):
                out.write({"id": number})
    return path


def our_order(path: Path, case: Case, seed: int) -> Numbers:
    data = mdsio.StreamingDataset(
        local=path,
        batch_size=4096,
        shuffle=True,
        shuffle_seed=seed,
        shuffle_block_size=case.block,
        num_canonical_nodes=case.lanes,
    )
    return np.concatenate([batch["id"] for batch in data.batches()])


def mosaic_order(case: Case, seed: int) -> Numbers:
    """From the two functions that its StreamingDataset calls, with their default algorithms."""
    sizes = np.full(case.shards, case.shard_size)
    places = get_partitions("relaxed", int(sizes.sum()), case.lanes, 1, 1, 1, BATCH).ravel()
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # Of blocks that are smaller than a shard.
        shuffled = get_shuffle("py1e", sizes, case.lanes, seed, 0, case.block)
    return np.array(shuffled[places[places >= 0]], np.int64)


def variety(order: Numbers, label_size: int, batch: int = BATCH) -> NDArray[np.float64]:
    """The number of different labels in each full batch."""
    labels = np.sort(order[: len(order) // batch * batch].reshape(-1, batch) // label_size)
    counts: NDArray[np.float64] = 1.0 + np.count_nonzero(np.diff(labels), axis=1)
    return counts


def curves(folder: Path, case: Case) -> dict[str, NDArray[np.float64]]:
    """The variety of each batch, averaged over the seeds."""
    orders = {
        "mdsio": [our_order(dataset(folder, case), case, seed) for seed in SEEDS],
        "Mosaic": [mosaic_order(case, seed) for seed in SEEDS],
    }
    return {
        name: np.mean([variety(order, case.label_size) for order in each], axis=0)
        for name, each in orders.items()
    }


def rows(folder: Path) -> Iterator[list[object]]:
    for case in CASES:
        both = curves(folder, case).values()
        yield [
            f"{case.shards} × {case.shard_size}",
            case.label_size,
            case.block,
            case.lanes,
            *(f"{curve.mean():.2f}" for curve in both),
            *(f"{curve[-len(curve) // 50 :].mean():.2f}" for curve in both),
        ]


def plot(folder: Path, out: Path) -> None:
    from matplotlib.figure import Figure

    figure = Figure(figsize=(9, 3.6), layout="constrained")
    left, right = figure.subplots(1, 2)
    case = Case(24, 1000, 1000, 3500, lanes=2)
    order = our_order(dataset(folder, case), case, seed=1)
    for lane in range(case.lanes):
        places = np.arange(lane, len(order), 3 * case.lanes)
        left.scatter(places, order[places] / case.shard_size, s=0.6, label=f"lane {lane}")
    left.set(title="24 shards, two lanes, three windows each", xlabel="position", ylabel="shard")
    left.legend(markerscale=6, loc="upper center", ncols=2)
    left.set_ylim(0, 28)

    for name, curve in curves(folder, CASES[0]).items():
        smooth = curve[: len(curve) // 25 * 25].reshape(-1, 25).mean(axis=1)
        right.plot(np.linspace(0, 100, len(smooth)), smooth, label=name)
    right.set(title="200 shards of 1,000, block 20,000", xlabel="% of the epoch")
    right.set(ylabel=f"shards in a batch of {BATCH}", ylim=(0, None))
    right.legend(loc="lower center")
    figure.savefig(out, dpi=90)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--plot", type=Path, help="also draw the order into this file")
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        print_table(
            f"Different labels in a batch of {BATCH}, in the whole epoch and in its last 2%",
            [
                "Shards    ",
                "Label",
                "Block",
                "Lanes",
                "mdsio",
                "Mosaic",
                "mdsio, end",
                "Mosaic, end",
            ],
            rows(Path(folder)),
        )
        if args.plot:
            plot(Path(folder), args.plot)


if __name__ == "__main__":
    main()
