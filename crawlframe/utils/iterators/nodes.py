"""The nodes of an XML feed, without a tree of the whole."""

from __future__ import annotations

import copy
import logging
from collections.abc import Iterator
from typing import Any

from crawlframe.reading.source import Source, name_of, text_of
from crawlframe.reading.xmltext import BrokenXml, discard, finished_elements, mended, root_name
from crawlframe.selector import Selector

logger = logging.getLogger(__name__)


def xmliter_lxml(obj: Source, nodename: str, namespace: str | None = None, prefix: str = "x") -> Iterator[Selector]:
    """Give a selector for each element of that name, as its end tag is read.

    `nodename` may have the document's own prefix. Or else `namespace` is the element's, and queries call it `prefix`.
    Broken markup raises a ValueError that names the line, after the nodes before it.
    """
    try:
        yield from _nodes(obj, nodename, namespace, prefix)
    except BrokenXml as fault:
        raise BrokenXml(f"Cannot read {name_of(obj)} as XML: {fault}") from None


def _nodes(source: Source, nodename: str, namespace: str | None, prefix: str) -> Iterator[Selector]:
    text = text_of(source)
    if not root_name(text):
        raise BrokenXml(f"it has no element. It starts with {text[:60]!r}" if text.strip() else "it is empty")
    document = mended(text)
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


def warn_of_no_nodes(source: Source, nodename: str, root: str, other_namespace: str | None) -> None:
    """`other_namespace` is that of an element with the same local name, if there is one."""
    name = nodename.rpartition(":")[2]
    if other_namespace:
        logger.warning(
            "No <%s> is in %s, but <%s> is in the namespace %s. Set namespaces = [('x', %r)] and itertag = 'x:%s'",
            *(nodename, name_of(source), name, other_namespace, other_namespace, name),
        )
    else:
        logger.warning("No <%s> is in %s, whose root is <%s>", nodename, name_of(source), root)
