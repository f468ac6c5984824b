"""The examples that read, resume and train."""

import json
import os
import re
import runpy
import signal
import socket
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import torch

import mdsio
from helpers import BIN, ROOT, python, run
from reading import batch_ids, data, flat, mix, other

__all__ = ["data", "other"]

WEIGHTS = ({"proportion": 0.7}, {"proportion": 0.3})


def global_batches(data, other, epochs, **options):
    dataset = mix(data, other, WEIGHTS, batch_size=24, **options)
    return [sorted(batch) for _ in range(epochs) for batch in batch_ids(dataset.batches())]


def test_both_readers_of_a_mix_print_the_same(data, other):
    texts = [sample["text"] for sample in mix(data, other, WEIGHTS)]
    expected = [text[:60] for text in texts[:5]]
    expected.append(f"300 samples, {sum(map(len, texts))} bytes of text")
    assert run([BIN / "example_read_mix"], data, other).stdout.splitlines() == expected
    assert python(ROOT / "examples/read_mix.py", data, other).stdout.splitlines() == expected


def test_the_cpp_example_resumes_on_another_world_size_and_in_python(data, other, tmp_path):
    place = tmp_path / "place.json"

    def steps(world_size, count):
        ranks = []
        for rank in reversed(range(world_size)):  # Rank 0 moves the checkpoint, so it goes last.
            env = os.environ | {"RANK": str(rank), "WORLD_SIZE": str(world_size)}
            lines = run([BIN / "example_resume"], data, other, place, count, env=env).stdout
            ranks.append([list(map(int, line.split()[2:])) for line in lines.splitlines()])
        return [sorted(flat(step)) for step in zip(*ranks, strict=True)]

    expected = global_batches(data, other, 2, num_canonical_nodes=2)
    assert steps(2, 5) + steps(3, 8) + steps(1, 4) == expected[:17]
    dataset = mix(data, other, WEIGHTS, batch_size=24)
    dataset.load_state_dict(json.loads(place.read_text()))
    assert list(map(sorted, batch_ids(dataset.batches()))) == expected[17:]


def descendants(pid):
    tasks = Path(f"/proc/{pid}/task").glob("*/children")
    children = [int(child) for task in tasks for child in task.read_text().split()]
    return children + flat(map(descendants, children))


def torchrun(ranks, *script):
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    launcher = f"--nproc-per-node {ranks} --master-addr 127.0.0.1 --master-port {port}"
    return [sys.executable, "-m", "torch.distributed.run", *launcher.split(), *map(str, script)]


def parse(lines):
    """The loss and the samples of each step."""
    found = re.findall(r"step (\d+) loss (\S+) \w+ (.*)", "".join(lines))
    return {int(step): (float(loss), json.loads(used)) for step, loss, used in found}


def kill_after(step, command):
    lines = []
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as job:
        try:
            while step not in parse(lines):
                lines.append(job.stdout.readline())
                assert lines[-1], "the job ended early"
        finally:
            for pid in [job.pid, *descendants(job.pid)]:
                with suppress(ProcessLookupError):
                    os.kill(pid, signal.SIGKILL)
    return parse(lines)


def test_training_is_killed_and_resumed_with_another_world_size(data, other, tmp_path, monkeypatch):
    monkeypatch.setenv("GLOO_SOCKET_IFNAME", "lo")
    checkpoint = tmp_path / "run.pt"
    script = [ROOT / "examples/train.py", data, other, "--checkpoint", checkpoint]
    before = kill_after(23, torchrun(2, *script, "--steps", 10**6, "--workers", 0))
    saved = torch.load(checkpoint)["step"]
    resumed = torchrun(3, *script, "--steps", saved + 20, "--workers", 1)
    after = parse(run(resumed, timeout=240).stdout)

    assert list(after) == list(range(saved + 1, saved + 21))
    expected = global_batches(data, other, saved // 13 + 3)
    for step, (_, used) in [*before.items(), *after.items()]:
        assert used == expected[step - 1]
    assert after[saved + 1][0] < before[1][0] / 2


def test_a_gpt_is_trained_from_json_lines_killed_and_annealed(tmp_path, monkeypatch):
    monkeypatch.setenv("GLOO_SOCKET_IFNAME", "lo")
    script, files = ROOT / "examples/pretrain.py", []
    for name, pattern in (("web", "docs/*.md"), ("code", "python/mdsio/*.py")):
        texts = flat(path.read_text().split("\n\n") for path in sorted(ROOT.glob(pattern)))
        files.append(tmp_path / f"{name}.jsonl")
        files[-1].write_text("".join(f"{json.dumps({'text': text})}\n" for text in texts))
    tokenizer = Path(os.environ["MDSIO_TOOLS"], "gpt2/tokenizer.json")
    python(script, "prepare", tmp_path, *files, "--tokenizer", tokenizer)

    before = kill_after(12, torchrun(2, script, "train", tmp_path))
    saved = mdsio.next_step(torch.load(tmp_path / "checkpoint.pt")["data"])
    flags = ["--anneal-from", saved + 5, "--steps", saved + 20]
    output = run(torchrun(3, script, "train", tmp_path, *flags), timeout=240).stdout
    after = parse(output)

    assert list(after) == list(range(saved, saved + 20))
    assert re.search(rf"^{6 * (saved + 5)} to {6 * (saved + 20)} +code +7\d ", output, re.MULTILINE)
    unbroken = runpy.run_path(script)["open_mix"](tmp_path, saved + 20, saved + 5, batch_size=6)
    expected = [sorted(set(batch["documents"].values.tolist())) for batch in unbroken.batches()]
    assert [used for _, used in after.values()] == expected[saved:]
    assert [used for _, used in before.values()] == expected[: len(before)]
    assert after[saved + 19][0] < before[0][0] - 2
