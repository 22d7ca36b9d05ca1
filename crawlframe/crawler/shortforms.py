"""Attributes of a spider that stand for a setting."""

from __future__ import annotations

import os
from typing import TYPE_CHECKING, Any

from crawlframe.settings import SETTINGS_PRIORITIES

if TYPE_CHECKING:
    from crawlframe.crawler import Crawler

# Scrapy has given these a meaning, so no spider has another.
OLD_ATTRIBUTES = {
    "download_delay": "DOWNLOAD_DELAY",
    "download_maxsize": "DOWNLOAD_MAXSIZE",
    "download_timeout": "DOWNLOAD_TIMEOUT",
    "download_warnsize": "DOWNLOAD_WARNSIZE",
    "max_concurrent_requests": "CONCURRENT_REQUESTS_PER_DOMAIN",
    "user_agent": "USER_AGENT",
}
SHORT_FORMS = {
    "concurrent_requests": "CONCURRENT_REQUESTS",
    "concurrent_requests_per_domain": "CONCURRENT_REQUESTS_PER_DOMAIN",
    "crawldir": "JOBDIR",
    "development_mode": "HTTPCACHE_ENABLED",
    "robots_txt_obey": "ROBOTSTXT_OBEY",
}


def apply_old_attributes(crawler: Crawler) -> None:
    for attribute, setting in OLD_ATTRIBUTES.items():
        if (value := _value(crawler, attribute, setting)) is not None:
            crawler.settings.set(setting, value, "spider")


def apply_short_forms(crawler: Crawler) -> None:
    settings = crawler.settings
    for attribute, setting in SHORT_FORMS.items() if settings.getbool("SPIDER_SHORT_FORMS") else ():
        if (value := _value(crawler, attribute, setting)) is None:
            continue
        if setting != "JOBDIR":
            settings.set(setting, value, "spider")
        elif not isinstance(value, str):
            raise TypeError(f"The spider's crawldir must be the path of a folder, not {value!r}")
        elif value:
            settings.set(setting, value, "spider")
            if not settings.getpriority("JOBDIR_CLEAR_ON_FINISH"):
                settings.set("JOBDIR_CLEAR_ON_FINISH", True, "spider")


def _value(crawler: Crawler, attribute: str, setting: str) -> Any:
    """Return the attribute's value, unless it is none for a setting, or `custom_settings` or more has set that."""
    value = getattr(crawler.spider or crawler.spidercls, attribute, None)
    value = os.fspath(value) if isinstance(value, os.PathLike) else value
    is_open = (crawler.settings.getpriority(setting) or 0) < SETTINGS_PRIORITIES["spider"]
    return value if is_open and isinstance(value, str | int | float) else None
