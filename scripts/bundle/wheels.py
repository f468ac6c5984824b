"""Makes a wheel self-contained: wheels.py WHEEL ITS_PYTHON_ENVIRONMENT OUT_FOLDER"""

import re
import shutil
import sys
import tempfile
from pathlib import Path

from bundled import PLATFORM, copy_licences, output, remove_build_paths

#: The versions of symbols in the libraries that every manylinux host has.
OF_THE_HOST = re.compile(r"@(GLIBC|GLIBCXX|CXXABI|GCC|ZLIB)_")


def symbols(file: Path, option: str) -> list[str]:
    """Without the absolute ones, which are the names of versions."""
    lines = [line.split() for line in output("nm", "--dynamic", option, file).splitlines()]
    return [line[-1] for line in lines if line[-2] != "A"]


def rename_symbols(libraries: list[Path], modules: list[Path], scratch: Path) -> None:
    """Gives a prefix to all that `libraries` define.

    Private file names are not enough. The loader first looks for a symbol in the program and in
    whatever was loaded with RTLD_GLOBAL, so our libcurl could get half of another OpenSSL.
    """
    defined = {s.partition("@")[0] for f in libraries for s in symbols(f, "--defined-only")}
    # A C++ library has its own copies of some of libstdc++'s functions, which another may import.
    imported = [s for f in libraries + modules for s in symbols(f, "--undefined-only")]
    defined -= {s.partition("@")[0] for s in imported if OF_THE_HOST.search(s)}
    names = scratch / "names"
    names.write_text("".join(f"{name} mdsio_{name}\n" for name in sorted(defined)))
    for file in libraries + modules:
        output("patchelf", "--rename-dynamic-symbols", names, file)


def bundle(wheel: Path, environment: Path, out: Path, scratch: Path) -> None:
    output("auditwheel", "repair", "--plat", PLATFORM, "--only-plat", "-w", scratch, wheel)
    output("wheel", "unpack", "--dest", scratch / "unpacked", *scratch.glob("*.whl"))
    [root] = (scratch / "unpacked").iterdir()
    libraries, modules = sorted(root.glob("mdsio.libs/*")), sorted(root.glob("mdsio/*.so"))
    rename_symbols(libraries, modules, scratch)
    for file in libraries + modules:
        remove_build_paths(file)

    [licences] = root.glob("*.dist-info/licenses")
    copy_licences(libraries, licences / "bundled")
    [nanobind] = {p.resolve() for p in environment.glob("lib/*/site-packages/nanobind-*/licenses")}
    shutil.copytree(nanobind, licences / "nanobind")
    # nanobind compiles in this hash table, whose licence is at the top of its header.
    robin_map = nanobind.parents[1] / "nanobind/ext/robin_map/include/tsl/robin_map.h"
    shutil.copy(robin_map, licences / "nanobind")
    out.mkdir(exist_ok=True)
    output("wheel", "pack", "--dest-dir", out, root)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        bundle(Path(sys.argv[1]), Path(sys.argv[2]), Path(sys.argv[3]), Path(folder))
