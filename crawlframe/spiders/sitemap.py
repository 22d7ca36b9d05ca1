"""`SitemapSpider`: a spider that takes its pages from sitemaps."""

from __future__ import annotations

import logging
import re
from collections.abc import AsyncIterator, Callable, Iterable, Iterator, Sequence
from itertools import chain
from typing import TYPE_CHECKING, Any
from urllib.parse import urlsplit

from crawlframe import signals
from crawlframe._internal.outputs import iterate
from crawlframe.http import Request, Response, XmlResponse
from crawlframe.http.urls import join_url, may_lead_to, origin_of
from crawlframe.spiders.base import Spider, method_named
from crawlframe.spiders.compressed import decompress_file
from crawlframe.utils.gz import gzip_magic_number
from crawlframe.utils.misc import arg_to_iter
from crawlframe.utils.sitemap import Sitemap, looks_like_robots_txt, looks_like_sitemap, sitemap_urls_from_robots

if TYPE_CHECKING:
    from crawlframe.crawler import Crawler

logger = logging.getLogger(__name__)

_Pattern = str | re.Pattern[str]
_Callback = Callable[..., Any]


class SitemapSpider(Spider):
    """Reads `sitemap_urls`, which may be sitemaps, indexes of them or robots.txt files.

    A page goes to the callback of the first of `sitemap_rules` whose pattern is found in its URL. Of the sitemaps in an
    index, those are read that match one of `sitemap_follow`.
    """

    sitemap_urls: Sequence[str] = ()
    sitemap_rules: Sequence[tuple[_Pattern, str | _Callback]] = [("", "parse")]
    sitemap_follow: Sequence[_Pattern] = [""]
    sitemap_alternate_links: bool = False
    _has_unused_sitemap = False

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self._cbs = [self._compile_rule(rule) for rule in self.sitemap_rules]
        self._follow = list(map(regex, arg_to_iter(self.sitemap_follow)))

    def _set_crawler(self, crawler: Crawler) -> None:
        super()._set_crawler(crawler)
        crawler.signals.connect(self._note_failure, signals.request_failed)

    def _note_failure(self, request: Request, error: Exception) -> None:
        """Log a sitemap that failed. A bad status is usually only INFO, but a sitemap stands for many pages."""
        status = getattr(getattr(error, "response", None), "status", None)
        if status and request.callback == self._parse_sitemap:
            logger.warning("Nothing is crawled from %s: its status is %d", request.url, status, extra={"spider": self})

    def _compile_rule(self, rule: Any) -> tuple[re.Pattern[str], _Callback]:
        if not isinstance(rule, tuple | list) or len(rule) != 2:
            raise ValueError(f"sitemap_rules is a list of (pattern, callback) pairs, but it holds {rule!r}")
        pattern, callback = rule
        return re.compile(pattern), method_named(self, callback, "callback") if isinstance(callback, str) else callback

    async def start(self) -> AsyncIterator[Any]:
        """Yield the requests for `sitemap_urls`. It is defined here so that a later base class's `start` loses."""
        async for output in iterate(self.start_requests()):
            yield output

    def start_requests(self) -> Any:
        if not self.sitemap_urls:
            has = "start_urls" if self.start_urls else "no sitemap_urls"
            logger.warning("%s has %s, but a SitemapSpider starts from sitemap_urls", type(self).__name__, has)
        for url in arg_to_iter(self.sitemap_urls):
            yield Request(url, self._parse_sitemap)

    def sitemap_filter(self, entries: Iterable[dict[str, Any]]) -> Iterable[dict[str, Any]]:
        """Override this to choose or change entries, such as by `lastmod`. Those of indexes come here too."""
        return entries

    def _parse_sitemap(self, response: Response) -> Iterator[Request]:
        if _is_robots_txt(response):
            urls = list(sitemap_urls_from_robots(response.body, response.url))
            if not urls:
                logger.warning("%s names no sitemap", response.url, extra={"spider": self})
            yield from self._sitemap_requests(response, urls, lambda url: self._parse_sitemap)
            return
        body = self._get_sitemap_body(response)
        sitemap = Sitemap(body or b"", response.url)
        if sitemap.type not in ("urlset", "sitemapindex"):
            start = (body or response.body)[:60]
            cause = f"It starts with {start!r}" if start else "It is empty"
            logger.warning("Ignoring invalid sitemap: %s. %s", response, cause, extra={"spider": self})
            return
        found = iterloc(self.sitemap_filter(sitemap), self.sitemap_alternate_links)
        if (first := next(found, None)) is None:
            if sitemap.has_given_entries:
                self._note_unused(response, "sitemap_filter has kept none of its entries")
            return
        is_index = sitemap.type == "sitemapindex"
        choose = self._callback_for_sitemap if is_index else self._callback_for_page
        is_used = False
        for request in self._sitemap_requests(response, chain([first], found), choose):
            is_used = True
            yield request
        if not is_used:
            rules = "sitemap_follow" if is_index else "sitemap_rules"
            self._note_unused(response, f"none of its good URLs fits {rules}. The first is {first}")

    def _note_unused(self, response: Response, cause: str) -> None:
        """Log a sitemap that was not used. That may be meant, for hundreds, so only the first is a warning."""
        level = logging.INFO if self._has_unused_sitemap else logging.WARNING
        self._has_unused_sitemap = True
        logger.log(level, "Nothing is crawled from %s: %s", response.url, cause, extra={"spider": self})

    def _get_sitemap_body(self, response: Response) -> bytes | None:
        """Return the sitemap in a response, or None if there is none."""
        if gzip_magic_number(response):
            try:
                return decompress_file(response, self)
            except ValueError as error:
                logger.warning("%s", error, extra={"spider": self})
                return None
        is_xml = isinstance(response, XmlResponse) or urlsplit(response.url).path.endswith((".xml", ".xml.gz"))
        return response.body if is_xml or looks_like_sitemap(response.body) else None

    def _callback_for_page(self, url: str) -> _Callback | None:
        return next((callback for pattern, callback in self._cbs if pattern.search(url)), None)

    def _callback_for_sitemap(self, url: str) -> _Callback | None:
        return self._parse_sitemap if any(pattern.search(url) for pattern in self._follow) else None

    def _sitemap_requests(
        self, response: Response, locations: Iterable[str], choose_callback: Callable[[str], _Callback | None]
    ) -> Iterator[Request]:
        faults = []
        for location in locations:
            try:
                url = location if location.startswith(("https://", "http://")) else _absolute(location, response.url)
                if not may_lead_to(response.url, url):
                    raise ValueError("it is not a web address")
                callback = choose_callback(url)
                request = callback and Request(url, callback, sid=response._sid)
            except ValueError as error:
                faults.append(f"{location!r}: {error}")
                continue
            if request:
                yield request
        if faults:
            message = "URLs of %s that are left out: %d. The first is %s"
            logger.warning(message, response.url, len(faults), faults[0], extra={"spider": self})


def _is_robots_txt(response: Response) -> bool:
    """Return whether a response is a robots.txt: by its name, or after a redirect by its content."""
    has_its_name = urlsplit(response.url).path.endswith("/robots.txt")
    return has_its_name or (looks_like_robots_txt(response.body) and not looks_like_sitemap(response.body))


def _absolute(location: str, base: str) -> str:
    """Return a location as a whole URL. One that starts with the site's own host only lacks its scheme."""
    first, host = location.partition("/")[0].lower(), origin_of(base).authority
    lacks_scheme = bool(host) and first.removeprefix("www.") == host.removeprefix("www.")
    return join_url(base, f"//{location}" if lacks_scheme else location)


def regex(x: _Pattern) -> re.Pattern[str]:
    return re.compile(x)


def iterloc(it: Iterable[dict[str, Any]], alt: bool = False) -> Iterator[str]:
    """Yield the URL of each entry, and with `alt` its alternates too."""
    for entry in it:
        yield entry["loc"]
        if alt:
            yield from entry.get("alternate", ())
