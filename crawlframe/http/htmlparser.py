"""Which parser builds the trees of HTML pages.

`Selector(text=...)` and a response that a callback makes know of no crawler, so the choice holds for the process.
"""

from __future__ import annotations

from typing import TYPE_CHECKING
from weakref import WeakSet

from crawlframe.settings import default_settings

if TYPE_CHECKING:
    from crawlframe.crawler import Crawler

_PARSERS = ("browser", "libxml2")
_chosen: str | None = None
_crawlers: WeakSet[Crawler] = WeakSet()


def uses_browser_tree() -> bool:
    """Return whether HTML is parsed as a browser parses it. Outside a crawl, the default of `HTML_PARSER` says."""
    return (_chosen or default_settings.HTML_PARSER) == "browser"


def choose_html_parser(crawler: Crawler) -> None:
    """Put the crawler's `HTML_PARSER` in force, unless a crawl that is running has the other."""
    global _chosen
    name = crawler.settings["HTML_PARSER"]
    if name not in _PARSERS:
        raise ValueError(f"HTML_PARSER must be 'browser' or 'libxml2', not {name!r}")
    if name != _chosen and any(other.crawling for other in _crawlers):
        raise ValueError(
            f"HTML_PARSER is {name!r}, but a crawl in this process is running with {_chosen!r}. "
            "Give both the same value, or run one after the other"
        )
    _chosen = name
    _crawlers.add(crawler)


def release_html_parser(crawler: Crawler) -> None:
    """Go back to the default, if the crawler that has ended was the last one running."""
    global _chosen
    _crawlers.discard(crawler)
    if not any(other.crawling for other in _crawlers):
        _chosen = None
