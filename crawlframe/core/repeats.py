"""A shortcut for links that only the dupe filter would hear of. They are most of what a crawl by rules finds.

Such a link is counted as filtered, and no request is made for it. That holds only while no code of the user's could
tell: any spider middleware, scheduler, dupe filter or receiver of theirs gets every request.
"""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from crawlframe import signals
from crawlframe.core.scheduler import Scheduler
from crawlframe.http import Request
from crawlframe.http.urls import LONGEST_REMEMBERED_URL, safe_url

if TYPE_CHECKING:
    from crawlframe.core.engine import ExecutionEngine

_OFFSITE = "crawlframe.downloadermiddlewares.offsite"


class RepeatedLinks:
    """The links of one page."""

    def __init__(self, dupefilter: Any, stats: Any, longest_url: int) -> None:
        self._dupefilter = dupefilter
        self._stats = stats
        self._longest_url = longest_url
        self._is_open = False

    @classmethod
    def of_page(cls, engine: ExecutionEngine) -> RepeatedLinks | None:
        if not _has_stock_way_to_dupefilter(engine) or not engine.scheduler.df.can_go_by_url():
            return None
        limit = engine.settings.getint("URLLENGTH_LIMIT") or LONGEST_REMEMBERED_URL
        return cls(engine.scheduler.df, engine.crawler.stats, min(limit, LONGEST_REMEMBERED_URL))

    def went_ahead(self, request: Request) -> None:
        """Once a request of the page has reached the filter, its depth is on record and is known to be allowed."""
        self._is_open = self._is_open or request._fingerprint is not None

    def absorbs(self, url: str) -> bool:
        """Count the link, if a plain GET of it would be filtered."""
        if self._is_open and len(url := safe_url(url)) <= self._longest_url and self._dupefilter.has_seen_url(url):
            self._stats.inc_value("dupefilter/filtered")
            return True
        return False


def _has_stock_way_to_dupefilter(engine: ExecutionEngine) -> bool:
    scheduler, manager = engine.scheduler, engine.signals
    listeners = (getattr(each, "__self__", None) for each in manager.receivers(signals.request_scheduled))
    return (
        _home(engine) == "crawlframe.core.engine"
        and type(scheduler) is Scheduler
        and hasattr(scheduler.df, "can_go_by_url")
        and all(_home(each).startswith("crawlframe.spidermiddlewares.") for each in engine.scraper.spidermw.middlewares)
        and all(_home(each) == _OFFSITE for each in listeners)
        and not manager.has_receivers(signals.request_dropped)
        and not engine.settings.getbool("DEPTH_STATS_VERBOSE")
    )


def _home(component: object) -> str:
    return type(component).__module__
