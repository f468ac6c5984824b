"""Compresses and decompresses whole files, with the codecs that MDS shares with Mosaic."""

from .. import _core
from ..errors import InvalidArgument

__all__ = [
    "compress",
    "decompress",
    "get_compression_extension",
    "get_compressions",
    "is_compression",
]

_FAMILIES = ("br", "bz2", "gz", "snappy", "zstd")
_HIGHEST_LEVEL = 22


def is_compression(algo: str | None) -> bool:
    """Whether `compress()` takes `algo`, such as "zstd" or "zstd:7"."""
    try:
        return isinstance(algo, str) and _core.codec_suffix(algo) in _FAMILIES
    except InvalidArgument:
        return False


def get_compressions() -> set[str]:
    """Every name that `compress()` takes, with each level."""
    levels = ["", *(f":{level}" for level in range(_HIGHEST_LEVEL + 1))]
    return set(filter(is_compression, (name + level for name in _FAMILIES for level in levels)))


def get_compression_extension(algo: str) -> str:
    """What follows the last dot in the name of such a shard."""
    return _core.codec_suffix(algo)


def compress(algo: str | None, data: bytes) -> bytes:
    """`data` compressed with the codec `algo`, or unchanged if that is None."""
    return _core.compress(algo, bytes(data)) if algo else data


def decompress(algo: str | None, data: bytes) -> bytes:
    """The inverse of `compress()`, also for "lz4". Over a shard's 4 GiB of output is an error."""
    return _core.decompress(algo, bytes(data)) if algo else data
