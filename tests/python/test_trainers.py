"""Each real trainer on two ranks: whole epochs, and the unbroken run's batches after a resume."""

import functools
import json
import os
import socket
import subprocess
import sys
import time

import pytest

from helpers import python, write_ids
from reading import batch_ids, flat, shuffled
from trainers import EPOCHS, SAMPLES, STEPS, STOPS

TRAINERS = ["lightning", "composer", "accelerate", "transformers", "torch", "jax"]


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


def launch(arguments, environments):
    """Ends all ranks as soon as one fails, since the others would wait for it."""
    common = {"MASTER_ADDR": "127.0.0.1", "MASTER_PORT": str(free_port())}
    common |= {"GLOO_SOCKET_IFNAME": "lo", "OMP_NUM_THREADS": "1", "JAX_PLATFORMS": "cpu"}
    ranks = [
        subprocess.Popen([sys.executable, *map(str, arguments)], env=os.environ | common | env)
        for env in environments
    ]
    try:
        while None in (statuses := [rank.poll() for rank in ranks]) and not any(statuses):
            time.sleep(0.1)
    finally:
        for rank in ranks:
            rank.kill()
            rank.wait()
    assert statuses == [0] * len(ranks)


def torchrun(rank):
    place = {"RANK": rank, "LOCAL_RANK": rank, "NODE_RANK": 0}
    return {k: str(v) for k, v in (place | {"WORLD_SIZE": 2, "LOCAL_WORLD_SIZE": 2}).items()}


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    folder = tmp_path_factory.mktemp("trainers") / "data"
    write_ids(folder, range(SAMPLES), max_samples=7)
    return folder


@pytest.fixture(scope="module")
def results(data):
    """Runs a trainer once, and gives what each of its ranks wrote."""

    @functools.cache
    def run(trainer):
        out = data.with_name(trainer)
        out.mkdir(exist_ok=True)
        place = (lambda rank: {"PROCESS": str(rank)}) if trainer == "jax" else torchrun
        launch(["-m", f"trainers.under_{trainer}", data, out], map(place, range(2)))
        return [json.loads((out / f"{rank}.json").read_text()) for rank in range(2)]

    return run


def plain_loop(data, rank, ranks_per_node=2):
    dataset = shuffled(data, rank=rank, world_size=2, ranks_per_node=ranks_per_node)
    return flat(batch_ids(dataset.batches()) for _ in range(EPOCHS))


def epochs_of(ranks):
    return [
        flat(flat(batches[step : step + STEPS] for batches in ranks))
        for step in range(0, len(ranks[0]), STEPS)
    ]


@pytest.mark.parametrize("trainer", TRAINERS)
def test_every_sample_comes_once_in_each_epoch_and_epochs_differ(results, data, trainer):
    ranks = [result["runs"] for result in results(trainer)]
    assert ranks[0]
    for name in ranks[0]:
        unbroken = [rank[name][""] for rank in ranks]
        epochs = epochs_of(unbroken)
        assert [sorted(epoch) for epoch in epochs] == [list(range(SAMPLES))] * EPOCHS, name
        assert len(set(map(tuple, epochs))) == EPOCHS, name
        on_node = 1 if trainer == "jax" else 2
        assert unbroken == [plain_loop(data, rank, on_node) for rank in range(2)], name


@pytest.mark.parametrize("stop", STOPS)
@pytest.mark.parametrize("trainer", TRAINERS)
def test_a_resume_gives_the_unbroken_runs_batches(results, trainer, stop):
    for rank in results(trainer):
        resumed = {name: runs[stop] for name, runs in rank["runs"].items()}
        assert resumed == {name: runs[""][STOPS[stop] :] for name, runs in rank["runs"].items()}


def test_lightning_ends_the_epoch_with_larger_batches(results, data):
    unbroken = [plain_loop(data, rank) for rank in range(2)]
    resumed = [rank["larger batches"] for rank in results("lightning")]
    assert [len(batch) for batch in resumed[0]] == [7, 8, 8, 3]
    rest = flat(flat(batches[8:10] for batches in unbroken))
    assert sorted(flat(batches[0] for batches in resumed)) == sorted(rest)


def test_lightning_moves_on_after_an_epoch_that_it_has_cut_short(results, data):
    for rank, result in enumerate(results("lightning")):
        expected = [batch for step, batch in enumerate(plain_loop(data, rank)) if step % STEPS < 3]
        assert result["limited"] == [expected, expected[3:], expected[6:]]


@pytest.mark.parametrize(("trainer", "case"), [("lightning", "short"), ("transformers", "wrapper")])
def test_a_loader_that_cycles_or_is_dealt_out_resumes_too(results, trainer, case):
    for unbroken, resumed in (rank[case] for rank in results(trainer)):
        assert len(unbroken) == EPOCHS * STEPS
        assert unbroken[:STEPS] != unbroken[STEPS : 2 * STEPS]
        assert resumed == unbroken[8:]


LAUNCHED_BY_LIGHTNING = """
import json, sys, torch, pytorch_lightning as pl
from trainers import BATCH, dataset
class Model(pl.LightningModule):
    def __init__(self):
        super().__init__()
        self.weight, self.seen = torch.nn.Parameter(torch.ones(1)), []
    def training_step(self, batch):
        self.seen.append(batch["id"].tolist())
        return self.weight.sum()
    def configure_optimizers(self):
        return torch.optim.SGD(self.parameters(), 0.1)
    def on_train_end(self):
        with open(f"{sys.argv[2]}/{self.global_rank}.json", "w") as file:
            json.dump(self.seen, file)
        self.trainer.strategy.barrier()
loader = torch.utils.data.DataLoader(dataset(), batch_size=BATCH, num_workers=1)
pl.Trainer(
    accelerator="cpu", devices=2, strategy="ddp", max_epochs=3, barebones=True
).fit(Model(), loader)
"""


def test_lightning_starts_its_own_ranks_after_the_dataset_is_made(data, tmp_path):
    (tmp_path / "train.py").write_text(LAUNCHED_BY_LIGHTNING)
    launch([tmp_path / "train.py", data, tmp_path], [{}])
    for rank in range(2):
        assert json.loads((tmp_path / f"{rank}.json").read_text()) == plain_loop(data, rank, 1)


def test_composer_gets_no_checkpoint_of_a_subclass_that_drops_samples(results):
    assert all(
        "Even drops, joins or holds back" in rank["filtered"] for rank in results("composer")
    )


def test_accelerate_deals_out_what_a_rank_cannot_share_itself(results, data):
    first, second = results("accelerate")
    order = flat(batch_ids(shuffled(data).batches()))
    assert sorted(first["read whole"] + second["read whole"]) == sorted(order[:32])
    even = [number for number in order if number % 2 == 0]
    assert sorted(first["filtered"] + second["filtered"]) == sorted(even[:16])
    assert len(first["filtered"]) == len(second["filtered"])


def test_accelerate_gathers_metrics_without_padding(results, data):
    whole = shuffled(data, shuffle=False, epoch_size=35)
    assert results("accelerate")[0]["evaluated"] == flat(batch_ids(whole.batches()))


def test_accelerates_tensor_parallel_ranks_get_the_same_samples(results):
    first, second = (rank["tensor parallel"] for rank in results("accelerate"))
    assert first == second
    assert sorted(first) == list(range(SAMPLES))


def test_accelerate_is_refused_a_share_that_it_cannot_see(results):
    for rank in results("accelerate"):
        assert ["give the dataset world_size=1" in error for error in rank["hidden"]] == [True] * 2


ONE_PROCESS = """
import sys
from accelerate import Accelerator
from torch.utils.data import DataLoader
from mdsio import StreamingDataLoader
from reading import batch_ids, shuffled

plain = shuffled(sys.argv[1])
expected = [batch_ids(plain.batches()) for _ in range(3)]
plain.set_epoch(1)
for kind in (DataLoader, StreamingDataLoader):
    dataset = shuffled(sys.argv[1])
    dataset.load_state_dict(plain.state_dict(12))
    given = kind(dataset, batch_size=4)
    loader = Accelerator(cpu=True).prepare(given)
    for step, batch in enumerate(loader, 3):
        assert batch["id"].tolist() == expected[1][step]
        state = loader.state_dict()
        assert (state["epoch"], state["sample_in_epoch"]) == (1, min(4 * (step + 1), 38))
        assert kind is DataLoader or given.state_dict() == state
    assert step == 9 and batch_ids(loader) == expected[2]
other = Accelerator(cpu=True).prepare(DataLoader([1, 2], batch_size=2))
assert [batch.tolist() for batch in other] == [[1, 2]]
"""


def test_a_prepared_loader_goes_on_from_a_checkpoint_and_gives_its_position(data):
    python("-c", ONE_PROCESS, data)


def test_ranks_come_from_a_mesh_or_a_group(results, data):
    for rank, result in enumerate(results("torch")):
        assert result["shares"] == [flat(plain_loop(data, rank)[:STEPS])] * 3
        assert result["everything"] == [flat(batch_ids(shuffled(data).batches()))] * 2
