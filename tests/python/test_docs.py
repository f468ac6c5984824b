"""The README, the manual and the examples say what the code does."""

import re
import sys

import pytest

from helpers import BIN, ROOT, mds, mds_merge_index, mosaic_read, python, run

PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text(), re.MULTILINE | re.DOTALL)


def pages_with(language):
    return [pytest.param(page, id=page.name) for page in PAGES if blocks(page, language)]


@pytest.mark.parametrize("page", pages_with("python"))
def test_the_python_code_runs(page, tmp_path):
    (tmp_path / "page.py").write_text("\n".join(blocks(page, "python")))
    python("page.py", cwd=tmp_path)


def test_links_lead_somewhere_and_the_readme_lists_every_page():
    for page in PAGES:
        for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
            file = page.parent / target if target else page
            assert file.exists(), f"{page.name}: {target}"
            if anchor:
                headings = re.findall(r"^#+ (.*)", file.read_text().lower(), re.MULTILINE)
                slugs = [re.sub(r"[^\w -]", "", text).replace(" ", "-") for text in headings]
                assert anchor in slugs, f"{page.name}: {target}#{anchor}"
    assert [
        page.name for page in PAGES[1:] if f"(docs/{page.name})" not in PAGES[0].read_text()
    ] == []


def test_each_diagram_names_a_few_real_types():
    files = [*ROOT.glob("[!bt]*/**/*.h"), *ROOT.glob("[!bt]*/**/*.cpp")]
    source = "".join(path.read_text() for path in files)
    defined = set(re.findall(r"^(?:class|struct) (\w+)[^;]*\{", source, re.MULTILINE))
    diagrams = blocks(ROOT / "docs/architecture.md", "text")
    assert len(diagrams) == 2
    for diagram in diagrams:
        names = set(re.findall(r"\b[A-Z][a-z]\w+", diagram))
        assert 5 < len(names) <= 12
        assert names <= defined


def test_every_help_has_an_example():
    overview = mds("--help").stdout
    commands = re.findall(r"^  ([\w-]+)  ", overview.partition("Subcommands:")[2], re.MULTILINE)
    assert len(commands) == 21
    for command in commands:
        assert f"mds {command} " in mds(command, "--help").stdout.partition("Example:")[2]
    assert "Example:" in overview
    assert "Example:" in mds_merge_index("--help").stdout


@pytest.mark.parametrize(
    "program",
    [[sys.executable, ROOT / "examples/ingest.py"], [BIN / "example_ingest"]],
    ids=["py", "cpp"],
)
def test_the_ingestion_example_takes_each_delivery_once(program, tmp_path):
    (tmp_path / "day1.txt").write_text("one\n\ntwo\n")
    (tmp_path / "day2.txt").write_text("três")
    added = [run(program, tmp_path / "d", tmp_path / f"day{day}.txt").stdout for day in (1, 2, 1)]
    assert added == [f"added {count} samples\n" for count in (2, 1, 0)]
    assert [sample["text"] for sample in mosaic_read(tmp_path / "d")] == ["one", "two", "três"]


def test_the_demo():
    output = python(ROOT / "examples/demo.py").stdout
    assert "each written sample once" in output
    assert abs(int(re.search(r"'code': (\d+)", output)[1]) - 700) <= 10


def test_an_include_against_the_layers_is_found(tmp_path):
    for name, text in {
        "writer/include/mdsio/writer.h": '#include "base/text.h"',
        "reader/a.cpp": "#include <mdsio/writer.h>",
        "store/b.h": '#include "index/commit.h"\n#include "base/text.h"',
        "cli/c.cpp": '#include "python/src/host.h"',
        "cli/python/d.cpp": '#include "cli/programs.h"\n#include "python/src/host.h"',
        "python/src/e.cpp": '#include "cli/programs.h"',
    }.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    errors = python(ROOT / "scripts/check_includes.py", tmp_path, status=1).stderr.splitlines()
    assert [line.partition(": ")[2] for line in errors] == [
        "store may not include index/commit.h",
        "reader may not include writer.h",
        "a public header may not include base/text.h",
        "cli may not include python/src/host.h",
        "python may not include cli/programs.h",
    ]
