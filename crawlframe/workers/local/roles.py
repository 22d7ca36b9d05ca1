"""Which of a crawl's components the workers of `--workers` run, and which only the parent does."""

from __future__ import annotations

from itertools import takewhile
from typing import TYPE_CHECKING, Any

from crawlframe import signals
from crawlframe._internal.components import is_built_in, name_of
from crawlframe.pipelines import ItemPipelineManager
from crawlframe.utils.misc import load_object

if TYPE_CHECKING:
    from crawlframe.crawler import Crawler

_OF_ITEMS = (signals.item_scraped, signals.item_dropped, signals.item_error)
# The spider's receivers of these are called only in the parent.
OF_THE_WHOLE_CRAWL = (signals.spider_idle, signals.spider_closed)
# These are sent where a request is worked on.
_OF_REQUESTS = (
    *(signals.request_scheduled, signals.request_dropped, signals.request_failed, signals.request_ignored),
    *(signals.request_reached_downloader, signals.request_left_downloader, signals.headers_received),
    *(signals.bytes_received, signals.response_downloaded, signals.response_received, signals.robots_parsed),
    signals.spider_error,
)


class Roles:
    """Worked out in the parent, once its components are open.

    `left_out` has the setting and the path of each component that a worker does not build, and `pipelines` those that
    the parent runs on a worker's items.
    """

    def __init__(self, crawler: Crawler) -> None:
        self._crawler = crawler
        self.pipelines = processor = crawler.engine.scraper.itemproc
        in_workers: list[Any] = []
        if type(processor) is ItemPipelineManager and not processor.has_first_hook:
            safe = set(filter(_runs_in_workers, self._table("ITEM_PIPELINES").values()))
            in_workers += takewhile(lambda each: type(each) in safe, processor.middlewares)
            self.pipelines = ItemPipelineManager(*processor.middlewares[len(in_workers) :], crawler=crawler)
        kept = set(map(type, in_workers))
        only_here = {type(each) for each in crawler.extensions.middlewares if self._concerns_whole_crawl(each)}
        self.left_out = [
            *(("ITEM_PIPELINES", path) for path, cls in self._table("ITEM_PIPELINES").items() if cls not in kept),
            *(("EXTENSIONS", path) for path, cls in self._table("EXTENSIONS").items() if cls in only_here),
        ]
        # Sending a page along with its items is costly, so it is done only for a receiver of the user's.
        wanting = [each for signal in _OF_ITEMS for each in crawler.signals.receivers(signal, wanting="response")]
        self.sends_responses = not all(map(is_built_in, wanting))

    def _table(self, setting: str) -> dict[str, Any]:
        return {name_of(path): load_object(path) for path in self._crawler.settings.component_list(setting)}

    def _concerns_whole_crawl(self, extension: Any) -> bool:
        """Return whether an extension listens to items or to the end of the crawl, and not to requests."""

        def listens_to(some: tuple[Any, ...]) -> bool:
            receivers = (each for signal in some for each in self._crawler.signals.receivers(signal))
            return any(getattr(each, "__self__", None) is extension for each in receivers)

        if (declared := getattr(extension, "runs_in_workers", None)) is not None:
            return not declared
        return listens_to(_OF_ITEMS + OF_THE_WHOLE_CRAWL) and not listens_to(_OF_REQUESTS)


def _runs_in_workers(pipeline: Any) -> bool:
    """A subclass of a built-in pipeline may keep a file or a set of its own, so it has to say so itself."""
    declaring = next((cls for cls in getattr(pipeline, "__mro__", ()) if "runs_in_workers" in vars(cls)), None)
    is_inherited = declaring is not pipeline and is_built_in(declaring)
    return bool(getattr(pipeline, "runs_in_workers", False)) and not is_inherited
