"""Encodings that a user registered, under a new name or a built-in one."""

import base64
import json
import pickle

import numpy as np
import pytest
from torch.utils.data import DataLoader

import mdsio
from encodings_table import VALUES, comparable
from helpers import contents, index_of, mds, mosaic_read
from mdsio import LocalDataset, MDSWriter, StreamingDataset, errors
from mdsio.base.format import reader_from_json
from mdsio.base.format.mds import encodings as ours
from mdsio.distributed import DistributedWrite, PartWriter
from own_encodings import Half, Point, Text, Tokens

CLASSES = {"np16": Half, "uint32": Tokens, "point": Point, "text": Text}
COLUMNS = {"id": "int", "latent": "np16", "ids": "uint32", "at": "point", "name": "text:utf-16"}
SETTINGS = {"hashes": ["sha1"], "size_limit": 1000}


def row(i):
    latent, ids = np.arange(i % 5, dtype=np.float16), np.arange(i, i + 3, dtype=np.uint32)
    return {"id": i, "latent": latent, "ids": ids, "at": (i, -i), "name": f"é{i}"}


def stored(i):
    coders = {"latent": Half(), "ids": Tokens(), "at": Point(), "name": Text("utf-16")}
    return {"id": i} | {name: coder.encode(row(i)[name]) for name, coder in coders.items()}


def assert_decoded(samples, ids):
    assert comparable(list(samples)) == comparable([row(i) for i in ids])


def write(writer, samples):
    with writer:
        for sample in samples:
            writer.write(sample)


@pytest.fixture
def register(monkeypatch):
    def apply(classes=CLASSES, registry=ours._encodings):
        for name, kind in classes.items():
            monkeypatch.setitem(registry, name, kind)

    return apply


@pytest.fixture
def theirs(tmp_path, register):
    """40 samples that Mosaic wrote. The classes are registered with Mosaic only."""
    import streaming

    register(registry=streaming.base.format.mds.encodings._encodings)
    folder = tmp_path / "theirs"
    write(streaming.MDSWriter(out=str(folder), columns=COLUMNS, **SETTINGS), map(row, range(40)))
    return folder


def test_columns_give_bytes_until_their_classes_are_registered(theirs, register):
    dataset, reader = (
        LocalDataset(theirs),
        reader_from_json(theirs, None, index_of(theirs)["shards"][0]),
    )
    assert list(dataset) == list(StreamingDataset(local=theirs)) == list(map(stored, range(40)))
    assert reader[1] == stored(1)
    assert dataset.shards[0].column_encodings == ["point", "int", "uint32", "np16", "text:utf-16"]
    register()
    assert_decoded(dataset, range(40))
    assert_decoded(StreamingDataset(local=theirs), range(40))
    assert_decoded([reader[1]], [1])


@pytest.mark.parametrize("way", ["write", "write_batch", "batches"])
def test_the_shards_are_mosaics_byte_for_byte(theirs, register, tmp_path, way):
    register()
    rows = list(map(row, range(40)))
    with MDSWriter(out=tmp_path / "ours", columns=COLUMNS, **SETTINGS) as writer:
        assert writer.columns == COLUMNS
        if way == "write":
            for sample in rows:
                writer.write(sample)
        elif way == "write_batch":
            columns = {name: [sample[name] for sample in rows] for name in COLUMNS}
            writer.write_batch(columns | {"ids": np.stack(columns["ids"])})
        else:
            for batch in StreamingDataset(local=theirs, batch_size=7).batches():
                writer.write_batch(batch)
    assert index_of(tmp_path / "ours")["shards"] == index_of(theirs)["shards"]
    assert contents(tmp_path / "ours") | {"index.json": b""} == contents(theirs) | {
        "index.json": b""
    }


def test_batches_hold_the_bytes_and_decode_on_demand(theirs, register):
    first, second, *_ = StreamingDataset(local=theirs, batch_size=10).batches()
    batch = pickle.loads(pickle.dumps(mdsio.Batch.concat([first, second])[5:15]))
    assert list(batch) == list(map(stored, range(5, 15)))
    assert (batch["at"].encoding, batch["at"].lengths.tolist()) == ("custom(point):8", [8] * 10)
    register()
    assert_decoded(batch.select_samples([9, 0]), [14, 5])
    assert_decoded(batch.select_keys("at", [(7, -7)]), [7])


def test_the_commands_take_the_values_as_bytes(theirs, tmp_path):
    import pyarrow.parquet

    line = json.loads(mds("cat", theirs).stdout.splitlines()[3])
    assert base64.b64decode(line["ids"]) == stored(3)["ids"]
    assert "ids: custom(uint32)" in mds("info", theirs).stdout
    assert "latent" in mds("stats", theirs).stdout
    mds("verify", theirs)
    mdsio.export_dataset(theirs, tmp_path / "all.parquet")
    table = pyarrow.parquet.read_table(tmp_path / "all.parquet")
    assert table.to_pylist() == list(map(stored, range(40)))

    mds("compact", theirs, "--compression", "zstd", "--size-limit", "1mb")
    assert len(index_of(theirs)["shards"]) == 1
    (tmp_path / "more.jsonl").write_text(json.dumps(line) + "\n")
    mds("append", theirs, tmp_path / "more.jsonl")
    with MDSWriter(out=theirs, mode="append") as writer:
        writer.write_batch(table.slice(4, 1))
    assert_decoded(mosaic_read(theirs), [*range(40), 3, 4])


def test_append_and_merge(theirs, register, tmp_path):
    with MDSWriter(out=theirs, mode="append") as writer:
        with pytest.raises(errors.InvalidValue, match="no class is registered"):
            writer.write(row(40))
        with pytest.raises(errors.InvalidValue, match="3 bytes: it must have 8"):
            writer.write(stored(40) | {"at": b"abc"})
        writer.write(stored(40))
    write(MDSWriter(out=tmp_path / "unregistered", columns=writer.columns), [stored(45)])
    register()
    write(MDSWriter(out=theirs, mode="append"), [row(41)])
    write(MDSWriter(out=theirs, mode="append", columns=COLUMNS), [row(42), stored(43)])
    spread = DistributedWrite(theirs, mode="append")
    with PartWriter(spread.plan, 0) as part:
        part.write(row(44))
        spread.commit([part.finish()], 1)
    mdsio.merge_index(tmp_path)
    assert_decoded(mosaic_read(tmp_path), range(46))


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"ids": "uint32"}, r'"ids" is uint32, not custom\(uint32\)'),
        ({"latent": "custom(np32)"}, r'"latent" is custom\(np32\), not custom\(np16\)'),
        ({"latent": "bytes"}, r'"latent" is bytes, not custom\(np16\)'),
        ({"at": "custom(point):4"}, r'"at" is custom\(point\):4, not custom\(point\):8'),
        ({"latent": "np61"}, 'unknown encoding "np61"'),
        ({"at": "custom(point):0"}, "cannot have 0 bytes"),
    ],
)
def test_other_encodings_and_typos_are_refused(theirs, change, message):
    columns = mdsio.dataset_info(theirs)["columns"] | change
    with pytest.raises(errors.InvalidArgument, match=message):
        MDSWriter(out=theirs, mode="append", columns=columns)


def test_a_class_can_take_over_a_name_and_keep_its_size(tmp_path, register):
    import pyarrow as pa

    class Reversed(ours.JSON):
        def encode(self, obj):
            return super().encode(obj)[::-1]

        def decode(self, data):
            return super().decode(data[::-1])

    register({"json": Reversed})
    write(MDSWriter(out=tmp_path, columns={"v": "json"}), [{"v": [1]}])
    write(MDSWriter(out=tmp_path, mode="append", columns={"v": "json"}), [{"v": [2]}])
    with MDSWriter(out=tmp_path, mode="append") as writer:
        writer.write({"v": [3]})
        with pytest.raises(errors.InvalidArgument, match=r"is custom\(json\)"):
            writer.write_batch(pa.table({"v": [[4]]}))
    assert [sample["v"] for sample in LocalDataset(tmp_path)] == [[1], [2], [3]]
    assert contents(tmp_path)[index_of(tmp_path)["shards"][0]["raw_data"]["basename"]].endswith(
        b"]3["
    )


def test_the_errors_of_a_class_name_the_column_and_the_sample(theirs, register, tmp_path):
    register()
    with MDSWriter(out=tmp_path / "new", columns=COLUMNS) as writer:
        with pytest.raises(errors.InvalidValue, match=r'sample 0: column "latent".*takes'):
            writer.write(row(0) | {"latent": [1.0]})
        with pytest.raises(errors.InvalidValue, match=r'column "at".*12 bytes: it must have 8'):
            writer.write(row(0) | {"at": (1, 2, 3)})
    register({"np16": Tokens})
    with pytest.raises(errors.CorruptData, match=r'sample 1.*column "latent": ValueError'):
        LocalDataset(theirs)[1]
    register({"np16": Half()})
    with pytest.raises(errors.InvalidArgument, match="must be registered as a class"):
        LocalDataset(theirs)[1]


def test_spawned_workers_get_the_classes_or_fail(theirs, register):
    class Local(Half):
        pass

    def load(**options):
        dataset = StreamingDataset(local=theirs, batch_size=1, **options)
        spawn = {"num_workers": 1, "multiprocessing_context": "spawn"}
        return list(DataLoader(dataset, batch_size=None, collate_fn=dict, **spawn))

    register(CLASSES | {"unused": Local})
    assert_decoded(load(), range(40))
    register({"np16": Local})
    with pytest.raises(ImportError, match="cannot import the class of the encoding 'np16'"):
        load()


@pytest.mark.parametrize("encoding", VALUES)
def test_the_helpers_agree_with_mosaics(encoding):
    from streaming.base.format.mds import encodings as theirs

    assert ours.is_mds_encoding(encoding)
    assert ours.get_mds_encoded_size(encoding) == theirs.get_mds_encoded_size(encoding)
    assert ours.is_mds_encoding_safe(encoding) == theirs.is_mds_encoding_safe(encoding)
    name, _, options = encoding.partition(":")
    kind = ours._encodings[name]
    coder = kind.from_str(options) if options else kind()
    assert kind.__name__ == theirs._encodings[name].__name__
    for value in VALUES[encoding]:
        data = ours.mds_encode(encoding, value)
        assert data == coder.encode(value) == theirs.mds_encode(encoding, value)
        expected = comparable(theirs.mds_decode(encoding, data))
        assert comparable(ours.mds_decode(encoding, data)) == expected
        assert comparable(coder.decode(data)) == expected


def test_the_registry(register):
    from streaming.base.format.mds import encodings as theirs

    assert ours.get_mds_encodings() == theirs.get_mds_encodings()
    assert not ours.is_mds_encoding("point")
    with pytest.raises(ValueError, match='unknown encoding "point"'):
        ours.mds_decode("point", bytes(8))
    with pytest.raises(errors.CorruptData, match="has 8 bytes, not 1"):
        ours.mds_decode("int", b"1")
    register()
    assert ours.get_mds_encodings() - theirs.get_mds_encodings() == {"np16", "point", "text"}
    assert (ours.get_mds_encoded_size("point"), ours.get_mds_encoded_size("uint32")) == (8, None)
    assert ours.mds_decode("point", ours.mds_encode("point", (1, 2))) == (1, 2)
    register({"uint32": ours.UInt32})
    assert ours.get_mds_encoded_size("uint32") == 4
