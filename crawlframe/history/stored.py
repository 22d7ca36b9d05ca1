"""A stored run, as the replayer asks for it."""

from __future__ import annotations

import logging
from pathlib import Path
from typing import TYPE_CHECKING

from crawlframe.history.capture import Capturer
from crawlframe.history.pages import Page
from crawlframe.history.runs import History
from crawlframe.http import Request

if TYPE_CHECKING:
    from crawlframe.crawler import Crawler

logger = logging.getLogger(__name__)


class StoredRun:
    """The pages of the run of that number, or else of the last one that was crawled to its end."""

    def __init__(self, folder: Path, number: int | None, crawler: Crawler) -> None:
        self._crawler = crawler
        self._capturer = Capturer(crawler)
        self._has_warned = False
        self._history = history = History(folder)
        try:
            ended = [run for run in history.runs() if run.outcome not in ("unfinished", "interrupted")]
            self._run = ended[-1] if ended and number is None else history.run(number)
        except ValueError:
            history.close()
            raise
        logger.info("Replaying run %d of %s", self._run.number, folder, extra={"spider": crawler.spider})

    def find(self, request: Request) -> list[Page]:
        """Return the pages of a request, or of one that differs only in its credentials."""
        found = list(self._run.pages(fingerprint=self._crawler.request_fingerprinter.fingerprint(request)))
        if not found:
            asked = self._capturer.request(request)
            same = ("method", "body", "sid")
            candidates = self._run.pages(url=asked["url"])
            found = [
                page for page in candidates if all(page.stored_request.get(each) == asked.get(each) for each in same)
            ]
        if any("is_redacted" in page.traits for page in found) and not self._has_warned:
            self._has_warned = True
            message = "Some stored pages have REDACTED where they showed a credential, such as %s"
            logger.warning(message, found[0].url, extra={"spider": self._crawler.spider})
        return found

    def close(self) -> None:
        self._history.close()
