"""Runs clang-tidy on source files: tidy.py BUILD_FOLDER FILE...

Parsing the standard library and GoogleTest anew for each file would take most of the time, so they
are precompiled once.
"""

import json
import os
import re
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

FLAGS = ["-std=c++20", "-Wall", "-Wextra", "-Wno-missing-field-initializers"]
# libstdc++ 12 calls its own deprecated functions.
FLAGS += ["-Wno-deprecated-declarations"]
STANDARD = """algorithm array atomic charconv chrono condition_variable deque filesystem functional
map memory mutex optional random ranges set span stop_token string thread unordered_map
unordered_set variant vector"""
HEADERS = {"standard": STANDARD.split(), "tests": [*STANDARD.split(), "gmock/gmock.h"]}


def precompile(build: Path, name: str) -> str:
    source = build / f"tidy-{name}.h"
    source.write_text("".join(f"#include <{header}>\n" for header in HEADERS[name]))
    command = ["clang++-22", *FLAGS, "-fpch-instantiate-templates", "-x", "c++-header", str(source)]
    subprocess.run([*command, "-o", f"{source}.pch"], check=True)
    return f"{source}.pch"


def search_flags(command: str) -> list[str]:
    """The include folders and definitions of a compiler's command."""
    flags = re.findall(r"(?<= )(-isystem|-I|-D) ?(\S+)", command)
    return [
        flag + value.replace('\\"', '"')
        for flag, value in flags
        if not value.startswith(("NDEBUG", "GTEST_"))
    ]


def main(build: Path, files: list[str]) -> bool:
    database = json.loads((build / "compile_commands.json").read_text())
    commands = {Path(entry["file"]).resolve(): entry["command"] for entry in database}

    def check(file: str) -> bool:
        command = commands.get(Path(file).resolve())
        if command is None:
            print(f"{file}: no target builds this file", flush=True)
            return False
        header = precompiled["tests" if file.startswith("tests/cpp") else "standard"]
        flags = [*FLAGS, *search_flags(command), "-include-pch", header]
        done = subprocess.run(
            ["clang-tidy-22", "--quiet", file, "--", *flags], capture_output=True, text=True
        )
        if done.returncode != 0:
            print(done.stdout + done.stderr, flush=True)
        return done.returncode == 0

    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        precompiled = dict(zip(HEADERS, pool.map(precompile, [build] * 2, HEADERS), strict=True))
        return all(list(pool.map(check, files)))


if __name__ == "__main__":
    sys.exit(0 if main(Path(sys.argv[1]), sys.argv[2:]) else 1)
