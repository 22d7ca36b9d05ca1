"""Reading a value as a date or a time, with dateparser for the words."""

from __future__ import annotations

import re
from contextlib import suppress
from datetime import date, datetime, time, timedelta, timezone, tzinfo
from functools import lru_cache
from typing import Any

from crawlframe.pipelines.processing.dates.spelling import Unread, latest, needing, only_one, split_date, tidied

_LONGEST = 200
_ISO = re.compile(r"\d{4}-\d\d-\d\d(?P<time>[T ]\d\d:\d\d[\d:.+Z-]*)?")
_UNIX_TIME = re.compile(r"(?P<seconds>1\d{9}(?:\.\d+)?)|1\d{12}")
_HAS_CLOCK = re.compile("%[HIMSXc]")
# Each of these names several zones. CST is China's, and also Chicago's.
_SHARED_ZONE = re.compile(r"\(?\b(CST|IST|BST|AST)\b\)?")
_HALF_A_DAY = timedelta(hours=12)
_LEAP_YEAR = datetime(2000, 12, 31)

_PARSERS: dict[str, dict[str, Any]] = {
    "whole": {"PARSERS": ["absolute-time"], "STRICT_PARSING": True},
    "yearless": {"PARSERS": ["absolute-time"], "REQUIRE_PARTS": ["day", "month"]},
    "relative": {"PARSERS": ["relative-time"]},
    "ahead": {"PARSERS": ["relative-time"], "PREFER_DATES_FROM": "future"},
}


class DateReader:
    def __init__(self, order: str | None, zone: tzinfo | None, languages: tuple[str, ...], formats: list[str]) -> None:
        from dateparser.data import language_order

        if unknown := [each for each in languages if each not in language_order]:
            raise ValueError(f"{unknown[0]!r} is not a language that dateparser knows, such as en, de or zh-Hant")
        self._order, self._zone, self._languages, self._formats = order, zone, languages, formats

    def read(self, value: Any, now: datetime | None) -> date:
        """Give a datetime if the value has a time of day, or raise Unread. With no `now`, it must be a whole date."""
        try:
            if not isinstance(value, date):
                if not isinstance(value, str | int | float) or len(text := str(value).strip()) > _LONGEST:
                    raise Unread
                value = self._read_text(text, now.astimezone(self._zone) if now and self._zone else now)
            if not isinstance(value, datetime) or self._zone is None:
                return value  # type: ignore[no-any-return]
            return value.astimezone(self._zone) if value.tzinfo else value.replace(tzinfo=self._zone)
        except Unread:
            raise
        except (OverflowError, ValueError):
            raise Unread from None

    def _read_text(self, text: str, now: datetime | None) -> date:
        for pattern in self._formats:
            with suppress(ValueError):
                moment = datetime.strptime(text, pattern)
                return moment if _HAS_CLOCK.search(pattern) else moment.date()
        if iso := _ISO.fullmatch(text):
            with suppress(ValueError):  # dateparser knows more forms, but is slow
                return datetime.fromisoformat(text) if iso["time"] else date.fromisoformat(text)
        if unix := _UNIX_TIME.fullmatch(text):
            return datetime.fromtimestamp(float(text) / (1 if unix["seconds"] else 1000), timezone.utc)
        text = tidied(text)
        if not (shared := _SHARED_ZONE.search(text)):
            return self._read_words(text, now)
        found = self._read_words(_SHARED_ZONE.sub("", text).strip(), now)
        if isinstance(found, datetime) and not found.tzinfo and found.replace(tzinfo=self._zone).tzname() != shared[1]:
            raise Unread(f"several time zones are called {shared[1]}. Name one in the option timezone", "ambiguous")
        return found

    def _read_words(self, text: str, now: datetime | None) -> date:
        day, rest = split_date(text, self._order, now)
        if day is not None:
            found = self._parse("whole", f"{day} {rest}") if rest else day
            if found is None or found.timetuple()[:3] != day.timetuple()[:3]:
                raise Unread
            return found
        if not any(map(str.isalpha, text)):  # dateparser would choose an order for bare numbers
            raise Unread
        if found := self._parse_in_order("whole", text):
            return found
        if found := self._parse("relative", text):
            if found != self._parse("ahead", text):  # with no word such as "ago", it is a length of time or a month
                raise Unread
            return self._count_from(needing(now), text)
        if (found := self._parse_in_order("yearless", text)) and (day := latest(found.month, found.day, needing(now))):
            return found.replace(year=day.year)
        raise Unread

    def _parse_in_order(self, kind: str, text: str) -> date | None:
        """Among the words there may be numbers whose order matters."""
        orders = [self._order] if self._order else ["DMY", "MDY"]
        return only_one({found for order in orders if (found := self._parse(kind, text, order=order))})

    def _count_from(self, now: datetime, text: str) -> date:
        """dateparser sets itself up anew for each base time, so it gets two a day. They show if the hour matters."""
        midnight = datetime.combine(now.date(), time(microsecond=1))  # a clock time equal to the base goes unnoticed
        early, late = (self._parse("relative", text, base) for base in (midnight, midnight + _HALF_A_DAY))
        if early is None or late is None:
            raise Unread
        if isinstance(early, datetime) and not early.tzinfo and late - early == _HALF_A_DAY:
            return (now.replace(microsecond=0).astimezone(timezone.utc) + (early - midnight)).astimezone(now.tzinfo)
        return early

    def _parse(self, kind: str, text: str, base: datetime = _LEAP_YEAR, order: str = "YMD") -> date | None:
        data = _parser(kind, self._languages, order, base).get_date_data(text)
        found: datetime | None = data.date_obj
        return found if found is None or data.period == "time" else found.date()


@lru_cache(maxsize=64)
def _parser(kind: str, languages: tuple[str, ...], order: str, base: datetime) -> Any:
    from dateparser.date import DateDataParser

    settings = {**_PARSERS[kind], "RELATIVE_BASE": base, "RETURN_TIME_AS_PERIOD": True, "DATE_ORDER": order}
    return DateDataParser(languages=list(languages), settings=settings)
