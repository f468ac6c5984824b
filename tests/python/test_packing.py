"""Packed rows hold each token once, and come alike on any layout."""

import json
import pickle
from collections import Counter
from functools import partial
from itertools import chain, islice

import numpy as np
import pytest

import mdsio
from helpers import contents, index_of, mds, mosaic_read
from mdsio import Pack, Stream, StreamingDataLoader, StreamingDataset
from mdsio.errors import CorruptData, InvalidArgument
from packing import (
    PADDING,
    SEPARATOR,
    SPAN,
    all_tokens,
    document,
    pack,
    random_lengths,
    rows_of,
    run_job,
    tokens_in,
    write_documents,
)
from servers import CountingServer

pytestmark = pytest.mark.filterwarnings("ignore:.*has been appended to")

BEST_FIT = {"method": "best_fit", "too_long": "split"}
each_method = pytest.mark.parametrize("method", [{}, BEST_FIT], ids=["concat", "best_fit"])


def epoch_rows(dataset):
    return [row for batch in dataset.batches() for row in rows_of(batch)]


def check_row(row, lengths, has_separator):
    """Each segment is a stretch of one document, and the ids and positions say so."""
    tokens, segments, positions = (row[name] for name in ("tokens", "segment_ids", "position_ids"))
    used = np.count_nonzero(segments)
    assert used > 0 and not segments[used:].any() and (tokens[used:] == PADDING).all()
    assert sorted(set(segments[:used])) == list(range(1, segments.max() + 1))
    assert len(row["documents"]) == segments.max()
    for number, index in enumerate(row["documents"], 1):
        whole = document(index, lengths[index]).tolist() + [SEPARATOR] * has_separator
        own = tokens[segments == number].tolist()
        assert own == whole[whole.index(own[0]) :][: len(own)]
        assert positions[segments == number].tolist() == list(range(len(own)))


@pytest.mark.parametrize("seed", range(24))
def test_each_token_comes_once_in_a_pass_in_its_documents_order(tmp_path, seed):
    rng = np.random.default_rng(seed)
    lengths = random_lengths(rng, rng.integers(1, 900), rng.choice([3, 30, 300]))
    limit = int(rng.choice([20_000, 10**7]))
    # With text beside the tokens, only a scan tells their lengths.
    extra = {"text": ("str", lambda tokens: "x" * (len(tokens) % 7))} if seed % 3 == 0 else {}
    codec = "zstd" if seed % 4 == 0 else None
    lengths = write_documents(tmp_path, lengths, extra=extra, size_limit=limit, compression=codec)
    separator = SEPARATOR if seed % 5 else None
    method = BEST_FIT if seed % 2 else {}
    dataset = StreamingDataset(
        local=tmp_path,
        pack=pack(int(rng.choice([2, 17, 64, 512])), separator=separator, **method),
        batch_size=int(rng.integers(1, 40)),
        shuffle=seed % 7 > 0,
        num_canonical_nodes=int(rng.integers(1, 4)),
    )
    for _ in range(2):
        batches = list(dataset.batches())
        rows = [row for batch in batches for row in rows_of(batch)]
        assert len(rows) == len(dataset)
        assert tokens_in(rows) == all_tokens(lengths)
        assert sum(row.count(SEPARATOR) for row in rows) == (len(lengths) if separator else 0)
        for row in islice(chain(*batches), 150):
            check_row(row, lengths, separator is not None)


@each_method
@pytest.mark.parametrize("seed", range(6))
def test_the_same_steps_come_on_any_layout_from_any_stop_and_after_an_append(
    tmp_path, method, seed
):
    rng = np.random.default_rng(seed)
    for name, first in (("a", 0), ("b", 10_000)):
        write_documents(tmp_path / name, random_lengths(rng, rng.integers(200, 500)), first)
    streams = [
        Stream(local=tmp_path / "a", proportion=2),
        Stream(local=tmp_path / "b", proportion=1),
    ]
    make = partial(
        StreamingDataset,
        streams=streams,
        pack=pack(**method),
        shuffle=True,
        epoch_size=480,
        num_canonical_nodes=int(rng.integers(1, 5)),
    )
    expected, _ = run_job(make, 60)
    assert run_job(make, 60, ranks=int(rng.choice([2, 3, 12])))[0] == expected
    stop = int(rng.integers(1, 39))
    _, checkpoint = run_job(make, stop, ranks=2)
    assert run_job(make, 60 - stop, ranks=3, checkpoint=checkpoint)[0] == expected[stop:]

    write_documents(tmp_path / "a", random_lengths(rng, rng.integers(1, 200)), 5000)
    assert run_job(make, 40 - stop, ranks=4, checkpoint=checkpoint)[0] == expected[stop:40]


@pytest.fixture
def lengths(tmp_path):
    return write_documents(tmp_path, random_lengths(np.random.default_rng(0), 400))


@each_method
def test_ranks_get_equal_steps(tmp_path, lengths, method):
    options = {"local": tmp_path, "pack": pack(**method), "shuffle": True, "batch_size": 5}
    ranks = [StreamingDataset(rank=rank, world_size=7, **options) for rank in range(7)]
    batches = [list(rank.batches()) for rank in ranks]
    assert len({tuple(map(len, own)) for own in batches}) == 1
    rows = {row for batch in chain(*batches) for row in rows_of(batch)}
    assert tokens_in(rows) == all_tokens(lengths)


@each_method
def test_each_pass_gives_documents_other_neighbours(tmp_path, lengths, method):
    dataset = StreamingDataset(local=tmp_path, pack=pack(**method), shuffle=True, batch_size=8)
    first, second = set(epoch_rows(dataset)), set(epoch_rows(dataset))
    assert len(first & second) < len(first) * (0.7 if method else 0.1)


def test_iteration_workers_and_a_pickled_copy_give_the_rows_of_batches(tmp_path, lengths):
    make = partial(StreamingDataset, local=tmp_path, pack=pack(), shuffle=True, batch_size=8)
    expected = epoch_rows(make())
    samples = list(pickle.loads(pickle.dumps(make())))
    assert samples[0].keys() == {"tokens", "position_ids", "segment_ids"}
    assert [tuple(sample["tokens"].tolist()) for sample in samples] == expected

    make = partial(make, pack=pack(row_dtype="int64"))
    loader = StreamingDataLoader(make(), batch_size=8, num_workers=2)
    rows = [row for batch in islice(loader, 5) for row in rows_of(batch)]
    resumed = StreamingDataLoader(make(), batch_size=8, num_workers=1)
    resumed.load_state_dict(loader.state_dict())
    assert rows + [row for batch in resumed for row in rows_of(batch)] == expected


def test_a_subclass_transforms_rows(tmp_path, lengths):
    class Shifted(StreamingDataset):
        def __getitem__(self, at):
            return super().__getitem__(at)["tokens"][1:].tolist()

    options = {"local": tmp_path, "pack": pack(), "shuffle": True, "batch_size": 4}
    expected = [list(row[1:]) for row in epoch_rows(StreamingDataset(**options))]
    assert list(Shifted(**options)) == expected


def test_a_batch_has_what_attention_kernels_need(tmp_path):
    write_documents(tmp_path, [3, 6, 2])
    (batch,) = StreamingDataset(local=tmp_path, pack=pack(8, padding=7), batch_size=2).batches()
    a, b, c = SPAN, 2 * SPAN, 3 * SPAN
    assert batch["tokens"].tolist() == [
        [a, a + 1, a + 2, SEPARATOR, b, b + 1, b + 2, b + 3],
        [b + 4, b + 5, SEPARATOR, c, c + 1, SEPARATOR, 7, 7],
    ]
    assert batch["segment_ids"].tolist() == [[1, 1, 1, 1, 2, 2, 2, 2], [1, 1, 1, 2, 2, 2, 0, 0]]
    assert batch["position_ids"].tolist() == [[0, 1, 2, 3, 0, 1, 2, 3], [0, 1, 2, 0, 1, 2, 0, 0]]
    assert [own.tolist() for own in batch["documents"]] == [[0, 1], [1, 2]]
    assert batch.cu_seqlens.tolist() == [0, 4, 8, 11, 14, 16]
    assert batch.cu_seqlens.dtype == np.int32
    assert batch[1:].cu_seqlens.tolist() == [0, 3, 6, 8]


@pytest.mark.parametrize("too_long", ["split", "truncate", "drop"])
def test_best_fit_splits_no_document_that_fits(tmp_path, lengths, too_long):
    own = pack(method="best_fit", too_long=too_long)
    rows = epoch_rows(StreamingDataset(local=tmp_path, pack=own, shuffle=True, batch_size=8))
    spread = Counter(number for row in rows for number in {t // SPAN - 1 for t in row if t >= SPAN})
    assert all(spread[number] == 1 for number, length in lengths.items() if length < 64)
    kept = {"split": SPAN, "truncate": 64, "drop": 0}[too_long]
    assert max(lengths.values()) > 64
    assert tokens_in(rows) == all_tokens(
        {number: length if length < 64 else min(length, kept) for number, length in lengths.items()}
    )


@each_method
def test_aligned_columns_are_cut_alike(tmp_path, method):
    extra = {
        "mask": ("ndarray:uint8", lambda tokens: (tokens % 2).astype(np.uint8)),
        "labels": ("ndarray:uint32", lambda tokens: tokens + 5),
    }
    write_documents(tmp_path, random_lengths(np.random.default_rng(1), 200), extra=extra)
    aligned = {
        "mask": {"separator": 1},
        "labels": {"separator": SEPARATOR + 5, "padding": -100, "row_dtype": "int64"},
    }
    own = pack(aligned=aligned, **method)
    (batch,) = StreamingDataset(local=tmp_path, pack=own, shuffle=True, batch_size=999).batches()
    tokens = batch["tokens"].astype(np.int64)
    assert (batch["mask"] == tokens % 2).all()
    assert (batch["labels"] == np.where(tokens == PADDING, -100, tokens + 5)).all()


def test_bytes_that_mosaic_wrote_are_packed_with_a_dtype(tmp_path):
    import streaming

    lengths = dict(enumerate(random_lengths(np.random.default_rng(2), 300)))
    options = {"columns": {"tokens": "bytes"}, "size_limit": 9000, "compression": "zstd"}
    with streaming.MDSWriter(out=str(tmp_path), **options) as writer:
        for each in lengths.items():
            writer.write({"tokens": document(*each).astype(np.int32).tobytes()})
    own = pack(dtype=np.int32, row_dtype="int64")
    dataset = StreamingDataset(local=tmp_path, pack=own, batch_size=8)
    assert next(dataset.batches())["tokens"].dtype == np.int64
    assert tokens_in(epoch_rows(dataset)) == all_tokens(lengths)
    with pytest.raises(InvalidArgument, match="Give the dtype that they were stored with"):
        StreamingDataset(local=tmp_path, pack=pack())


@each_method
def test_an_added_column_is_packed_through_a_view_and_resumes_after_both_grow(tmp_path, method):
    def grow(numbers):
        options = {"columns": {"id": "int"}, "size_limit": 1500, "mode": "append"}
        with mdsio.MDSWriter(out=tmp_path, **options) as writer:
            writer.write_batch({"id": numbers})
        mdsio.add_columns(
            tmp_path,
            {"tokens": "ndarray:uint32"},
            function=lambda rows: {"tokens": [document(i, 1 + i * 7 % 90) for i in rows["id"]]},
            workers=1,
        )

    grow(range(900))
    mdsio.make_view(tmp_path, "good", where="id % 3 > 0 and id not between 200 and 500")
    make = partial(StreamingDataset, local=tmp_path, view="good", pack=pack(**method), shuffle=True)
    kept = [i for i in range(900) if i % 3 and not 200 <= i <= 500]
    dataset = make(batch_size=12)
    batches = list(dataset.batches())
    assert tokens_in(chain(*map(rows_of, batches))) == all_tokens({i: 1 + i * 7 % 90 for i in kept})
    for row in batches[0]:
        numbers = {dataset.stored_number(index) for index in row["documents"]}
        assert numbers >= {token // SPAN - 1 for token in row["tokens"].tolist() if token >= SPAN}

    _, checkpoint = run_job(make, 5)
    grow(range(900, 1000))
    mdsio.make_view(tmp_path, "good")
    rest, _ = run_job(make, len(batches) - 6, ranks=2, checkpoint=checkpoint)
    assert rest == [sorted(rows_of(batch)) for batch in batches[5:-1]]


def test_weights_are_shares_of_tokens(tmp_path):
    rng = np.random.default_rng(3)
    streams = []
    for i, (mean, share) in enumerate([(4, 0.6), (400, 0.3), (40, 0.1)]):
        lengths = random_lengths(rng, 40_000 // mean, mean)
        write_documents(tmp_path / str(i), lengths, size_limit=50_000)
        streams.append(Stream(local=tmp_path / str(i), proportion=share))
    dataset = StreamingDataset(
        streams=streams, pack=pack(**BEST_FIT), shuffle=True, batch_size=9999
    )
    (batch,) = dataset.batches()
    tokens = np.bincount(batch.streams, np.count_nonzero(batch["segment_ids"], axis=1))
    assert tokens / tokens.sum() == pytest.approx([0.6, 0.3, 0.1], abs=0.005)


@pytest.mark.parametrize(
    ("median", "sigma"), [(450, 1.1), (150, 0.7), (1200, 1.5)], ids=["web", "chat", "code"]
)
def test_little_of_a_large_shard_is_padding(tmp_path, median, sigma):
    rng = np.random.default_rng(median)
    lengths = rng.lognormal(np.log(median), sigma, 300_000).astype(int).clip(1, 500_000)
    zeros = np.zeros(lengths.max(), np.uint16)
    with mdsio.MDSWriter(out=tmp_path, columns={"tokens": "ndarray:uint16"}) as writer:
        for length in lengths[: np.searchsorted(lengths.cumsum(), 40_000_000)]:
            writer.write({"tokens": zeros[:length]})
    for method, most in (({}, 0.001), (BEST_FIT, 0.01)):
        dataset = StreamingDataset(
            local=tmp_path, pack=pack(4096, **method), shuffle=True, batch_size=64
        )
        tokens = sum(np.count_nonzero(batch["segment_ids"]) for batch in dataset.batches())
        assert dataset.num_shards == 2
        assert tokens > 39_000_000
        assert 1 - tokens / (len(dataset) * 4096) < most


@each_method
def test_stored_counts_change_no_row_and_spare_the_shards(tmp_path, method):
    extra = {"text": ("str", lambda tokens: "x" * (len(tokens) % 7))}
    lengths = write_documents(tmp_path, random_lengths(np.random.default_rng(4), 500), extra=extra)
    mdsio.make_view(tmp_path, "odd", where="id % 2 = 1")
    make = partial(
        StreamingDataset,
        local=tmp_path,
        view="odd",
        pack=pack(**method),
        shuffle=True,
        batch_size=8,
    )
    expected, before = epoch_rows(make()), contents(tmp_path)

    flags = ["--best-fit", 64, "--too-long", "split"] if method else []
    said = mds("count-tokens", tmp_path, "tokens", "--view", "odd", "--separator", *flags).stdout
    assert "in 250 documents" in said
    assert contents(tmp_path).items() > before.items()
    assert epoch_rows(make()) == expected
    report = mdsio.count_tokens(tmp_path, pack(**method), view="odd")
    assert (report["counted"], report["rows"]) == (0, len(expected))
    assert report["tokens"] == sum(length + 1 for i, length in lengths.items() if i % 2)

    write_documents(tmp_path, [5], 500, extra=extra)
    mdsio.make_view(tmp_path, "odd")
    assert mdsio.count_tokens(tmp_path, pack(**method), view="odd")["counted"] == 1
    mds("gc", tmp_path, "--older-than", "0s")
    assert mdsio.verify(tmp_path)["ok"]
    assert len(mosaic_read(tmp_path)) == 501
    for shard in tmp_path.glob("shard.*"):
        shard.unlink()
    assert len(make()) == len(expected)


def test_damaged_counts_are_noticed_and_mended(tmp_path):
    extra = {"text": ("str", lambda tokens: "x")}
    lengths = write_documents(tmp_path, random_lengths(np.random.default_rng(5), 200), extra=extra)
    mdsio.count_tokens(tmp_path, pack())
    make = partial(StreamingDataset, local=tmp_path, pack=pack(), batch_size=8)
    (stored,) = tmp_path.glob(".mdsio/counts.*.lengths")
    stored.write_bytes(bytes(stored.stat().st_size))
    with pytest.raises(CorruptData, match=r"\.lengths.*--replace"):
        epoch_rows(make())
    mds("count-tokens", tmp_path, "tokens", "--replace")
    assert tokens_in(epoch_rows(make())) == all_tokens(lengths)

    (table,) = tmp_path.glob(".mdsio/counts.*.table")
    table.write_bytes(table.read_bytes()[:-1])
    with pytest.warns(UserWarning, match="counts of tokens are damaged"):
        assert tokens_in(epoch_rows(make())) == all_tokens(lengths)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"pack": Pack("text", 64)}, "'?text.* is str, and cannot be packed.*add_columns"),
        ({"pack": Pack("token", 64)}, "no column .token. to pack, only .*tokens"),
        ({"pack": Pack("grid", 64)}, "only 1-D arrays|not 1-D"),
        ({"pack": Pack("weights", 64)}, "tokens are integers"),
        ({"pack": pack(8, method="best_fit")}, "sample 1 has 8 tokens and a separator.*too_long"),
        ({"pack": pack(too_long="drop")}, "too_long is for the method best_fit"),
        ({"pack": pack(separator=-1)}, "separator is -1, but .* uint32"),
        ({"pack": pack(row_dtype="uint8")}, "no uint8. Give a wider row_dtype"),
        ({"pack": pack(aligned=["weights"])}, "sample 0.*2 values for 3 tokens"),
        ({"pack": pack(1)}, "must be from 2 to"),
        ({"pack": pack(), "columns": ["text"]}, "Leave out columns"),
        ({"pack": pack(), "order_version": 1}, "need order 2"),
        ({"pack": "tokens"}, "must be an mdsio.Pack"),
    ],
)
def test_what_cannot_be_packed_gets_advice(tmp_path, options, message):
    extra = {
        "text": ("str", str),
        "grid": ("ndarray:int32", lambda tokens: np.zeros((2, 2), np.int32)),
        "weights": ("ndarray:float32", lambda tokens: np.zeros(2, np.float32)),
    }
    write_documents(tmp_path, [3, 8], extra=extra)
    with pytest.raises(InvalidArgument, match=message):
        list(StreamingDataset(local=tmp_path, **options))


def test_a_checkpoint_of_other_rows_is_refused(tmp_path, lengths):
    make = partial(StreamingDataset, local=tmp_path, shuffle=True)
    _, packed = run_job(partial(make, pack=pack()), 3)
    _, plain = run_job(make, 3)
    for own, checkpoint, message in [
        (pack(32), packed, "length=64.*but the dataset has .*length=32"),
        (None, packed, "the dataset has no packing"),
        (pack(), plain, "the checkpoint has no packing"),
    ]:
        with pytest.raises(InvalidArgument, match=message):
            run_job(partial(make, pack=own), 1, checkpoint=checkpoint)
    with pytest.raises(InvalidArgument, match="take loaded batches"):
        next(make(pack=pack(), batch_size=2).batches(load=False))


def test_a_large_remote_dataset_must_have_its_counts_stored(tmp_path):
    write_documents(tmp_path, [5], extra={"text": ("str", str)})
    index = index_of(tmp_path)
    (entry,) = index["shards"]
    large = [entry["raw_data"] | {"basename": f"{i}.mds", "bytes": 64 << 20} for i in range(20)]
    shards = [entry | {"raw_data": file} for file in large]
    (tmp_path / "index.json").write_text(json.dumps({"shards": shards, "version": 2}))
    advice = "Run `mds count-tokens .* tokens`"
    with CountingServer(tmp_path) as server, pytest.raises(InvalidArgument, match=advice):
        StreamingDataset(remote=server.url, pack=pack())


@each_method
def test_counts_are_stored_and_rows_are_read_in_an_object_store(s3, set_env, method):
    set_env(s3.env)
    lengths = random_lengths(np.random.default_rng(6), 3000, 500)
    options = {"extra": {"text": ("str", lambda _: "x")}, "compression": "zstd"}
    lengths = write_documents(s3.url, lengths, size_limit=2_500_000, **options)
    own = pack(1024, **method)
    assert mdsio.count_tokens(s3.url, own)["counted"] == 3
    dataset = StreamingDataset(remote=s3.url, pack=own, shuffle=True, batch_size=16)
    assert tokens_in(epoch_rows(dataset)) == all_tokens(lengths)
