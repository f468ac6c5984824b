"""A loop of one's own, with torchdata's loader or with torch.distributed.checkpoint."""

import torch
import torch.distributed as dist
import torch.distributed.checkpoint as dcp
from torch.distributed.device_mesh import init_device_mesh
from torch.utils.data import IterableDataset
from torchdata.stateful_dataloader import StatefulDataLoader

import mdsio

from . import BATCH, EPOCHS, STEPS, STOPS, dataset, main

VARIANTS = [
    "StreamingDataLoader",
    "StatefulDataLoader",
    "StatefulDataLoader that persists, over a wrapper",
]


class Wrapper(IterableDataset):
    def __init__(self, source):
        self.source = source

    def __iter__(self):
        yield from self.source

    def state_dict(self):
        return self.source.state_dict()

    def load_state_dict(self, state):
        self.source.load_state_dict(state)


def train(variant, workers, folder, resume):
    data = Wrapper(dataset()) if "wrapper" in variant else dataset()
    loader = (StatefulDataLoader if "Stateful" in variant else mdsio.StreamingDataLoader)(
        data,
        batch_size=BATCH,
        num_workers=workers,
        persistent_workers="persists" in variant and workers > 0,
    )
    model = torch.nn.parallel.DistributedDataParallel(torch.nn.Linear(1, 1, bias=False))
    state = {"model": model, "loader": loader}

    def save(name):
        if name in STOPS and not resume:
            dcp.save(state, checkpoint_id=folder / name)

    step, seen = STOPS.get(resume, 0), []
    if resume:
        dcp.load(state, checkpoint_id=folder / resume)
    # After a checkpoint at the last batch, torchdata's loader has yet to end that epoch.
    has_empty_rest = "Stateful" in variant and resume == "step-10"
    for epoch in range(step // STEPS - has_empty_rest, EPOCHS):
        for batch in loader:
            seen.append(batch["id"].tolist())
            model(torch.ones(1)).sum().backward()
            step += 1
            save(f"step-{step}")
        save(f"epoch-{epoch + 1}")
    return seen


def extra():
    def ids(rank):
        return [sample["id"] for sample in dataset(rank=rank)]

    by_rank = init_device_mesh("cpu", (2, 1), mesh_dim_names=("dp", "tp"))
    by_tensor = init_device_mesh("cpu", (1, 2), mesh_dim_names=("dp", "tp"))
    return {
        "shares": [ids(by_rank["dp"]), ids(by_rank.get_group("dp")), ids(dist.group.WORLD)],
        "everything": [ids(by_tensor["dp"]), ids(by_tensor.get_group("dp"))],
    }


if __name__ == "__main__":
    dist.init_process_group("gloo")
    main(train, VARIANTS, extra)
    dist.barrier()
    dist.destroy_process_group()
