"""The reference of the C++ API: the public headers, without what only the library needs.

It relies on the layout that clang-format gives them.
"""

import re
import textwrap
from pathlib import Path

from reference_markdown import code, document, first_sentence, link, prose, table

_INTRODUCTION = """\
Link with `find_package(mdsio)` and the target `mdsio::mdsio`. All names are in the namespace
`mdsio`. Begin with [`Writer`](#writerh) and [`Dataset`](#dataseth). A function that takes a
`Location` also takes a path or a URL as text. [concepts.md](../concepts.md) defines the terms."""

_BOILERPLATE = re.compile(
    r"^(#.*|namespace mdsio \{|\}  // namespace mdsio|(//.*\n)*((class|struct) \w+;\n?)+)$",
    re.MULTILINE,
)
_PRIVATE = re.compile(r"\n+( *) (?:private|protected):\n.*?(?=\n\1(?:\};| public:))", re.DOTALL)
#: The end of a function's head, where its member initialisers or its body follow.
_HEAD_END = re.compile(r"\)(?: (?:const|noexcept|override))*(?=\s+[:{]\s|\s+\{\})")
_TYPE = re.compile(r"^(?:class|struct|enum class|using|concept) (\w+)", re.MULTILINE)
_FUNCTION = re.compile(r"^(?!using|concept)\w[^(=\n]* (\w+)\(", re.MULTILINE)


def _body_end(text: str, start: int) -> int:
    """Past the first pair of braces that stands outside all parentheses."""
    depth = 0
    for at in range(start, len(text)):
        depth += (text[at] in "({") - (text[at] in ")}")
        if text[at] == "}" and depth == 0:
            return at + 1
    raise ValueError(f"a function's body has no end: {text[start : start + 80]!r}")


def _without_bodies(text: str) -> str:
    bare = re.sub(r'//.*|"(?:\\.|[^"\\])*"', lambda found: "_" * len(found[0]), text)
    kept, at = [], 0
    while head := _HEAD_END.search(bare, at):
        kept.append(text[at : head.end()] + ";")
        at = _body_end(bare, head.end())
    return "".join(kept) + text[at:]


def split(header: str) -> tuple[str, str]:
    """A header's opening comment, and its public declarations with their comments."""
    opening, _, rest = header.partition("#pragma once\n")
    declarations = _without_bodies(_PRIVATE.sub("", _BOILERPLATE.sub("", rest)))
    comment = re.sub(r"^// ?", "", opening, flags=re.MULTILINE)
    return comment.strip(), re.sub(r"\n{3,}", "\n\n", declarations).strip()


def _paragraphs(comment: str) -> list[str]:
    return [
        code("text", textwrap.dedent(each)) if each.startswith("  ") else prose(each)
        for each in comment.split("\n\n")
    ]


def page(root: Path) -> str:
    index, blocks = [], []
    for path in sorted(root.glob("*/include/mdsio/*.h"), key=lambda path: path.name):
        comment, declarations = split(path.read_text(encoding="utf-8"))
        names = dict.fromkeys(_TYPE.findall(declarations) + _FUNCTION.findall(declarations))
        listed = ", ".join(f"`{name}`" for name in names)
        index.append([link(path.name, path.name), prose(first_sentence(comment)), listed])
        source = f"#include <mdsio/{path.name}>\n\n{declarations}"
        blocks += [f"## {path.name}", *_paragraphs(comment), code("cpp", source)]
    overview = table(["Header", "What it is for", "Declares"], index)
    return document("The C++ API", "the public headers", _INTRODUCTION, overview, *blocks)
