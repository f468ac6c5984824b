"""Fails if an include points against the layers, or a public header includes an internal one."""

import re
import sys
from collections.abc import Iterator
from pathlib import Path

#: What each layer builds on. It may include from those, and from all that they may.
BUILDS_ON: dict[str, list[str]] = {
    "base": [],
    "format": ["base"],
    "store": ["format"],
    "index": ["store"],
    "upload": ["store"],
    "reader": ["index"],
    "writer": ["reader", "upload"],
    "ingest": ["writer"],
    "maintain": ["ingest"],
    "export": ["maintain"],
    "cli": ["export"],
    "python": ["export"],
    "cli/python": ["cli", "python"],
}
INCLUDE = re.compile(r'^\s*#\s*include (?:<mdsio/(?P<public>.+)>|"(?P<internal>.+)")', re.MULTILINE)


def visible_from(layer: str) -> set[str]:
    return {layer}.union(*map(visible_from, BUILDS_ON[layer]))


def layer_of(path: Path) -> str | None:
    return max(filter(path.is_relative_to, BUILDS_ON), key=len, default=None)


def violations(root: Path) -> Iterator[str]:
    owners = {path.name: path.parts[-4] for path in root.glob("*/include/mdsio/*.h")}
    for layer in BUILDS_ON:
        for path in sorted([*(root / layer).rglob("*.h"), *(root / layer).rglob("*.cpp")]):
            if layer_of(path.relative_to(root)) != layer:
                continue
            for include in INCLUDE.finditer(path.read_text()):
                public, internal = include["public"], include["internal"]
                target = owners.get(public) if public else layer_of(Path(internal))
                if target not in visible_from(layer):
                    yield f"{path}: {layer} may not include {public or internal}"
                elif internal and path.parent.name == "mdsio":
                    yield f"{path}: a public header may not include {internal}"


if __name__ == "__main__":
    sys.exit("\n".join(violations(Path(sys.argv[1] if sys.argv[1:] else "."))) or None)
