"""Real processes that race, and that are killed."""

import itertools
import random
import subprocess
import sys
import time

import mdsio
from helpers import contents, index_of, row, write_ids

APPENDER = """
import sys
from helpers import write_ids
for turn in range(25):
    first = (int(sys.argv[2]) * 25 + turn + 1) * 10
    write_ids(sys.argv[1], range(first, first + 10), mode="append", compression="zstd")
"""

JOB = """
import os, signal, sys, time, mdsio
from helpers import COLUMNS, row
out, total, pause, fatal = sys.argv[1], *map(float, sys.argv[2:])
options = {"columns": COLUMNS, "size_limit": 3000, "compression": "zstd"}
with mdsio.MDSWriter(out=out, job="crawl", **options) as w:
    print(w.resume_from, flush=True)
    for i in range(w.resume_from, int(total)):
        if i == fatal:
            while not os.path.exists(out + "/index.json"):
                time.sleep(0.01)
            os.kill(os.getpid(), signal.SIGKILL)
        w.write(row(i))
        if i % 10 == 0:
            time.sleep(pause)
"""


def start(script, *args):
    return subprocess.Popen([sys.executable, "-c", script, *map(str, args)], stdout=subprocess.PIPE)


def ids(folder):
    samples = list(mdsio.StreamingDataset(local=str(folder), batch_size=1))
    assert samples == [row(sample["id"]) for sample in samples]
    return [sample["id"] for sample in samples]


def test_four_processes_append_while_a_reader_sees_whole_commits(tmp_path):
    write_ids(tmp_path, range(10))
    writers = [start(APPENDER, tmp_path, number) for number in range(4)]
    views = []
    while any(writer.poll() is None for writer in writers):
        views.append(ids(tmp_path))
    assert [writer.wait() for writer in writers] == [0] * 4

    final = ids(tmp_path)
    assert sorted(final) == list(range(1010))
    assert final == [first + i for first in final[::10] for i in range(10)]
    assert len({len(view) for view in views}) > 2
    for view in views:
        assert len(view) % 10 == 0
        assert view == final[: len(view)]
    assert index_of(tmp_path)["mdsio"]["revision"] == 101
    assert all(name.startswith("shard.") for name in contents(tmp_path).keys() - {"index.json"})


def test_a_job_killed_after_500_of_1000_samples(tmp_path):
    assert start(JOB, tmp_path, 1000, 0, 500).wait() == -9
    rerun = start(JOB, tmp_path, 1000, 0, -1)
    assert 0 < int(rerun.communicate()[0]) <= 500
    assert ids(tmp_path) == list(range(1000))
    assert int(start(JOB, tmp_path, 1000, 0, -1).communicate()[0]) == 1000
    assert ids(tmp_path) == list(range(1000))


def test_a_job_killed_at_random_moments_until_it_ends(tmp_path):
    rng = random.Random(0)
    starts = []
    for kills in itertools.count():
        job = start(JOB, tmp_path, 3000, 0.002, -1)
        starts.append(int(job.stdout.readline()))
        if kills < 25:
            time.sleep(rng.uniform(0, 0.06))
            job.kill()
        if job.wait() == 0:
            break
        assert job.returncode == -9
        if (tmp_path / "index.json").exists():
            stored = ids(tmp_path)
            assert stored == list(range(len(stored)))
    assert ids(tmp_path) == list(range(3000))
    assert len(set(starts)) > 1
