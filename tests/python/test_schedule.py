"""Weights, streams and revisions change within a run, and nothing is repeated or skipped."""

import json
import shutil
from collections import Counter
from functools import partial
from itertools import chain, islice

import numpy as np
import pytest

import mdsio
from mdsio import Stream, StreamingDataLoader, StreamingDataset
from mdsio.errors import InvalidArgument
from packing import (
    SPAN,
    all_tokens,
    endless,
    pack,
    random_lengths,
    rows_of,
    run_job,
    tokens_in,
    write_documents,
)

pytestmark = pytest.mark.filterwarnings("ignore:.*has been appended to")

FIRST = {"web": 0, "code": 100_000, "math": 200_000}
PACKS = {"samples": None, "concat": pack(), "best_fit": pack(method="best_fit", too_long="split")}
each_pack = pytest.mark.parametrize("packing", PACKS.values(), ids=PACKS)
WARM = (0, {"web": 0.8, "code": 0.2})


class Corpus:
    def __init__(self, folder, seed=0, documents=None):
        self.folder, self.rng = folder, np.random.default_rng(seed)
        self.lengths = {name: {} for name in FIRST}
        for name in FIRST:
            self.append(name, documents or self.rng.integers(100, 500))

    def append(self, name, documents):
        known = self.lengths[name]
        lengths = random_lengths(self.rng, documents)
        known |= write_documents(self.folder / name, lengths, FIRST[name] + len(known))
        return mdsio.dataset_info(self.folder / name)["revision"]

    def maker(self, schedule, names=FIRST, revisions=None, **options):
        streams = [
            Stream(local=self.folder / name, name=name, revision=(revisions or {}).get(name))
            for name in names
        ]
        options = {"shuffle": True, "epoch_size": 600} | options
        return partial(StreamingDataset, streams=streams, schedule=schedule, **options)

    def uses(self, steps, name):
        """How often each token of a stream has come."""
        counts = Counter(tokens_in(chain(*steps)))
        return [counts[token] for token in all_tokens(self.lengths[name])]


@pytest.fixture
def corpus(tmp_path):
    return Corpus(tmp_path)


def random_weights(rng, names):
    return {name: float(rng.choice([0.5, 1, 2, 7])) for name in names}


@each_pack
@pytest.mark.parametrize("seed", range(6))
def test_a_change_of_schedule_repeats_and_skips_nothing(tmp_path, packing, seed):
    corpus = Corpus(tmp_path, seed)
    rng = corpus.rng
    schedule = [(0, random_weights(rng, ["web", "code"]))]
    names, steps, checkpoint = ["web", "code"], [], None
    lanes = max(seed - 2, 1)
    options = {"pack": packing, "num_canonical_nodes": lanes}
    for _ in range(6):
        make = corpus.maker(schedule, names, **options)
        ranks = int(rng.choice([1, 2, 3]))
        more, checkpoint = run_job(make, int(rng.integers(1, 45)), 12, ranks, checkpoint)
        steps += more
        for name in FIRST:
            uses = corpus.uses(steps, name)
            assert max(uses) - min(uses) <= min(lanes, 2)
            # A lane may begin the next pass a few rows before another ends this one.
            assert uses.count(min(uses) + 2) <= 4 * 64 * (lanes - 1)
        # The streams come in another order, and one that is done with may be left out.
        chosen = rng.permutation(list(FIRST))[: rng.integers(1, 4)].tolist()
        delay = int(rng.choice([0, 5, 11]))
        names = list(dict.fromkeys(chosen + (list(schedule[-1][1]) if delay else [])))
        schedule = [*schedule, (12 * len(steps) + delay, random_weights(rng, chosen))]
    assert run_job(corpus.maker(schedule, **options), len(steps))[0] == steps


@each_pack
@pytest.mark.parametrize("seed", range(5))
def test_the_same_steps_come_on_any_layout_from_any_stop_and_after_an_append(
    tmp_path, packing, seed
):
    corpus = Corpus(tmp_path, seed)
    rng = corpus.rng
    schedule = [WARM, (int(rng.integers(1, 900)), random_weights(rng, FIRST))]
    options = {"pack": packing, "num_canonical_nodes": int(rng.integers(1, 5)), "shuffle": seed > 0}
    make = corpus.maker(schedule, epoch_size=1200, **options)
    expected, _ = run_job(make, 100)
    assert run_job(corpus.maker(schedule, epoch_size=120, **options), 100, ranks=3)[0] == expected
    stop = int(rng.integers(1, 100))
    _, checkpoint = run_job(make, stop, ranks=2)
    for name in FIRST:
        corpus.append(name, rng.integers(1, 99))
    assert run_job(make, 100 - stop, ranks=4, checkpoint=checkpoint)[0] == expected[stop:]


@each_pack
@pytest.mark.parametrize("seed", range(5))
def test_a_new_revision_joins_the_pass_that_is_under_way(tmp_path, packing, seed):
    corpus = Corpus(tmp_path, seed, documents=600)
    lanes = 1 + seed % 3
    make = partial(corpus.maker, [(0, {"web": 1})], pack=packing, epoch_size=10**6)
    steps, checkpoint = run_job(make(num_canonical_nodes=lanes), 5)
    for _ in range(3):
        revisions = {"web": corpus.append("web", corpus.rng.integers(1, 200))}
        more, checkpoint = run_job(make(revisions=revisions), 4, ranks=2, checkpoint=checkpoint)
        steps += more
    rest, _ = run_job(make(), 220, batch=6, checkpoint=checkpoint)
    # The stream that names no revision stays as the checkpoint has it.
    corpus_tokens = all_tokens(corpus.lengths["web"])
    corpus.append("web", 50)
    dataset = make()(batch_size=1)
    dataset.load_state_dict(checkpoint)
    rows = [rows_of(batch)[0] for batch in islice(dataset.batches(), 1320)]
    assert [sorted(rows[i : i + 6]) for i in range(0, 1320, 6)] == rest

    seen = tokens_in(chain(*steps))
    while len(seen) < len(corpus_tokens):
        seen += tokens_in([rows.pop(0)])
    assert sorted(seen) == corpus_tokens


@each_pack
def test_after_a_refresh_new_data_joins_with_the_next_epoch(corpus, packing):
    make = corpus.maker([(0, {"web": 1})], pack=packing, epoch_size=12)
    dataset = make(batch_size=1)
    rows = []
    for _ in range(3):
        rows += [tuple(sample["tokens"].tolist()) for sample in dataset]
        corpus.append("web", 40)
        dataset.refresh()
    expected, batches = all_tokens(corpus.lengths["web"]), endless(dataset)
    seen = tokens_in(rows)
    while len(seen) < len(expected):
        seen += tokens_in(rows_of(next(batches)[0]))
    assert sorted(seen) == expected


@pytest.mark.parametrize("packing", list(PACKS.values())[1:], ids=list(PACKS)[1:])
@pytest.mark.parametrize("seed", range(4))
def test_each_share_of_tokens_is_within_a_point_over_any_thousand_rows(tmp_path, packing, seed):
    rng = np.random.default_rng(seed)
    for name, mean in zip(FIRST, (5, 150, 30), strict=True):
        lengths = random_lengths(rng, 60_000 // mean, mean)
        write_documents(tmp_path / name, lengths, size_limit=10**5)
    schedule = [(0, random_weights(rng, FIRST)), (3000, random_weights(rng, FIRST))]
    dataset = StreamingDataset(
        streams=[Stream(local=tmp_path / name, name=name) for name in FIRST],
        schedule=schedule,
        pack=packing,
        epoch_size=6000,
        batch_size=3000,
        shuffle=True,
        num_canonical_nodes=1 + 5 * seed,
    )
    for (_, weights), batch in zip(schedule, dataset.batches(), strict=True):
        tokens = np.count_nonzero(batch["segment_ids"], axis=1)
        sums = [
            np.convolve(tokens * (batch.streams == i), np.ones(1000), "valid") for i in range(3)
        ]
        for own, weight in zip(sums, weights.values(), strict=True):
            assert np.abs(own / sum(sums) - weight / sum(weights.values())).max() < 0.01


def test_a_loader_with_workers_goes_through_epochs_and_resumes_without_a_finished_stream(corpus):
    schedule = [WARM, (100, {"web": 1, "math": 1})]
    options = {"pack": pack(row_dtype="int64"), "epoch_size": 120}
    expected, _ = run_job(corpus.maker(schedule, **options), 30)
    dataset = corpus.maker(schedule, **options)(batch_size=12)
    loader = StreamingDataLoader(dataset, batch_size=12, num_workers=2, persistent_workers=True)
    steps = [sorted(rows_of(batch)) for count in (None, 4) for batch in islice(loader, count)]

    dataset = corpus.maker(schedule, ["math", "web"], **options)(batch_size=12)
    resumed = StreamingDataLoader(dataset, batch_size=12, num_workers=1)
    assert resumed.state_dict().keys() == loader.state_dict().keys()
    resumed.load_state_dict(loader.state_dict())
    dataset.set_epoch(1)
    assert len(resumed) == 10
    steps += [sorted(rows_of(batch)) for _ in range(2) for batch in resumed]
    assert steps == expected


def test_a_longer_epoch_size_holds_at_once(corpus):
    expected, _ = run_job(corpus.maker([WARM]), 30)
    _, checkpoint = run_job(corpus.maker([WARM], epoch_size=120), 7)
    dataset = corpus.maker([WARM], epoch_size=360)(batch_size=12)
    dataset.load_state_dict(checkpoint)
    assert [sorted(rows_of(batch)) for batch in dataset.batches()] == expected[7:]


def test_a_stream_that_was_rewritten_stays_as_it_was_or_needs_a_new_name(corpus):
    make = corpus.maker([WARM], epoch_size=120)
    expected, _ = run_job(make, 15)
    _, checkpoint = run_job(make, 5)
    mdsio.delete_samples(corpus.folder / "code", [3], revision=1)
    with pytest.warns(UserWarning, match="stream .code. stays at revision 1"):
        assert run_job(make, 10, checkpoint=checkpoint)[0] == expected[5:]

    shutil.rmtree(corpus.folder / "code")
    write_documents(corpus.folder / "code", [4] * 30, 300_000)
    with pytest.raises(InvalidArgument, match=r"new name.*from position 60 on"):
        run_job(make, 1, checkpoint=checkpoint)
    streams = [
        Stream(local=corpus.folder / n, name=f"{n}{s}") for n, s in [("web", ""), ("code", 2)]
    ]
    renamed = partial(make, streams=streams, schedule=[WARM, (60, {"web": 1, "code2": 1})])
    steps, _ = run_job(renamed, 5, checkpoint=checkpoint)
    assert 28 <= len({row for row in chain(*steps) if row[0] > 300_000 * SPAN}) <= 30


def test_a_schedule_that_contradicts_the_checkpoint_is_refused(corpus):
    expected, _ = run_job(corpus.maker([WARM]), 11)
    _, checkpoint = run_job(corpus.maker([WARM]), 10)
    same = [(0, {"web": 4, "code": 1, "math": 0}), (50, WARM[1])]
    assert run_job(corpus.maker(same), 1, checkpoint=checkpoint)[0] == expected[10:]
    plain = partial(corpus.maker(None))
    for make, saved, message in [
        (
            corpus.maker([WARM, (119, {"web": 1})]),
            checkpoint,
            'from position 119 on, the run had the weights {"code": 0.2, "web": 0.8}, but the '
            'schedule gives {"web": 1}. Leave the stages before position 120',
        ),
        (corpus.maker([WARM, (121, {"web": 1})], ["web"]), checkpoint, 'needs a stream "code"'),
        (corpus.maker([WARM, (120, {"web": 1})], ["web"]), None, 'needs a stream "code"'),
        (plain, checkpoint, "the checkpoint has a schedule"),
        (corpus.maker([WARM]), run_job(plain, 1)[1], "began without one"),
    ]:
        with pytest.raises(InvalidArgument, match=message):
            run_job(make, 1, checkpoint=saved)


@pytest.mark.parametrize(
    ("schedule", "options", "message"),
    [
        ([(5, {"web": 1})], {}, "must be from 0"),
        ([WARM, (9, {"web": 1}), (9, {"web": 2})], {}, "rising positions"),
        ([(0, {"web": 0})], {}, "no weight above 0"),
        ([(0, {"web": -1})], {}, "weight of 'web' must be a finite number"),
        ([(0, {"wbe": 1})], {}, 'needs a stream "wbe", but the dataset has only "web", "code"'),
        ({0: {"web": 1}}, {}, "must be a list of positions with weights"),
        ([], {}, "must be a list of positions with weights"),
        ([WARM], {"names": ["web", "web"]}, "two streams have the name"),
        ([WARM], {"batching_method": "stratified"}, "leave out batching_method"),
    ],
)
def test_a_wrong_schedule_gets_advice(corpus, schedule, options, message):
    with pytest.raises(InvalidArgument, match=message):
        corpus.maker(schedule, **options)()


def test_no_damage_to_a_checkpoint_does_more_than_raise(corpus):
    schedule = [WARM, (30, {"web": 1, "math": 1})]
    make = corpus.maker(schedule, pack=pack())
    _, checkpoint = run_job(make, 4)
    make = corpus.maker(schedule, revisions={"web": corpus.append("web", 9)}, pack=pack())
    checkpoint = mdsio.skip_steps(run_job(make, 1, checkpoint=checkpoint)[1], [6, 8])

    def places(value):
        for key in value.keys() if isinstance(value, dict) else range(len(value)):
            yield value, key
            if isinstance(value[key], dict | list):
                yield from places(value[key])

    details, refused = json.loads(checkpoint["mdsio"]["details"]), 0
    for holder, key in places(details):
        kept = holder[key]
        for holder[key] in (0, 2**53, "x"):
            checkpoint["mdsio"]["details"] = json.dumps(details)
            try:
                run_job(make, 2, checkpoint=checkpoint)
            except mdsio.Error:
                refused += 1
        holder[key] = kept
    assert refused > 100


@each_pack
def test_a_dry_run_says_what_the_run_takes(corpus, packing, capsys):
    schedule = [WARM, (900, {"web": 1, "math": 3})]
    dataset = corpus.maker(schedule, pack=packing)(batch_size=300)
    uses = dataset.dry_run()
    assert dataset.counters()["bytes_decoded"] == 0
    batches = [batch for batch, _ in islice(endless(dataset), 4)]
    stages = {(0, 900): mdsio.Batch.concat(batches[:3]), (900, 1200): batches[3]}
    assert [use["stream"] for use in uses] == ["code", "web", "math", "web"]
    for use in uses:
        batch, number = stages[use["begin"], use["end"]], list(FIRST).index(use["stream"])
        assert use["rows"] == np.count_nonzero(batch.streams == number)
        own = batch.select_samples(np.flatnonzero(batch.streams == number))
        tokens = np.count_nonzero(own["segment_ids"]) if packing else len(own)
        lengths = corpus.lengths[use["stream"]]
        whole = sum(lengths.values()) + len(lengths) if packing else len(lengths)
        assert use["tokens"] == pytest.approx(tokens, rel=0.03)
        assert use["passes"] == pytest.approx(tokens / whole, rel=0.03)
    lines = capsys.readouterr().out.splitlines()
    assert len(lines) == 8
    assert lines[1].split()[:5] == ["0", "to", "900", "code", f"{uses[0]['rows']:,}"]
    assert sum(use["rows"] for use in dataset.dry_run("1b")) == 10**9
