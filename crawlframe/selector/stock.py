"""What the shortcuts take parsel to be. Where it is otherwise, by its version or by a patch, it answers by itself."""

from __future__ import annotations

from typing import Any

import parsel

NAMESPACES = parsel.Selector(text="").namespaces
# A shortcut fills these in itself.
_SLOTS = {"__weakref__", "_expr", "_huge_tree", "_text", "body", "namespaces", "root", "type"}
HAS_KNOWN_SLOTS = set(parsel.Selector.__slots__) == _SLOTS


def _unpatched(method: Any) -> Any:
    """Return None for a method that was replaced before this import. Unlike a module, its globals cannot be copied."""
    return method if getattr(method, "__globals__", None) is vars(parsel.selector) else None


def query_methods() -> tuple[Any, ...]:
    """Return, as they are now, the methods of parsel that a query passes through and that the shortcut leaves out."""
    return parsel.Selector.__init__, parsel.Selector.css, parsel.Selector.xpath


QUERY_METHODS = tuple(map(_unpatched, query_methods()))
CSS_TO_XPATH = _unpatched(getattr(parsel.Selector, "_css2xpath", None))
GET = _unpatched(parsel.Selector.get)
LIST_CSS = _unpatched(parsel.SelectorList.css)
LIST_XPATH = _unpatched(parsel.SelectorList.xpath)
