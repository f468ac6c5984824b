"""Makes datasets right under trainers that count epochs and ranks in ways of their own.

Each module is about one framework, and is imported only once that is in use. None has public
names. docs/trainers.md says what each does.
"""

import sys
from typing import TYPE_CHECKING, Any

from .._stack import caller

if TYPE_CHECKING:
    from .._progress import Progress


def attach() -> None:
    """Called wherever a dataset may be about to be handed to a trainer."""
    if "accelerate.accelerator" in sys.modules:
        from . import accelerate  # noqa: F401


def before_iteration(progress: "Progress") -> bool:
    """Runs as an iteration or a process is started. True if that iteration must be empty."""
    for function in ("_run_epoch", "_inner_training_loop"):
        if frame := caller("transformers.trainer", function=function):
            from . import transformers

            transformers.before_iteration(frame)
    if caller("accelerate.data_loader"):
        from . import accelerate

        accelerate.before_iteration()
    if frame := caller("lightning.pytorch.loops.fit_loop", "pytorch_lightning.loops.fit_loop"):
        from . import lightning

        return lightning.before_iteration(frame, progress)
    return False


def check_iteration(progress: "Progress") -> None:
    """Raises if a trainer would lose samples of an iteration that begins here."""
    if caller("accelerate.data_loader"):
        from . import accelerate

        accelerate.check_iteration(progress)
    if frame := caller("torchdata.stateful_dataloader.stateful_dataloader", function="__init__"):
        from . import torchdata

        torchdata.check_resume(frame, progress)


def batches_ahead(loader: Any) -> int:
    """How many of the loader's batches the trainer that is saving has fetched but not used."""
    connector = "trainer.connectors.checkpoint_connector"
    if frame := caller(f"lightning.pytorch.{connector}", f"pytorch_lightning.{connector}"):
        from . import lightning

        return lightning.batches_ahead(frame.f_locals["self"].trainer.fit_loop, loader)
    return 0


def as_stored(state: dict[str, Any]) -> dict[str, Any]:
    """`state`, or if it is only wanted for its keys, those of the checkpoint that will fill it."""
    if frame := caller("torch.distributed.checkpoint.state_dict_loader", function="load"):
        from . import distributed_checkpoint

        return distributed_checkpoint.as_stored(frame, state)
    return state
