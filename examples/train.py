"""Trains a small language model on two weighted datasets that have `id` and `text` columns.

Kill it at any moment and start it again, on any number of ranks that divides the global batch. It
goes on with the batches that it would have had:

    torchrun --standalone --nproc-per-node 2 train.py web/ code/ --checkpoint run.pt
    torchrun --standalone --nproc-per-node 3 train.py web/ code/ --checkpoint run.pt
"""

import argparse
from pathlib import Path
from typing import Any

import torch
import torch.distributed as dist
from torch import nn

import mdsio

GLOBAL_BATCH = 24
CONTEXT = 32


class Text(mdsio.StreamingDataset):
    """Gives the first bytes of each text as tokens."""

    def __getitem__(self, at: Any) -> dict[str, Any]:
        sample = super().__getitem__(at)
        tokens = sample["text"].encode()[: CONTEXT + 1].ljust(CONTEXT + 1)
        return {"id": sample["id"], "tokens": torch.tensor(list(tokens))}


class Model(nn.Module):
    """Predicts each next byte."""

    def __init__(self, width: int = 48) -> None:
        super().__init__()
        self.embed = nn.Embedding(256, width)
        self.recur = nn.GRU(width, width, batch_first=True)
        self.guess = nn.Linear(width, 256)

    def forward(self, tokens: torch.Tensor) -> torch.Tensor:
        states, _ = self.recur(self.embed(tokens[:, :-1]))
        return nn.functional.cross_entropy(self.guess(states).transpose(1, 2), tokens[:, 1:])


def train(args: argparse.Namespace) -> None:
    batch_size = GLOBAL_BATCH // dist.get_world_size()
    streams = [
        mdsio.Stream(remote=args.first, proportion=0.7),
        mdsio.Stream(remote=args.second, proportion=0.3),
    ]
    data = Text(streams=streams, batch_size=batch_size, shuffle=True)
    loader = mdsio.StreamingDataLoader(data, batch_size=batch_size, num_workers=args.workers)

    torch.manual_seed(0)
    model = nn.parallel.DistributedDataParallel(Model())
    optimizer = torch.optim.Adam(model.parameters(), lr=0.01)
    parts: dict[str, Any] = {"model": model, "optimizer": optimizer, "loader": loader}
    step = 0
    if args.checkpoint.exists():
        saved = torch.load(args.checkpoint)
        step = saved["step"]
        for name, part in parts.items():
            part.load_state_dict(saved[name])

    while step < args.steps:
        for batch in loader:  # Each pass is the next epoch.
            loss = model(batch["tokens"])
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()
            step += 1

            ids = [torch.empty_like(batch["id"]) for _ in range(dist.get_world_size())]
            dist.all_gather(ids, batch["id"])
            if dist.get_rank() == 0:
                used = sorted(torch.cat(ids).tolist())
                print(f"step {step} loss {loss.item():.3f} ids {used}", flush=True)
                if step % 10 == 0:
                    fresh = args.checkpoint.with_suffix(".new")
                    state = {name: part.state_dict() for name, part in parts.items()}
                    torch.save({"step": step, **state}, fresh)
                    fresh.replace(args.checkpoint)
            if step == args.steps:
                break


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("first", help="a dataset that gives 70%% of the samples")
    parser.add_argument("second", help="a dataset that gives 30%%")
    parser.add_argument("--checkpoint", type=Path, default=Path("checkpoint.pt"))
    parser.add_argument("--steps", type=int, default=1000)
    parser.add_argument("--workers", type=int, default=2)
    args = parser.parse_args()
    dist.init_process_group("gloo")
    try:
        train(args)
    finally:
        dist.destroy_process_group()


if __name__ == "__main__":
    main()
