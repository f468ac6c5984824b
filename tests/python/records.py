"""What the tests of `mds append` and `mds partition` share."""

import json

from helpers import index_of, mds, row


def jsonl(rows, **options):
    return "".join(json.dumps(each, **options) + "\n" for each in rows)


def lines(*bounds):
    return jsonl(map(row, range(*bounds)))


def append(*args, **options):
    return json.loads(mds("append", *args, "--json", **options).stdout)


def samples_of(dataset, env=None, **parsing):
    printed = mds("cat", dataset, env=env).stdout
    return [json.loads(line, **parsing) for line in printed.split("\n")[:-1]]


def ids_of(dataset, env=None):
    return [sample["id"] for sample in samples_of(dataset, env)]


def columns_of(folder):
    shard = index_of(folder)["shards"][-1]
    return dict(zip(shard["column_names"], shard["column_encodings"], strict=True))


def rejects_of(folder):
    """The rows in the rejects files that the index names."""
    state = index_of(folder)["mdsio"]
    files = [state.get("part_rejects"), *state.get("report", {}).get("rejects", [])]
    text = "".join((folder / file["file"]).read_text() for file in files if file)
    return [json.loads(line) for line in text.split("\n")[:-1]]
