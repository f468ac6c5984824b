import os
import sys
from pathlib import Path

import torch
from transformers import Trainer, TrainingArguments

import mdsio

from . import BATCH, EPOCHS, SAMPLES, STOPS, dataset, main, wrapped

read = []  # The samples that this process has decoded.


class Noted(mdsio.StreamingDataset):
    def __getitem__(self, index):
        read.append(index)
        return super().__getitem__(index)


class Model(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.weight = torch.nn.Parameter(torch.ones(1))
        self.seen = []

    def forward(self, id):
        self.seen.append(id.tolist())
        return {"loss": self.weight.sum()}


class WithOwnLoader(Trainer):
    def get_train_dataloader(self):
        workers = self.args.dataloader_num_workers
        return mdsio.StreamingDataLoader(dataset(), batch_size=BATCH, num_workers=workers)


def train(variant, workers, folder, resume):
    arguments = TrainingArguments(
        output_dir=folder,
        use_cpu=True,
        ddp_backend="gloo",
        per_device_train_batch_size=BATCH,
        num_train_epochs=EPOCHS,
        dataloader_num_workers=workers,
        save_strategy="no" if resume else "steps",
        save_steps=1,
        logging_strategy="no",
        disable_tqdm=True,
        report_to=[],
    )
    read.clear()
    model = Model()
    data = dataset(Noted, batch_size=None)
    if variant == "a wrapper":
        data = wrapped(dataset())
        type(data).__len__ = lambda _: SAMPLES
    trainer = (WithOwnLoader if "own" in variant else Trainer)(model, arguments, train_dataset=data)
    trainer.train(str(folder / f"checkpoint-{STOPS[resume]}") if resume else None)
    trainer.accelerator.wait_for_everyone()
    # No rank reads another's share, and a resume reads nothing that it skips.
    if variant == "Trainer":
        assert read == ([] if workers else [i for batch in model.seen for i in batch])
    return model.seen


def extra():
    folder = Path(sys.argv[2], "wrapper")
    return {"wrapper": [train("a wrapper", 0, folder, stop) for stop in ["", "step-8"]]}


if __name__ == "__main__":
    os.environ["ACCELERATE_TORCH_DEVICE"] = "cpu"  # torch.load() refuses its "cpu:0".
    main(train, ["Trainer", "its own loader"], extra)
