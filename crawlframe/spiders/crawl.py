"""`CrawlSpider`: a spider that follows links by rules."""

from __future__ import annotations

import copy
from collections.abc import AsyncIterator, Callable, Iterator, Sequence
from inspect import isawaitable
from typing import TYPE_CHECKING, Any, TypeVar

from twisted.python.failure import Failure

from crawlframe._internal.outputs import is_asynchronous, iterate
from crawlframe._internal.waiting import wait_for
from crawlframe.http import HtmlResponse, Request, Response
from crawlframe.http.request import checked_sid
from crawlframe.link import Link
from crawlframe.linkextractors import LinkExtractor
from crawlframe.spiders.base import Spider, method_named
from crawlframe.utils.misc import arg_to_iter

if TYPE_CHECKING:
    from crawlframe.core.repeats import RepeatedLinks
    from crawlframe.crawler import Crawler

_C = TypeVar("_C", bound="CrawlSpider")
_Method = Callable[..., Any] | str | None


class Rule:
    """Which links to take, and what to do with their pages. A string names a method of the spider.

    A link is fetched in the session `sid`, or else in that of the page that it is on.
    """

    sid: str | None = None

    def __init__(
        self,
        link_extractor: Any = None,
        callback: _Method = None,
        cb_kwargs: dict[str, Any] | None = None,
        follow: bool | None = None,
        process_links: _Method = None,
        process_request: _Method = None,
        errback: _Method = None,
        sid: str | None = None,
    ) -> None:
        self.link_extractor = link_extractor or LinkExtractor()
        self.callback: Any = callback
        self.cb_kwargs = cb_kwargs or {}
        self.follow = not callback if follow is None else follow
        self.process_links: Any = process_links or _keep
        self.process_request: Any = process_request or _keep
        self.errback: Any = errback
        self.sid = checked_sid(sid)

    def _compile(self, spider: Spider) -> None:
        for role in ("callback", "errback", "process_links", "process_request"):
            name = getattr(self, role)
            if isinstance(name, str):
                setattr(self, role, method_named(spider, name, role))


def _keep(value: Any, response: Response | None = None) -> Any:
    return value


class CrawlSpider(Spider):
    """A spider that follows the links which its `rules` select, and calls their callbacks."""

    rules: Sequence[Rule] = ()
    _follow_links = True

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self._compile_rules()

    @classmethod
    def from_crawler(cls: type[_C], crawler: Crawler, *args: Any, **kwargs: Any) -> _C:
        spider = super().from_crawler(crawler, *args, **kwargs)
        spider._follow_links = crawler.settings.getbool("CRAWLSPIDER_FOLLOW_LINKS")
        return spider

    def _compile_rules(self) -> None:
        if isinstance(self.rules, Rule):
            raise ValueError("rules is one Rule, not a list. Put it in [ ], or a comma after it")
        self._rules = [copy.copy(rule) for rule in self.rules]
        for rule in self._rules:
            rule._compile(self)

    def parse_start_url(self, response: Response, **kwargs: Any) -> Any:
        """Override this to scrape the start pages too."""
        return ()

    def process_results(self, response: Response, results: Any) -> Any:
        """Override this to filter what the callbacks of all rules give."""
        return results

    def _parse(self, response: Response, **kwargs: Any) -> Any:
        if self._answers_engine(response, None):
            return self._apply_rules(response, self.parse_start_url, kwargs, follow=True, is_unseen=True)
        return self._parse_response(response, self.parse_start_url, kwargs, follow=True)

    def _callback(self, response: Response, **cb_kwargs: Any) -> Any:
        rule = self._rules[response.meta["rule"]]
        cb_kwargs = rule.cb_kwargs | cb_kwargs
        if self._answers_engine(response, self._callback):
            return self._apply_rules(response, rule.callback, cb_kwargs, rule.follow, is_unseen=True)
        return self._parse_response(response, rule.callback, cb_kwargs, rule.follow)

    def _answers_engine(self, response: Response, callback: Any) -> bool:
        """Return whether the request names the running callback, with no code of the user's on the way back."""
        if response.request is None or response.request.callback != callback:
            return False
        return all(getattr(getattr(self, name), "__func__", None) is method for name, method in _ON_THE_WAY.items())

    def _errback(self, failure: Failure) -> Any:
        rule = self._rules[failure.request.meta["rule"]]  # type: ignore[attr-defined]
        return rule.errback(failure) if rule.errback else failure

    def _parse_response(self, response: Response, callback: Any, cb_kwargs: dict[str, Any], follow: bool = True) -> Any:
        overridden = type(self).parse_with_rules is not CrawlSpider.parse_with_rules
        return (self.parse_with_rules if overridden else self._apply_rules)(response, callback, cb_kwargs, follow)

    async def parse_with_rules(
        self, response: Response, callback: Any, cb_kwargs: dict[str, Any], follow: bool = True
    ) -> AsyncIterator[Any]:
        """Yield what `callback` gives for the response and then, with `follow`, the requests of the rules."""
        async for output in iterate(self._apply_rules(response, callback, cb_kwargs, follow)):
            yield output

    def _apply_rules(
        self, response: Response, callback: Any, cb_kwargs: dict[str, Any], follow: bool, is_unseen: bool = False
    ) -> Any:
        """Return what `parse_with_rules` yields, async only if the callback is. `is_unseen`: by user code."""
        results = callback(response, **cb_kwargs) if callback else None
        outputs = self._outputs_when_ready if is_asynchronous(results) else self._outputs
        return outputs(response, results, follow, is_unseen)

    def _outputs(self, response: Response, results: Any, follow: bool, is_unseen: bool) -> Iterator[Any]:
        yield from arg_to_iter(self.process_results(response, results or ()))
        if follow and self._follow_links:
            if is_unseen and (repeats := self._repeated_links()):
                yield from self._requests_of_rules(response, repeats)
            else:
                yield from self._requests_to_follow(response)

    async def _outputs_when_ready(
        self, response: Response, results: Any, follow: bool, is_unseen: bool
    ) -> AsyncIterator[Any]:
        ready = await wait_for(results) if isawaitable(results) else results
        if hasattr(ready, "__aiter__"):
            if type(self).process_results is CrawlSpider.process_results:
                async for output in ready:
                    yield output
                ready = ()
            else:
                ready = [output async for output in ready]
        for output in self._outputs(response, ready, follow, is_unseen):
            yield output

    def _repeated_links(self) -> RepeatedLinks | None:
        engine: Any = getattr(vars(self).get("crawler"), "__dict__", {}).get("engine")  # a user's test may have none
        return None if engine is None else engine.scraper.repeated_links()

    def _requests_to_follow(self, response: Response) -> Iterator[Request | None]:
        return self._requests_of_rules(response, None)

    def _requests_of_rules(self, response: Response, repeats: RepeatedLinks | None) -> Iterator[Request | None]:
        if not isinstance(response, HtmlResponse):
            return
        taken: set[Link] = set()
        for index, rule in enumerate(self._rules):
            links, sid = rule.link_extractor.extract_links(response), rule.sid or response._sid
            if taken:
                links = [link for link in links if link not in taken]
            is_last = index == len(self._rules) - 1
            shortcut = repeats if sid is None and rule.process_request is _keep else None
            for link in rule.process_links(links):
                if not is_last:
                    taken.add(link)
                if shortcut is not None and shortcut.absorbs(link.url):
                    continue
                request = self._build_request(index, link)
                if sid is not None and request is not None and request.sid is None:
                    request.sid = sid
                yield request if rule.process_request is _keep else rule.process_request(request, response)
                if shortcut is not None:
                    shortcut.went_ahead(request)

    def _build_request(self, rule_index: int, link: Link) -> Request:
        meta = {"rule": rule_index, "link_text": link.text}
        return Request(link.url, self._callback, meta=meta, errback=self._errback)


# A spider that overrides or patches one of these sees, or shapes, the requests of its rules.
_ON_THE_WAY = {
    name: vars(CrawlSpider)[name]
    for name in ("_parse", "_callback", "_parse_response", "parse_with_rules", "_requests_to_follow", "_build_request")
}
