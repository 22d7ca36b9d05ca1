"""What a spider asks of its pages in one replay, and what it makes of the answers."""

from __future__ import annotations

import re
import sys
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from functools import cache
from types import FrameType
from typing import Any, NamedTuple

from itemadapter import ItemAdapter, is_item
from w3lib.html import remove_tags

from crawlframe.history.repair.content import Scope
from crawlframe.history.repair.source import Query, Source
from crawlframe.http import Request, Response
from crawlframe.linkextractors import LinkExtractor
from crawlframe.selector import Selector, SelectorList

LINKS = "the links to follow"  # stands among the fields
_PROSE = 100  # characters from which a value counts by its words alone
_OUR_META = ("rule", "link_text", "depth", "download_latency", "download_slot", "download_timeout")

Outputs = Counter[tuple[str, str]]  # how often a page gave each value of each field
Answer = Callable[["Call"], list[Any]]


class Call(NamedTuple):
    """One use of a query: the `number`th on a page, put to `context`, which is the page or a part of it."""

    page: str
    number: int
    url: str
    context: Selector
    results: SelectorList
    variables: dict[str, Any]
    extractor: LinkExtractor | None  # the one that asked, if any did


class Trace:
    """The queries and the outputs of a replay, by page.

    With `swap`, that query is answered by the function, and no calls are kept: the replay is an experiment.
    """

    def __init__(self, source: Source, swap: tuple[Query, Answer] | None = None) -> None:
        self.source = source
        self.calls: dict[Query, list[Call]] = defaultdict(list)  # in the order of their first use
        self.outputs: dict[str, Outputs] = {}
        self.errors: dict[str, str] = {}
        self.callers: set[str] = set()  # the files that made queries
        self._scope = cache(Scope)
        self._swap = swap
        self._page: tuple[str, str] | None = None
        self._counts: Counter[Query] = Counter()

    def scope_of(self, call: Call) -> Scope:
        """Return the page or the row that a call was put to. It remembers what it has been asked."""
        return self._scope(call.context.root, call.url)

    def begin(self, page: str, response: Response) -> None:
        """Say that the queries and outputs from now on are those of this page."""
        self._page = page, response.url
        self._counts.clear()
        self.outputs[page] = Counter()

    def add(self, page: str, output: Any) -> None:
        """Enter an item or a request, as it is now."""
        fields: Mapping[str, Any] = {}
        if isinstance(output, Request):
            self.outputs[page][LINKS, output.url] = 1
            fields = {name: value for name, value in output.meta.items() if name not in _OUR_META} | output.cb_kwargs
        elif is_item(output):
            fields = ItemAdapter(output)
        self.outputs[page].update(pair for name, value in fields.items() for pair in _leaves(str(name), value))

    @contextmanager
    def watching(self) -> Iterator[None]:
        """Hear of every query that is put to a selector meanwhile."""
        # Both `css` and `xpath` begin with `_select`. A patch of those two would switch off the fast ways to query.
        select = Selector._select

        def ask(context: Selector, query: str, is_css: bool, variables: dict[str, Any]) -> SelectorList | None:
            if self._page is None or context.type != "html":
                return select(context, query, is_css, variables)
            page, self._page = self._page, None  # the query comes here again on its way to an answer
            try:
                results = context.css(query) if is_css else context.xpath(query, **variables)
                return self._enter(query, is_css, Call(page[0], 0, page[1], context, results, variables, None))
            finally:
                self._page = page

        Selector._select = ask  # type: ignore[assignment,method-assign]
        try:
            yield
        finally:
            Selector._select = select  # type: ignore[method-assign]

    def _enter(self, text: str, is_css: bool, call: Call) -> SelectorList:
        callers, extractor = [], None
        frame: FrameType | None = sys._getframe()
        while frame is not None:
            if frame.f_code.co_filename in self.source.files:
                callers.append((frame.f_code, frame.f_lasti))
                self.callers.add(frame.f_code.co_filename)
            elif frame.f_code is LinkExtractor.extract_links.__code__:
                extractor = frame.f_locals["self"]
                break
            frame = frame.f_back
        query = self.source.locate(text, is_css, tuple(callers))
        call = call._replace(number=self._counts[query], extractor=extractor)
        self._counts[query] += 1
        if self._swap is None:
            if hasattr(call.context.root, "tag"):  # this copies the page for lxml, which an experiment is spared
                self.calls[query].append(call._replace(results=SelectorList(call.results)))
        elif query == self._swap[0]:
            return SelectorList(self._swap[1](call))
        return call.results


def _leaves(name: str, value: Any) -> Iterator[tuple[str, str]]:
    """Return the values in a field, as text in which what any redesign changes is left out.

    That is the tags of a value that is markup, the extent of white space in a value that the spider has not tidied,
    and the signs in a long text, such as the `¶` after each heading.
    """
    if is_item(value):
        for key, each in ItemAdapter(value).items():
            yield from _leaves(f"{name}.{key}", each)
    elif isinstance(value, list | tuple | set):
        for each in value:
            yield from _leaves(name, each)
    elif value is not None and (text := str(value)).strip():
        if text.startswith("<") and text.endswith(">"):
            text = f"{remove_tags(text)} " if remove_tags(text).strip() else text
        tidy = " ".join(text.split())
        words = " ".join(re.findall(r"\w+", tidy)) if len(tidy) > _PROSE and " " in tidy else tidy
        yield name, words if text == tidy else f"{words} "
