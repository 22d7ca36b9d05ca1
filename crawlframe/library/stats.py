"""`CrawlStats`: a typed view of the stats collector's counters."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Mapping
from dataclasses import asdict, dataclass, field, replace
from typing import TYPE_CHECKING, Any

from crawlframe._internal.statkeys import BREAKDOWN, CATALOGUE, STATUS, all_stats
from crawlframe.extensions.corestats import CoreStats
from crawlframe.http.request import DEFAULT_SID

if TYPE_CHECKING:
    from crawlframe.crawler import Crawler


@dataclass(frozen=True)
class Traffic:
    """The share of one host or one session."""

    requests_count: int
    response_bytes: int
    blocked_requests_count: int
    status_codes: dict[int, int]


@dataclass(frozen=True)
class CrawlStats:
    """The stats at one moment. In a job they count all its runs. Each retry and redirect is a request."""

    requests_count: int
    responses_count: int
    response_bytes: int  # with the headers, and before unpacking
    download_errors: int  # requests that got no response
    callback_errors: int
    retries: int
    blocked_requests_count: int
    offsite_requests_count: int
    robots_disallowed_count: int
    cache_hits: int
    cache_misses: int
    items_scraped: int
    items_dropped: int
    elapsed_seconds: float
    status_codes: dict[int, int]
    domains: dict[str, Traffic]
    sessions: dict[str, Traffic]
    raw: dict[str, Any] = field(repr=False)  # all that the collector holds, a spider's own counters too

    @classmethod
    def from_dict(cls, values: Mapping[str, Any], default_session: str = DEFAULT_SID) -> CrawlStats:
        """Read what a stats collector's `get_stats()` gives."""
        raw = dict(values)  # in one step, since the crawl may be counting on another thread
        counters = {stat.field: raw.get(stat.key, 0) for stat in CATALOGUE if stat.field}
        status_codes = {int(status): count for status, count in sorted(_below(STATUS, raw).items())}
        domains, sessions = _shares("domain", raw), _shares("session", raw)
        others = {name: share for name, share in sessions.items() if name not in (DEFAULT_SID, default_session)}
        # The default session has what no other has.
        rest = sum(domains.values(), Counter[str]()) - sum(others.values(), Counter[str]())
        sessions = {default_session: rest} | others if rest else others
        return cls(
            **counters,
            elapsed_seconds=raw.get("elapsed_time_seconds", 0.0),
            status_codes=status_codes,
            domains={name: _traffic(share) for name, share in domains.items()},
            sessions={name: _traffic(share) for name, share in sessions.items()},
            raw=raw,
        )

    @classmethod
    def from_crawler(cls, crawler: Crawler) -> CrawlStats:
        """Read the stats of a crawl, which may still be opening or running."""
        if "engine" not in vars(crawler):
            return cls.from_dict({})
        default_session = crawler.sessions.default_session_id if crawler.has_sessions else DEFAULT_SID
        stats, clock = cls.from_dict(all_stats(crawler.stats), default_session), crawler.get_extension(CoreStats)
        is_running = "start_time" in stats.raw and "finish_time" not in stats.raw
        return replace(stats, elapsed_seconds=clock.snapshot()) if clock and is_running else stats

    @property
    def requests_per_second(self) -> float:
        return self._rate(self.requests_count)

    @property
    def items_per_second(self) -> float:
        return self._rate(self.items_scraped)

    @property
    def bytes_per_second(self) -> float:
        return self._rate(self.response_bytes)

    def _rate(self, count: int) -> float:
        return count / self.elapsed_seconds if self.elapsed_seconds else 0.0

    def to_dict(self) -> dict[str, Any]:
        """Return the rates and every field but `raw`, as values that JSON can hold."""
        values = asdict(replace(self, raw={}))
        del values["raw"]
        return values | {
            rate: getattr(self, rate) for rate in ("requests_per_second", "items_per_second", "bytes_per_second")
        }


def _below(prefix: str, raw: dict[str, Any]) -> dict[str, int]:
    return {key[len(prefix) :]: count for key, count in raw.items() if isinstance(key, str) and key.startswith(prefix)}


def _shares(kind: str, raw: dict[str, Any]) -> dict[str, Counter[str]]:
    counts: defaultdict[str, Counter[str]] = defaultdict(Counter)
    for key, count in _below(f"{BREAKDOWN}{kind}/", raw).items():
        name, _, counted = key.rpartition("/")
        counts[name][counted] = count
    return counts


def _traffic(counts: Counter[str]) -> Traffic:
    status_codes = {int(status): counts[status] for status in sorted(counts) if status.isdigit()}
    return Traffic(counts["requests"], counts["bytes"], counts["blocked"], status_codes)
