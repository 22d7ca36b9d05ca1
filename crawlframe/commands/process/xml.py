"""The records of XML, without a tree of the whole."""

from __future__ import annotations

import logging
import re
from collections import Counter
from collections.abc import Iterator
from itertools import chain
from typing import Any

from lxml import etree

from crawlframe.commands.process.source import PIECE, BrokenFile, Record, Source
from crawlframe.reading.xmltext import discard, local_name

logger = logging.getLogger("crawlframe.commands.process")

# The text is decoded already, so the parser must not see what encoding it had.
_DECLARATION = re.compile(r"\A\s*<\?xml\s[^>]*>")
_LETTER = re.compile("[A-Za-z0-9]")
# By the root: RSS 2, RSS 1 and Atom.
_ENTRY_OF_FEED = {
    "rss": "item",
    "{http://www.w3.org/1999/02/22-rdf-syntax-ns#}RDF": "item",
    "{http://www.w3.org/2005/Atom}feed": "entry",
}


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
    pieces = source.lines(PIECE)
    blank_lines = ""
    while (first := next(pieces, "")).isspace():
        blank_lines += first
    if not first:
        return
    for piece in chain([blank_lines + _DECLARATION.sub("", first)], pieces, [None]):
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
    """The exporter puts `_` for what a name cannot have, and keeps the field's own name in an attribute."""
    tag, own = local_name(element), element.get("name")
    is_stand_in = own is not None and "_" in tag and _LETTER.findall(own) == _LETTER.findall(tag)
    return own if is_stand_in else tag


def _attributes(element: Any) -> dict[str, Any]:
    named = {f"@{etree.QName(name).localname}": value for name, value in element.items()}
    if "@name" in named and _name(element) != local_name(element):
        del named["@name"]
    return named


def _fields(element: Any) -> dict[str, Any]:
    """Elements of one name make a list."""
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
