"""The spider's own sites: those that the credentials in its settings, attributes and sessions were given for."""

from __future__ import annotations

import logging
from collections.abc import Callable
from functools import cached_property
from typing import TYPE_CHECKING, Any

from crawlframe import signals
from crawlframe.downloadermiddlewares.offsite import host_pattern
from crawlframe.http import Request
from crawlframe.http.urls import ascii_domain, origin_of
from crawlframe.utils.misc import arg_to_iter

if TYPE_CHECKING:
    from crawlframe.crawler import Crawler

logger = logging.getLogger(__name__)

WITHHELD = "credentials/withheld_count"  # a stat
MOST_WARNINGS = 5
START_SECONDS = 5


def site_of(url: str) -> str:
    """Return a URL's scheme, host and port. A host is the same site with or without `www.`."""
    scheme, host, port, _ = origin_of(url)
    return f"{scheme}://{ascii_domain(host).removeprefix('www.')}:{port}" if host else ""


def _before_step_up(site: str) -> str:
    """Return the http site that may have moved to this https one."""
    return f"http:{site[6:-4]}:80" if site.startswith("https:") and site.endswith(":443") else site


def stays_on_site(asked: str, url: str) -> bool:
    """Return whether a URL is on the site of the one that was asked for. A host's step up to https counts as such."""
    site = site_of(url)
    return site_of(asked) in (site, _before_step_up(site))


def was_led_away(request: Request) -> bool:
    """Return whether redirects have left the site that was asked for."""
    asked = request.meta.get("redirect_urls")
    return bool(asked and not stays_on_site(asked[0], request.url))


class OwnSites:
    """The sites of the requests that no page has led to, with those in `start_urls` and `allowed_domains`.

    They are kept only in a crawl that has credentials. A job saves them, and workers share them.
    """

    checkpoint_name = "sites"

    def __init__(self, crawler: Crawler) -> None:
        self._crawler = crawler
        self._ranks: dict[str, int] = {}  # the order in which they were named
        self._hosts: set[str] = set()
        self._first = ""
        self._warned: set[str] = set()
        self._domains: tuple[object, Callable[[str], object]] = None, lambda host: None
        self._is_kept = False
        self._waiting: Any = None  # a timer
        self.report: Callable[[dict[str, int]], None] | None = None  # tells the other processes of new sites
        if crawler.settings.getpriority("FTP_USER") or crawler.settings.getpriority("FTP_PASSWORD"):
            self.keep()  # the FTP handler is built only when it is needed

    def keep(self) -> None:
        """A component that has credentials calls this when it is built."""
        if not self._is_kept and self._crawler.job is not None:
            self._crawler.job.join(self)
            self._crawler.signals.connect(self._wait_for_start, signals.engine_started)
            self._crawler.signals.connect(self._stop_waiting, signals.spider_closed)
        self._is_kept = True

    def _wait_for_start(self) -> None:
        """A job that has had no credentials so far has saved no sites. Its queue waits for `start()` to name some."""
        if self._crawler.resuming and self._crawler.worker is None and not self._ranks:
            self._crawler.engine.pause()
            self._waiting = self._crawler.engine.clock.callLater(START_SECONDS, self._stop_waiting)

    def _stop_waiting(self) -> None:
        waiting, self._waiting = self._waiting, None
        if waiting is not None:
            if waiting.active():
                waiting.cancel()
            self._crawler.engine.unpause()

    def add(self, url: str) -> None:
        if self._is_kept and (site := site_of(url)) and site not in self._ranks:
            self.restore(news := {site: len(self._ranks)})
            if self.report is not None:
                self.report(news)

    def snapshot(self) -> dict[str, int]:
        return self._ranks

    def restore(self, snapshot: dict[str, int]) -> None:
        """Take in the sites that an earlier run or another process has met."""
        for site, rank in snapshot.items():
            self._ranks.setdefault(site, rank)
            self._hosts.add(_host_of(site))
            if not self._first or rank < self._ranks[self._first]:
                self._first = site
            self._stop_waiting()

    @cached_property
    def _listed(self) -> dict[str, str]:
        """The sites in the spider's lists, each with its host. Any process can know these by itself."""
        lists = (getattr(self._crawler.spider, name, None) for name in ("start_urls", "sitemap_urls"))
        urls = (url for each in lists if type(each) in (list, tuple) for url in each or ())
        return {site: _host_of(site) for url in urls if isinstance(url, str) and (site := site_of(url))}

    def has(self, url: str) -> bool:
        site = site_of(url)
        if self._is_named(site) or self._is_named(_before_step_up(site)):
            return True
        is_step_down = site.startswith("http:") and self._is_named(f"https://{_host_of(site)}:443")
        return not is_step_down and self._is_allowed(origin_of(url).host)

    def has_host(self, url: str) -> bool:
        """Like `has`, whatever the scheme and the port."""
        host = _host_of(site_of(url))
        return host in self._hosts or host in self._listed.values() or self._is_allowed(origin_of(url).host)

    @property
    def first_host(self) -> str:
        return _host_of(self._first or next(iter(self._listed), ""))

    def _is_named(self, site: str) -> bool:
        return site in self._ranks or site in self._listed

    def _is_allowed(self, host: str) -> bool:
        domains = list(arg_to_iter(getattr(self._crawler.spider, "allowed_domains", None) or None))
        if domains != self._domains[0]:
            self._domains = domains, host_pattern(domains).search
        return bool(self._domains[1](host))

    def may_see(self, request: Request, credentials: str) -> bool:
        """Return whether a request is to carry the crawl's credentials. If not, count it under their description."""
        if not was_led_away(request) and self.has(request.url):
            return True
        self.note_withheld(request, credentials)
        return False

    def note_withheld(self, request: Request, credentials: str) -> None:
        if not (site := site_of(request.url)):
            return
        self._crawler.stats.inc_value(WITHHELD)
        if site not in self._warned and len(self._warned) < MOST_WARNINGS and not was_led_away(request):
            self._warned.add(site)
            logger.warning(
                "%s is not sent to %s, a site that the spider does not name. If that site needs it, add its host to "
                "allowed_domains, or send it a start request. The stat %s counts such requests",
                *(credentials, site, WITHHELD),
                extra={"spider": self._crawler.spider},
            )


def _host_of(site: str) -> str:
    return site.partition("://")[2].rpartition(":")[0]
