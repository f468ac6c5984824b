"""The README, the manual and the examples say what the code does."""

import os
import re
import sys
from pathlib import Path

import pytest

import fragments
from fragments import blocks
from helpers import BIN, ROOT, mds, mds_merge_index, mosaic_read, python, run

PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
REFERENCE = sorted(ROOT.glob("docs/reference/*.md"))
CODE = {page: [block for block in blocks(page) if block.runs] for page in PAGES}

CPP_PROJECT = """
cmake_minimum_required(VERSION 3.25)
project(manual LANGUAGES CXX)
find_package(mdsio REQUIRED)
add_executable(manual manual.cpp)
target_link_libraries(manual PRIVATE mdsio::mdsio)
"""


@pytest.fixture(scope="module")
def cpp_program(tmp_path_factory):
    """All C++ blocks, built against the installed headers and libraries, with assertions on."""
    folder = tmp_path_factory.mktemp("cpp")
    found = [block for code in CODE.values() for block in code if block.language == "cpp"]
    (folder / "manual.cpp").write_text(fragments.cpp_program(found))
    (folder / "CMakeLists.txt").write_text(CPP_PROJECT)

    # The compiler and the libraries must be those that built mdsio.
    cache = (ROOT / "build/CMakeCache.txt").read_text()
    settings = dict(re.findall(r"^(CMAKE_\w+):\w+=(.*)", cache, re.MULTILINE))
    settings["CMAKE_PREFIX_PATH"] = f"{folder}/prefix;{settings.get('CMAKE_PREFIX_PATH', '')}"
    names = ["CMAKE_GENERATOR", "CMAKE_MAKE_PROGRAM", "CMAKE_CXX_COMPILER", "CMAKE_PREFIX_PATH"]
    cmake = [settings["CMAKE_COMMAND"]]
    run(cmake, "--install", ROOT / "build", "--prefix", folder / "prefix")
    run(cmake, "-B", "build", *(f"-D{name}={settings[name]}" for name in names), cwd=folder)
    # Ninja prints the compiler's errors to standard output, which pytest then shows.
    run(cmake, "--build", "build", cwd=folder, capture_output=False)
    return folder / "build/manual"


def run_page(page, folder, bucket="", cpp="", **options):
    return python(fragments.__file__, page, bucket, cpp, cwd=folder, timeout=240, **options)


@pytest.mark.parametrize("page", [page for page in PAGES if CODE[page]], ids=lambda page: page.name)
def test_the_code_runs_and_prints_what_is_shown(page, request, tmp_path):
    path = os.pathsep.join([str(BIN), str(Path(sys.executable).parent), os.environ["PATH"]])
    env, bucket, cpp = {**os.environ, "PATH": path}, "", ""
    if any("s3://" in block.text for block in CODE[page]):
        place = request.getfixturevalue("s3")
        env, bucket = env | place.env, place.url
    if any(block.language == "cpp" for block in CODE[page]):
        cpp = request.getfixturevalue("cpp_program")
    run_page(page, tmp_path, bucket, cpp, env=env)


@pytest.mark.parametrize(
    ("markdown", "error"),
    [
        ("```sh\nfalse | cat\ntrue\n```", "page.md:1 ended with status 1"),
        ("```sh\necho 12\n```\n```output\n1…3\n```", "page.md:4 shows"),
        ("```python\nprint('a\\nb')\n```\n```output\na…\n```", "page.md:4 shows"),
        ("\n```python\nassert False\n```", 'page.md", line 3'),
    ],
    ids=["command", "output", "extra line", "python"],
)
def test_a_wrong_page_fails_at_its_line(markdown, error, tmp_path):
    (tmp_path / "page.md").write_text(markdown)
    assert error in run_page("page.md", tmp_path, status=1).stderr


def test_no_block_escapes_by_its_fence():
    known = fragments.CODE | fragments.NOT_CODE
    assert [str(b) for page in PAGES for b in blocks(page) if b.language not in known] == []
    assert [page.name for page in PAGES if re.search(r"^ +```", page.read_text(), re.M)] == []


def test_the_code_names_no_store_but_the_one_that_minio_stands_in_for():
    for block in (block for code in CODE.values() for block in code):
        allowed = set() if block.language == "cpp" else {"s3://bucket"}
        assert set(re.findall(r"\w+://[\w.-]+", block.text)) <= allowed, str(block)


def prose(page):
    return re.sub(r"^```.*?^```", "", page.read_text(), flags=re.MULTILINE | re.DOTALL)


def anchors(page):
    """As GitHub makes them: a repeated heading gets a number."""
    headings = re.findall(r"^#+ (.*)", prose(page).lower(), re.MULTILINE)
    slugs = [re.sub(r"[^\w -]", "", text).replace(" ", "-") for text in headings]
    numbered = {f"{slug}-{n}" for slug in slugs for n in range(1, slugs.count(slug))}
    return {*slugs, *numbered, *re.findall(r'<a (?:id|name)="([^"]+)"', prose(page))}


def test_links_lead_somewhere():
    known = {page: anchors(page) for page in PAGES + REFERENCE}
    broken = []
    for page in known:
        text = re.sub(r"`[^`\n]*`", "", prose(page))
        for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", text):
            file = (page.parent / target).resolve() if target else page
            if not file.exists() or (anchor and anchor not in known.get(file, ())):
                broken.append(f"{page.name}: {target}#{anchor}")
    assert broken == []


def test_the_readme_lists_every_page():
    rows = "".join(re.findall(r"^\|.*", PAGES[0].read_text(), re.MULTILINE))
    names = [str(page.relative_to(ROOT)) for page in PAGES[1:] + REFERENCE]
    assert [name for name in names if f"({name})" not in rows] == []


def test_each_diagram_names_a_few_real_types():
    files = [*ROOT.glob("[!bt]*/**/*.h"), *ROOT.glob("[!bt]*/**/*.cpp")]
    source = "".join(path.read_text() for path in files)
    defined = set(re.findall(r"^(?:class|struct) (\w+)[^;]*\{", source, re.MULTILINE))
    page = ROOT / "docs/architecture.md"
    diagrams = [block.text for block in blocks(page) if "▼" in block.text]
    assert len(diagrams) == 2
    for diagram in diagrams:
        names = set(re.findall(r"\b[A-Z][a-z]\w+", diagram))
        assert 5 < len(names) <= 12
        assert names <= defined


def test_every_help_has_an_example():
    overview, _, examples = mds("--help").stdout.partition("Example:")
    commands = re.findall(r"^  ([\w-]+)  ", re.split("(?i)subcommands:", overview)[1], re.MULTILINE)
    assert len(commands) == 21
    for command in commands:
        assert f"  mds {command} " in mds(command, "--help").stdout.partition("Example:")[2]
    assert "  mds " in examples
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
