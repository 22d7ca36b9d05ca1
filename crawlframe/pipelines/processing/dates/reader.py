"""Reading a value as a date or a time, with dateparser for the words."""

from __future__ import annotations

import re
from contextlib import suppress
from datetime import date, datetime, time, timedelta, timezone, tzinfo
from functools import lru_cache
from typing import Any
from zoneinfo import ZoneInfo

from crawlframe._internal.extras import require
from crawlframe.pipelines.processing.dates.spelling import (
    Unread,
    latest,
    needing,
    only_one,
    plain_thai,
    split_date,
    tidied,
)

_LONGEST = 200
_ISO = re.compile(r"\d{4}-\d\d-\d\d(?P<time>[T ]\d\d:\d\d[\d:.+Z-]*)?")
_UNIX_TIME = re.compile(r"(?P<seconds>1\d{9}(?:\.\d+)?)|1\d{12}")
_HAS_CLOCK = re.compile("%[HIMSXc]")
# Each of these names several zones. CST is China's, and also Chicago's.
_SHARED_ZONE = re.compile(r"\(?\b(CST|IST|BST|AST|SST)\b\)?")
# These name a place's clock, which changes with the season. dateparser gives those that it knows their winter offset.
_PLACES = {"E": "America/New_York", "C": "America/Chicago", "M": "America/Denver", "P": "America/Los_Angeles"}
_SEASONAL_ZONE = re.compile(
    r"\(?(?<![A-Z])(?=(\w))"
    r"(?:[ECMP]\.?T\b\.?|(?<=[ap]m )[ep]t\b|(?:Eastern|Central|Mountain|Pacific)(?: [Tt]ime|$))\)?"
)
_BUDDHIST_YEAR = re.compile(r"(?<![\d:])(?<!:\d\d[.,])2[45]\d\d(?![\d:])")
_BUDDHIST_ERA = 543  # years ahead of the common era
_HALF_A_DAY = timedelta(hours=12)
_LEAP_YEAR = datetime(2000, 12, 31)

_PARSERS: dict[str, dict[str, Any]] = {
    "whole": {"PARSERS": ["absolute-time"], "STRICT_PARSING": True},
    "yearless": {"PARSERS": ["absolute-time"], "REQUIRE_PARTS": ["day", "month"]},
    "relative": {"PARSERS": ["relative-time"]},
    "ahead": {"PARSERS": ["relative-time"], "PREFER_DATES_FROM": "future"},
}


class DateReader:
    """Reads values as dates, with a rule's order, time zone, languages and formats."""

    def __init__(self, order: str | None, zone: tzinfo | None, languages: tuple[str, ...], formats: list[str]) -> None:
        language_order = require("dateparser.data", "dates").language_order
        if unknown := [each for each in languages if each not in language_order]:
            raise ValueError(f"{unknown[0]!r} is not a language that dateparser knows, such as en, de or zh-Hant")
        self._order, self._zone, self._languages, self._formats = order, zone, languages, formats

    def read(self, value: Any, now: datetime | None) -> date:
        """Return a datetime if the value has a time of day, or raise Unread. With no `now`, it must be a whole date."""
        try:
            if not isinstance(value, date):
                if not isinstance(value, str | int | float) or len(text := str(value).strip()) > _LONGEST:
                    raise Unread
                if "th" in self._languages:
                    text = _BUDDHIST_YEAR.sub(lambda year: str(int(year[0]) - _BUDDHIST_ERA), plain_thai(text))
                value = self._read_text(text, now.astimezone(self._zone) if now and self._zone else now)
                self._check_calendar(value.year)
            if not isinstance(value, datetime) or self._zone is None:
                return value  # type: ignore[no-any-return]
            return value.astimezone(self._zone) if value.tzinfo else value.replace(tzinfo=self._zone)
        except Unread:
            raise
        except (OverflowError, ValueError):
            raise Unread from None

    def _check_calendar(self, year: int) -> None:
        if 2400 <= year < 2600:
            raise Unread("its year may be of the Buddhist era. If so, add th to the option languages", "ambiguous")
        if 1300 <= year < 1500 and not {"ar", "fa"}.isdisjoint(self._languages):
            raise Unread("its year may be of the Hijri era", "ambiguous")

    def _with_its_century(self, found: date, text: str) -> date:
        """Return a whole date, unless its year has two digits and may be Buddhist: 67 is then 2024."""
        is_short = str(found.year) not in text and re.search(rf"(?<![\d:]){found:%y}(?![\d:])", text)
        if is_short and "th" in self._languages and not re.search("[A-Za-z]{3}", text):
            raise Unread("a year of two digits may be of the Buddhist era or of the common one", "ambiguous")
        return found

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
        if seasonal := _SEASONAL_ZONE.search(text):
            place, rest = ZoneInfo(_PLACES[seasonal[1].upper()]), text.replace(seasonal[0], "").strip()
            return _at_place(self._read_words(rest, now and now.astimezone(place)), place)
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
            return self._with_its_century(found, text)
        if not any(map(str.isalpha, text)):  # dateparser would choose an order for bare numbers
            raise Unread
        if found := self._parse_in_order("whole", text):
            return self._with_its_century(found, text)
        if found := self._parse("relative", text):
            if found != self._parse("ahead", text):  # with no word such as "ago", it is a length of time or a month
                raise Unread
            return self._count_from(needing(now), text)
        if (found := self._parse_in_order("yearless", text)) and (day := latest(found.month, found.day, needing(now))):
            return found.replace(year=day.year)
        raise Unread

    def _parse_in_order(self, kind: str, text: str) -> date | None:
        """Return dateparser's reading of words, among which may be numbers whose order matters."""
        orders = [self._order] if self._order else ["DMY", "MDY"]
        return only_one({found for order in orders if (found := self._parse(kind, text, order=order))})

    def _count_from(self, now: datetime, text: str) -> date:
        """Return a relative date. dateparser sets itself up for each base time, so it gets only two a day."""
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


def _at_place(found: date, place: tzinfo) -> date:
    if not isinstance(found, datetime) or found.tzinfo:
        return found
    first, second = (found.replace(tzinfo=place, fold=fold) for fold in (0, 1))
    if first.utcoffset() != second.utcoffset():
        raise Unread("the clocks were changed in that hour", "ambiguous")
    return first


@lru_cache(maxsize=64)
def _parser(kind: str, languages: tuple[str, ...], order: str, base: datetime) -> Any:
    from dateparser.date import DateDataParser

    settings = {**_PARSERS[kind], "RELATIVE_BASE": base, "RETURN_TIME_AS_PERIOD": True, "DATE_ORDER": order}
    return DateDataParser(languages=list(languages), settings=settings)
