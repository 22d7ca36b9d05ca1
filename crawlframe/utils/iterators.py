"""Going through XML and CSV feeds one record at a time."""

from __future__ import annotations

import copy
import logging
from collections.abc import Iterator, Sequence
from typing import Any

from crawlframe.http import Response
from crawlframe.readers.csv import Table
from crawlframe.readers.source import BLOCK, BrokenFile, Feed, check_is_text, feed_name, feed_text, split_lines
from crawlframe.readers.xml import discard, finished_elements, repaired, root_name
from crawlframe.selector import Selector

logger = logging.getLogger(__name__)

_NAMED_FAULTS = 10


def xmliter_lxml(obj: Feed, nodename: str, namespace: str | None = None, prefix: str = "x") -> Iterator[Selector]:
    """Yield a selector for each element of that name, as its end tag is read.

    `nodename` may have the document's own prefix. Or else `namespace` is the element's, and queries call it `prefix`.
    Broken markup raises a ValueError that names the line, after the nodes before it.
    """
    try:
        yield from _nodes(obj, nodename, namespace, prefix)
    except BrokenFile as fault:
        raise BrokenFile(f"Cannot read {feed_name(obj)} as XML: {fault}") from None


def _nodes(source: Feed, nodename: str, namespace: str | None, prefix: str) -> Iterator[Selector]:
    text = feed_text(source)
    if not root_name(text):
        raise BrokenFile(f"it has no element. It starts with {text[:60]!r}" if text.strip() else "it is empty")
    document = repaired(text)
    own_prefix, _, name = nodename.rpartition(":")
    tag = f"{{{namespace}}}{name}" if namespace else name
    found, other_namespace = False, None

    def is_wanted(element: Any) -> bool:
        return bool(element.prefix == own_prefix if own_prefix and not namespace else element.tag == tag)

    for element in finished_elements(document, [name]):
        if not is_wanted(element):
            other_namespace = element.nsmap.get(element.prefix)
            continue
        found = True
        node = copy.deepcopy(element)
        node.tail = None
        if not any(map(is_wanted, element.iterancestors(f"{{*}}{name}"))):
            discard(element)
        selector = Selector(root=node, type="xml")
        if namespace:
            selector.register_namespace(prefix, namespace)
        yield selector
    if not found:
        warn_of_no_nodes(source, nodename, root_name(document), other_namespace)


def warn_of_no_nodes(source: Feed, nodename: str, root: str, other_namespace: str | None) -> None:
    """Log that a feed has no such node. `other_namespace` is that of any element with the same local name."""
    name = nodename.rpartition(":")[2]
    if other_namespace:
        logger.warning(
            "No <%s> is in %s, but <%s> is in the namespace %s. Set namespaces = [('x', %r)] and itertag = 'x:%s'",
            *(nodename, feed_name(source), name, other_namespace, other_namespace, name),
        )
    else:
        logger.warning("No <%s> is in %s, whose root is <%s>", nodename, feed_name(source), root)


def csviter(
    obj: Feed,
    delimiter: str | None = None,
    headers: Sequence[str] | None = None,
    encoding: str | None = None,
    quotechar: str | None = None,
    *,
    trim_spaces: bool = False,
) -> Iterator[dict[str, str]]:
    """Yield each row as a dict of text. Without `headers`, the file's own header names the columns.

    Without `delimiter`, it is the comma, semicolon, tab or bar that fits. Blank rows are passed over, and so is a row
    of the wrong length, with a warning. `trim_spaces` is CSVFEED_TRIM_SPACES.
    """
    name, quotechar = feed_name(obj), quotechar or '"'
    for role, character in (("delimiter", delimiter or ","), ("quotechar", quotechar)):
        if len(character) != 1:
            raise ValueError(f"A CSV {role} is one character, not {character!r}")
    if isinstance(headers, str):
        raise TypeError(f"The headers of a CSV feed are a list of names, not the string {headers!r}")
    text, skipped = feed_text(obj, encoding), 0
    try:
        if not isinstance(obj, str):
            check_is_text((obj.body if isinstance(obj, Response) else obj)[:BLOCK], text[:BLOCK])
        table = Table(split_lines(text[at : at + BLOCK] for at in range(0, len(text), BLOCK)), name, quotechar)
        delimiter = delimiter or table.declared_delimiter or _find_delimiter(table)
        for record in table.records(delimiter, headers, trim=trim_spaces):
            if record.fields is not None:
                yield record.fields
            elif (skipped := skipped + 1) <= _NAMED_FAULTS:
                logger.warning("%s of %s is left out: %s", record.place.capitalize(), name, record.fault)
    except BrokenFile as fault:
        raise BrokenFile(f"Cannot read {name} as CSV: {fault}") from None
    if skipped > _NAMED_FAULTS:
        logger.warning("%d rows of %s were left out for their number of columns", skipped, name)


def _find_delimiter(table: Table) -> str:
    first, *others = table.likely_delimiters()
    if others:
        message = "Both %r and %r fit %s as its delimiter. The first is used: set `delimiter`"
        logger.warning(message, first, others[0], table.name)
    return first
