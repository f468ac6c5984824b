"""Datasets in which each token says where it is from, and readers of their packed rows."""

import json
from itertools import chain, count, islice

import numpy as np

import mdsio

SEPARATOR, PADDING = 1, 0
SPAN = 1 << 12  # No document is this long.


def document(number, length):
    return ((number + 1) * SPAN + np.arange(length)).astype(np.uint32)


def random_lengths(rng, documents, mean=30):
    return np.minimum(rng.exponential(mean, documents).astype(int) + 1, SPAN - 1).tolist()


def write_documents(folder, lengths, first=0, extra=None, **options):
    """Appends the documents from `first` on. `extra` maps more columns to (encoding, function)."""
    extra = extra or {}
    columns = {"id": "int", "tokens": "ndarray:uint32"} | {n: e for n, (e, _) in extra.items()}
    options = {"columns": columns, "size_limit": 6000, "mode": "append"} | options
    with mdsio.MDSWriter(out=folder, **options) as writer:
        for number, length in enumerate(lengths, first):
            tokens = document(number, length)
            more = {name: make(tokens) for name, (_, make) in extra.items()}
            writer.write({"id": number, "tokens": tokens} | more)
    return dict(enumerate(lengths, first))


def pack(length=64, **options):
    return mdsio.Pack("tokens", length, **{"separator": SEPARATOR} | options)


def all_tokens(lengths):
    return sorted(chain.from_iterable(document(*each).tolist() for each in lengths.items()))


def tokens_in(rows):
    """Without separators and padding."""
    return sorted(token for row in rows for token in row if token >= SPAN)


def rows_of(batch):
    """Hashable. Without packing, a row is the sample's tokens."""
    return [tuple(row.tolist()) for row in batch["tokens"]]


def endless(dataset):
    """Each batch with the checkpoint after it, through the epochs."""
    for _ in count():
        batches = dataset.batches()
        for batch in batches:
            yield batch, batches.state_dict


def run_job(make, steps, batch=12, ranks=1, checkpoint=None):
    """The sorted rows of each step of a job, and its checkpoint after the last."""
    of_ranks, states = [], []
    for rank in range(ranks):
        dataset = make(batch_size=batch // ranks, rank=rank, world_size=ranks, exact=False)
        if checkpoint:
            dataset.load_state_dict(json.loads(json.dumps(checkpoint)))
        of_ranks.append([])
        state = checkpoint
        for own, state_dict in islice(endless(dataset), steps):
            of_ranks[-1].append(rows_of(own))
            state = state_dict()
        states.append(state)
    places = {(state["epoch"], state["sample_in_epoch"]) for state in states if state}
    assert len(places) <= 1
    return [sorted(chain(*step)) for step in zip(*of_ranks, strict=True)], states[-1]
