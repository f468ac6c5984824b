"""Checkpoints, in one process."""

import json
import shutil
import warnings

import numpy as np
import pytest

from helpers import mds, write_ids
from mdsio import Stream, StreamingDataset, merge_index
from mdsio.errors import InvalidArgument
from reading import batch_ids, data, flat, ids, in_first_form, mix, other, shuffled

__all__ = ["data", "other"]
pytestmark = pytest.mark.filterwarnings("error::UserWarning")


def stop(dataset, samples):
    """The first ids of the next epoch, and the checkpoint after them as it comes from a file."""
    seen = ids(dataset, samples)
    return seen, json.loads(json.dumps(dataset.state_dict(samples, False)))


def resumed(dataset, state):
    dataset.load_state_dict(state)
    return dataset


def test_two_stops_give_the_uninterrupted_order(data):
    whole = shuffled(data)
    first, state = stop(shuffled(data), 28)
    dataset = resumed(shuffled(data, shuffle_seed=1, num_canonical_nodes=3), state)
    assert dataset.state_dict(0, False) == state
    second, state = stop(dataset, 36)
    assert state["sample_in_epoch"] == 64
    assert dataset.state_dict(64, from_beginning=True) == state
    assert first + second + ids(resumed(dataset, state)) == ids(whole)
    assert ids(dataset) == ids(whole)
    assert (dataset.shuffle_seed, dataset.num_canonical_nodes) == (9176, 1)


def test_a_checkpoint_at_the_end_starts_the_next_epoch(data):
    dataset = shuffled(data)
    _, state = stop(dataset, 200)
    assert ids(resumed(shuffled(data), state)) == ids(dataset)


def test_callers_may_edit_the_epoch(data):
    dataset = shuffled(data)
    ids(dataset)
    state = dataset.state_dict(0, True) | {"epoch": np.int64(3)}
    write_ids(data, range(200, 300), mode="append")
    expected = shuffled(data)
    expected.set_epoch(3)
    assert ids(resumed(shuffled(data), state)) == ids(expected)


def test_set_epoch_keeps_the_place_within_a_loaded_epoch(data):
    dataset = shuffled(data)
    epochs = [ids(dataset) for _ in range(3)]
    for position in (60, 200):
        dataset.set_epoch(1)
        again = resumed(shuffled(data), stop(dataset, position)[1])
        got = []
        for epoch in (1, 2):
            again.set_epoch(epoch)
            got.append(ids(again))
        assert got == [epochs[1][position:], epochs[2]]
    again.load_state_dict(dataset.state_dict(8, True))
    with pytest.warns(UserWarning, match="goes back before the checkpoint"):
        again.set_epoch(0)
    assert ids(again) == epochs[0]


@pytest.mark.parametrize("tail", ["fill", "new"])
def test_the_saved_epoch_ends_on_the_saved_samples_and_the_next_has_grown(data, other, tail):
    whole = ids(mix(data, other))
    first, state = stop(mix(data, other), 100)
    write_ids(data, range(200, 300), mode="append", tail=tail)
    mds("gc", data, "--older-than", "0s")
    dataset = resumed(mix(data, other), state)
    assert first + ids(dataset) == whole
    assert sorted(ids(dataset)) == [*range(300), *range(1000, 1100)]
    unloaded = resumed(dataset, state).batches(load=False)
    assert first + flat(batch_ids(map(dataset.load, unloaded))) == whole


def test_read_100_of_200_append_100_and_resume_in_a_copy(data, tmp_path):
    first, state = stop(shuffled(data), 100)
    write_ids(data, range(200, 300), mode="append")
    dataset = resumed(shuffled(shutil.move(data, tmp_path / "elsewhere")), state)
    assert sorted(first + ids(dataset)) == list(range(200))
    assert sorted(ids(dataset)) == list(range(300))


def test_an_epoch_of_a_replaced_index_is_finished_from_the_retired_one(tmp_path):
    class Doubled(StreamingDataset):
        def get_item(self, sample_id):
            return {"id": 2 * super().get_item(sample_id)["id"]}

    write_ids(tmp_path / "1", range(100))
    write_ids(tmp_path / "2", range(100, 200))
    merge_index(tmp_path)
    first, state = stop(shuffled(tmp_path), 50)
    write_ids(tmp_path / "1", range(200, 230), mode="append")
    merge_index(tmp_path)
    dataset = resumed(Doubled(local=tmp_path, shuffle=True, batch_size=4), state)
    assert sorted(first + [i // 2 for i in ids(dataset)]) == list(range(200))
    assert len(ids(dataset)) == 230
    with pytest.raises(InvalidArgument, match="sample numbers load"):
        next(resumed(dataset, state).batches(load=False))


def test_the_saved_epoch_outlasts_a_compaction_until_gc(data):
    whole = ids(shuffled(data))
    first, state = stop(shuffled(data), 80)
    mds("compact", data, "--size-limit", "1mb")
    assert shuffled(data).num_shards == 1
    assert first + ids(resumed(shuffled(data), state)) == whole
    mds("gc", data, "--older-than", "0s")
    with pytest.raises(InvalidArgument, match="the checkpoint is of other data"):
        ids(resumed(shuffled(data), state))


def test_refresh_takes_effect_from_the_next_epoch(data):
    dataset = shuffled(data)
    running = iter(dataset)
    first = ids(running, 50)
    write_ids(data, range(200, 300), mode="append")
    assert len(dataset) == 200
    dataset.refresh()
    state = dataset.state_dict(50, False)
    rest = ids(running)
    assert sorted(first + rest) == list(range(200))
    assert len(dataset) == len(ids(dataset)) == 300
    assert ids(resumed(shuffled(data), state)) == rest


def test_a_subset_resumes_on_the_rest_of_it(data):
    def evens(start=0):
        return StreamingDataset(
            streams=[Stream(local=data, indices=range(start, 200, 2))], shuffle=True
        )

    first, state = stop(evens(), 40)
    write_ids(data, range(200, 300), mode="append")
    assert sorted(first + ids(resumed(evens(), state))) == list(range(0, 200, 2))
    with pytest.raises(InvalidArgument, match="has other indices"):
        ids(resumed(evens(1), state))


@pytest.mark.parametrize("method", ["random", "stratified", "per_stream", "device_per_stream"])
def test_three_runs_on_other_layouts_lose_nothing(data, other, method):
    seen, state = [], None
    for world_size, ranks_per_node, batch_size, steps in [
        (4, 2, 3, 7),
        (3, 1, 5, 6),
        (1, 1, 2, None),
    ]:
        options = {"world_size": world_size, "ranks_per_node": ranks_per_node}
        for rank in range(world_size):
            dataset = mix(
                data, other, batching_method=method, batch_size=batch_size, rank=rank, **options
            )
            seen += batch_ids((resumed(dataset, state) if state else dataset).batches(), steps)
        state = dataset.state_dict((steps or 0) * batch_size * world_size, False)
    assert dataset.num_canonical_nodes == 2
    assert set(flat(seen)) == {*range(200), *range(1000, 1100)}
    assert len(flat(seen)) <= (302 if "per_stream" in method else 300)
    if "per_stream" in method:
        assert {len({i < 1000 for i in batch}) for batch in seen} == {1}


def test_changed_settings_wait_for_the_next_epoch_with_a_warning(data, other):
    whole = ids(mix(data, other, shuffle_block_size=30))
    first, state = stop(mix(data, other, shuffle_block_size=30), 100)
    dataset = resumed(mix(data, other, ({"choose": 5}, {})), state)
    with pytest.warns(UserWarning, match="weights or epoch_size, shuffle_block_size"):
        assert first + ids(dataset) == whole
    assert len(ids(dataset)) == 105


def test_a_checkpoint_of_other_data_fails_when_iteration_starts(data, other):
    dataset = shuffled(data)
    own = dataset.state_dict(0, False)
    for source in (shuffled(other), mix(data, other)):
        dataset.load_state_dict(stop(source, 8)[1])
        for _ in range(2):
            with pytest.raises(InvalidArgument, match="the checkpoint is of other data"):
                ids(dataset)
    assert ids(resumed(dataset, own)) == ids(shuffled(data))
    write_ids(data, range(500, 700), mode="overwrite")
    with pytest.raises(InvalidArgument, match="does not have the 200 samples"):
        ids(resumed(shuffled(data), own))


def test_a_checkpoint_from_mosaic_continues_only_at_an_epoch_boundary(data):
    theirs = {"num_canonical_nodes": 2, "shuffle_seed": 7, "initial_physical_nodes": 2}
    expected = shuffled(data, shuffle_seed=7, num_canonical_nodes=2)
    epochs = [ids(expected) for _ in range(3)]
    for epoch, position, wanted in [(-1, 0, 0), (1, 0, 1), (1, 200, 2)]:
        state = theirs | {"epoch": epoch, "sample_in_epoch": position}
        assert ids(resumed(shuffled(data), state)) == epochs[wanted]
    with pytest.raises(InvalidArgument, match="made by Mosaic, 64 samples into epoch 1"):
        ids(resumed(shuffled(data), theirs | {"epoch": 1, "sample_in_epoch": 64}))
    assert set(theirs) < set(expected.state_dict(0, False))


def test_no_edit_of_a_checkpoint_gets_more_than_an_error(data, other):
    dataset = mix(data, other, batching_method="per_stream")
    _, state = stop(dataset, 40)

    def edits(value):
        yield from (None, -1, 0, 1, 10**6, 2**53, 2**64 - 1, 1.5, "x", [], {})
        keys = (
            value if isinstance(value, dict) else range(len(value)) if type(value) is list else ()
        )
        for key in keys:
            for edited in edits(value[key]):
                copy = value.copy()
                copy[key] = edited
                yield copy

    refused = 0
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        for edited in [*edits(state), *edits(in_first_form(state))]:
            try:
                assert len(ids(resumed(dataset, edited), 5)) == 5
            except InvalidArgument:
                refused += 1
    assert refused > 290
    with pytest.raises(InvalidArgument, match="newer mdsio"):
        dataset.load_state_dict(state | {"mdsio": state["mdsio"] | {"order": 3}})
    with pytest.raises(InvalidArgument, match='"sample_in_epoch" is missing'):
        dataset.load_state_dict({"epoch": 0})


def test_ranks_that_cannot_agree_on_a_grown_dataset_get_a_warning(data):
    ids(shuffled(data, world_size=2))
    write_ids(data, range(200, 300), mode="append")
    ids(shuffled(data))
    ids(StreamingDataset(streams=[Stream(local=data, revision=2)], world_size=2, batch_size=4))
    with pytest.warns(UserWarning, match="has been appended to.* revision=2"):
        ids(shuffled(data, world_size=2))
