"""What the datasets use of PyTorch, with stand-ins where it is not installed."""

from importlib.util import find_spec
from typing import TYPE_CHECKING, Any

__all__ = ["DataLoader", "Dataset", "IterableDataset", "distributed", "worker"]

if TYPE_CHECKING or find_spec("torch"):
    import torch.distributed
    from torch.utils.data import DataLoader, Dataset, IterableDataset, get_worker_info

    def worker() -> tuple[int, int] | None:
        """This DataLoader worker's number, and how many there are."""
        info = get_worker_info()
        return None if info is None else (info.id, info.num_workers)

    def distributed() -> Any:
        """torch.distributed, once it is initialised."""
        module = torch.distributed
        return module if module.is_available() and module.is_initialized() else None

else:
    from typing import Generic, TypeVar

    _Item = TypeVar("_Item")

    class Dataset(Generic[_Item]):
        pass

    class IterableDataset(Dataset[_Item]):
        pass

    class DataLoader(Generic[_Item]):
        def __init__(self, *args, **kwargs):
            raise ModuleNotFoundError("StreamingDataLoader needs PyTorch: pip install torch")

    def worker():
        return None

    def distributed():
        return None
