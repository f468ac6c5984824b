"""The reference is current and complete. What is public is found by import, not by parsing."""

import importlib
import inspect
import pkgutil
import re
import shutil
import sys

import pytest

import mdsio
from helpers import ROOT

sys.path.append(str(ROOT / "scripts"))

import reference
import reference_commands
import reference_cpp
import reference_python
from reference_python import entries, sections

MODULES = ["mdsio", "mdsio.ray", "mdsio.spark", "mdsio.distributed", "mdsio.base.converters"]
RETURNED = {"Batches": "mdsio._iterators", "Scan": "mdsio.selections"}
NOT_CONSTRUCTED = {*RETURNED, "Plan", "Ragged"}


@pytest.fixture(scope="module")
def pages():
    return reference.pages()


def check_current(folder, pages):
    stored = {path.name: path.read_text(encoding="utf-8") for path in folder.glob("*.md")}
    stale = sorted(name for name in {*stored, *pages} if stored.get(name) != pages.get(name))
    assert not stale, f"out of date: {', '.join(stale)}. Run `./run docs`"


def members(kind):
    """The public methods and properties that mdsio defines for a class, inherited ones too."""
    ours = [base for base in reversed(kind.__mro__) if base.__module__.startswith("mdsio.")]
    found = {name: getattr(kind, name) for base in ours for name in vars(base) if name[0] != "_"}
    return {
        name: value
        for name, value in found.items()
        if inspect.isfunction(value) or hasattr(value, "__get__")
    }


def public():
    """Each class, function, method and property, by the name that the reference gives it."""
    found = {name: getattr(importlib.import_module(at), name) for name, at in RETURNED.items()}
    for module in map(importlib.import_module, MODULES):
        values = {f"{module.__name__}.{name}": getattr(module, name) for name in module.__all__}
        found |= {name: v for name, v in values.items() if callable(v) and v is not mdsio.Error}
    for kind in filter(inspect.isclass, list(found.values())):
        found |= {f"{kind.__name__}.{name}": value for name, value in members(kind).items()}
    return found


def missing_entries(pages):
    """A property is a row in the entry of its class, and anything else has an entry."""
    text = "".join(pages.values())
    parts = re.split(r"^#{2,3} `(.*)`$", text, flags=re.MULTILINE)
    names = set(parts[1::2])
    for heading, body in zip(parts[1::2], parts[2::2], strict=True):
        rows = re.findall(r"^\| `(\w+)` \|", body.partition("| Attribute |")[2], re.MULTILINE)
        names |= {f"{heading.rpartition('.')[2]}.{row}" for row in rows}
    return sorted(public().keys() - names)


def faults(value):
    """What a docstring lacks. Up to two arguments may be described in its text, in backticks."""
    if not value.__doc__:
        return ["no docstring"]
    if not callable(value) or value.__name__ in NOT_CONSTRUCTED:
        return []
    doc = sections(inspect.cleandoc(value.__doc__))
    described = {name for name, text in entries(doc.get("Args", "")).items() if text}
    signature = inspect.signature(value.__init__ if inspect.isclass(value) else value)
    names = [re.match(r"\**\w+", str(each))[0] for each in signature.parameters.values()]
    names = [name for name in names if name not in ("self", "**_")]
    if len(names) <= 2 and not described:
        described = {name for name in names if f"`{name}`" in doc[""]}
    takes_others = any(name.startswith("**") for name in names)
    return [f"{name} is not described" for name in names if name not in described] + [
        f"{name} is no argument" for name in sorted(described - {*names}) if not takes_others
    ]


def test_the_pages_are_those_that_the_source_gives(pages):
    check_current(reference.FOLDER, pages)


def test_an_edited_docstring_or_a_stray_page_is_noticed(pages, tmp_path):
    shutil.copytree(
        ROOT / "python/mdsio", tmp_path / "mdsio", ignore=shutil.ignore_patterns("*.so", "*.pyc")
    )
    for name, text in {**pages, "old.md": ""}.items():
        (tmp_path / name).write_text(text, encoding="utf-8")
    source = tmp_path / "mdsio/pack.py"
    source.write_text(source.read_text().replace("length: The tokens", "length: The words"))
    with pytest.raises(AssertionError, match=r"old.md, python-reading.md. Run `./run docs`"):
        check_current(tmp_path, pages | reference_python.pages(tmp_path))


def test_every_public_python_name_has_its_entry(pages):
    assert missing_entries(pages) == []
    listed = set(re.findall(r"^\| \[?`(\w+)", pages["python.md"], re.MULTILINE))
    assert {name for name in vars(mdsio.errors) if name[0] != "_"} <= listed
    for module in pkgutil.walk_packages(mdsio.base.__path__, "mdsio.base."):
        assert set(importlib.import_module(module.name).__all__) - {"encodings"} <= listed


def test_a_missing_entry_is_noticed(pages):
    text = pages["python-reading.md"]
    for gone in ["## `mdsio.Pack`", "### `LocalDataset.take`", "| `next_epoch` |"]:
        text = text.replace(gone, "")
    assert missing_entries(pages | {"python-reading.md": text}) == [
        "LocalDataset.take",
        "StreamingDataset.next_epoch",
        "mdsio.Pack",
    ]


def test_every_argument_is_described():
    assert {name: found for name, value in public().items() if (found := faults(value))} == {}


@pytest.mark.parametrize(
    ("doc", "expected"),
    [
        (None, ["no docstring"]),
        ("Cuts `text` to `size`.", []),
        ("Cuts `text` to size.", ["size is not described"]),
        ("Cuts to `size`.\n\nArgs:\n    text: Any.", ["size is not described"]),
        ("Cuts.\n\nArgs:\n    text: Any.\n    size:", ["size is not described"]),
        ("Cuts.\n\nArgs:\n    text: Any.\n    size: 1\n    end: 2", ["end is no argument"]),
    ],
)
def test_an_argument_without_a_description_is_noticed(doc, expected):
    def cut(text, *, size=1): ...

    cut.__doc__ = doc
    assert faults(cut) == expected


def test_every_public_header_is_there_without_private_members(pages):
    headers = list(ROOT.glob("*/include/mdsio/*.h"))
    assert len(headers) > 20
    for header in headers:
        entry = pages["cpp.md"].partition(f"\n## {header.name}\n")[2].partition("\n## ")[0]
        # Those at the left margin, apart from forward declarations.
        heads = re.findall(r"^\w[^;{(=\n]*[{(=]", header.read_text(), re.MULTILINE)
        assert [head for head in heads if head not in entry] == ["namespace mdsio {"]
    assert re.findall(r"private:|\b[a-z_]+_[;( ]", pages["cpp.md"]) == []


def test_a_header_loses_its_bodies_and_private_parts_only():
    comment, declarations = reference_cpp.split("""\
// Counts things.
#pragma once

#include <functional>

namespace mdsio {

class Hidden;

class Counter {
 public:
  class Step {
   public:
    int size() const { return size_; }

   private:
    int size_;
  };

  /// Begins at f(start) { or so.
  explicit Counter(Options start = {})
      : count_(Count{start}), name_("}") {}
  std::function<void(int)> on_step{};

 private:
  struct Count {
    int value;
  };
  Count count_;
};

}  // namespace mdsio
""")
    assert comment == "Counts things."
    assert declarations.splitlines() == [
        "class Counter {",
        " public:",
        "  class Step {",
        "   public:",
        "    int size() const;",
        "  };",
        "",
        "  /// Begins at f(start) { or so.",
        "  explicit Counter(Options start = {});",
        "  std::function<void(int)> on_step{};",
        "};",
    ]


HELP_OF_CLI11_2_1 = """\
Keep samples
Usage: mds view [OPTIONS] DATASET

Positionals:
  DATASET TEXT REQUIRED       A folder or URL

Options:
  -h,--help                   Print this help message and exit
  --tail TEXT:{fill,new}      Fill the last shard
  --separator                 A separator follows each document, also the one at the end of a row
  --storage-option KEY=VALUE ...
                              A setting

Example:
  mds view s3://bucket/corpus good --where "score > 0.8 and meta->>'lang' = 'en'" --replace
  mds view corpus good
"""
HELP_OF_CLI11_2_7 = """\
Keep samples


mds view [OPTIONS] DATASET


POSITIONALS:
  DATASET TEXT REQUIRED       A folder or URL

OPTIONS:
  -h,     --help              Print this help message and exit
          --tail TEXT:{fill,new}
                              Fill the last shard
          --separator         A separator follows each document, also the one at the end of a
                              row
          --storage-option KEY=VALUE ...
                              A setting

Example:
mds view s3://bucket/corpus good --where "score > 0.8 and meta->>'lang' = 'en'"
--replace
mds view corpus good
"""


def test_the_layout_of_a_help_text_does_not_count():
    old, new = map(reference_commands.parse, [HELP_OF_CLI11_2_1, HELP_OF_CLI11_2_7])
    assert old == new
    assert (new.summary, new.usage) == ("Keep samples.", "mds view [OPTIONS] DATASET")
    assert new.arguments == [
        ("DATASET TEXT REQUIRED", "A folder or URL"),
        ("--tail TEXT:{fill,new}", "Fill the last shard"),
        ("--separator", "A separator follows each document, also the one at the end of a row"),
        ("--storage-option KEY=VALUE ...", "A setting"),
    ]
    assert new.examples == [line.strip() for line in HELP_OF_CLI11_2_1.splitlines()[-2:]]


def test_every_option_of_the_commands_is_there(pages):
    source = "".join(path.read_text() for path in ROOT.glob("cli/*.cpp"))
    declared = set(re.findall(r'\.(?:option|flag|choice|list|revision)\(\s*"([\w-]+)', source))
    listed = set(re.findall(r"^\| `([\w-]+).*` \| \w", pages["commands.md"], re.MULTILINE))
    assert len(declared) > 50
    assert declared <= listed
