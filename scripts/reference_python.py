"""The reference of the Python API, from the docstrings.

A docstring is Markdown, and then any of the sections "Args:", "Returns:" and "Raises:". The entries
of the first and the last are `name: text`, and go on in lines that are indented further.
"""

import re
import textwrap
from pathlib import Path

from reference_markdown import code, document, first_sentence, link, prose, table
from reference_source import Item, Module

#: For each page: its title, and the modules whose public names it has.
TOPICS = {
    "python-reading.md": ("Reading", "dataset stream dataloader local pack checkpoints"),
    "python-batches.md": ("Batches", "_iterators batch ragged"),
    "python-writing.md": ("Writing", "writer records merge columns"),
    "python-upkeep.md": ("Upkeep, tags and selections", "upkeep selections"),
    "python-clusters.md": ("Ray, Spark and other engines", "ray spark distributed base.converters"),
}
#: Where users import from.
_PUBLIC = ("mdsio", "mdsio.ray", "mdsio.spark", "mdsio.distributed", "mdsio.base.converters")
#: Classes that public functions return, but that none of those modules exports.
_UNEXPORTED = {"Batches": "mdsio._iterators", "Scan": "mdsio.selections"}
#: Classes whose constructor is not for users.
_NOT_CONSTRUCTED = {*_UNEXPORTED, "Plan", "Ragged"}

_INTRODUCTION = """\
[concepts.md](../concepts.md) defines the terms. These conventions hold throughout:

- A **size** is a number of bytes, or text such as `"64mb"` or `"1.5gb"`, in powers of 1024.
- A **count** whose type includes `str` may be text such as `"100k"`, `"2m"` or `"1b"`.
- A default of `...` means that leaving the argument out differs from passing `None`.
- Any call raises `InvalidArgument` for a wrong argument. One that reads or writes a dataset can
  raise `StoreError`, `NotFound` and `CorruptData`, and one that commits `UnknownOutcome`. The
  entries name only the other [errors](#errors).

`mdsio.__version__` is the release, as text. `mdsio.integrations` has no public names: it
adapts a dataset to the [trainer](../trainers.md) that is in use."""


def sections(doc: str) -> dict[str, str]:
    """The parts of a docstring by their titles. The text before them has the title ""."""
    text, *parts = re.split(r"^(Args|Returns|Raises):\n", doc, flags=re.MULTILINE)
    found = zip(["", *parts[::2]], [text, *parts[1::2]], strict=True)
    return {title: textwrap.dedent(part).strip() for title, part in found}


def entries(section: str) -> dict[str, str]:
    pairs = (entry.partition(": ") for entry in re.split(r"\n(?=\S)", section) if entry)
    return {name: " ".join(text.split()) for name, _, text in pairs}


def public_items(folder: Path) -> dict[str, Item]:
    """The classes and functions that have an entry of their own, by the entry's heading."""
    items = {}
    for module in (Module(folder, name) for name in _PUBLIC):
        for name in module.names():
            if (item := module.item(name)) and item.module != "mdsio.errors":
                items[f"{module.name}.{name}"] = item
    for name, source in _UNEXPORTED.items():
        if item := Module(folder, source).item(name):
            items[name] = item
    for item in items.values():
        if item.name in _NOT_CONSTRUCTED:
            item.parameters = []
    return items


def _signature(item: Item) -> str:
    parts = [
        each.name + (each.type and f": {each.type}") + (each.default and f" = {each.default}")
        for each in item.parameters
    ]
    result = f" -> {item.type}" if item.kind == "function" else ""
    line = f"{item.name}({', '.join(parts)}){result}"
    if len(line) > 96:
        line = "\n".join([f"{item.name}(", *(f"    {part}," for part in parts), f"){result}"])
    return code("python", line)


def _arguments(item: Item, section: str) -> str:
    defaults = {each.name: f"`{each.default}`" for each in item.parameters if each.default}
    rows = [[f"`{n}`", defaults.get(n, ""), prose(text)] for n, text in entries(section).items()]
    if defaults:
        return table(["Argument", "Default", "Meaning"], rows)
    return table(["Argument", "Meaning"], (row[::2] for row in rows))


def _entry(heading: str, item: Item, level: int = 2) -> list[str]:
    doc = sections(item.doc)
    errors = entries(doc.get("Raises", ""))
    methods = {f"{item.name}.{m.name}": m for m in item.members if m.kind == "function"}
    links = ", ".join(link(method.name, name) for name, method in methods.items())
    attributes = [each for each in item.members if each.kind == "attribute"]
    blocks = [
        f"{'#' * level} `{heading}`",
        _signature(item) if item.parameters or item.kind == "function" else "",
        prose(doc[""]),
        _arguments(item, doc.get("Args", "")),
        f"**Returns:** {prose(doc['Returns'])}" if "Returns" in doc else "",
        "\n\n".join(f"**Raises `{name}`:** {prose(text)}" for name, text in errors.items()),
        table(
            ["Attribute", "Type", "Meaning"],
            ([f"`{a.name}`", a.type and f"`{a.type}`", prose(a.doc)] for a in attributes),
        ),
        links and f"**Methods:** {links}",
    ]
    return blocks + [block for n, m in methods.items() for block in _entry(n, m, level + 1)]


def _index(items: dict[str, Item], page: str = "") -> str:
    rows = ([link(n, n, page), prose(first_sentence(item.doc))] for n, item in items.items())
    return table(["Name", "What it does"], rows)


def _errors(folder: Path) -> list[str]:
    module = Module(folder, "mdsio.errors")
    items = filter(None, map(module.item, module.names()))
    rows = ([f"`{item.name}`", f"`{item.type}`", prose(item.doc)] for item in items)
    return ["## Errors", prose(module.doc), table(["Class", "Bases", "Meaning"], rows)]


def _mosaic_names(folder: Path, headings: dict[str, str]) -> list[str]:
    """`headings` has a link for each name that has an entry of its own."""
    paths = (path.relative_to(folder).with_suffix("") for path in folder.glob("mdsio/base/**/*.py"))
    modules = sorted(".".join(path.parts).removesuffix(".__init__") for path in paths)
    places: dict[str, list[Module]] = {}
    for module in (Module(folder, name) for name in modules):
        for name in module.names():
            places.setdefault(name, []).append(module)
    rows = []
    for name, found in places.items():
        if item := found[0].item(name):
            arguments = ", ".join(each.name for each in item.parameters)
            call = f"`{name}({arguments})`" if item.kind == "function" else f"`{name}`"
            where = ", ".join(f"`{each.name.removeprefix('mdsio.')}`" for each in found)
            rows.append([headings.get(name, call), where, prose(item.doc.partition("\n\n")[0])])
    about = "These keep [Mosaic's import paths](../from-mosaic.md#imports) below `mdsio`."
    return ["## Mosaic's names", about, table(["Name", "Modules", "What it does"], rows)]


def pages(folder: Path) -> dict[str, str]:
    """`folder` holds the package."""
    left = public_items(folder)
    texts, overview = {}, []
    links: dict[str, str] = {}
    for page, (title, modules) in TOPICS.items():
        items = {
            heading: left.pop(heading)
            for module in modules.split()
            for heading in sorted(left, key=lambda heading: (left[heading].kind, heading))
            if f"{left[heading].module}.".startswith(f"mdsio.{module}.")
        }
        about = "[python.md](python.md) has the conventions, the errors and the index of all names."
        blocks = [block for heading, item in items.items() for block in _entry(heading, item)]
        texts[page] = document(f"Python: {title}", "the docstrings", about, _index(items), *blocks)
        overview += [f"## {title}", _index(items, page)]
        links |= {item.name: link(item.name, heading, page) for heading, item in items.items()}
    if left:
        raise LookupError(f"no page in TOPICS has the module of {', '.join(left)}")
    blocks = [_INTRODUCTION, *overview, *_errors(folder), *_mosaic_names(folder, links)]
    return {"python.md": document("The Python API", "the docstrings", *blocks), **texts}
