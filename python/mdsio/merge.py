"""Merging the datasets below a folder."""

import json
import os
from collections.abc import Mapping
from typing import Any

from . import _arguments, _core
from .errors import InvalidArgument


def _part(part: Any, root_is_remote: bool) -> str:
    """For a pair (local, remote), picks the local folder only if the root is local too."""
    url, local = _arguments.split_out(part)
    return local if local and not root_is_remote and os.path.exists(local) else url


def merge_index(
    *args: Any,
    copy: bool = False,
    skip_incomplete: bool = False,
    dry_run: bool = False,
    evolve: bool = False,
    storage_options: Mapping[str, Any] | None = None,
    **kwargs: Any,
) -> dict[str, Any]:
    """Writes one index over several datasets, which makes them one without moving a shard.

    `merge_index(out)` merges every dataset below `out`, in natural order.
    `merge_index(index_file_urls, out)` merges those in the list. A rerun adds new parts at the end,
    and replaces the entries of those that changed. Nothing is ever deleted. See
    docs/writing.md#merging.

    Args:
        *args: `out`, `keep_local` and `download_timeout`, with or without `index_file_urls` before
            them.
        **kwargs: The same by their names.
        index_file_urls: A list of the parts, as folders or index files, in the order wanted.
        out: The folder or URL above the parts, or a pair (local folder, URL).
        keep_local: With a pair, whether its folder gets a copy of the index; by default True.
        download_timeout: The seconds that a request may go without progress; by default 60.
        copy: Copies a part that is outside `out` to a folder below it, instead of failing.
        skip_incomplete: Skips folders that have shards but no index, instead of failing.
        dry_run: Reports what would be merged, and changes nothing.
        evolve: Accepts parts with different columns. Readers see None where a part lacks one.
        storage_options: The settings of a URL's store; see docs/object-stores.md#settings.

    Returns:
        The "parts", and those that were "added", "replaced", "removed" or "skipped"; whether the
        index "changed"; and the merged dataset's "revision", "samples", "shards" and "report".

    Raises:
        NotFound: There is nothing to merge, or a shard is missing.
    """
    names = ["out", "keep_local", "download_timeout"]
    if "index_file_urls" in kwargs or (args and isinstance(args[0], list)):
        names.insert(0, "index_file_urls")
    given = dict(zip(names, args, strict=False))
    if len(args) > len(names) or given.keys() & kwargs.keys() or kwargs.keys() - set(names):
        raise InvalidArgument(f"merge_index takes {', '.join(names)}, each once")
    given.update(kwargs)
    if not given.get("out"):
        raise InvalidArgument("merge_index needs out, the folder or URL above the parts")
    if "index_file_urls" in given and not given["index_file_urls"]:
        raise InvalidArgument("there is nothing to merge: the list of parts is empty")

    root, local = _arguments.split_out(given["out"])
    parts = [_part(part, "://" in root) for part in given.get("index_file_urls", [])]
    storage = _arguments.storage(
        {"timeout": given.get("download_timeout"), **(storage_options or {})}
    )
    mirror = local if given.get("keep_local", True) and local != root else ""
    upkeep = _core.Upkeep(root, storage)
    text = upkeep.merge(
        parts, mirror, bool(copy), bool(skip_incomplete), bool(dry_run), bool(evolve)
    )
    return {key: value for key, value in json.loads(text).items() if key != "dry_run"}
