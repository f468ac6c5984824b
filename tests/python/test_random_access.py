"""A few samples cost little: slices, batches, and nothing read ahead."""

import numpy as np
import pytest
import torch

import mdsio
from helpers import index_of, mds, mosaic_read
from living import write_lines
from mdsio import LocalDataset, StreamingDataset
from mdsio.errors import CorruptData, InvalidArgument, OutOfRange
from servers import CountingServer

COLUMNS = {"id": "int", "text": "str"}
COUNT = 40_000


def row(i):
    """Some are empty, and a few span many slices."""
    size = 0 if i % 11 == 0 else 30_000 if i % 5003 == 1 else i * i % 23
    return {"id": i, "text": "".join(f"{i * j % 977} " for j in range(size))}


ROWS = [row(i) for i in range(COUNT + 10)]


def write(out, rows=ROWS[:COUNT], **options):
    with mdsio.MDSWriter(out=out, columns=COLUMNS, **options) as writer:
        for each in rows:
            writer.write(each)
    return out


def sliced(out):
    return write(out, compression="zstd", piece_size="4kb")


def decoded_for(folder, indices, **options):
    dataset = LocalDataset(folder, **options)
    assert all(ROWS[sample["id"]].items() <= sample.items() for sample in dataset.take(indices))
    return dataset.counters()["bytes_decoded"]


@pytest.mark.parametrize("codec", ["zstd", "zstd:9", "lz4", None])
@pytest.mark.parametrize("seed", range(3))
def test_any_samples_come_right(tmp_path, codec, seed):
    rng = np.random.default_rng(seed)
    piece_size = codec and [1024, 16384, 512 << 10][seed]
    write(tmp_path, compression=codec, piece_size=piece_size, size_limit="1.5mb")
    assert mdsio.verify(tmp_path)["ok"]
    with CountingServer(tmp_path) as server:
        for source in ({"local": tmp_path}, {"remote": server.url}):
            dataset = StreamingDataset(**source, shuffle=True, batch_size=999)
            for count in (0, 1, 7, 3000):
                indices = [*rng.integers(0, COUNT, count).tolist(), *[0, 1, -1, 5004, 1][:count]]
                expected = [ROWS[:COUNT][i] for i in indices]
                assert dataset.take(indices) == expected
                assert list(dataset.take_batch(indices)) == expected
            assert sorted(dataset, key=lambda sample: sample["id"]) == ROWS[:COUNT]


def test_only_the_slices_of_a_sample_are_decompressed_or_downloaded(tmp_path):
    assert decoded_for(sliced(tmp_path), [5, 20_000, 39_000]) <= 3 * 3 * 4096
    with CountingServer(tmp_path) as server:
        dataset = StreamingDataset(remote=server.url)
        dataset[100]
        before = dataset.counters()
        assert dataset[30_000] == ROWS[30_000]
        assert dataset.counters()["bytes_fetched"] - before["bytes_fetched"] < 2 * 4096

        # A piece that is asked for again and again is fetched whole, once.
        for i in range(30_000, 30_010):
            dataset[i]
        before = dataset.counters()
        assert dataset.take(range(30_000, 30_500)) == ROWS[30_000:30_500]
        assert dataset.counters()["requests"] == before["requests"]


def test_the_piece_size_lasts_until_it_is_changed(tmp_path):
    write(tmp_path, compression="zstd")
    assert decoded_for(tmp_path, [9]) > 100_000
    assert "Rewrote" in mds("compact", tmp_path, "--piece-size", "2kb").stdout
    assert mdsio.compact(tmp_path, piece_size=2048)["new_shards"] == 0
    reader = StreamingDataset(local=tmp_path)
    reader[0]
    write(tmp_path, ROWS[COUNT:], mode="append")
    mds("gc", tmp_path, "--older-than", "0s")
    assert reader[20_000] == ROWS[20_000]
    mdsio.delete_samples(tmp_path, where="id = 3")
    assert decoded_for(tmp_path, [9]) <= 3 * 2048
    assert "Piece size" in mds("info", tmp_path).stdout
    mds("gc", tmp_path, "--older-than", "0s")
    (tmp_path / "index.json").unlink()
    mdsio.reindex(tmp_path)
    assert mdsio.dataset_info(tmp_path)["piece_sizes"] == [[2048, 1]]
    mdsio.compact(tmp_path, piece_size="1mb")
    assert decoded_for(tmp_path, [9]) > 100_000


def test_mosaic_reads_slices(tmp_path):
    sliced(tmp_path)
    assert mosaic_read(tmp_path) == ROWS[:COUNT]


@pytest.mark.parametrize("place", ["slice", "entry"])
def test_damage_never_gives_a_wrong_sample(tmp_path, place):
    sliced(tmp_path)
    file = tmp_path / index_of(tmp_path)["shards"][0]["zip_data"]["basename"]
    stored = bytearray(file.read_bytes())
    stored[len(stored) // 2 if place == "slice" else -600] ^= 1
    file.write_bytes(stored)
    assert not mdsio.verify(tmp_path)["ok"]
    if place == "entry":
        assert LocalDataset(tmp_path).take(range(COUNT)) == ROWS[:COUNT]
        return
    with pytest.raises(CorruptData, match=file.name):
        LocalDataset(tmp_path).take(range(COUNT))


@pytest.mark.parametrize("columns", [None, ["id"]])
@pytest.mark.parametrize("place_in_sample", [0, 3, 8, 9, 12, 50_000, 99_999])
def test_a_batch_of_large_samples_is_checked_whole(tmp_path, columns, place_in_sample):
    """Their blocks are checked during the copy, after their sizes and shapes have been parsed."""
    rng = np.random.default_rng(0)
    rows = [{"id": i, "x": rng.integers(0, 9, 25_000 + i, np.int32)} for i in range(60)]
    with mdsio.MDSWriter(out=tmp_path, columns={"id": "int", "x": "ndarray"}) as writer:
        for each in rows:
            writer.write(each)

    def open_it():
        return StreamingDataset(local=tmp_path, columns=columns, shuffle=True, batch_size=50)

    for batch in [open_it().take_batch(range(60)), *open_it().batches()]:
        for sample in batch:
            assert all(np.array_equal(sample[name], rows[sample["id"]][name]) for name in sample)

    shard = tmp_path / "shard.00000.mds"
    data = bytearray(shard.read_bytes())
    data[int(np.frombuffer(data, np.uint32, 1, 4 + 4 * 30)[0]) + place_in_sample] ^= 1
    shard.write_bytes(data)
    assert open_it().take_batch([0, 59])["id"].tolist() == [0, 59]
    for indices in ([30], [30, 2], range(60)):
        with pytest.raises(CorruptData, match=r"shard\.00000\.mds.*checksum"):
            open_it().take_batch(indices)
    with pytest.raises(CorruptData, match=r"shard\.00000\.mds.*checksum"):
        list(open_it().batches())


def test_a_wrong_piece_size_is_refused(tmp_path):
    for options, message in [
        ({"compression": "zstd", "piece_size": 5000}, "power of two from 1kb to 1mb"),
        ({"compression": "zstd", "piece_size": "2mb"}, "power of two from 1kb to 1mb"),
        ({"piece_size": "4kb"}, "needs the compression zstd or lz4"),
    ]:
        with pytest.raises(InvalidArgument, match=message):
            write(tmp_path, **options)


def test_a_large_batch_is_gathered_on_several_threads(tmp_path):
    rng = np.random.default_rng(0)
    blobs = [rng.bytes(size) for size in rng.integers(0, 200_000, 150)]
    arrays = rng.integers(0, 9999, (150, 20_000), np.int32)
    with mdsio.MDSWriter(out=tmp_path, columns={"a": "ndarray:int32:20000", "b": "bytes"}) as out:
        out.write_batch({"a": arrays, "b": blobs})
    indices = rng.permutation(150)
    batch = LocalDataset(tmp_path).take_batch(indices)
    assert batch["b"].to_list() == [blobs[i] for i in indices]
    assert (batch["a"] == arrays[indices]).all()
    with pytest.raises(OutOfRange):
        LocalDataset(tmp_path).take_batch([150])


def test_a_sampler_fetches_a_batch_in_one_call(tmp_path, monkeypatch):
    dataset, calls = StreamingDataset(local=write(tmp_path, ROWS[:100])), []
    take = dataset.take
    monkeypatch.setattr(dataset, "take", lambda indices: calls.append(indices) or take(indices))
    subset = torch.utils.data.Subset(dataset, range(0, 100, 10))
    batches = list(torch.utils.data.DataLoader(subset, batch_size=5))
    assert (
        [batch["id"].tolist() for batch in batches]
        == calls
        == [
            [0, 10, 20, 30, 40],
            [50, 60, 70, 80, 90],
        ]
    )


def test_added_columns_get_the_piece_size(tmp_path):
    data = sliced(tmp_path / "data")
    mdsio.add_columns(data, {"copy": "str"}, function=lambda rows: {"copy": rows["text"]})
    file = write_lines(tmp_path / "more.jsonl", [{"more": each["text"]} for each in ROWS[:COUNT]])
    mdsio.add_columns_from_files(data, file)
    assert decoded_for(data, [20_000]) <= 3 * 3 * 4096


def test_one_call_for_samples_from_all_over_a_shard_downloads_only_slices(tmp_path):
    rng = np.random.default_rng(0)
    rows = [{"id": i, "text": rng.bytes(500).hex()} for i in range(12_000)]
    write(tmp_path, rows, compression="zstd", piece_size="4kb")
    with CountingServer(tmp_path) as server:
        dataset = LocalDataset(server.url)
        assert dataset.take(range(0, 12_000, 1000)) == rows[::1000]
        assert dataset.counters()["bytes_fetched"] < 200_000
