"""Reading what went wrong, and where the items went, from a crawl's stats and feeds."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Any

from crawlframe.ending.record import Case, Output
from crawlframe.ending.tally import EXAMPLE, FAILED, LEFT_OUT, REQUESTS_OVER_RESPONSES, UNRECEIVED_ITEMS, whole
from crawlframe.ending.verdict import Facts, Stage
from crawlframe.extensions.feedexport import FeedExporter
from crawlframe.wording import one_line

if TYPE_CHECKING:
    from crawlframe.crawler import Crawler

# The stats that components keep anyway, each with its kind of case.
_FAILURES = {
    "feedexport/item_error_count": "unwritable",
    "file_error_count": "file",
    "itemstore/json/refused": "unstored",
    "itemstore/json/unstored": "unstored",
    "itemstore/mongodb/refused": "unstored",
    "itemstore/mongodb/unstored": "unstored",
    "itemstore/redis/refused": "unstored",
    "itemstore/redis/unstored": "unstored",
    "workers/requests_set_aside": "worker",
}
_DROPS = {
    "offsite/filtered": "offsite",
    "robotstxt/forbidden": "robots",
    "dupefilter/filtered": "duplicate",
    "depth/request_ignored_count": "depth",
    "urllength/request_ignored_count": "url_length",
    "localurls/request_ignored_count": "local_url",
    "item_none_count": "none",
}
# The stat that counts what was stored, with its kind of output and the settings that may name the place.
_STORES = {
    "itemstore/mongodb/stored": ("database", "ITEMSTORE_MONGO_URL"),
    "itemstore/redis/stored": ("database", "ITEMSTORE_REDIS_URL"),
    "file_count": ("files", "FILES_STORE", "IMAGES_STORE"),
}


class Counts:
    """The stats of the whole crawl. A collector of any class will do, also one that gives numbers back as text."""

    def __init__(self, crawler: Crawler, shared: dict[Any, Any] | None = None) -> None:
        self._crawler = crawler
        self.stats: dict[Any, Any] = dict(crawler.stats.get_stats() or {})
        if shared is None:
            shared = (crawler.job and crawler.job.crawl_stats) or {}
            if whole(shared.get("item_scraped_count")) < self["item_scraped_count"]:  # a new round has emptied them
                return
        self.stats |= shared

    def __getitem__(self, name: str) -> int:
        return whole(self.stats.get(name))

    @property
    def pages(self) -> int:
        return max(self["response_received_count"] - self["robotstxt/response_count"], 0)

    @property
    def items(self) -> int:
        return max(self["item_scraped_count"] - self["item_none_count"], 0)

    def example(self, counter: str) -> str | None:
        example = self.stats.get(EXAMPLE + counter)
        return one_line(str(example)) if example else None

    def failures(self) -> list[Case]:
        return self._cases(FAILED, _FAILURES)

    def left_out(self) -> list[Case]:
        return self._cases(LEFT_OUT, _DROPS)

    def _cases(self, prefix: str, counters: dict[str, str]) -> list[Case]:
        """Give the most frequent first."""
        cases = [Case(kind, None, self[counter], self.example(counter)) for counter, kind in counters.items()]
        for counter in self.stats:
            if isinstance(counter, str) and counter.startswith(prefix):
                kind, _, cause = counter.removeprefix(prefix).partition("/")
                cases.append(Case(kind, one_line(cause), self[counter], self.example(counter)))
        return sorted((case for case in cases if case.times), key=lambda case: -case.times)

    def facts(self, emptied: Sequence[str]) -> Facts:
        failed = Counter[str]()
        for case in self.failures():
            failed[case.kind] += case.times
        absent = sum(case.times for case in self.left_out() if case.kind == "status")
        failed_requests = sum(failed[kind] for kind in ("download", "status", "response", "callback", "worker"))
        requests = max(self["response_received_count"] + self[REQUESTS_OVER_RESPONSES] + failed["worker"], 0)
        items = self["item_scraped_count"] + self["item_dropped_count"] + failed["pipeline"]
        exporter = self._crawler.get_extension(FeedExporter)
        return Facts(
            Stage("request", min(failed_requests, requests), requests, absent),
            Stage("item", min(failed["pipeline"] + self[UNRECEIVED_ITEMS], items), items),
            Stage("file", failed["file"], failed["file"] + self["file_count"]),
            has_feed=bool(exporter and exporter.feeds),
            emptied=emptied,
        )

    def outputs(self) -> Iterator[Output]:
        crawler = self._crawler
        exporter = crawler.get_extension(FeedExporter)
        for report in exporter.reports if exporter else ():
            kept_at = report.kept_at and one_line(report.kept_at)
            yield Output("feed", one_line(report.uri), report.items, report.state, kept_at)
        for counter, (kind, *settings) in _STORES.items():
            if self[counter]:
                places = dict.fromkeys(str(place) for name in settings if (place := crawler.settings[name]))
                yield Output(kind, one_line(" and ".join(places) or "the pipeline's store"), self[counter])
