import torch
from accelerate import Accelerator, DataLoaderConfiguration, data_loader
from torch.distributed.device_mesh import init_device_mesh
from torch.utils.data import DataLoader, IterableDataset

import mdsio

from . import BATCH, EPOCHS, STEPS, STOPS, dataset, main

VARIANTS = ["StreamingDataLoader", "skip_first_batches", "stateful, with split batches"]


def train(variant, workers, folder, resume):
    is_split = "split" in variant
    config = DataLoaderConfiguration(split_batches=is_split, use_stateful_dataloader=is_split)
    accelerator = Accelerator(cpu=True, dataloader_config=config)
    if variant == "StreamingDataLoader":
        loader = mdsio.StreamingDataLoader(dataset(), batch_size=BATCH, num_workers=workers)
    else:
        size = 2 * BATCH if is_split else BATCH
        loader = DataLoader(dataset(batch_size=None), batch_size=size, num_workers=workers)
    model = torch.nn.Linear(1, 1, bias=False)
    optimizer = torch.optim.SGD(model.parameters(), 0.1)
    model, optimizer, loader = accelerator.prepare(model, optimizer, loader)
    assert len(loader) == STEPS

    step, seen = STOPS.get(resume, 0), []
    if resume:
        accelerator.load_state(folder / resume)
    for epoch in range(step // STEPS, EPOCHS):
        batches = loader
        if variant == "skip_first_batches":
            batches = accelerator.skip_first_batches(loader, step % STEPS)
        for batch in batches:
            seen.append(batch["id"].tolist())
            accelerator.backward(model(torch.ones(1)).sum())
            optimizer.step()
            step += 1
            if not resume:
                accelerator.save_state(folder / f"step-{step}")
        if not resume:
            accelerator.save_state(folder / f"epoch-{epoch + 1}")
    accelerator.wait_for_everyone()
    return seen


class Even(IterableDataset):
    def __init__(self, source):
        self.source = source

    def __iter__(self):
        return (sample for sample in self.source if sample["id"] % 2 == 0)


HIDDEN = []


class Hiding(IterableDataset):
    def __iter__(self):
        return iter(HIDDEN[0])


def extra():
    accelerator = Accelerator(cpu=True)

    def ids(data, gather=False, **options):
        batches = accelerator.prepare(DataLoader(data, batch_size=BATCH, **options))
        each = accelerator.gather_for_metrics if gather else lambda ids: ids
        return [i for batch in batches for i in each(batch["id"]).tolist()]

    prepare_data_loader = data_loader.prepare_data_loader
    mesh = init_device_mesh("cpu", (2,), mesh_dim_names=("tp",))
    parallel = prepare_data_loader(DataLoader(dataset(), batch_size=BATCH), torch_device_mesh=mesh)
    results = {
        "filtered": ids(Even(dataset()), drop_last=True),
        "read whole": ids(dataset(world_size=1), drop_last=True),
        "evaluated": ids(dataset(shuffle=False, epoch_size=35), gather=True),
        "tensor parallel": [i for batch in parallel for i in batch["id"].tolist()],
        "hidden": [],
    }
    HIDDEN.append(dataset())
    for workers in (0, 1):
        loader = prepare_data_loader(DataLoader(Hiding(), batch_size=BATCH, num_workers=workers))
        try:
            results["hidden"].append(len(list(loader)))
        except mdsio.Error as error:
            results["hidden"].append(str(error))
    return results


if __name__ == "__main__":
    main(train, VARIANTS, extra)
