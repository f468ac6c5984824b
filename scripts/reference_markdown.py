"""The Markdown that the pages of the reference share."""

import re
from collections.abc import Iterable, Sequence


def document(title: str, source: str, *blocks: str) -> str:
    note = f"`./run docs` generates this page from {source}. Edit those, not the page."
    return "\n\n".join(filter(None, (f"# {title}", note, *blocks))) + "\n"


def code(language: str, text: str) -> str:
    return f"```{language}\n{text}\n```"


def table(heads: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    """Empty if there are no rows."""
    cells = [[" ".join(cell.split()).replace("|", r"\|") for cell in row] for row in rows]
    lines = [heads, ["---"] * len(heads), *cells] if cells else []
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)


def link(text: str, heading: str, page: str = "") -> str:
    anchor = re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-")
    return f"[`{text}`]({page}#{anchor})"


def prose(text: str) -> str:
    """Turns docs/PAGE.md into a link, and keeps Markdown from taking `<` and `*` for its own."""
    parts = re.split(r"(`[^`]*`)", text)
    for i in range(0, len(parts), 2):
        escaped = re.sub(r"[<*]", r"\\\g<0>", parts[i])
        parts[i] = re.sub(r"docs/([\w-]+\.md)(#[\w-]+)?", r"[\1](../\1\2)", escaped)
    return "".join(parts)


def first_sentence(text: str) -> str:
    return re.split(r"(?<=\.)\s", " ".join(text.split()), maxsplit=1)[0]
