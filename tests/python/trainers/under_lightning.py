import logging
import sys
from pathlib import Path

import lightning
import torch
from lightning.pytorch.callbacks import ModelCheckpoint
from torch.utils.data import DataLoader

import mdsio

from . import BATCH, EPOCHS, STEPS, dataset, main, wrapped

VARIANTS = [
    "StreamingDataLoader",
    "DataLoader",
    "StreamingDataLoader over a wrapper",
    "StreamingDataLoader that is set up early, to max_steps",
    "DataLoader that is set up early and persists, with validation",
]


class Model(lightning.LightningModule):
    def __init__(self, variant):
        super().__init__()
        self.weight = torch.nn.Parameter(torch.ones(1))
        self.variant, self.seen = variant, []

    def training_step(self, batch):
        self.seen.append(batch.get("short", batch)["id"].tolist())
        return self.weight.sum()

    def validation_step(self, batch):
        pass

    def configure_optimizers(self):
        if "early" in self.variant:
            assert self.trainer.estimated_stepping_batches == EPOCHS * STEPS
        return torch.optim.SGD(self.parameters(), 0.1)


def train(variant, workers, folder, resume, batch_size=BATCH, **options):
    validates = "validation" in variant
    saving = {"dirpath": folder, "save_top_k": -1, "auto_insert_metric_name": False}
    savers = [
        ModelCheckpoint(filename="step-{step}", every_n_train_steps=1, **saving),
        ModelCheckpoint(filename="after-{step}", save_on_train_epoch_end=not validates, **saving),
    ]
    trainer = lightning.Trainer(
        accelerator="cpu",
        devices=2,
        strategy="ddp",
        logger=False,
        enable_progress_bar=False,
        enable_model_summary=False,
        enable_checkpointing=not resume,
        callbacks=[] if resume else savers,
        **{"max_steps": EPOCHS * STEPS} if "max_steps" in variant else {"max_epochs": EPOCHS},
        **options,
    )
    loader = (mdsio.StreamingDataLoader if "Streaming" in variant else DataLoader)(
        wrapped(dataset()) if "wrapper" in variant else dataset(batch_size=batch_size),
        batch_size=batch_size,
        num_workers=workers,
        persistent_workers="persists" in variant and workers > 0,
    )
    if "short" in variant:
        loader = {"long": loader, "short": DataLoader(dataset(epoch_size=16), batch_size=BATCH)}
    validation = DataLoader(dataset(shuffle=False), batch_size=BATCH) if validates else None
    name = resume.replace("epoch-2", f"after-{2 * options.get('limit_train_batches', STEPS)}")
    model = Model(variant)
    trainer.fit(model, loader, validation, ckpt_path=folder / f"{name}.ckpt" if resume else None)
    return model.seen


def extra():
    out, variant = Path(sys.argv[2]), VARIANTS[0]
    limited = ["", "step-3", "epoch-2"]
    return {
        "larger batches": train(variant, 0, out / f"{variant}, 0 workers", "step-8", 2 * BATCH),
        "short": [train("a short loader", 0, out / "s", stop) for stop in ["", "step-8"]],
        "limited": [train(variant, 0, out / "l", stop, limit_train_batches=3) for stop in limited],
    }


if __name__ == "__main__":
    logging.getLogger("lightning.pytorch").setLevel(logging.ERROR)
    main(train, VARIANTS, extra)
