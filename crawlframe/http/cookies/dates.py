"""The date in a cookie's Expires, by RFC 6265 5.1.1: its parts may come in any order, and it is always in UTC."""

from __future__ import annotations

import re
from datetime import datetime, timezone
from functools import lru_cache

_MONTHS = b"jan feb mar apr may jun jul aug sep oct nov dec".split()
_TOKEN = re.compile(rb"[^\t\x20-\x2f\x3b-\x40\x5b-\x60\x7b-\x7e]+")
_PARTS = {
    "time": re.compile(rb"(\d\d?):(\d\d?):(\d\d?)(?!\d)"),
    "day": re.compile(rb"\d\d?(?!\d)"),
    "month": re.compile(b"|".join(_MONTHS)),
    "year": re.compile(rb"\d{2,4}(?!\d)"),
}


@lru_cache(maxsize=64)  # a site sets the same date again and again
def parse_cookie_date(text: bytes) -> float | None:
    found: dict[str, re.Match[bytes]] = {}
    for token in _TOKEN.findall(text.lower()):
        for name, pattern in _PARTS.items():
            if name not in found and (match := pattern.match(token)):
                found[name] = match
                break
    if len(found) < len(_PARTS):
        return None
    year, month, day = int(found["year"][0]), _MONTHS.index(found["month"][0]) + 1, int(found["day"][0])
    if year < 100:
        year += 2000 if year < 70 else 1900
    hour, minute, second = map(int, found["time"].groups())
    try:
        return datetime(year, month, day, hour, minute, second, tzinfo=timezone.utc).timestamp()
    except ValueError:
        return None
