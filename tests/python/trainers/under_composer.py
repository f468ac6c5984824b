import sys
from pathlib import Path

import torch
from composer import Trainer
from composer.callbacks import CheckpointSaver
from composer.models import ComposerModel
from torch.utils.data import DataLoader

import mdsio

from . import BATCH, EPOCHS, dataset, main


class Tokenized(mdsio.StreamingDataset):
    """As llm-foundry subclasses it: arguments passed on, and a tensor for each sample."""

    def __init__(self, max_seq_len=1, **options):
        super().__init__(**options)
        self.max_seq_len = max_seq_len

    def __getitem__(self, index):
        return {"id": torch.tensor(super().__getitem__(index)["id"])}


class Even(mdsio.StreamingDataset):
    def __iter__(self):
        return (sample for sample in super().__iter__() if sample["id"] % 2 == 0)


class Model(ComposerModel):
    def __init__(self):
        super().__init__()
        self.weight = torch.nn.Parameter(torch.ones(1))
        self.seen = []

    def forward(self, batch):
        self.seen.append(batch["id"].tolist())
        return self.weight.sum()

    def loss(self, outputs, batch):
        return outputs


def train(variant, workers, folder, resume, kind=Tokenized):
    if variant == "llm-foundry":
        loader = mdsio.StreamingDataLoader(
            dataset(kind), batch_size=BATCH, num_workers=workers, persistent_workers=workers > 0
        )
    else:
        loader = DataLoader(dataset(), batch_size=BATCH, num_workers=workers)
    folder = folder.with_name(folder.name.replace(" ", "_"))
    savers = [
        CheckpointSaver(str(folder), name, save_interval=interval, latest_filename=None)
        for name, interval in [("step-{batch}.pt", "1ba"), ("epoch-{epoch}.pt", "1ep")]
    ]
    model = Model()
    trainer = Trainer(
        model=model,
        train_dataloader=loader,
        max_duration=f"{EPOCHS}ep",
        device="cpu",
        optimizers=torch.optim.SGD(model.parameters(), 0.1),
        progress_bar=False,
        callbacks=[] if resume else savers,
        load_path=str(folder / f"{resume}.pt") if resume else None,
    )
    try:
        trainer.fit()
    finally:
        trainer.close()
    return model.seen


def extra():
    try:
        return {"filtered": train("llm-foundry", 2, Path(sys.argv[2], "even"), "", Even)}
    except mdsio.Error as error:
        return {"filtered": str(error)}


if __name__ == "__main__":
    main(train, ["DataLoader", "llm-foundry"], extra)
