"""What the tests of tags, views and added columns share."""

import json
from datetime import timedelta

import mdsio
from helpers import write_ids


def append_ids(out, ids, **options):
    write_ids(out, ids, mode="append", **options)


def add_twice(data, **options):
    def twice(batch):
        return {"twice": 2 * batch["id"]}

    return mdsio.add_columns(data, {"twice": "int"}, inputs=["id"], function=twice, **options)


def read(data, columns=None, **stream):
    streams = [mdsio.Stream(remote=data, **stream)]
    return list(mdsio.StreamingDataset(streams=streams, columns=columns, batch_size=8))


def stored_ids(data, **stream):
    return [sample["id"] for sample in read(data, ["id"], **stream)]


def collect(data, **options):
    return mdsio.collect_garbage(data, older_than=timedelta(0), **options)


def revision_of(data):
    return mdsio.dataset_info(data)["revision"]


def write_lines(path, rows):
    path.write_text("".join(json.dumps(row) + "\n" for row in rows))
    return path
