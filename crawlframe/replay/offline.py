"""`--offline`: the downloader middleware that answers a whole crawl's requests from an archive."""

from __future__ import annotations

import logging
from pathlib import Path
from typing import TYPE_CHECKING

from crawlframe import signals
from crawlframe._internal.tracebacks import blame
from crawlframe.exceptions import NotSupported
from crawlframe.history import HistoryError
from crawlframe.history.foreign import WarcFiles
from crawlframe.history.runs import INDEX
from crawlframe.history.stored import StoredRun
from crawlframe.http import Request, Response
from crawlframe.redaction.redactor import Redactor
from crawlframe.replay.pages import Page, page_paths
from crawlframe.replay.recorded import RecordedPages
from crawlframe.replay.replayer import Replayer, Source
from crawlframe.replay.values import ReplayError, Values

if TYPE_CHECKING:
    from crawlframe.crawler import Crawler

logger = logging.getLogger(__name__)


class OfflineMiddleware:
    """It stands where a history's responses were taken, so the other middlewares do to them what they did then.

    A request that the archive lacks fails like a download, and one whose record is damaged fails the crawl.
    """

    def __init__(self, crawler: Crawler) -> None:
        assert crawler.spider is not None
        self._crawler = crawler
        name = str(crawler.settings["REPLAY_ARCHIVE"])
        with blame(""):
            self._replayer = Replayer(_source(Path(name), crawler), name, Values(crawler.spider))
        crawler.signals.connect(self._replayer.source.close, signals.crawl_ended)

    @classmethod
    def from_crawler(cls, crawler: Crawler) -> OfflineMiddleware:
        return cls(crawler)

    def process_request(self, request: Request) -> Response | None:
        if request.url.startswith(("data:", "file:")):
            return None
        request.meta.setdefault("download_latency", 0.0)  # a callback may read it
        try:
            return self._answer(request)
        except (HistoryError, ReplayError) as error:
            if self._crawler.verdict.problem is None:
                logger.error("%s", error, extra={"spider": self._crawler.spider})
            self._crawler.verdict.fail(str(error))
            raise NotSupported("Its stored response cannot be given") from None

    def _answer(self, request: Request) -> Response:
        found = self._replayer.source.find(request)
        if not found and request.url.endswith("/robots.txt"):
            return Response(request.url, 404, request=request)
        # An error that a retry has made good is not worth waiting out again.
        pages = [page for page in found[:-1] if page.status < 400] + list(found[-1:])
        if self._crawler.job is not None and len({getattr(page, "record", id(page)) for page in pages}) > 1:
            raise HistoryError(f"{request} got several responses, whose order only one process with no JOBDIR can keep")
        return self._replayer.answer(request, pages)


def _source(place: Path, crawler: Crawler) -> Source:
    number = crawler.settings.getint("REPLAY_RUN") if crawler.settings["REPLAY_RUN"] is not None else None
    if not place.exists():
        raise HistoryError(f"There is no archive at {place}")
    if (place / INDEX).exists():
        return StoredRun(place, number, crawler)
    if number is not None:
        raise HistoryError(f"--run chooses a run of a history, and {place} is none")
    if place.is_file() or any(place.rglob("*.warc*")):
        return WarcFiles(place)
    assert crawler.spider is not None
    recorded = [page for page in map(_read, page_paths(place)) if page.data["spider"] == crawler.spider.name]
    if not recorded:
        raise HistoryError(f"{place} holds no history, no WARC file and no recording of {crawler.spider.name}")
    return RecordedPages(recorded, Values(crawler.spider), Redactor(crawler.settings), with_redirects=True)


def _read(path: Path) -> Page:
    with blame(f"Cannot replay {path}"):
        return Page.read(path)
