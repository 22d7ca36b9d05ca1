"""Taking a crawl's items into its run, each under its key."""

from __future__ import annotations

import logging
from typing import TYPE_CHECKING, Any

from crawlframe import signals
from crawlframe.frontier.database import as_text
from crawlframe.history.changes import Comparison
from crawlframe.history.database import HistoryError
from crawlframe.history.items import ItemRow
from crawlframe.history.steps import UNKNOWN, request_of, step_of
from crawlframe.pipelines.storage.keys import Keys, is_empty, key_of
from crawlframe.pipelines.storage.values import as_json, plain_fields
from crawlframe.redaction import redact
from crawlframe.settings.spelling import did_you_mean

if TYPE_CHECKING:
    from crawlframe.crawler import Crawler
    from crawlframe.history.keeper import Keeper

logger = logging.getLogger(__name__)

_BATCH = 500


class ItemCollector:
    """An item with no key of its own fails the crawl, which goes on so that its pages are kept.

    In a job, an item counts once its unit of work is done.
    """

    def __init__(self, crawler: Crawler, keeper: Keeper, comparison: Comparison) -> None:
        self._crawler = crawler
        self._keeper = keeper
        self._comparison = comparison
        self._keys = Keys(crawler, "history")
        self._waiting: list[ItemRow] = []
        self._page: tuple[Any, int, str] = (None, UNKNOWN, "")  # the last request, with its step and URL
        self.count = 0  # of those that are written
        self.problem: str | None = None  # the first
        self.key_setting = {kind: list(names) for kind, names in self._keys.key_fields.items() if names}
        crawler.signals.connect(self._scraped, signals.item_scraped)
        if crawler.job is not None:
            crawler.job.note_readers.append(self._add)

    def resume(self, count: int, problem: str | None) -> None:
        self.count = count
        if problem:
            self._refuse(problem)

    def _scraped(self, item: Any, response: Any = None) -> None:
        if item is None:  # a pipeline returned nothing, and was warned about
            return
        if (request := request_of(response)) is None:
            self._page = None, UNKNOWN, ""
        elif request is not self._page[0]:
            url = as_text(redact(getattr(response, "url", request.url)))
            self._page = request, step_of(request, self._crawler)[0], url
        _, step, url = self._page
        try:
            row = self._row(item, step, url)
        except ValueError as error:
            self._refuse(f"The history cannot keep an item{_of(url)}: {error}")
            return
        if (job := self._crawler.job) is None:
            self._add(row)
        else:
            job.recorder.hold_note(row)

    def _row(self, item: Any, step: int, url: str) -> tuple[str, str, int, str, str]:
        fields, (collection, names) = plain_fields(item), self._keys.route(type(item))
        for name in names:
            if is_empty(fields.get(name)) and self.problem is None:
                hint = "" if name in fields else did_you_mean(name, list(fields))
                self._refuse(
                    f"An item{_of(url)} has no value for its key {name!r} (from --key or ITEMSTORE_KEY).{hint}"
                )
        key = key_of(fields if names else self._comparison.compared(fields), names)
        return key, "" if self._keys.mixes_classes else collection, step, url, as_json(fields, sort=False)

    def _add(self, row: tuple[str, str, int, str, str]) -> None:
        self._waiting.append(ItemRow._make(row))
        if len(self._waiting) >= _BATCH:
            try:
                self.flush()
            except HistoryError as error:
                self._keeper.give_up(error)

    def flush(self) -> None:
        """Write the waiting items, and commit."""
        rows, self._waiting, items = self._waiting, [], self._keeper.run.items
        for row in rows:
            self.count += 1
            if not items.add(row, self.count) and self.problem is None:
                self._check_repeat(row)
        self._keeper.history.database.commit()

    def _check_repeat(self, row: ItemRow) -> None:
        """The same item twice is no fault: two lists may have it."""
        first = self._keeper.run.items.get(row.key, row.collection)
        if first and self._comparison.differ(as_json(first.fields), row.fields):
            self._refuse(
                f"Two different items have the key {row.key[:200]!r}: one{_of(first.url)} and one{_of(row.url)}. "
                "Name fields that tell them apart, as in --key sku,size"
            )

    def _refuse(self, problem: str) -> None:
        if self.problem is None:
            self.problem = redact(problem)
            logger.error("%s", problem, extra={"spider": self._crawler.spider})
            self._crawler.verdict.fail(problem)


def _of(url: str) -> str:
    return f" of {url}" if url else ""
