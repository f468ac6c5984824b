"""The name of a dataset's index."""

__all__ = ["get_index_basename"]


def get_index_basename() -> str:
    """The name of a dataset's index: "index.json"."""
    return "index.json"
