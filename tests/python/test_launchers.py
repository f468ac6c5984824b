"""Ranks from the variables of Slurm, MPI and torchrun."""

import pickle

import pytest

from helpers import write_ids
from mdsio.errors import InvalidArgument
from reading import data, ids, shuffled

__all__ = ["data"]

SLURM = {"SLURM_PROCID": "4", "SLURM_NTASKS": "5", "SLURM_TASKS_PER_NODE": "2(x2),1"}
LAUNCHERS = {
    "srun": ("slurm", SLURM, 2),
    "open mpi": ("mpi", {"OMPI_COMM_WORLD_RANK": "4", "OMPI_COMM_WORLD_SIZE": "5"}, 1),
    "mpich": ("mpi", {"PMI_RANK": "4", "PMI_SIZE": "5"}, 1),
}


def set_variables(monkeypatch, variables):
    for name, value in variables.items():
        monkeypatch.setenv(name, value)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(("name", "variables", "on_node"), LAUNCHERS.values(), ids=LAUNCHERS)
def test_a_launcher_counts_on_request_and_else_warns(data, monkeypatch, name, variables, on_node):
    share = ids(shuffled(data, rank=4, world_size=5, ranks_per_node=on_node))
    with pytest.raises(InvalidArgument, match="start the job with"):
        shuffled(data, rank=name)
    set_variables(monkeypatch, variables)
    for copy in (lambda dataset: dataset, lambda dataset: pickle.loads(pickle.dumps(dataset))):
        assert ids(copy(shuffled(data, rank=name))) == share
        assert len(ids(copy(shuffled(data, world_size=1)))) == 200
        with pytest.warns(RuntimeWarning, match=f'give the dataset rank="{name}"'):
            assert len(ids(copy(shuffled(data)))) == 200
    set_variables(monkeypatch, {"RANK": "0", "WORLD_SIZE": "2"})  # torchrun under the launcher.
    assert len(ids(shuffled(data))) == 100


def test_an_unknown_launcher_is_refused(data):
    with pytest.raises(InvalidArgument, match="rank must be one of slurm, mpi"):
        shuffled(data, rank="pbs")


def test_a_data_parallel_rank_under_tensor_parallelism_keeps_to_its_shards(tmp_path, monkeypatch):
    write_ids(tmp_path / "data", range(640), max_samples=10)
    set_variables(monkeypatch, {"RANK": "8", "WORLD_SIZE": "32", "LOCAL_WORLD_SIZE": "8"})
    share = ids(shuffled(tmp_path / "data", rank=1, world_size=4))
    assert len({number // 10 for number in share}) == 16
    assert share == ids(shuffled(tmp_path / "data", replication=8))
