"""Checkpoints that nobody counts for: of `batches()`, of one worker, and through DCP."""

import json
from itertools import islice

import pytest
import torch.distributed.checkpoint as dcp
from torch.utils.data import ChainDataset, DataLoader, IterableDataset
from torchdata.stateful_dataloader import StatefulDataLoader

from helpers import ROOT
from mdsio import Stream, StreamingDataLoader, StreamingDataset
from mdsio.errors import InvalidArgument
from reading import batch_ids, data, flat, ids, mix, other, shuffled

__all__ = ["data", "other"]
pytestmark = pytest.mark.filterwarnings("ignore:.*(torch.distributed is|DataLoader will|set_vital)")

METHODS = ["random", "stratified", "per_stream", "device_per_stream"]


def keys_of(value):
    """None of the lists or optional keys that a library might cut."""
    assert not isinstance(value, list | tuple)
    return {k: keys_of(v) for k, v in value.items()} if isinstance(value, dict) else None


def test_the_keys_are_the_same_in_every_state(data, other):
    datasets = [mix(data, other, batching_method=method) for method in METHODS]
    datasets += [shuffled(data, shuffle_window="1mb"), shuffled(data, shuffle=False)]
    datasets.append(StreamingDataset(streams=[Stream(local=data, indices=[3, 1])], batch_size=4))
    from_mosaic = {"epoch": 2, "sample_in_epoch": 0, "shuffle_seed": 1}
    states = []
    for dataset in datasets:
        loader = StreamingDataLoader(dataset, batch_size=4)
        states += [loader.state_dict(), dataset.state_dict()]
        states += [loader.state_dict() for _ in loader] + [dataset.state_dict()]
        loader.load_state_dict(from_mosaic)
        states.append(loader.state_dict())
    assert all(keys_of(state) == keys_of(states[0]) for state in states)
    assert json.loads(json.dumps(states)) == states


@pytest.mark.parametrize("method", METHODS)
def test_dcp_keeps_all_of_a_checkpoint_through_two_batch_sizes(data, other, tmp_path, method):
    def loader(size):
        return StreamingDataLoader(
            mix(data, other, batch_size=size, batching_method=method), batch_size=size
        )

    first, second, third = loader(4), loader(10), loader(10)
    seen = flat(batch_ids(first, 9))
    dcp.save({"loader": first}, checkpoint_id=tmp_path / "1")
    dcp.load({"loader": second}, checkpoint_id=tmp_path / "1")
    running = iter(second)
    seen += flat(batch_ids(running, 5))
    dcp.save({"loader": second}, checkpoint_id=tmp_path / "2")
    dcp.load({"loader": third}, checkpoint_id=tmp_path / "2")
    rest = batch_ids(third)
    assert rest == batch_ids(running)
    assert len(set(seen + flat(rest))) == 300

    fewer = StreamingDataLoader(shuffled(data), batch_size=4)
    dcp.load({"loader": fewer}, checkpoint_id=tmp_path / "1")
    with pytest.raises(InvalidArgument, match="it has 2 streams, and the dataset has 1"):
        list(fewer)


def test_dcp_loads_what_the_first_release_saved(tmp_path, monkeypatch):
    monkeypatch.chdir(ROOT / "tests/releases/0.1.0")
    with open("expected.json") as file:
        checkpoints = json.load(file)["checkpoints"]
    for number, saved in enumerate(checkpoints):
        dcp.save({"loader": saved["state"], "step": 7}, checkpoint_id=tmp_path / str(number))
        streams = [Stream(**stream) for stream in saved["streams"]]
        loader = StreamingDataLoader(StreamingDataset(streams=streams, **saved["options"]), 4)
        dcp.load({"loader": loader}, checkpoint_id=tmp_path / str(number))
        assert flat(batch_ids(loader)) == saved["rest"]


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("stop", [0, 1, 17, -1])
def test_batches_give_their_own_checkpoint(data, other, method, stop):
    def make(rank):
        return mix(data, other, batching_method=method, rank=rank, world_size=3)

    whole = make(2)
    first, second = batch_ids(whole.batches()), batch_ids(whole.batches())
    stop %= len(first) + 1
    batches = make(0).batches()
    batch_ids(batches, stop)
    dataset = make(2)
    dataset.load_state_dict(batches.state_dict())
    assert batch_ids(dataset.batches()) == (first[stop:] or second)


def test_an_edited_checkpoint_forgets_the_place_within_a_batch(data):
    place = {"rank": 1, "world_size": 2}
    dataset = shuffled(data, **place)
    expected = [ids(dataset), ids(dataset)]
    dataset.set_epoch(0)
    ids(dataset, 6)
    state = dataset.state_dict()
    for edit, rest in [({}, expected[0][6:]), ({"epoch": 1, "sample_in_epoch": 0}, expected[1])]:
        dataset = shuffled(data, **place)
        dataset.load_state_dict(state | edit)
        assert ids(dataset) == rest
    dataset = shuffled(data)
    dataset.load_state_dict(state)
    with pytest.raises(InvalidArgument, match="with 2 ranks, 1 workers for each, and batches of 4"):
        ids(dataset)


def test_a_dataset_whose_workers_read_needs_the_count(data):
    dataset = shuffled(data)
    next(iter(DataLoader(dataset, batch_size=4, num_workers=1)))
    with pytest.raises(InvalidArgument, match=r"use StreamingDataLoader\.state_dict"):
        dataset.state_dict()


class Thirds(StreamingDataset):
    holds_no_samples = True

    def __iter__(self):
        return (sample for sample in super().__iter__() if sample["id"] % 3 == 0)


class Endless(IterableDataset):
    def __init__(self, source):
        self.source = source

    def __iter__(self):
        while True:
            yield from self.source

    def state_dict(self):
        return self.source.state_dict()

    def load_state_dict(self, state):
        self.source.load_state_dict(state)


@pytest.mark.parametrize("workers", [0, 2])
@pytest.mark.parametrize("wrapped", [False, True])
def test_torchdata_resumes_a_filter_from_any_step(data, workers, wrapped):
    def make():
        dataset = Thirds(local=data, shuffle=True, batch_size=8, rank=1, world_size=2)
        source = Endless(dataset) if wrapped else dataset
        return StatefulDataLoader(source, batch_size=4, num_workers=workers)

    loader, batches, states = make(), [], []
    for batch in islice(loader, 24):
        batches.append(batch["id"].tolist())
        states.append(loader.state_dict())
    for step, state in enumerate(states[:12], 1):
        loader = make()
        loader.load_state_dict(state)
        assert batch_ids(loader, len(batches) - step if wrapped else None) == batches[step:], step


def test_the_workers_of_torchdata_refuse_another_global_batch(data):
    loader = StatefulDataLoader(shuffled(data), batch_size=4, num_workers=2)
    next(iter(loader))
    larger = StatefulDataLoader(shuffled(data, rank=0, world_size=2), batch_size=4, num_workers=2)
    larger.load_state_dict(loader.state_dict())
    with pytest.raises(InvalidArgument, match="that of a single worker"):
        list(larger)


def test_torchdata_gets_no_checkpoint_of_a_subclass_that_may_hold_samples_back(data):
    dataset = Thirds(local=data, batch_size=4)
    dataset.holds_no_samples = False
    with pytest.raises(InvalidArgument, match="write `holds_no_samples = True` in the class"):
        StatefulDataLoader(dataset, batch_size=4).state_dict()


def test_torchdata_warns_of_a_wrapper_that_passes_on_no_state(data):
    first, second = (StatefulDataLoader(ChainDataset([shuffled(data)]), 4) for _ in range(2))
    next(iter(first))
    second.load_state_dict(first.state_dict())
    with pytest.warns(RuntimeWarning, match="ChainDataset does not pass on state_dict"):
        iter(second)
