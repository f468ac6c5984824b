"""Packed rows beside Grain's packers and a loop over LitData; and 10 trillion tokens."""

import tempfile
import time
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

import libraries
import mdsio
from harness import RUNS, apart, mebibytes, print_table, ratio, seconds, write_links
from mdsio import Pack, StreamingDataset
from trial import memory

TOKENS, LENGTH, BATCH, SEPARATOR = 128_000_000, 4096, 32, 50256
PEER_SECONDS = 3  # A peer is stopped after so long.
NOMINAL_TOKENS, SHARD_TOKENS, TOKENS_READ = 10**13, 33_000_000, 2_000_000_000
PACKS = {
    "concat": Pack("tokens", LENGTH, separator=SEPARATOR, dtype="uint16"),
    "best_fit": Pack(
        "tokens", LENGTH, separator=SEPARATOR, dtype="uint16", method="best_fit", too_long="split"
    ),
}

Tokens = NDArray[np.uint16]


def documents(tokens: int) -> list[Tokens]:
    """Of log-normal lengths with a median of 450 and a mean of 820, about as in web text."""
    rng = np.random.default_rng(0)
    ends = (rng.lognormal(np.log(450), 1.1, tokens // 500).astype(int) + 1).cumsum()
    values = (rng.random(tokens, np.float32) ** 6 * SEPARATOR).astype(np.uint16)
    return np.split(values, ends[ends < tokens])[:-1]


def write(folder: Path) -> None:
    rows = [{"tokens": tokens} for tokens in documents(TOKENS)]
    for codec in (None, "zstd"):
        options: Any = {"columns": {"tokens": "ndarray:uint16"}, "compression": codec}
        with mdsio.MDSWriter(out=folder / str(codec), **options) as writer:
            for row in rows:
                writer.write(row)
    libraries.LitData().write(str(folder / "litdata"), rows, {}, None)


def ours(folder: Path, pack: Pack | None) -> tuple[float, float]:
    """Tokens a second, and the share of padding."""
    start = time.perf_counter()
    batch_size = BATCH if pack else BATCH * 5  # As many tokens.
    data = StreamingDataset(local=folder, pack=pack, shuffle=True, batch_size=batch_size)
    rows = sum(map(len, data.batches()))
    took = time.perf_counter() - start
    assert rows == len(data)
    if not pack:
        return TOKENS / took, 0
    used = sum(np.count_nonzero(batch["segment_ids"]) for batch in data.batches())
    assert abs(used - TOKENS) < TOKENS / 100
    return TOKENS / took, 1 - used / (rows * LENGTH)


def peer_rate(segment_ids: Iterable[Any]) -> tuple[float, float]:
    """The time begins after the first batch."""
    batches = iter(segment_ids)
    next(batches)
    start, used, size = time.perf_counter(), 0, 0
    for batch in batches:
        used, size = used + np.count_nonzero(batch), size + batch.size
        if time.perf_counter() - start > PEER_SECONDS:
            break
    return used / (time.perf_counter() - start), 1 - used / size


def with_grain(method: str) -> tuple[float, float]:
    """From a list in memory, so it reads nothing, and adds no separators."""
    import grain

    source = documents(TOKENS)
    if method == "best_fit":  # It refuses what is longer than a row.
        source = [each[at : at + LENGTH] for each in source for at in range(0, len(each), LENGTH)]
    mapped = grain.MapDataset.source([{"tokens": tokens} for tokens in source]).shuffle(0)
    parent = mapped.to_iter_dataset(grain.ReadOptions(num_threads=0, prefetch_buffer_size=0))
    packer = {
        "concat": grain.experimental.ConcatThenSplitIterDataset,
        "best_fit": partial(grain.experimental.BestFitPackIterDataset, num_packing_bins=128),
    }[method]
    packed = packer(parent, length_struct={"tokens": LENGTH}).batch(BATCH)
    return peer_rate(batch["tokens_segment_ids"] for batch in packed)


def with_litdata(folder: Path) -> tuple[float, float]:
    def batches() -> Iterator[Any]:
        size, at, segment = BATCH * LENGTH, 0, 0
        tokens, positions, segments = (np.empty(size, kind) for kind in ("u2", "i4", "i4"))
        counting = np.arange(LENGTH, dtype=np.int32)
        for sample in libraries.LitData().samples(str(folder / "litdata"), ""):
            rest = np.append(sample["tokens"], np.uint16(SEPARATOR))
            while count := min(len(rest), LENGTH - at % LENGTH):
                segment = segment + 1 if at % LENGTH else 1
                part = slice(at, at + count)
                tokens[part], positions[part] = rest[:count], counting[:count]
                segments[part] = segment
                rest, at = rest[count:], (at + count) % size
                if at == 0:
                    yield segments

    return peer_rate(batches())


def best(job: Callable[..., tuple[float, float]], *args: Any) -> tuple[float, float]:
    rate, padding = max(apart(job, *args) for _ in range(RUNS))
    return rate / 1e6, padding


def speeds(folder: Path) -> Iterator[list[object]]:
    apart(write, folder)
    litdata, _ = best(with_litdata, folder)
    for method, pack in PACKS.items():
        grain, grain_padding = best(with_grain, method)
        for codec in (None, "zstd"):
            unpacked, _ = best(ours, folder / str(codec), None)
            rate, padding = best(ours, folder / str(codec), pack)
            row = [method, codec or "none", f"{rate:,.0f}", f"{padding:.2%}"]
            row += [f"{rate / unpacked:.2f}", ratio(rate / grain), f"{grain_padding:.2%}"]
            yield [*row, ratio(rate / litdata) if method == "concat" and not codec else ""]


def write_nominal(folder: Path) -> None:
    """Every shard is a link to one real one. Its tokens are bytes, whose size gives their count."""
    with mdsio.MDSWriter(
        out=folder / "one", columns={"tokens": "bytes"}, compression="zstd"
    ) as out:
        for tokens in documents(SHARD_TOKENS):
            out.write({"tokens": tokens.tobytes()})
    write_links(folder, NOMINAL_TOKENS // SHARD_TOKENS)


def first_batch(folder: Path, options: dict[str, Any], share: float, more: bool) -> list[float]:
    """The seconds until it is open and until the first batch, and the peak of memory."""
    before, start = memory("VmRSS"), time.perf_counter()
    batch_size = BATCH if options else BATCH * 5
    streams = [mdsio.Stream(local=folder, name="web")]
    data = StreamingDataset(streams=streams, shuffle=True, batch_size=batch_size, **options)
    opened = time.perf_counter() - start
    if share:
        data.load_state_dict(data.state_dict(int(data.epoch_size * share)))
    batches = data.batches()
    assert len(next(batches)) == batch_size
    took = time.perf_counter() - start
    count = TOKENS_READ // (BATCH * LENGTH) if more else 0
    assert sum(1 for _ in islice(batches, count)) == count
    return [opened, took, memory("VmHWM") - before]


def nominal(folder: Path) -> Iterator[list[object]]:
    apart(write_nominal, folder)
    stages = [(step * 10**7, {"web": 1 + step}) for step in range(200)]
    cases: dict[str, dict[str, Any]] = {
        "unpacked": {},
        "packed": {"pack": PACKS["concat"]},
        "packed, 200 stages": {"pack": PACKS["concat"], "schedule": stages},
    }
    opening = min(apart(first_batch, folder, {}, 0, False)[0] for _ in range(RUNS))
    yield ["opening the index", seconds(opening), "", "", ""]
    for label, options in cases.items():
        times = [
            min(apart(first_batch, folder, options, share, False)[1] for _ in range(RUNS))
            for share in (0, 0.9)
        ]
        peak = apart(first_batch, folder, options, 0.9, True)[2]
        yield [label, *map(seconds, times), f"{max(times) / opening:.2f}", mebibytes(peak)]


def main() -> None:
    with tempfile.TemporaryDirectory() as name:
        columns = "Method  ", "Codec", "M tokens/s", "Padding", "Of unpacked", "vs Grain"
        print_table(
            f"A shuffled epoch of {TOKENS:,} tokens, in batches of {BATCH} rows of {LENGTH:,}",
            [*columns, "Its padding", "vs LitData"],
            speeds(Path(name)),
        )
    with tempfile.TemporaryDirectory() as name:
        print_table(
            f"Seconds to the first batch of {NOMINAL_TOKENS:,} tokens",
            ["Job               ", "From the start", "From 90%", "Of opening", "Peak MiB"],
            nominal(Path(name)),
        )


if __name__ == "__main__":
    main()
