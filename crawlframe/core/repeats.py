"""A shortcut for links that only the dupe filter would hear of. They are most of what a crawl by rules finds.

Such a link is counted as filtered, and no request is made for it. That holds only while no code of the user's could
tell, which is when each component on the way declares `ignores_repeats`.
"""

from __future__ import annotations

from typing import TYPE_CHECKING, Any
from weakref import WeakKeyDictionary

from crawlframe import signals
from crawlframe._internal.capabilities import ignores_repeats
from crawlframe.http import Request
from crawlframe.http.urls import LONGEST_REMEMBERED_URL, root_length, safe_url

if TYPE_CHECKING:
    from crawlframe.core.engine import ExecutionEngine
    from crawlframe.signalmanager import SignalManager

# What `_longest_url_for` found at each crawl's first page.
_longest_urls: WeakKeyDictionary[ExecutionEngine, int] = WeakKeyDictionary()


class RepeatedLinks:
    """The links of one page."""

    def __init__(self, dupefilter: Any, stats: Any, longest_url: int) -> None:
        self._dupefilter = dupefilter
        self._stats = stats
        self._longest_url = longest_url
        self._open_root: str | None = None

    @classmethod
    def of_page(cls, engine: ExecutionEngine) -> RepeatedLinks | None:
        if (longest_url := _longest_urls.get(engine)) is None:
            longest_url = _longest_urls[engine] = _longest_url_for(engine)
        # Receivers come and go during a crawl, and the filter wants one request to log.
        if not longest_url or _is_overheard(engine.signals) or engine.scheduler.df.logdupes:
            return None
        return cls(engine.scheduler.df, engine.crawler.stats, longest_url)

    def went_ahead(self, request: Request) -> None:
        """Record a link that was made into a request.

        Once a request has reached the filter, the page's depth is on record, and it and this origin are allowed.
        """
        if request._fingerprint is not None and (length := root_length(request.url)):
            self._open_root = request.url[: length + 1]

    def absorbs(self, url: str) -> bool:
        """Count the link, if a plain GET of it would be filtered."""
        if self._open_root is None or not url.startswith(self._open_root):
            return False
        if len(url := safe_url(url)) > self._longest_url or not self._dupefilter.has_seen_url(url):
            return False
        self._stats.inc_value("dupefilter/filtered")
        return True


def _longest_url_for(engine: ExecutionEngine) -> int:
    """Return the length of the longest URL that the shortcut may take, or 0 if a component could tell."""
    dupefilter = getattr(engine.scheduler, "df", None)
    middlewares = engine.scraper.spidermw.middlewares
    components = [*middlewares, engine, engine.scheduler, dupefilter, getattr(dupefilter, "fingerprinter", None)]
    if not all(map(ignores_repeats.holds_for, components)) or any(map(_has_own_policy, middlewares)):
        return 0
    if engine.settings.getbool("DEPTH_STATS_VERBOSE"):
        return 0
    return min(engine.settings.getint("URLLENGTH_LIMIT") or LONGEST_REMEMBERED_URL, LONGEST_REMEMBERED_URL)


def _is_overheard(manager: SignalManager) -> bool:
    listeners = (getattr(each, "__self__", None) for each in manager.receivers(signals.request_scheduled))
    return manager.has_receivers(signals.request_dropped) or not all(map(ignores_repeats.holds_for, listeners))


def _has_own_policy(middleware: Any) -> bool:
    """Return whether this is the referer middleware, with a policy of the user's."""
    policies = [middleware.default_policy, *middleware.policies.values()] if hasattr(middleware, "policies") else []
    return not all(map(ignores_repeats.holds_for, policies))
