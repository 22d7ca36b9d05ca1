"""XML as sites publish it: repairing a document, and reading its elements or records without a tree of the whole.

The parser of a repaired document never sees a DTD or a named entity, so it has nothing to fetch or expand. Entities
that the document defines are put in here, within a limit.
"""

from __future__ import annotations

import logging
import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from html.entities import html5
from itertools import chain
from typing import Any

from lxml import etree

from crawlframe.readers.source import BrokenFile, Record, Source

logger = logging.getLogger(__name__)

# The characters that a document's own entities may add to it, or its own length if that is more.
MAX_ENTITY_CHARACTERS = 1_000_000
MAX_ENTITY_DEPTH = 20

_CHUNK = 1 << 16
_JUNK_CHARACTERS = 4096

# Each alternative also ends with the text, which keeps a document full of unclosed ones from taking quadratic time.
_PROLOG_PIECE = re.compile(
    r"[^<]+|<\?.*?(?:>|\Z)|<!--.*?(?:-->|\Z)|<!DOCTYPE[^\[>]*(?:\[(?P<subset>.*?)(?:(?<!\])\]\s*>|\Z))?|<![^>]*",
    re.DOTALL | re.IGNORECASE,
)
_ENTITY_DECLARATION = re.compile(r"""<!--.*?(?:-->|\Z)|<!ENTITY\s+([\w.:-]+)\s+(?:"([^"]*)"|'([^']*)')?""", re.DOTALL)
_REFERENCE = re.compile(
    r"<!\[CDATA\[.*?(?:\]\]>|\Z)|<!--.*?(?:-->|\Z)|&(?:(#\d{1,9}|#x[\da-fA-F]{1,8}|[\w.:-]+);)?", re.DOTALL
)
_FORBIDDEN = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]")
_ROOT_NAME = re.compile(r"\n*<(?:[^\s/>:]+:)?([^\s/>]+)")
# The text is decoded already, so the parser must not see what encoding it had.
_DECLARATION = re.compile(r"\A(\s*)<\?xml\s[^>]*>")
_LETTER = re.compile("[A-Za-z0-9]")
# By the root: RSS 2, RSS 1 and Atom.
_ENTRY_OF_FEED = {
    "rss": "item",
    "{http://www.w3.org/1999/02/22-rdf-syntax-ns#}RDF": "item",
    "{http://www.w3.org/2005/Atom}feed": "entry",
}


def repaired(text: str) -> str:
    """Return the document from its root element on, with lines numbered as before.

    Junk before the root and characters that XML forbids are dropped. A bare `&` and HTML's entities become character
    references. An external entity becomes nothing.
    """
    start, subset = _read_prolog(text)
    body = _FORBIDDEN.sub("", text[start:])
    return "\n" * text.count("\n", 0, start) + _Entities(subset, max(MAX_ENTITY_CHARACTERS, len(text))).resolve(body)


def root_name(text: str) -> str:
    """Return the name of the root element, without a prefix, or "" if the text has no markup."""
    found = _ROOT_NAME.match(text, _read_prolog(text)[0])
    return found[1] if found else ""


def _read_prolog(text: str) -> tuple[int, str]:
    """Return where the root element starts, and the declarations in the DOCTYPE."""
    # What stands before the XML declaration is junk even if it has tags, as the warnings of PHP do.
    declaration = text.find("<?xml ", 0, _JUNK_CHARACTERS)
    position = declaration if declaration > 0 and "<![CDATA[" not in text[:declaration] else 0
    subset = ""
    while piece := _PROLOG_PIECE.match(text, position):
        position, subset = piece.end(), piece["subset"] or subset
    return position, subset


class _Entities:
    def __init__(self, subset: str, limit: int) -> None:
        self._limit = self._room = limit
        self._definitions: dict[str, str] = {}
        self._values: dict[str, str] = {}
        self._open: list[str] = []
        for name, double_quoted, single_quoted in _ENTITY_DECLARATION.findall(subset):
            if name not in ("", "amp", "apos", "gt", "lt", "quot"):
                self._definitions.setdefault(name, _FORBIDDEN.sub("", double_quoted or single_quoted))

    def resolve(self, text: str) -> str:
        return _REFERENCE.sub(self._replacement, text) if "&" in text else text

    def _replacement(self, found: re.Match[str]) -> str:
        name = found[1]
        if name is None:
            return "&#38;" if found[0] == "&" else found[0]
        if name in self._definitions:
            return self._defined(name)
        if name.startswith("#"):
            code = int(name[2:], 16) if name[1] == "x" else int(name[1:])
            return found[0] if code <= 0x10FFFF and not _FORBIDDEN.match(chr(code)) else ""
        # Even &amp; is replaced: once libxml2 has recovered from a fault, it drops named references.
        characters = html5.get(f"{name};")
        return "".join(f"&#{ord(each)};" for each in characters) if characters else f"&#38;{name};"

    def _defined(self, name: str) -> str:
        if name not in self._values:
            if name in self._open or len(self._open) >= MAX_ENTITY_DEPTH:
                raise BrokenFile(
                    f"the entity &{name}; contains itself, or is more than {MAX_ENTITY_DEPTH} entities deep"
                )
            self._open.append(name)
            value = self.resolve(self._definitions[name])
            self._open.pop()
            # Plain text may land inside an attribute's quotes.
            self._values[name] = value if "<" in value else value.replace('"', "&#34;").replace("'", "&#39;")
        self._room -= len(self._values[name])
        if self._room < 0:
            raise BrokenFile(f"its entities expand to more than {self._limit} characters")
        return self._values[name]


def finished_elements(document: str, names: Iterable[str], *, recover: bool = False) -> Iterator[Any]:
    """Yield the elements of a `repaired` document that have one of these local names, each as its end tag is read.

    A fault raises BrokenFile: at once, or with `recover` after all that can be read. The caller frees the elements.
    """
    tags = [f"{{*}}{name}" for name in names]
    parser = etree.XMLPullParser(("end",), tag=tags, recover=recover, resolve_entities=False, huge_tree=True)
    for start in range(0, len(document), _CHUNK):
        fault = _fault_of(parser.feed, document[start : start + _CHUNK].encode())
        yield from [element for _, element in parser.read_events()]
        if fault:
            raise BrokenFile(fault)
    fault = _fault_of(parser.close)
    recovered = [f"{each.message.strip()}, line {each.line}" for each in parser.feed_error_log.filter_from_fatals()]
    if fault or recovered:  # the elements that closing ends were cut short
        raise BrokenFile(fault or recovered[0])
    yield from [element for _, element in parser.read_events()]


def _fault_of(step: Callable[..., object], *arguments: bytes) -> str | None:
    try:
        step(*arguments)
    except etree.XMLSyntaxError as error:
        return error.msg
    return None


def discard(element: Any) -> None:
    """Free an element that has been read. The parser may still write to its tail, so the one before it is removed."""
    element.clear(keep_tail=True)
    previous = element.getprevious()
    if previous is not None and previous.tag == element.tag:
        element.getparent().remove(previous)


def local_name(element: Any) -> str:
    return str(element.tag).rpartition("}")[2].rpartition(":")[2]


def read_xml(source: Source, node: str | None) -> Iterator[Record]:
    """Yield a record for each outermost element named `node`, each entry of a news feed or each child of the root."""
    inside, count, wanted, listed = None, 0, node, None
    for event, element in _events(source):
        if inside is None and event == "start":
            parent = element.getparent()
            if parent is None and not node:
                wanted = _ENTRY_OF_FEED.get(element.tag)
            elif local_name(element) == wanted if wanted else parent.getparent() is None:
                inside = element
        elif event == "end" and element is inside:
            if not wanted and not count:
                listed = _listed_name(element)
            yield _record(element)
            discard(element)
            inside, count = None, count + 1
    if wanted and not count:
        raise BrokenFile(f"it has no element <{wanted}>{'' if node else '. Name those that are items with --node'}")
    if count == 1 and listed:
        logger.warning("%s is read as one item. If each <%s> is one, add --node %s", source.name, listed, listed)


def _listed_name(element: Any) -> str | None:
    """Return the name of the children that look like a list of records: they repeat, and have fields."""
    names = Counter(local_name(child) for child in element if len(child) or child.attrib)
    return next((name for name, count in names.most_common(1) if count > 1), None)


def _events(source: Source) -> Iterator[tuple[str, Any]]:
    parser = etree.XMLPullParser(
        ("start", "end"), resolve_entities="internal", huge_tree=True, remove_comments=True, remove_pis=True
    )
    pieces = source.pieces()
    first = ""
    while ">" not in first and len(first) < _CHUNK and (more := next(pieces, "")):
        first += more
    if not first.strip():
        return
    for piece in chain([_DECLARATION.sub(r"\1", first)], pieces, [None]):
        try:
            parser.close() if piece is None else parser.feed(piece.encode())
        except etree.XMLSyntaxError as error:
            if piece is not None:  # the elements that closing ends were cut short
                yield from parser.read_events()
            raise BrokenFile(f"it is not well-formed XML: {error.msg}") from None
        yield from parser.read_events()


def _record(element: Any) -> Record:
    place = f"line {element.sourceline}"
    if _has_text(element):
        return Record(place, None, f"<{local_name(element)}> holds text that is in no field")
    try:
        return Record(place, _attributes(element) | _fields(element))
    except RecursionError:
        return Record(place, None, "it is nested too deeply")


def _has_text(element: Any) -> bool:
    return any(text and not text.isspace() for text in (element.text, *(child.tail for child in element)))


def _name(element: Any) -> str:
    """Return an element's field name. Where a tag cannot be that, the exporter keeps it in an attribute."""
    tag, own = local_name(element), element.get("name")
    is_stand_in = own is not None and "_" in tag and _LETTER.findall(own) == _LETTER.findall(tag)
    return own if is_stand_in else tag


def _attributes(element: Any) -> dict[str, Any]:
    named = {f"@{etree.QName(name).localname}": value for name, value in element.items()}
    if "@name" in named and _name(element) != local_name(element):
        del named["@name"]
    return named


def _fields(element: Any) -> dict[str, Any]:
    """Return the children as fields. Those of one name make a list."""
    pairs = [(_name(child), _value(child)) for child in element]
    counts = Counter(name for name, _ in pairs)
    fields: dict[str, Any] = {}
    for name, value in pairs:
        if counts[name] > 1:
            fields.setdefault(name, []).append(value)
        else:
            fields[name] = value
    return fields


def _value(element: Any) -> Any:
    attributes = _attributes(element)
    if not len(element) or _has_text(element):
        text = (element.text or "") + "".join(etree.tostring(child, encoding="unicode") for child in element)
        return attributes | {"#text": text} if attributes else text
    if not attributes and all(child.tag == "value" for child in element):
        return list(map(_value, element))
    return attributes | _fields(element)
