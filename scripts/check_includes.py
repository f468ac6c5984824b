"""Fails if an include points against the layers, or a public header includes an internal one."""

import re
import sys
from collections.abc import Iterator
from pathlib import Path

#: The layers that each layer may include from, beside itself.
_BASE = {"format", "store"}
_LIBRARY = _BASE | {"index", "upload", "writer", "reader"}
ALLOWED: dict[str, set[str]] = {
    "format": set(),
    "store": {"format"},
    "index": _BASE,
    "upload": _BASE,
    "writer": _BASE | {"index", "upload"},
    "reader": _BASE | {"index", "upload"},
    "cli": _LIBRARY,
    "python": _LIBRARY | {"cli"},
}
INCLUDE = re.compile(r'^\s*#\s*include (?:<mdsio/(?P<public>.+)>|"(?P<internal>.+)")', re.MULTILINE)


def faults(root: Path) -> Iterator[str]:
    owners = {path.name: path.parts[-4] for path in root.glob("*/include/mdsio/*.h")}
    for layer, allowed in ALLOWED.items():
        for path in sorted([*(root / layer).rglob("*.h"), *(root / layer).rglob("*.cpp")]):
            for include in INCLUDE.finditer(path.read_text()):
                public, internal = include["public"], include["internal"]
                target = owners.get(public) if public else internal.partition("/")[0]
                if target != layer and target not in allowed:
                    yield f"{path}: {layer} may not include {public or internal}"
                elif internal and path.parent.name == "mdsio":
                    yield f"{path}: a public header may not include {internal}"


if __name__ == "__main__":
    sys.exit("\n".join(faults(Path(sys.argv[1] if sys.argv[1:] else "."))) or None)
