"""The hashes that an index can name."""

from .. import _core
from ..errors import InvalidArgument

__all__ = ["get_hash", "is_hash"]


def get_hash(algo: str, data: bytes) -> str:
    """The hash `algo` of `data`, in hexadecimal digits, as index.json has it."""
    return _core.hash_hex(algo, bytes(data))


def is_hash(algo: str) -> bool:
    """Whether `get_hash()` takes `algo`."""
    try:
        return bool(get_hash(algo, b""))
    except InvalidArgument:
        return False
