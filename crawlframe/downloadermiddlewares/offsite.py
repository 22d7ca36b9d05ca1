"""Drops requests to hosts outside the spider's `allowed_domains`."""

from __future__ import annotations

import logging
import re
from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

from crawlframe import signals
from crawlframe._internal.capabilities import ignores_repeats
from crawlframe._internal.statkeys import keep_example
from crawlframe._internal.wording import one_line
from crawlframe.exceptions import IgnoreRequest
from crawlframe.http import Request
from crawlframe.http.urls import ascii_domain, origin_of, root_length
from crawlframe.middleware import tracer_of
from crawlframe.utils.misc import arg_to_iter

if TYPE_CHECKING:
    from crawlframe.crawler import Crawler
    from crawlframe.spiders import Spider

logger = logging.getLogger(__name__)

MOST_NAMED_FAULTS = 3


@ignores_repeats("process_request", "should_follow")
class OffsiteMiddleware:
    """A request with `dont_filter`, or with `allow_offsite` in its meta, always passes."""

    crawler: Crawler
    _faults: tuple[str, ...] = ()
    _last_allowed: tuple[object, str] = None, ""  # a pattern, and how the last URL that it let pass begins

    def __init__(self, stats: Any) -> None:
        self.stats = stats
        self.domains_seen: set[str] = set()
        self.host_regex: re.Pattern[str] | None = None
        self._compiled_for: Any = None

    @classmethod
    def from_crawler(cls, crawler: Crawler) -> OffsiteMiddleware:
        middleware = cls(crawler.stats)
        middleware.crawler = crawler
        crawler.signals.connect(middleware.spider_opened, signals.spider_opened)
        crawler.signals.connect(middleware.request_scheduled, signals.request_scheduled)
        return middleware

    def spider_opened(self, spider: Spider) -> None:
        self._compile(spider)

    def request_scheduled(self, request: Request, spider: Spider) -> None:
        self.process_request(request, spider)

    def process_request(self, request: Request, spider: Spider | None = None) -> None:
        spider = spider or self.crawler.spider
        assert spider is not None
        if request.dont_filter or request.meta.get("allow_offsite") or self.should_follow(request, spider):
            return
        host = origin_of(request.url).host
        if host and host not in self.domains_seen:
            self._meet(host, request, spider)
        self.stats.inc_value("offsite/filtered")
        if tracer := tracer_of(self):
            allowed = getattr(spider, "allowed_domains", [])
            tracer.stops(request, f"it is offsite: {host} is not in allowed_domains, {allowed}")
        raise IgnoreRequest(f"Filtered offsite request to {host!r}")

    def _meet(self, host: str, request: Request, spider: Spider) -> None:
        if not self.domains_seen:
            keep_example(self.stats, "offsite/filtered", request.url)
            if request.meta.get("is_start_request"):
                message = "The start request to %s is offsite, and is dropped. Add %r to allowed_domains"
                logger.warning(message, one_line(request.url), host.removeprefix("www."), extra={"spider": spider})
        self.domains_seen.add(host)
        self.stats.inc_value("offsite/domains")
        logger.debug("Filtered offsite request to %r: %s", host, request, extra={"spider": spider})

    def should_follow(self, request: Request, spider: Spider) -> bool:
        """Override this for another policy."""
        regex = self.host_regex
        if regex is None or getattr(spider, "allowed_domains", None) != self._compiled_for:
            regex = self._compile(spider)
        url = request.url
        if not regex.pattern or (regex is self._last_allowed[0] and url.startswith(self._last_allowed[1])):
            return True
        if regex.search(origin_of(url).host) is None:
            return False
        if length := root_length(url):
            self._last_allowed = regex, url[: length + 1]
        return True

    def _compile(self, spider: Spider) -> re.Pattern[str]:
        domains = getattr(spider, "allowed_domains", None)
        # A copy, to notice a list or set that the spider changes during the crawl.
        self._compiled_for = domains.copy() if isinstance(domains, list | set) else domains
        self.host_regex = self.get_host_regex(spider)
        return self.host_regex

    def get_host_regex(self, spider: Spider) -> re.Pattern[str]:
        """Return the pattern that the allowed hosts match. An empty one allows all."""
        given = list(arg_to_iter(getattr(spider, "allowed_domains", None) or None))
        if not given:
            return re.compile("")
        self._warn_of_faults(given)
        return host_pattern(given)

    def _warn_of_faults(self, domains: list[Any]) -> None:
        """A list that grows is compiled again and again, so the limit is on the warnings of the whole crawl."""
        for fault in domain_faults(domains):
            if fault not in self._faults and len(self._faults) <= MOST_NAMED_FAULTS:
                self._faults += (fault,)
                if fault not in getattr(getattr(self, "crawler", None), "typos", ()):
                    logger.warning("%s", fault)


def host_pattern(domains: Iterable[str | None]) -> re.Pattern[str]:
    hosts = [ascii_domain(domain) for domain in domains if domain and not domain_fault(domain)]
    return re.compile(rf"(?:^|\.)(?:{'|'.join(map(re.escape, hosts)) or '(?!)'})$")


def domain_faults(domains: Iterable[Any]) -> list[str]:
    """Name the first few bad entries, and count the rest."""
    faults = list(dict.fromkeys(filter(None, map(domain_fault, filter(None, domains)))))
    if (rest := len(faults) - MOST_NAMED_FAULTS) > 1:
        faults[MOST_NAMED_FAULTS:] = [f"{rest:,} more entries of allowed_domains are no host names, and are ignored."]
    return faults


def domain_fault(domain: Any) -> str | None:
    """Say what is wrong with an entry of `allowed_domains` that no host can match."""
    if not isinstance(domain, str):
        return f"allowed_domains takes host names as text: {one_line(repr(domain))} is ignored."
    if not re.search(r"[/,*\s]|^\.|^[^:]*:\d+$", domain):
        return None
    hosts = [re.sub(r"^(\w*:?//)?([^/]*@)?[*.]*|(:\d+)?(/.*)?$", "", part) for part in re.split(r"[,\s]+", domain)]
    meant = ", ".join(repr(host.lower()) for host in hosts if host)
    fault = f"allowed_domains takes host names, with no scheme, port or path: {one_line(domain)!r} is ignored."
    return f"{fault} Did you mean {meant}?" if meant else fault
