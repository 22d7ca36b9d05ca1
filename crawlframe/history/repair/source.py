"""The Python files of a spider: where a query is written in them, and the files with other queries in those places."""

from __future__ import annotations

import ast
import difflib
import io
import os
import re
import sys
import tokenize
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from itertools import islice
from pathlib import Path
from types import CodeType, ModuleType
from typing import NamedTuple

from cssselect import SelectorError

from crawlframe._internal.files import replace_file
from crawlframe._internal.tracebacks import blame, is_users_file
from crawlframe.selector.css import css_to_xpath
from crawlframe.spiders import Spider

_LINE = re.compile(r"[^\r\n]*(?:\r\n?|\n)|[^\r\n]+")
_OPENING = re.compile(r"""([rRuU]?)('{3}|"{3}|'|")""")
_PSEUDO_ELEMENT = re.compile(r" ?::(?:text|attr\([\w-]+\))\Z")

Place = tuple[str, int]  # a file, and the number of a string literal in it, which no edit changes
Caller = tuple[CodeType, int]  # a function, and the offset of the instruction that it is running


class Literal(NamedTuple):
    """A string in a file. `names` are those of the variables and keyword arguments that it is given to."""

    place: Place
    value: str
    start: tuple[int, int]  # line, and column in bytes of UTF-8
    end: tuple[int, int]
    names: frozenset[str]


@dataclass(frozen=True)
class Query:
    """A query as it is written. It has no `places` if the program puts it together, or if they are in doubt."""

    text: str
    is_css: bool
    places: tuple[Place, ...] = ()
    suffix: str = ""  # the end of `text` that the program adds to the literal, such as `::text`


class File:
    """The text of one module."""

    def __init__(self, path: str, content: bytes) -> None:
        self.path, self.content = path, content
        self.encoding = tokenize.detect_encoding(io.BytesIO(content).readline)[0]
        self.text = content.decode(self.encoding)
        self.lines: list[str] = _LINE.findall(self.text)

    @cached_property
    def literals(self) -> list[Literal]:
        found = enumerate(_strings(ast.parse(self.text), frozenset()))
        return [
            Literal(
                (self.path, number),
                str(node.value),
                (node.lineno, node.col_offset),
                (node.end_lineno or 0, node.end_col_offset or 0),
                names,
            )
            for number, (node, names) in found
        ]

    def between(self, start: tuple[int, int], end: tuple[int, int]) -> str:
        return self.text[self._offset(*start) : self._offset(*end)]

    def quote_of(self, number: int) -> str:
        literal = self.literals[number]
        return "'" if (opening := _OPENING.match(self.between(literal.start, literal.end))) is None else opening[2][0]

    def with_literal(self, number: int, value: str) -> File:
        """Return the file with another value in one literal. Raise ValueError if it cannot be written there."""
        literal = self.literals[number]
        start, end = self._offset(*literal.start), self._offset(*literal.end)
        if (opening := _OPENING.match(self.text, start)) is not None:
            prefix, quote = opening.groups()
            escaped = "".join(f"\\{each}" if each == quote[0] else repr(each)[1:-1] for each in value)
            escaped = escaped.encode(self.encoding, "backslashreplace").decode(self.encoding)
            written = f"{prefix * (escaped == value)}{quote}{escaped}{quote}"
            edited = File(self.path, (self.text[:start] + written + self.text[end:]).encode(self.encoding))
            expected = [value if each is literal else each.value for each in self.literals]
            with suppress(SyntaxError):  # in an f-string, the quotes of the query may end it
                if [each.value for each in edited.literals] == expected:
                    return edited
        raise ValueError(value)

    def _offset(self, line: int, column: int) -> int:
        return sum(map(len, self.lines[: line - 1])) + len(self.lines[line - 1].encode()[:column].decode())


class Source:
    """The modules of a spider's package, or of its folder, as they are or as they would be after some edits."""

    def __init__(self, spidercls: type[Spider], files: dict[str, File], original: Source | None = None) -> None:
        self._spidercls, self.files = spidercls, files
        self._original = original or self
        self._located: dict[tuple[str, bool, tuple[Caller, ...]], Query] = {}

    @classmethod
    def of(cls, spidercls: type[Spider]) -> Source:
        root = Path(_path_of(sys.modules[spidercls.__module__.partition(".")[0]]) or _path_of_class(spidercls)).parent
        # A script that has started the command must not be loaded anew, which would run it again.
        modules = [module for name, module in list(sys.modules.items()) if name != "__main__"]
        paths = {path for path in map(_path_of, modules) if Path(path).is_relative_to(root)}
        paths = {path for path in paths if path.endswith((".py", ".pyw")) and is_users_file(path)}
        return cls(spidercls, {path: File(path, Path(path).read_bytes()) for path in sorted(paths)})

    def load(self, also: Collection[str] = ()) -> type[Spider]:
        """Run the spider's modules and those in `also` again, from this text, and return its new class."""
        own = _path_of_class(self._spidercls)
        paths = {*also, *map(_path_of_class, self._spidercls.__mro__)} & self.files.keys()
        # A module enters sys.modules after those that it imports.
        modules = [module for module in list(sys.modules.values()) if _path_of(module) in paths]
        for module in sorted(modules, key=lambda module: _path_of(module) == own):
            file = self.files[_path_of(module)]
            with blame(f"Cannot import {file.path} a second time"):
                exec(compile(file.text, file.path, "exec", dont_inherit=True), vars(module))
        loaded: type[Spider] = getattr(sys.modules[self._spidercls.__module__], self._spidercls.__name__)
        return loaded

    def locate(self, text: str, is_css: bool, callers: tuple[Caller, ...]) -> Query:
        """Return a query with the literal that it comes from. The innermost caller is the first."""
        key = text, is_css, callers
        if key not in self._located:
            self._located[key] = self._locate(*key)
        return self._located[key]

    def _locate(self, text: str, is_css: bool, callers: tuple[Caller, ...]) -> Query:
        literals = [literal for file in self.files.values() for literal in file.literals]
        suffix = ""
        found = [each for each in literals if each.value == text]
        if not found and is_css and (ending := _PSEUDO_ELEMENT.search(text)):
            suffix = ending[0]
            found = [each for each in literals if each.value + suffix == text]
        if not found and not is_css:  # a link extractor keeps its CSS as XPath
            found = [each for each in literals if _is_css_for(each.value, text)]
            found = [each for each in found if each.value == found[0].value]
            text, is_css = (found[0].value, True) if found else (text, False)
        return Query(text, is_css, tuple(each.place for each in self._meant(found, callers)), suffix)

    def _meant(self, literals: list[Literal], callers: Sequence[Caller]) -> list[Literal]:
        """Return which of some equal literals the callers have passed on."""
        if len(literals) < 2:
            return literals
        for code, offset in callers:
            first, last, column, end_column = next(islice(code.co_positions(), offset // 2, None))
            start, end = (first or 1, column or 0), (last or 1, end_column or 0)
            here = [each for each in literals if each.place[0] == code.co_filename]
            names = set(re.findall(r"\w+", self.files[code.co_filename].between(start, end)))
            lines = {line for *_, line in code.co_lines()}
            for narrowed in (
                [each for each in here if start <= each.start and each.end <= end][-1:],
                [each for each in literals if each.names & names],
                [each for each in here if each.start[0] in lines],
            ):
                if len(narrowed) == 1:
                    return narrowed
        return [] if callers else [each for each in literals if each.names & {"restrict_css", "restrict_xpaths"}]

    def quote_for(self, query: Query) -> str:
        """Return the quotation mark that needs no backslash in a query's literal."""
        path, number = query.places[0] if query.places else (None, 0)
        return "'" if path and self.files[path].quote_of(number) == '"' else '"'

    def where(self, query: Query) -> str:
        lines = ((path, self._original.files[path].literals[number].start[0]) for path, number in query.places)
        return ", ".join(f"{os.path.relpath(path)}:{line}" for path, line in lines)

    def words_beside(self, query: Query) -> set[str]:
        """Return the words on the lines of a query's literal, among which its field's name often is."""
        files = ((self.files[path], number) for path, number in query.places)
        return {word for file, at in files for word in re.findall(r"\w+", file.lines[file.literals[at].start[0] - 1])}

    def replacing(self, query: Query, text: str) -> Source:
        """Return the source with another query in place of one. Raise ValueError if that cannot be written."""
        if not query.places or not text.endswith(query.suffix):
            raise ValueError(text)
        files = dict(self.files)
        for path, number in query.places:
            files[path] = files[path].with_literal(number, text.removesuffix(query.suffix))
        return Source(self._spidercls, files, self._original)

    @property
    def edited(self) -> Mapping[str, File]:
        return {path: file for path, file in self.files.items() if file is not self._original.files[path]}

    def diff(self) -> Iterator[str]:
        """Return the lines of a unified diff of the edits."""
        for path, file in self.edited.items():
            name = os.path.relpath(path)
            for line in difflib.unified_diff(self._original.files[path].lines, file.lines, name, name):
                yield line.rstrip("\r\n")

    def write(self) -> None:
        """Save the edits. Raise OSError, with none saved, if a file has changed since it was read."""
        for path in self.edited:
            if Path(path).read_bytes() != self._original.files[path].content:
                raise OSError(f"{os.path.relpath(path)} has been changed meanwhile")
        for path, file in self.edited.items():
            replace_file(Path(path).resolve(), file.content)


def _path_of(module: ModuleType | None) -> str:
    return str(getattr(module, "__dict__", {}).get("__file__") or "")


def _path_of_class(cls: type) -> str:
    return _path_of(sys.modules.get(cls.__module__))


def _strings(node: ast.AST, names: frozenset[str]) -> Iterator[tuple[ast.Constant, frozenset[str]]]:
    """Return the whole string literals under a node, each with the names that it is given to."""
    if isinstance(node, ast.Constant) and isinstance(node.value, str):
        yield node, names
    elif isinstance(node, ast.Assign | ast.AnnAssign):
        targets = node.targets if isinstance(node, ast.Assign) else [node.target]
        names = frozenset(ast.unparse(each).rpartition(".")[2] for each in targets)
    elif isinstance(node, ast.Call):
        names = frozenset()
    elif isinstance(node, ast.keyword):
        names = frozenset([node.arg or ""])
    for child in ast.iter_child_nodes(node):
        if not (isinstance(node, ast.JoinedStr) and isinstance(child, ast.Constant)):
            yield from _strings(child, names)


def _is_css_for(css: str, xpath: str) -> bool:
    try:
        return xpath.startswith("descendant-or-self::") and css_to_xpath(css) == xpath
    except SelectorError:
        return False
