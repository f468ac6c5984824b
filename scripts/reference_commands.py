"""The reference of the commands, from their `--help`.

Releases of CLI11 differ in their titles, indents and line breaks, so only the words are kept.
"""

import re
import subprocess
from dataclasses import dataclass
from pathlib import Path

from reference_markdown import code, document, link, prose, table

_COLUMN = 30  # Where CLI11 begins an entry's description.
_INTRODUCTION = """\
A command exits with 0, with 1 after an error or if it finds damage, or with 2 if it was called
wrongly. Each has `--help`, and the two programs have `--version`. A size is bytes, or such as
`64mb`, in powers of 1024. `N` is a count, also such as `100k`. `...` marks what may repeat.
`--storage-option` takes the [settings of a store](../object-stores.md#settings)."""


@dataclass
class Help:
    summary: str
    usage: str
    #: Pairs of a name, with the form of its value, and a description.
    arguments: list[tuple[str, str]]
    subcommands: list[str]
    examples: list[str]


def _entries(section: str) -> list[tuple[str, str]]:
    entries = []
    for entry in re.split(rf"\n(?= {{1,{_COLUMN - 1}}}\S)", section)[1:]:
        line, _, rest = entry.partition("\n")
        # A long name runs past the column, with nothing after it but capitals and {choices}.
        has_words = re.search("[a-z]", re.sub(r"\{.*\}", "", line[_COLUMN:]))
        cut = _COLUMN if has_words and line[_COLUMN - 1] == " " else len(line)
        entries.append((" ".join(line[:cut].split()), " ".join(f"{line[cut:]} {rest}".split())))
    return entries


def parse(text: str) -> Help:
    titles = "positionals|options|subcommands|example"
    head, *parts = re.split(rf"^({titles}): *$", text, flags=re.IGNORECASE | re.MULTILINE)
    sections = dict(zip(map(str.lower, parts[::2]), parts[1::2], strict=True))
    summary, _, usage = head.strip().rpartition("\n")
    arguments = _entries(sections.get("positionals", "")) + _entries(sections["options"])
    return Help(
        summary=" ".join(summary.split()).removesuffix(".") + ".",
        usage=usage.removeprefix("Usage: "),
        arguments=[each for each in arguments if not re.search("--help|--version", each[0])],
        subcommands=[name for name, _ in _entries(sections.get("subcommands", ""))],
        examples=re.split(r" (?=mds[ -])", " ".join(sections["example"].split())),
    )


def _ask(folder: Path, command: str) -> Help:
    program, *rest = command.split()
    return parse(subprocess.check_output([folder / program, *rest, "--help"], encoding="utf-8"))


def _row(form: str, description: str) -> list[str]:
    is_required_option = form.startswith("-") and form.endswith(" REQUIRED")
    form = form.removesuffix(" REQUIRED").replace("TEXT:", "")
    if not form.startswith("-"):
        form = form.replace(" TEXT", "")
    return [f"`{form}`", ("Required. " if is_required_option else "") + prose(description)]


def page(folder: Path) -> str:
    """`folder` holds the built programs."""
    names = [*(f"mds {name}" for name in _ask(folder, "mds").subcommands), "mds-merge-index"]
    helps = {name: _ask(folder, name) for name in names}
    index = ([link(name, name), prose(each.summary)] for name, each in helps.items())
    blocks = [_INTRODUCTION, table(["Command", "What it does"], index)]
    for name, each in helps.items():
        blocks += [
            f"## {name}",
            prose(each.summary),
            code("text", each.usage),
            table(["Argument", "Meaning"], (_row(*argument) for argument in each.arguments)),
            code("sh", "\n".join(each.examples)),
        ]
    return document("The commands", "the commands' help texts", *blocks)
