"""Subclasses and wrappers that drop, join, augment or fail on samples."""

import os
import pickle
from itertools import islice

import pytest
import torch
from torch.utils.data import ChainDataset, DataLoader, IterableDataset

import mdsio
from mdsio import LocalDataset, Stream, StreamingDataLoader, StreamingDataset
from mdsio.errors import InvalidArgument
from reading import batch_ids, data, flat, ids, other, shuffled

__all__ = ["data", "other"]
pytestmark = pytest.mark.filterwarnings("ignore:This DataLoader will create")
each_loader = pytest.mark.parametrize("workers", [0, 2])


def passing(samples):
    return ({"id": sample["id"]} for sample in samples)


def dropping(samples):
    return (sample for sample in samples if sample["id"] % 2)


def joining(samples):
    return ({"id": a["id"] + b["id"]} for a, b in zip(samples, samples, strict=False))


def doubling(samples):
    return (sample for sample in samples for _ in range(2))


def holding_back(samples):
    while rows := list(islice(samples, 6)):
        yield from reversed(rows)


class Subclass(StreamingDataset):
    def __iter__(self):
        return self.change(super().__iter__())


class Wrapper(IterableDataset):
    def __init__(self, source, change):
        self.parts, self.change = {"sources": [source]}, change

    def __iter__(self):
        return self.change(iter(self.parts["sources"][0]))


def changed(kind, data, change):
    options = {"local": data, "shuffle": True, "batch_size": 4, "rank": 1, "world_size": 3}
    if kind is Wrapper:
        return Wrapper(StreamingDataset(**options), change)
    dataset = Subclass(**options)
    dataset.change = change
    return dataset


@each_loader
@pytest.mark.parametrize("kind", [Subclass, Wrapper])
def test_one_item_for_each_sample_resumes_from_any_step(data, kind, workers):
    def make():
        return StreamingDataLoader(changed(kind, data, passing), 4, num_workers=workers)

    loader = make()
    steps = [(batch["id"].tolist(), loader.state_dict()) for batch in loader]
    batches = [batch for batch, _ in steps] + batch_ids(loader)
    for step in (1, 8, len(steps)):
        loader = make()
        loader.load_state_dict(steps[step - 1][1])
        assert batch_ids(loader, 9) == batches[step : step + 9]


@each_loader
@pytest.mark.parametrize("change", [dropping, joining, doubling, holding_back])
@pytest.mark.parametrize("kind", [Subclass, Wrapper])
def test_any_other_has_a_checkpoint_only_between_epochs(data, kind, change, workers):
    loader = StreamingDataLoader(changed(kind, data, change), 4, num_workers=workers)
    batches = iter(loader)
    batch_ids(batches, 3)
    with pytest.raises(InvalidArgument, match=f"{kind.__name__} drops, joins or holds back"):
        loader.state_dict()
    list(batches)
    resumed = StreamingDataLoader(changed(kind, data, change), 4, num_workers=workers)
    resumed.load_state_dict(loader.state_dict())
    assert batch_ids(resumed) == batch_ids(loader)


def test_a_wrapper_of_two_datasets_has_no_checkpoint(data, other):
    loader = StreamingDataLoader(ChainDataset([shuffled(data), shuffled(other)]), batch_size=4)
    assert len(flat(batch_ids(loader))) == 300
    with pytest.raises(InvalidArgument, match="Give one dataset all the streams"):
        loader.state_dict()


class Batched(StreamingDataset):
    def __iter__(self):
        return self.batches()


@each_loader
def test_the_dataset_may_make_the_batches(data, workers):
    def make():
        dataset = Batched(local=data, shuffle=True, batch_size=16)
        return StreamingDataLoader(dataset, batch_size=None, num_workers=workers)

    loader, resumed = make(), make()
    running = iter(loader)
    seen = batch_ids(running, 3)
    resumed.load_state_dict(loader.state_dict())
    rest = batch_ids(resumed)
    assert rest == batch_ids(running)
    assert sorted(flat(seen + rest)) == list(range(200))


@each_loader
def test_with_drop_last_the_last_batch_ends_the_epoch(data, workers):
    def make():
        dataset = shuffled(data, batch_size=64)
        return StreamingDataLoader(dataset, batch_size=64, drop_last=True, num_workers=workers)

    loader, resumed = make(), make()
    resumed.load_state_dict([loader.state_dict() for _ in loader][-1])
    assert batch_ids(resumed) == batch_ids(loader)


class Failing(StreamingDataset):
    error = KeyError

    def __getitem__(self, at):
        if at == 9:
            raise self.error("no good")
        return super().__getitem__(at)


@pytest.mark.parametrize(("error", "seen"), [(KeyError, KeyError), (StopIteration, RuntimeError)])
def test_a_sample_that_fails_does_not_end_the_epoch(data, error, seen):
    dataset = Failing(local=data)
    dataset.error = error
    samples = iter(dataset)
    assert ids(samples, 9) == list(range(9))
    with pytest.raises(seen):
        next(samples)
    assert ids(samples) == list(range(10, 200))


def test_a_local_dataset_does_not_take_a_stop_iteration_for_its_end(data):
    class Stopping(LocalDataset):
        def __getitem__(self, at):
            raise StopIteration

    with pytest.raises(RuntimeError, match="getting sample 0"):
        list(Stopping(data))


def test_a_loader_that_has_failed_keeps_failing_and_keeps_its_position(data):
    loader = StreamingDataLoader(Failing(local=data, batch_size=4), batch_size=4)
    batches = iter(loader)
    with pytest.raises(KeyError):
        list(batches)
    with pytest.raises(mdsio.Error, match=r"cannot go on after an error.*no good"):
        next(batches)
    assert loader.state_dict()["sample_in_epoch"] == 8


@pytest.mark.parametrize("begin", [iter, StreamingDataset.batches])
def test_an_epoch_that_cannot_begin_or_read_keeps_failing(data, other, begin):
    refused = shuffled(data)
    refused.load_state_dict(shuffled(other).state_dict(4))
    (other / "shard.00000.mds.zstd").unlink()
    for items in (begin(refused), begin(shuffled(other))):
        for _ in range(3):
            with pytest.raises(mdsio.Error):
                list(items)


class Seeded(StreamingDataset):
    def __getitem__(self, at):
        return {"id": super().__getitem__(at)["id"], "seed": self.sample_seed(at)}


def seeded(data, size=6, **place):
    streams = [Stream(local=data, repeat=2.1)]
    return Seeded(streams=streams, shuffle=True, batch_size=size, num_canonical_nodes=2, **place)


def pairs(samples):
    return [(sample["id"], sample["seed"]) for sample in samples]


def test_seeds_differ_for_each_pass_and_repeat_after_a_resume_on_another_layout(data):
    dataset = seeded(data)
    first, second = pairs(dataset), pairs(dataset)
    assert len({seed for _, seed in first + second}) == 2 * 420
    dataset.set_epoch(1)
    resumed = []
    for rank in range(3):
        part = seeded(data, 2, rank=rank, world_size=3)
        part.load_state_dict(dataset.state_dict(60))
        resumed += flat(DataLoader(part, batch_size=2, num_workers=2, collate_fn=pairs))
    assert sorted(resumed) == sorted(second[60:])


def test_loops_and_batches_get_the_same_seeds(data):
    expected = [seed for _, seed in pairs(seeded(data))]
    dataset = seeded(data)
    assert [dataset.sample_seed() for _ in dataset] == expected
    batches = seeded(data).batches()
    assert flat(batches.seeds().tolist() for _ in batches) == expected
    # Checkpoints of augmented runs rely on these.
    assert (expected[:2], dataset[8]["seed"]) == ([4052786251, 4291617491], 262803936)
    with pytest.raises(InvalidArgument, match="pass an index"):
        seeded(data).sample_seed()


def test_setting_a_weight_on_the_datasets_streams_warns(data):
    with pytest.warns(RuntimeWarning, match="Make a new dataset with the new weights"):
        shuffled(data).streams[0].proportion = 0.5


def test_the_offsets_are_mosaics(data, other):
    dataset = StreamingDataset(streams=[Stream(local=data), Stream(local=other)])
    second = dataset.shard_offset_per_stream[1]
    assert (second, dataset.sample_offset_per_shard[second]) == (6, 200)
    assert dataset.initial_physical_nodes == 1


def test_a_loader_measures_batches_as_mosaics_does(data):
    measure = StreamingDataLoader(shuffled(data), batch_size=4)._get_batch_size
    rows = torch.zeros(3, 2)
    assert [measure({"x": rows}), measure(rows), measure([rows, rows])] == [3, 3, 3]


def test_relative_paths_hold_in_another_working_folder(data, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    datasets = [shuffled("data"), LocalDataset("data"), shuffled("cache", remote="data")]
    (tmp_path / "elsewhere").mkdir()
    monkeypatch.chdir("elsewhere")
    for dataset in datasets:
        assert sorted(ids(pickle.loads(pickle.dumps(dataset)))) == list(range(200))
    loader = DataLoader(datasets[0], batch_size=4, num_workers=1, multiprocessing_context="spawn")
    assert len(batch_ids(loader)) == 50
    assert os.listdir() == []


def test_many_idle_datasets_share_one_descriptor_after_a_fork(data):
    def descriptors():
        list(DataLoader(datasets[0], batch_size=4, num_workers=1))
        return len(os.listdir("/proc/self/fd"))

    datasets = [shuffled(data)]
    before = descriptors()
    datasets += [shuffled(data) for _ in range(100)]
    assert all(len(ids(dataset)) == 200 for dataset in datasets)
    assert descriptors() <= before + 4
