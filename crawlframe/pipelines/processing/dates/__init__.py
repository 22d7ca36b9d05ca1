"""The pipeline that rewrites dates in one form."""

from __future__ import annotations

import re
from datetime import date, datetime, time, tzinfo
from typing import Any
from zoneinfo import ZoneInfo

from crawlframe.pipelines.processing.base import Rule, RulePipeline
from crawlframe.pipelines.processing.dates.reader import DateReader
from crawlframe.pipelines.processing.dates.spelling import ORDERS, Unread
from crawlframe.pipelines.processing.fields import is_blank, value_at
from crawlframe.pipelines.processing.options import Options, checked_path, named_paths, names_in, paths_in

_LANGUAGES = ("en", "zh", "zh-Hant")


class _Dates(Rule):
    option_names = ("fields", "order", "timezone", "languages", "formats", "relative_to", "output")

    def read(self, options: Options) -> None:
        self.paths = named_paths(paths_in(options))
        if (order := options.get("order")) not in (None, *ORDERS):
            raise ValueError(f"order must be one of {', '.join(ORDERS)}, not {order!r}")
        self._zone = _zone(options["timezone"]) if options.get("timezone") is not None else None
        formats = options.get("formats", [])
        formats = list(map(_checked_format, formats if isinstance(formats, list | tuple) else [formats]))
        languages = names_in(options.get("languages", _LANGUAGES), "languages")
        self._reader = DateReader(order, self._zone, languages, formats)
        self._relative_to = checked_path(options["relative_to"]) if "relative_to" in options else None
        self._output = options.get("output", "iso")
        if self._output not in ("iso", "datetime") and "%" not in str(self._output):
            raise ValueError(f"output must be iso, datetime or a format such as %Y-%m-%d, not {self._output!r}")
        now = self.crawler.settings["ITEMPROCESS_NOW"]
        self._uses_clock = not now
        self._fixed_now = None if self._uses_clock or now == "unknown" else self._moment(now)
        if now and now != "unknown" and self._fixed_now is None:
            raise ValueError(f'ITEMPROCESS_NOW must be a time such as 2024-02-01T10:30+08:00 or "unknown", not {now!r}')

    def _moment(self, value: Any) -> datetime | None:
        try:
            moment = _as_datetime(self._reader.read(value, None))
        except Unread:
            return None
        return moment if moment.tzinfo else moment.astimezone()

    def _now(self, item: Any) -> datetime | None:
        if self._relative_to is not None:
            return self._moment(value_at(item, self._relative_to))
        return datetime.now().astimezone(self._zone) if self._uses_clock else self._fixed_now

    def apply(self, item: Any) -> Any:
        now = self._now(item)
        return self.change_values(item, lambda value: value if is_blank(value) else self._convert(value, now))

    def _convert(self, value: Any, now: datetime | None) -> Any:
        try:
            found = self._reader.read(value, now)
        except Unread as problem:
            self.tally.warn(problem.kind, f"{value!r:.80} is left as it is: {problem}")
            return value
        self.tally.count("read")
        if self._output == "datetime":
            return _as_datetime(found, self._zone)
        return found.isoformat() if self._output == "iso" else found.strftime(self._output)


def _as_datetime(value: date, zone: tzinfo | None = None) -> datetime:
    return value if isinstance(value, datetime) else datetime.combine(value, time(), zone)


def _zone(name: Any) -> tzinfo:
    try:
        if isinstance(name, tzinfo):
            return name
        return datetime.strptime(name, "%z").tzinfo or ZoneInfo("UTC") if re.match("[+-]", name) else ZoneInfo(name)
    except (KeyError, OSError, TypeError, ValueError):
        raise ValueError(
            f"timezone must be a name such as Asia/Shanghai, or an offset such as +08:00, not {name!r}"
        ) from None


def _checked_format(pattern: Any) -> str:
    sample = datetime(2001, 2, 3).astimezone()
    try:
        if datetime.strptime(sample.strftime(pattern), pattern).date() == sample.date():
            return str(pattern)
    except (TypeError, ValueError, re.error):
        pass
    raise ValueError(f"each of formats must have a year, month and day, as %d/%m/%Y does, not {pattern!r}")


class DatesPipeline(RulePipeline):
    """Rewrites dates in one form. A value that is ambiguous or unreadable is left as it is, and reported."""

    runs_in_workers = True
    setting = "ITEMPROCESS_DATES"
    rule_class = _Dates
