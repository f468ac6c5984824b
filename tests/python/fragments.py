"""Runs the code of a page of the manual, from top to bottom, in the current folder.

    fragments.py PAGE BUCKET_URL CPP_PROGRAM

The fence of a block says what happens to it:

    python                runs in this process, and sees the names of earlier blocks
    python title="FILE"   is saved as that file, and not run
    sh                    runs in bash, which stops at the first command that fails
    cpp                   is the body of a function, below its own #include lines
    output                is what the block before it prints; "…" matches any part of a line

BUCKET_URL takes the place of s3://bucket. CPP_PROGRAM is built from the text of cpp_program().
"""

import contextlib
import io
import re
import subprocess
import sys
import types
from dataclasses import dataclass
from pathlib import Path

from servers.engines import local_ray, local_spark

CODE = {"python", "sh", "cpp"}
NOT_CODE = {"output", "text", "json", "sql", "cmake"}

#: The blocks that are not run here, by page and by a pattern that each contains.
NOT_RUN = {
    # They build or install the project, which test_install.py does.
    "README.md": r"^(\./run|pip|cmake) ",
    "install.md": r"(\./run|\bpip|\bcmake) ",
    "testing.md": r"(\./run|\bpip|\bcmake) ",
}


@dataclass(frozen=True)
class Block:
    page: Path
    line: int  # Of the opening fence.
    language: str
    title: str | None
    text: str

    def __str__(self):
        return f"{self.page.name}:{self.line}"

    @property
    def runs(self):
        exception = NOT_RUN.get(self.page.name)
        is_excepted = exception and re.search(exception, self.text, re.MULTILINE)
        return self.language in CODE and not is_excepted


def blocks(page):
    """Every fenced block. `language` is all that follows the fence, except a title."""
    text = page.read_text()
    fence = re.compile(r'^```([^\n]*?)(?: title="([^"]+)")?\n(.*?)^```$', re.MULTILINE | re.DOTALL)
    return [
        Block(page, text.count("\n", 0, found.start()) + 1, *found.groups())
        for found in fence.finditer(text)
    ]


def cpp_program(fragments):
    """One program for all C++ blocks. Its argument, such as reading.md:20, chooses one."""
    include = re.compile(r"^#include .*", re.MULTILINE)
    includes = sorted({line for block in fragments for line in include.findall(block.text)})
    lines = ["#undef NDEBUG", *includes, "#include <string_view>", "int main(int, char** argv) {"]
    for block in fragments:
        lines += [
            f'if (argv[1] == std::string_view("{block}")) {{',
            f'#line {block.line + 1} "{block.page}"',
            include.sub("", block.text),
            "return 0; }",
        ]
    return "\n".join([*lines, "return 2; }\n"])


def matches(shown, printed):
    """Runs of spaces count as one, so that a table with "…" in it can still be aligned."""

    def trimmed(text):
        return "\n".join(" ".join(line.split()) for line in text.strip("\n").splitlines())

    pattern = ".*".join(map(re.escape, trimmed(shown).split("…")))
    return re.fullmatch(pattern, trimmed(printed)) is not None


def run_command(block, *command):
    """Gives both outputs together, as a terminal shows them."""
    done = subprocess.run(
        command,
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        check=False,
    )
    if done.returncode != 0:
        sys.exit(f"{block} ended with status {done.returncode}:\n{done.stdout}")
    return done.stdout


@contextlib.contextmanager
def engine_for(block, module):
    """Spark or Ray, on the loopback address only. Ray would otherwise start with its defaults."""
    if "mdsio.spark" in block.text:
        with local_spark(Path.cwd()) as module.spark:
            yield
    elif re.search(r"^(import|from) (mdsio\.)?ray\b", block.text, re.MULTILINE):
        with local_ray():
            yield
    else:
        yield


def run_page(page, bucket, cpp):
    # A module that pickle can find, for the classes and functions that a page defines.
    module = sys.modules["page"] = types.ModuleType("page")
    printed = None
    for block in blocks(page):
        text = block.text.replace("s3://bucket", bucket)
        if block.language == "output":
            if printed is None or not matches(text, printed):
                sys.exit(f"{block} shows:\n{text}\nbut the block before it printed:\n{printed}")
        elif not block.runs:
            printed = None
        elif block.title:
            Path(block.title).write_text(text)
            printed = None
        elif block.language == "python":
            with engine_for(block, module), contextlib.redirect_stdout(io.StringIO()) as output:
                exec(compile("\n" * block.line + text, page, "exec"), vars(module))
            printed = output.getvalue()
        elif block.language == "sh":
            printed = run_command(block, "bash", "-euo", "pipefail", "-c", text)
        else:
            printed = run_command(block, cpp, str(block))


if __name__ == "__main__":
    run_page(Path(sys.argv[1]), *sys.argv[2:])
