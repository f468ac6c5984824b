"""From JSON Lines to a tiny GPT, on packed rows of a mix that changes during the run.

Each file has a "text" in every line. Kill the training at any moment, and start it again on any
number of ranks that divides the global batch, with or without a last stage that favours code:

    python pretrain.py prepare data/ web.jsonl code.jsonl
    torchrun --standalone --nproc-per-node 2 pretrain.py train data/
    torchrun --standalone --nproc-per-node 3 pretrain.py train data/ --anneal-from 800
"""

import argparse
from pathlib import Path
from typing import Any

import torch
import torch.distributed as dist
from tokenizers import Tokenizer
from torch import nn

import mdsio

GLOBAL_BATCH, LENGTH, WIDTH, HEADS = 6, 64, 32, 2
VOCABULARY, END_OF_TEXT = 50257, 50256  # Of GPT-2.


def prepare(args: argparse.Namespace) -> None:
    """Run it again when the files have grown: it takes and tokenizes only what is new."""
    load = Tokenizer.from_file if Path(args.tokenizer).is_file() else Tokenizer.from_pretrained
    tokenizer = load(args.tokenizer)

    def tokenize(rows: mdsio.Batch) -> dict[str, Any]:
        return {"tokens": [tokenizer.encode(text).ids for text in rows["text"]]}

    for name, file in (("web", args.web), ("code", args.code)):
        mdsio.ingest(args.data / name, [file])
        columns = {"tokens": "ndarray:uint16"}
        mdsio.add_columns(args.data / name, columns, function=tokenize, inputs=["text"])


def open_mix(data: Path, steps: int, anneal_from: int | None, **options: Any) -> Any:
    schedule = [(0, {"web": 0.8, "code": 0.2})]
    if anneal_from is not None:
        schedule.append((anneal_from * GLOBAL_BATCH, {"web": 0.2, "code": 0.8}))
    return mdsio.StreamingDataset(
        streams=[mdsio.Stream(remote=data / name, name=name) for name in ("web", "code")],
        pack=mdsio.Pack("tokens", LENGTH, separator=END_OF_TEXT, row_dtype="int64"),
        schedule=schedule,
        epoch_size=steps * GLOBAL_BATCH,
        shuffle=True,
        **options,
    )


class TinyGpt(nn.Module):
    """A token sees only the earlier ones of its own document."""

    def __init__(self) -> None:
        super().__init__()
        self.tokens, self.positions = nn.Embedding(VOCABULARY, WIDTH), nn.Embedding(LENGTH, WIDTH)
        self.block = nn.TransformerEncoderLayer(WIDTH, HEADS, 4 * WIDTH, 0, batch_first=True)
        self.guess = nn.Linear(WIDTH, VOCABULARY)

    def forward(
        self, tokens: torch.Tensor, position_ids: torch.Tensor, segment_ids: torch.Tensor
    ) -> torch.Tensor:
        sees = (segment_ids[:, :, None] == segment_ids[:, None, :]).tril()
        states = self.tokens(tokens) + self.positions(position_ids)
        states = self.block(states, ~sees.repeat_interleave(HEADS, 0))
        has_next = (segment_ids[:, :-1] == segment_ids[:, 1:]) & (segment_ids[:, 1:] > 0)
        guesses = self.guess(states[:, :-1][has_next])
        return nn.functional.cross_entropy(guesses, tokens[:, 1:][has_next])


def train(args: argparse.Namespace) -> None:
    dist.init_process_group("gloo")
    batch_size = GLOBAL_BATCH // dist.get_world_size()
    data = open_mix(args.data, args.steps, args.anneal_from, batch_size=batch_size)
    torch.manual_seed(0)
    model = nn.parallel.DistributedDataParallel(TinyGpt())
    optimizer = torch.optim.Adam(model.parameters(), lr=0.01)
    checkpoint, first = args.data / "checkpoint.pt", 0
    if checkpoint.exists():
        saved = torch.load(checkpoint)
        model.load_state_dict(saved["model"])
        optimizer.load_state_dict(saved["optimizer"])
        data.load_state_dict(saved["data"])
        first = mdsio.next_step(saved["data"])
    if dist.get_rank() == 0:
        data.dry_run()

    batches = data.batches()
    for step, batch in zip(range(first, args.steps), batches, strict=False):
        names = "tokens", "position_ids", "segment_ids"
        loss = model(*(torch.from_numpy(batch[name]) for name in names))
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()

        used: list[Any] = [None] * dist.get_world_size()
        dist.all_gather_object(used, batch["documents"].values.tolist())
        if dist.get_rank() > 0:
            continue
        documents = sorted({number for own in used for number in own})
        print(f"step {step} loss {loss.item():.3f} documents {documents}", flush=True)
        if (step + 1) % 10 == 0:
            parts = {"model": model, "optimizer": optimizer, "data": batches}
            fresh = checkpoint.with_suffix(".new")
            torch.save({name: part.state_dict() for name, part in parts.items()}, fresh)
            fresh.replace(checkpoint)
    dist.destroy_process_group()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    commands = parser.add_subparsers(required=True)
    first, second = commands.add_parser("prepare"), commands.add_parser("train")
    for command, run in ((first, prepare), (second, train)):
        command.add_argument("data", type=Path, help="a folder for the datasets and the checkpoint")
        command.set_defaults(run=run)
    first.add_argument("web", type=Path)
    first.add_argument("code", type=Path)
    first.add_argument("--tokenizer", default="openai-community/gpt2", help="a name, or its file")
    second.add_argument("--steps", type=int, default=1000)
    second.add_argument("--anneal-from", type=int, help="the step at which the last stage begins")
    args = parser.parse_args()
    args.run(args)


if __name__ == "__main__":
    main()
