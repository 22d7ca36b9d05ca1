"""Logs the stats, their changes and the time as JSON, at intervals."""

from __future__ import annotations

import json
import logging
from collections.abc import Sequence
from datetime import datetime, timezone
from typing import TYPE_CHECKING, Any

from crawlframe import signals
from crawlframe._internal.statkeys import all_stats
from crawlframe.exceptions import NotConfigured
from crawlframe.extensions.periodic import repeat_while_open
from crawlframe.settings import BaseSettings
from crawlframe.utils.misc import arg_to_iter
from crawlframe.utils.serialize import ScrapyJSONEncoder

if TYPE_CHECKING:
    from crawlframe.crawler import Crawler
    from crawlframe.spiders import Spider

logger = logging.getLogger(__name__)

Selection = dict[str, list[str]]


class PeriodicLog:
    """Logs at the start, every LOGSTATS_INTERVAL, and at the end. It runs only if EXTENSIONS names it."""

    def __init__(self, crawler: Crawler) -> None:
        settings = crawler.settings
        self.interval = settings.getfloat("LOGSTATS_INTERVAL")
        self._values = _selection(settings, "PERIODIC_LOG_STATS")
        self._deltas = _selection(settings, "PERIODIC_LOG_DELTA")
        self._shows_time = settings.getbool("PERIODIC_LOG_TIMING_ENABLED")
        if not self.interval:
            raise NotConfigured
        if self._values is None and self._deltas is None and not self._shows_time:
            raise NotConfigured("set PERIODIC_LOG_STATS, PERIODIC_LOG_DELTA or PERIODIC_LOG_TIMING_ENABLED")
        self.crawler = crawler
        self.stats = crawler.stats
        self._before: dict[str, float] = {}
        self._opened = self._logged = datetime.now(timezone.utc)
        crawler.signals.connect(self.spider_opened, signals.spider_opened)
        repeat_while_open(crawler, self.interval, self.log, now=True)
        crawler.signals.connect(self.spider_closed, signals.spider_closed)

    @classmethod
    def from_crawler(cls, crawler: Crawler) -> PeriodicLog:
        return cls(crawler)

    def spider_opened(self, spider: Spider) -> None:
        self._opened = self._logged = datetime.now(timezone.utc)

    def spider_closed(self, spider: Spider, reason: str) -> None:
        self.log()

    def log(self) -> None:
        report = self.log_delta() | self.log_crawler_stats() | self.log_timing()
        logger.info("%s", json.dumps(report, cls=_Encoder, indent=4), extra={"spider": self.crawler.spider})

    # Each of these gives its section of the report, or an empty dict if that is switched off.

    def log_delta(self) -> dict[str, Any]:
        if self._deltas is None:
            return {}
        now = {key: value for key, value in self._selected(self._deltas).items() if isinstance(value, int | float)}
        before, self._before = self._before, now
        return {"delta": {key: value - before.get(key, 0) for key, value in now.items()}}

    def log_crawler_stats(self) -> dict[str, Any]:
        return {} if self._values is None else {"stats": self._selected(self._values)}

    def log_timing(self) -> dict[str, Any]:
        if not self._shows_time:
            return {}
        now = datetime.now(timezone.utc)
        before, self._logged = self._logged, now
        started = self.stats.get_value("start_time", self._opened)
        times = {
            "elapsed": now.timestamp() - started.timestamp(),
            "log_interval": self.interval,
            "log_interval_real": (now - before).total_seconds(),
            "start_time": started,
            "utcnow": now,
        }
        return {"time": times}

    def param_allowed(self, stat_name: str, include: Sequence[str], exclude: Sequence[str]) -> bool:
        """Return whether a stat is shown: its name has a part in `include`, if there are any, and none in `exclude`."""
        return any(part in stat_name for part in include or [""]) and not any(part in stat_name for part in exclude)

    def _selected(self, selection: Selection) -> dict[str, Any]:
        include, exclude = selection.get("include", ()), selection.get("exclude", ())
        stats = {str(key): value for key, value in all_stats(self.stats).items()}
        return {key: stats[key] for key in sorted(stats) if self.param_allowed(key, include, exclude)}


def _selection(settings: BaseSettings, name: str) -> Selection | None:
    """Read a setting that is a switch, or a dict of the name parts to `include` and `exclude`. None means off."""
    value = settings[name]
    if not (isinstance(value, dict | BaseSettings) or str(value).lstrip().startswith("{")):
        return {} if settings.getbool(name) else None
    given = settings.getdict(name)
    if unknown := given.keys() - {"include", "exclude", "enabled"}:
        raise ValueError(f"{name} takes the keys 'include' and 'exclude', not {unknown.pop()!r}")
    return {key: list(arg_to_iter(given.get(key))) for key in ("include", "exclude")} if given else None


class _Encoder(ScrapyJSONEncoder):
    """An encoder for any value, since a stat can hold anything and must not end the reports."""

    def default(self, o: Any) -> Any:
        try:
            return super().default(o)
        except TypeError:
            return repr(o)
