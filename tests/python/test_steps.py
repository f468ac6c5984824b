"""After a loss spike: the documents of any step, and checkpoints that skip steps."""

from functools import partial
from itertools import chain, islice

import numpy as np
import pytest

import mdsio
from mdsio import Stream, StreamingDataset
from mdsio.errors import InvalidArgument
from packing import SPAN, endless, pack, random_lengths, rows_of, run_job, write_documents

pytestmark = pytest.mark.filterwarnings("ignore:.*has been appended to")

SCHEDULE = [(0, {"a": 3, "b": 1}), (150, {"a": 1, "b": 1})]
RUNS = {
    "pack": {"pack": pack(separator=None)},
    "schedule": {"schedule": SCHEDULE},
    "both": {"pack": pack(separator=None), "schedule": SCHEDULE},
}


@pytest.fixture(params=RUNS.values(), ids=RUNS)
def make(request, tmp_path):
    """Each document's id is its number in the mix."""
    rng = np.random.default_rng(0)
    for name, first in (("a", 0), ("b", 300)):
        write_documents(tmp_path / name, random_lengths(rng, 300), first)
    streams = [Stream(local=tmp_path / name, name=name) for name in "ab"]
    options = {"shuffle": True, "epoch_size": 120, "num_canonical_nodes": 2} | request.param
    return partial(StreamingDataset, streams=streams, **options)


def documents_in(step):
    return sorted({token // SPAN - 1 for token in chain(*step) if token >= SPAN})


def test_a_checkpoint_tells_the_documents_of_any_step(make):
    steps, checkpoint = [], None
    for count, batch, ranks in [(13, 12, 3), (9, 7, 1), (4, 24, 1)]:
        more, checkpoint = run_job(make, count, batch, ranks, checkpoint)
        steps += more
    assert mdsio.next_step(checkpoint) == len(steps)
    steps += run_job(make, 20, 24, checkpoint=checkpoint)[0]

    elsewhere = make(num_canonical_nodes=None)
    for number, step in enumerate(steps):
        batch = elsewhere.documents(checkpoint, number)
        assert sorted(batch.indices) == documents_in(step)
        assert batch.streams.tolist() == (batch.indices // 300).tolist()
    assert [own[0] // SPAN - 1 for own in elsewhere.load(batch)["tokens"]] == batch.indices.tolist()


@pytest.mark.parametrize("seed", range(4))
def test_skipped_steps_are_left_out_and_nothing_else(make, seed):
    rng = np.random.default_rng(seed)
    expected, _ = run_job(make, 90)
    steps, checkpoint = run_job(make, 3)
    for _ in range(3):
        skipped = len(steps) + rng.choice(20, rng.integers(1, 12), replace=False)
        expected = [step for number, step in enumerate(expected) if number not in skipped]
        checkpoint = mdsio.skip_steps(checkpoint, skipped)
        more, checkpoint = run_job(make, int(rng.integers(1, 12)), ranks=2, checkpoint=checkpoint)
        steps += more
    assert mdsio.next_step(checkpoint) == len(steps)
    steps += run_job(make, 20, ranks=3, checkpoint=checkpoint)[0]
    assert steps == expected[: len(steps)]
    dataset = make()
    for number, step in enumerate(steps):
        assert sorted(dataset.documents(checkpoint, number).indices) == documents_in(step)


def test_a_row_keeps_its_seed_when_steps_before_it_are_skipped(make):
    def seeds(checkpoint):
        dataset = make(batch_size=12)
        dataset.load_state_dict(checkpoint)
        batches = dataset.batches()
        return [(rows_of(batch), batches.seeds().tolist()) for batch in batches]

    _, checkpoint = run_job(make, 2)
    assert seeds(mdsio.skip_steps(checkpoint, range(2, 5))) == seeds(checkpoint)[3:]


def test_what_a_checkpoint_cannot_tell_is_refused(tmp_path):
    write_documents(tmp_path, [20] * 100)
    _, plain = run_job(partial(StreamingDataset, local=tmp_path), 2)
    with pytest.raises(InvalidArgument, match="pack or schedule"):
        mdsio.skip_steps(plain, [5])

    dataset = StreamingDataset(local=tmp_path, pack=pack(), shuffle=True, batch_size=4)
    steps = len(list(dataset.batches()))
    write_documents(tmp_path, [20] * 50, 100)
    dataset.refresh()
    ((batch, state_dict),) = islice(endless(dataset), 1)
    checkpoint = state_dict()
    assert set(dataset.documents(checkpoint, steps).indices) == set(chain(*batch["documents"]))
    with pytest.raises(InvalidArgument, match="Take a checkpoint of that epoch"):
        dataset.documents(checkpoint, steps - 1)
    with pytest.raises(InvalidArgument, match="Take an earlier checkpoint"):
        mdsio.skip_steps(checkpoint, [steps])


@pytest.mark.parametrize("epoch_size", [60, 84, 360])
def test_skips_keep_their_place_when_the_epochs_get_another_size(tmp_path, epoch_size):
    write_documents(tmp_path, [5] * 900)
    streams = [Stream(local=tmp_path, name="a")]
    make = partial(StreamingDataset, streams=streams, schedule=[(0, {"a": 1})], epoch_size=120)
    expected, _ = run_job(make, 50)
    skipped = [4, 5, 6, 7, 9, 10, 11, 29, 30, 41]
    checkpoint = mdsio.skip_steps(run_job(make, 3)[1], skipped)
    steps, _ = run_job(partial(make, epoch_size=epoch_size), 37, checkpoint=checkpoint)
    assert steps == [step for number, step in enumerate(expected) if number not in skipped][3:]


def test_a_change_of_weights_before_a_skip_gives_a_warning(tmp_path):
    write_documents(tmp_path, [5] * 300)
    make = partial(StreamingDataset, streams=[Stream(local=tmp_path, name=name) for name in "ab"])
    _, checkpoint = run_job(partial(make, schedule=SCHEDULE[:1]), 3)
    checkpoint = mdsio.skip_steps(checkpoint, [20])
    with pytest.warns(UserWarning, match="Begin the change at position 252 or later"):
        run_job(partial(make, schedule=SCHEDULE), 1, checkpoint=checkpoint)
