"""An article's title, source, time and text: by selectors, or else by trafilatura, from the extra `articles`."""

from __future__ import annotations

from typing import Any, NamedTuple

from cssselect import SelectorError

from crawlframe._internal.extras import require
from crawlframe.http import TextResponse
from crawlframe.pipelines.processing.markup import text_of
from crawlframe.selector import Selector, readable
from crawlframe.selector.content import outermost
from crawlframe.selector.css import css_to_xpath


class ArticleText(NamedTuple):
    """The parts of an article, each None if it was not found. The body has a line for each paragraph."""

    title: str | None
    source: str | None
    time: str | None
    body: str | None


class ArticleExtractor:
    """Finds the parts of an article in a page.

    Each argument is a CSS selector, or an XPath if it starts with `/`, `./` or `(`. With None, trafilatura finds it.
    """

    def __init__(
        self, *, title: str | None = None, source: str | None = None, time: str | None = None, body: str | None = None
    ) -> None:
        given = {"title": title, "source": source, "time": time, "body": body}
        self._xpaths = {part: _as_xpath(part, selector) for part, selector in given.items() if selector is not None}
        if len(self._xpaths) < len(given):
            self._library = require("trafilatura", "articles")

    def extract(self, response: TextResponse) -> ArticleText:
        parts = {}
        for part, xpath in self._xpaths.items():
            matches = response.xpath(xpath)
            parts[part] = "\n".join(_lines(matches)) if part == "body" else " ".join(_lines(matches[:1]))
        # It gets text, since the response knows its encoding better than the markup does.
        if not parts.keys() >= {"title", "source", "time"}:
            found = self._library.extract_metadata(response.text, default_url=response.url, extensive=False)
            parts = {"title": found.title, "source": found.sitename, "time": found.date} | parts
        if "body" not in parts:
            text = self._library.extract(response.text, url=response.url, include_comments=False) or ""
            parts["body"] = text.removeprefix(f"{parts['title']}\n")
        return ArticleText(**{part: text or None for part, text in parts.items()})


def _as_xpath(part: str, selector: str) -> str:
    try:
        xpath = selector if selector.startswith(("/", "./", "(")) else css_to_xpath(selector)
        Selector(text="<p>").xpath(xpath)
    except (SelectorError, ValueError) as error:
        raise ValueError(f"{part}={selector!r} is neither a CSS selector nor an XPath: {error}") from None
    return xpath


def _lines(matches: list[Any]) -> list[str]:
    """Return the text as a reader sees it. Each outermost match begins a line. One that is no element is text."""
    matches = [matches[at] for at in outermost([readable(each)[0] for each in matches])]
    texts = (text_of(each.get()) if hasattr(readable(each)[0], "tag") else each.get() for each in matches)
    return [words for text in texts for line in text.splitlines() if (words := line.strip())]
