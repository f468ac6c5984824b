"""What a wheel and the archive of the commands both do with conda-forge's libraries.

These programs run in the environment that holds the libraries, so that is `sys.prefix`.
"""

import json
import platform
import re
import shutil
import subprocess
import sys
from collections.abc import Iterable
from pathlib import Path

PLATFORM = f"manylinux_2_28_{platform.machine()}"
#: The packages whose code is compiled into ours, rather than bundled as a file.
COMPILED_IN = {"cli11", "libboost-headers", "libgcc", "libstdcxx", "nlohmann_json", "xxhash"}
GCC_LICENCE = ["share/man/man7/gpl.7", "share/licenses/gcc/RUNTIME.LIBRARY.EXCEPTION"]
#: The licences that are among the installed files, and not in a package's description.
INSTALLED_LICENCES = {
    "libgcc": GCC_LICENCE,
    "libstdcxx": GCC_LICENCE,
    "libsqlite": [],  # It is in the public domain.
    "pugixml": ["include/pugixml.hpp"],
}
NOTICE = """\
mdsio comes with code from these packages of conda-forge, whose recipes name their sources. Their
licences are in the folders here, except for SQLite, which is in the public domain.
The shared libraries are changed only in the names of their files and symbols, and in the paths at
which they look for other files.

"""


def output(*command: str | Path) -> str:
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout


def remove_build_paths(file: Path) -> None:
    """Makes each path into this environment lead nowhere.

    libcurl, OpenSSL and Kerberos look there for certificates, settings and plug-ins. On another
    host that folder may be anybody's. Nothing can be below /dev/null.
    """
    prefix = sys.prefix.encode()
    file.write_bytes(file.read_bytes().replace(prefix, b"/dev/null".rjust(len(prefix), b"/")))


def copy_licences(libraries: Iterable[Path], out: Path) -> None:
    """Copies the licences of the packages that `libraries` are from, and of COMPILED_IN."""
    records = [json.loads(path.read_text()) for path in Path(sys.prefix).glob("conda-meta/*.json")]
    packages = {record["name"]: record for record in records}
    owners = {file: record["name"] for record in records for file in record["files"]}
    # auditwheel adds a hash to each name.
    names = {owners["lib/" + re.sub(r"-[0-9a-f]{8}\b", "", path.name)] for path in libraries}
    notice = NOTICE
    for name in sorted(names | COMPILED_IN):
        package = packages[name]
        if name not in INSTALLED_LICENCES:
            shutil.copytree(Path(package["extracted_package_dir"], "info/licenses"), out / name)
        for file in INSTALLED_LICENCES.get(name, []):
            (out / name).mkdir(parents=True, exist_ok=True)
            shutil.copy(Path(sys.prefix, file), out / name)
        notice += f"{name} {package['version']} {package['build']}: {package['license']}\n"
    (out / "README").write_text(notice)
