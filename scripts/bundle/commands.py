"""Packs the commands with all their libraries but glibc: commands.py BIN_FOLDER OUT_FOLDER"""

import platform
import re
import shutil
import sys
import tarfile
import tempfile
from pathlib import Path

from bundled import copy_licences, output, remove_build_paths

COMMANDS = ["mds", "mds-merge-index"]


def copy(source: Path, target: Path) -> None:
    target.parent.mkdir(parents=True, exist_ok=True)
    output("strip", "--strip-unneeded", "-o", target, source)
    target.chmod(0o755)
    # Unlike a RUNPATH, an RPATH comes before $LD_LIBRARY_PATH.
    output("patchelf", "--force-rpath", "--set-rpath", "$ORIGIN/../lib", target)
    remove_build_paths(target)


def without_owner(member: tarfile.TarInfo) -> tarfile.TarInfo:
    return member.replace(uid=0, gid=0, uname="", gname="", deep=False)


def bundle(programs: Path, out: Path, root: Path) -> None:
    loaded = re.findall(r"=> (.*) \(0x", output("ldd", *(programs / name for name in COMMANDS)))
    libraries = {Path(path) for path in loaded if Path(path).is_relative_to(sys.prefix)}
    for name in COMMANDS:
        copy(programs / name, root / "bin" / name)
    for library in libraries:
        copy(library, root / "lib" / library.name)
    copy_licences(libraries, root / "licenses")
    shutil.copy(Path(__file__).parents[2] / "LICENSE", root)

    version = output(root / "bin/mds", "--version").split()[-1]
    name = f"mds-{version}-linux-{platform.machine()}"
    out.mkdir(exist_ok=True)
    with tarfile.open(out / f"{name}.tar.gz", "w:gz") as archive:
        archive.add(root, name, filter=without_owner)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        bundle(Path(sys.argv[1]), Path(sys.argv[2]), Path(folder, "root"))
