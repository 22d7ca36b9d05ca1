"""Bringing a date's text into a form that dateparser reads, and in which it has nothing to guess."""

from __future__ import annotations

import re
import unicodedata
from contextlib import suppress
from datetime import date, datetime, timedelta

ORDERS = ("DMY", "MDY", "YMD")

_LABEL = re.compile(
    r"^(?:[\u4e00-\u9fff]{0,4}(?:时间|時間|日期) ?:|(?:发布|發布|發佈|发表|發表|更新|编辑|編輯)[于於:]"
    r"|(?:last )?(?:published|posted|updated|modified|date)\b(?: on| at)? ?:?) ?",
    re.IGNORECASE,
)
_DIGITS = str.maketrans("〇零一二两兩三四五六七八九", "0012223456789")
_THAI_DIGITS = str.maketrans("๐๑๒๓๔๕๖๗๘๙", "0123456789")
_NUMERAL = re.compile(r"(?<![周週期拜])[〇零一二两兩三四五六七八九十]+(?=[年月日号號天点點时時分秒小个個周週])")
_CHINESE_CLOCK = re.compile(r"(?<![\d小])(\d{1,2})[点點时時](?:(半)|(\d{1,2})分?(?:(\d{1,2})秒)?)?整?")
_CHINESE_DATE = re.compile(r"(?<!\d)(?:(\d{4}|\d\d) ?年 ?)?(\d{1,2}) ?月 ?(\d{1,2})(?!\d) ?[日号號]?")
_WORDS = {"昨日": "昨天", "今日": "今天", "前日": "前天", "昨晚": "昨天 晚上", "今晚": "今天 晚上"}
_MIDNIGHT = re.compile(r"晚[上间間]? ?12:")
_BEIJING = re.compile(r"\(?北京(?:时间|時間)\)?")
_THREE_NUMBERS = re.compile(r"(?<![\d:.+])(\d{4}|\d{1,2})( ?[-/.] ?| )(\d{1,2})\2(\d{4}|\d{1,2})(?![\d:])T?")
_TWO_NUMBERS = re.compile(r"^(\d{1,2})[-/](\d{1,2})(?= |$)")
_COMPACT = re.compile(r"^((?:19|20)\d\d)(\d\d)(\d\d)(?:[T ]?(\d\d)(\d\d)(\d\d)?)?(?=$|[Z +-])")
_YEAR_LAST = re.compile(r"^(\w{3} \w{3} \d{1,2}) (\d\d:\d\d:\d\d [+-]\d{4}) (\d{4})$")  # as Weibo and Twitter write


class Unread(ValueError):
    """A value that cannot be read as one date. `kind` names the stat that counts it."""

    def __init__(self, reason: str = "it cannot be read as a date", kind: str = "unreadable") -> None:
        super().__init__(reason)
        self.kind = kind


def needing(now: datetime | None) -> datetime:
    if now is None:
        advice = "Name a field that has it in the option relative_to, or set ITEMPROCESS_NOW"
        raise Unread(f"it depends on when it was scraped, which is not known. {advice}", "relative")
    return now


def tidied(text: str) -> str:
    text = _LABEL.sub("", " ".join(unicodedata.normalize("NFKC", text).split()))
    text = _YEAR_LAST.sub(r"\1 \3 \2", text)
    if text.isascii():
        return text
    text = _NUMERAL.sub(_in_digits, text)
    text = _CHINESE_CLOCK.sub(lambda at: f"{at[1]}:{30 if at[2] else int(at[3] or 0):02}:{int(at[4] or 0):02}", text)
    for word, usual in _WORDS.items():
        text = text.replace(word, usual)
    if _MIDNIGHT.search(text):
        raise Unread("twelve at night may begin that day or end it", "ambiguous")
    text, in_beijing = _BEIJING.subn("", text)
    return text.strip() + " +0800" * (bool(in_beijing) and ":" in text)


def plain_thai(text: str) -> str:
    """Return a Thai date with Western digits and no name of its era."""
    text = re.sub(r"[พค]\. ?ศ\.?", " ", text.translate(_THAI_DIGITS))
    return re.sub(r"มี\.? ?ค\b\.?", "มีนาคม", text)  # dateparser drops the vowel mark that tells March from January


def _in_digits(numeral: re.Match[str]) -> str:
    tens, has_ten, ones = numeral[0].translate(_DIGITS).partition("十")
    return f"{tens or 1}{ones or 0}" if has_ten else tens


def split_date(text: str, order: str | None, now: datetime | None) -> tuple[date | None, str]:
    """Return any date that is written in numbers, and the rest of the text."""
    readings: list[tuple[str | None, str, str]]
    clock = ""
    if found := _CHINESE_DATE.search(text):
        readings = [(found[1], found[2], found[3])]
    elif found := _COMPACT.search(text):
        readings = [(found[1], found[2], found[3])]
        clock = f"{found[4]}:{found[5]}:{found[6] or '00'}" if found[4] else ""
    elif found := _THREE_NUMBERS.search(text):
        a, b, c = found[1], found[3], found[4]
        by_order = {"DMY": (c, b, a), "MDY": (c, a, b), "YMD": (a, b, c)}
        readings = [by_order[each] for each in (["YMD"] if len(a) == 4 else [order] if order else ORDERS)]
    elif found := _TWO_NUMBERS.search(text):
        day_first, month_first = (None, found[2], found[1]), (None, found[1], found[2])
        readings = [day_first, month_first] if order is None else [day_first if order == "DMY" else month_first]
    else:
        return None, text
    day = only_one({each for reading in readings if (each := _date(*reading, now))})
    if day is None:
        raise Unread(f"it is no date in the order {order}" if order else "there is no such day")
    return day, f"{text[: found.start()]} {clock}{text[found.end() :]}".strip()


def only_one(readings: set[date]) -> date | None:
    if len(readings) > 1:
        choices = " or ".join(sorted(map(str, readings)))
        raise Unread(f"it may be {choices}. Set the option order to one of {', '.join(ORDERS)}", "ambiguous")
    return next(iter(readings), None)


def _date(year: str | None, month: str, day: str, now: datetime | None) -> date | None:
    if year is None:
        return latest(int(month), int(day), needing(now))
    try:
        return datetime.strptime(f"{year}-{month}-{day}", "%Y-%m-%d" if len(year) == 4 else "%y-%m-%d").date()
    except ValueError:
        return None


def latest(month: int, day: int, now: datetime) -> date | None:
    """Return the last such day, for a date with no year. It may be tomorrow, if the site is further east."""
    limit = now.date() + timedelta(days=1)
    for year in range(limit.year, limit.year - 9, -1):
        with suppress(ValueError):
            if (found := date(year, month, day)) <= limit:
                return found
    return None
