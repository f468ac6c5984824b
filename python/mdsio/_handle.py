"""An open dataset that survives pickling."""

import os
from typing import Any

from . import _core
from ._arguments import is_relative
from ._torch import worker
from .stream import Stream


class Handle:
    """A copy opens the data again when it is first used, at the revisions of the original."""

    _folder = ""  # The working folder when it was opened. Release 0.1.0 pickled none.

    def __init__(
        self, streams: list[Stream], options: dict[str, Any], columns: list[str], unsafe: bool
    ) -> None:
        self.streams = streams
        self.options = options
        self._columns = columns
        self._unsafe = unsafe
        self._open: _core.Dataset | None = self._read()
        if any(is_relative(path) for s in streams for path in (s.remote, s.local)):
            self._folder = os.getcwd()
        self._state: tuple[list[list[Any]], tuple[int | None, int, int]] | None = None
        self._derived: dict[Any, Any] = {}

    def _read(self, is_copy: bool = False, **options: Any) -> _core.Dataset:
        streams = [self._located(stream._settings()) for stream in self.streams]
        if is_copy and worker():
            streams = [_patient(settings) for settings in streams]
        options = self.options and self.options | options
        return _core.Dataset.open(streams, options, self._columns, self._unsafe)

    def _located(self, settings: dict[str, Any]) -> dict[str, Any]:
        """Relative paths keep their meaning, unless the data is not there on this machine."""
        data = settings["remote"] or settings["local"]
        if os.path.isdir(os.path.join(self._folder, data if is_relative(data) else "")):
            for name in ("remote", "local"):
                if is_relative(settings[name]):
                    settings[name] = os.path.join(self._folder, settings[name])
        return settings

    @property
    def core(self) -> _core.Dataset:
        if self._open is None:
            assert self._state is not None
            versions, (rank, world_size, ranks_per_node) = self._state
            world = {"rank": rank, "world_size": world_size, "ranks_per_node": ranks_per_node}
            # A world size that was never given must not silence the warning about launchers.
            is_default = world_size == 1 and not os.environ.get("WORLD_SIZE")
            core = self._read(
                is_copy=True,
                **world | ({"world_size": self.options.get("world_size")} if is_default else {}),
            )
            self._open = at_versions(core, versions, False)
        return self._open

    @core.setter
    def core(self, core: _core.Dataset) -> None:
        self._open = core
        self._derived = {}

    def derived(self) -> dict[Any, Any]:
        """A cache of values computed from `core`. It is emptied when `core` changes."""
        return self._derived

    def __getstate__(self) -> dict[str, Any]:
        state = self._state if self._open is None else (versions_of(self._open), self._open.world())
        return vars(self) | {"_open": None, "_state": state, "_derived": {}}


def _patient(settings: dict[str, Any]) -> dict[str, Any]:
    """A spawned worker opens a store that its parent has reached, so a failure is an outage."""
    storage = settings["storage_options"]
    has_copy = settings["local"] and os.path.exists(
        os.path.join(settings["local"], settings["split"], "index.json")
    )
    if has_copy or "retries" in storage or float(storage.get("timeout", 60)) < 60:
        return settings
    return settings | {"storage_options": {"outage_timeout": "300"} | storage}


def versions_of(core: _core.Dataset) -> list[list[Any]]:
    """What names each stream's samples in any copy of the data, as JSON gives it back."""
    return [list(version) for version in core.versions()]


def at_versions(core: _core.Dataset, versions: list[list[Any]], agreed: bool) -> _core.Dataset:
    # Release 0.1.0 pickled only a lineage and a size: no view, the full scale, no added columns.
    padded: list[list[Any]] = [[*version, "", 1024, []][:5] for version in versions]
    return core.at_versions(padded, agreed)
