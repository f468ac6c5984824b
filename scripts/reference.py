"""Writes docs/reference/ from the docstrings, the public headers and the commands' help."""

from pathlib import Path

import reference_commands
import reference_cpp
import reference_python

ROOT = Path(__file__).resolve().parents[1]
FOLDER = ROOT / "docs/reference"


def pages() -> dict[str, str]:
    """The text of each page, by its file's name."""
    return {
        **reference_python.pages(ROOT / "python"),
        "cpp.md": reference_cpp.page(ROOT),
        "commands.md": reference_commands.page(ROOT / "build/bin"),
    }


def main() -> None:
    texts = pages()
    FOLDER.mkdir(exist_ok=True)
    for old in FOLDER.glob("*.md"):
        old.unlink()
    for name, text in texts.items():
        (FOLDER / name).write_text(text, encoding="utf-8")


if __name__ == "__main__":
    main()
