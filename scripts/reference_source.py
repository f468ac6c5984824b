"""Finds the public names of a Python package, with their signatures and docstrings.

It parses the source and imports nothing, so the result depends neither on the version of Python
nor on whether PyTorch, Ray or Spark is installed.
"""

import ast
import itertools
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from importlib.util import resolve_name
from pathlib import Path
from typing import Literal


@dataclass
class Parameter:
    name: str  # With its stars. A lone "*" begins those that need their keyword.
    type: str = ""
    default: str = ""


@dataclass
class Item:
    kind: Literal["class", "function", "attribute"]
    name: str
    module: str  # The one that defines it.
    doc: str
    type: str = ""  # Of an attribute or a function's result. For a class, its bases.
    parameters: list[Parameter] = field(default_factory=list)
    members: list["Item"] = field(default_factory=list)


class Module:
    def __init__(self, folder: Path, name: str) -> None:
        path = folder.joinpath(*name.split("."))
        self.folder, self.name = folder, name
        self._package = name if path.is_dir() else name.rpartition(".")[0]
        file = path / "__init__.py" if path.is_dir() else path.with_suffix(".py")
        self._text = file.read_text(encoding="utf-8")
        self._tree = ast.parse(self._text)
        self.doc = ast.get_docstring(self._tree) or ""

    def names(self) -> list[str]:
        """Those in `__all__`, or without one the public classes and functions."""
        if (found := self._find("__all__")) and isinstance(found[1], ast.Assign):
            return list(ast.literal_eval(found[1].value))
        defined = (n for n in self._tree.body if isinstance(n, ast.ClassDef | ast.FunctionDef))
        return [node.name for node in defined if not node.name.startswith("_")]

    def item(self, name: str) -> Item | None:
        """None for what is neither a class nor a function of the package."""
        match self._find(name):
            case module, ast.ClassDef() as node:
                return module._class(node)
            case module, ast.FunctionDef() as node:
                return module._function(node)
            case module, ast.Assign(value=ast.Name(id=other)):
                return module.item(other)
        return None

    def _find(self, dotted: str) -> "tuple[Module, ast.stmt] | None":
        """The definition of a name, through any relative imports."""
        name, _, rest = dotted.partition(".")
        for node in self._tree.body:
            if name in _defined_by(node):
                return self, node
        for each in ast.walk(self._tree):
            if isinstance(each, ast.ImportFrom) and each.level:
                if name not in (alias.name for alias in each.names):
                    continue
                source = resolve_name("." * each.level + (each.module or ""), self._package)
                source, wanted = (f"{source}.{name}", rest) if rest else (source, name)
                try:
                    return (
                        None if source == self.name else Module(self.folder, source)._find(wanted)
                    )
                except FileNotFoundError:  # The extension.
                    return None
        return None

    def _source(self, node: ast.AST | None) -> str:
        text = ast.get_source_segment(self._text, node) if node else None
        return " ".join((text or "").split())

    def _type(self, node: ast.AST | None) -> str:
        """An annotation with the package's aliases written out, since users cannot import them."""

        def expand(word: re.Match[str]) -> str:
            match self._find(word[0]):
                case module, ast.Assign(value=ast.BinOp() | ast.Subscript() as value):
                    return module._type(value)
            return word[0]

        return re.sub(r"\w[\w.]*", expand, self._source(node).replace(" | _Unset", ""))

    def _parameter(self, name: str, type: ast.AST | None, default: ast.AST | None) -> Parameter:
        value = self._source(default).replace("_Unset.UNSET", "...")
        return Parameter(name, self._type(type), value)

    def _function(self, node: ast.FunctionDef) -> Item:
        args = node.args
        defaults = [None] * (len(args.args) - len(args.defaults)) + [*args.defaults]
        found = [(a.arg, a.annotation, d) for a, d in zip(args.args, defaults, strict=True)]
        if args.vararg:
            found.append((f"*{args.vararg.arg}", args.vararg.annotation, None))
        elif args.kwonlyargs:
            found.append(("*", None, None))
        for arg, default in zip(args.kwonlyargs, args.kw_defaults, strict=True):
            found.append((arg.arg, arg.annotation, default))
        if args.kwarg:
            found.append((f"**{args.kwarg.arg}", args.kwarg.annotation, None))
        parameters = [self._parameter(*each) for each in found if each[0] not in ("self", "cls")]
        is_attribute = {"property", "derived"} & set(map(self._source, node.decorator_list))
        kind: Literal["attribute", "function"] = "attribute" if is_attribute else "function"
        doc = ast.get_docstring(node) or ""
        return Item(kind, node.name, self.name, doc, self._type(node.returns), parameters)

    def _class(self, node: ast.ClassDef) -> Item:
        members: dict[str, Item] = {}
        for member in self._members(node):
            members.setdefault(member.name, member)
        if "__init__" in members:
            parameters = members["__init__"].parameters
        else:  # The fields of a dataclass.
            fields = (each for each in node.body if isinstance(each, ast.AnnAssign))
            parameters = [
                Parameter("*")
                if self._source(each.annotation) == "KW_ONLY"
                else self._parameter(self._source(each.target), each.annotation, each.value)
                for each in fields
            ]
        public = [
            each
            for name, each in members.items()
            if not name.startswith("_") or (name.endswith("__") and each.doc)
        ]
        doc, bases = ast.get_docstring(node) or "", ", ".join(map(self._source, node.bases))
        return Item("class", node.name, self.name, doc, bases, parameters, public)

    def _members(self, node: ast.ClassDef) -> Iterator[Item]:
        """Its own first, and then those of its bases within the package."""
        for each in node.body:
            if not isinstance(each, ast.FunctionDef):
                yield from self._commented(each)
            elif "overload" not in map(self._source, each.decorator_list):
                yield self._function(each)
                for statement in each.body:
                    yield from self._commented(statement)
        for base in node.bases:
            match self._find(self._source(base)):
                case module, ast.ClassDef() as parent:
                    yield from module._members(parent)

    def _commented(self, node: ast.stmt) -> Iterator[Item]:
        """The attribute that `node` assigns, if a `#:` comment stands above it."""
        above = map(str.strip, reversed(self._text.splitlines()[: node.lineno - 1]))
        lines = [line[2:] for line in itertools.takewhile(lambda s: s.startswith("#:"), above)]
        type = self._type(node.annotation) if isinstance(node, ast.AnnAssign) else ""
        for name in _defined_by(node) if lines else ():
            yield Item("attribute", name, self.name, "".join(reversed(lines)).strip(), type)


def _defined_by(node: ast.stmt) -> list[str]:
    match node:
        case ast.ClassDef() | ast.FunctionDef():
            return [node.name]
        case ast.Assign(targets=[target]) | ast.AnnAssign(target=target):
            return [ast.unparse(target).removeprefix("self.")]
    return []
