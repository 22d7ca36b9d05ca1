"""Running code that was written for Scrapy. Only the command line imports from here."""

from __future__ import annotations

import sys
from typing import Any

from crawlframe.compat.finder import SCRAPY_VERSION, AliasFinder
from crawlframe.compat.loggers import merge_loggers
from crawlframe.compat.real import forget_real_scrapy
from crawlframe.settings import default_settings

__all__ = ["SCRAPY_DEFAULTS", "SCRAPY_VERSION", "install"]

# Where a working Scrapy project could depend on Scrapy's default, it keeps it.
SCRAPY_DEFAULTS: dict[str, Any] = {
    "BLOCKED_ENABLED": False,
    "BOT_NAME": "scrapybot",
    "CSVFEED_TRIM_SPACES": False,
    "DOWNLOAD_DRIP_TIMEOUT": 0,
    "DOWNLOAD_KEEP_HEADER_CASE": False,
    "DOWNLOAD_TO_ENABLED": False,
    "FEED_EXPORT_ESCAPE_FORMULAS": False,
    "FEED_EXPORT_LATE_COLUMNS": False,
    "FEED_EXPORT_STRICT_VALUES": False,
    "FEED_KEEP_ON_FAILURE": False,
    "LOCAL_URL_SCHEMES": [],
    "METAREFRESH_HEADER": False,
    "LOG_REPEATED_TRACEBACKS": True,
    "METAREFRESH_SKIP_RELOADS": False,
    "REDIRECT_DROPS_DEFAULT_SECRETS": False,
    "RETRY_AFTER_LONGEST_WAIT": 0,
    "RETRY_FIRST_WAIT": 0,
    "ROBOTSTXT_LONGEST_DELAY": 0,
    "ROBOTSTXT_STRICT": False,
    "SPIDER_SHORT_FORMS": False,
    "START_REQUESTS_READ_AHEAD": 0,
    "STATS_BREAKDOWN_LIMIT": 0,
    "STOP_ON_TYPOS": False,
    "STRICT_COMPONENTS": False,
    "USER_AGENT": f"Scrapy/{SCRAPY_VERSION} (+https://scrapy.org)",
}

# Projects and plugins look up and merge the entries of these tables as strings.
_TABLES = ("DOWNLOADER_MIDDLEWARES_BASE", "EXTENSIONS_BASE", "SPIDER_CONTRACTS_BASE", "SPIDER_MIDDLEWARES_BASE")


def install(*, scrapy_defaults: bool = True) -> None:
    """Make `import scrapy` give crawlframe, with Scrapy's defaults, from now on.

    A crawlframe project that only wants Scrapy's plugins passes `scrapy_defaults=False`. The first call decides.
    """
    if any(isinstance(finder, AliasFinder) for finder in sys.meta_path):
        return
    forget_real_scrapy()
    merge_loggers()
    AliasFinder().install()
    if scrapy_defaults:
        defaults = vars(default_settings)
        defaults.update(SCRAPY_DEFAULTS)
        for name in _TABLES:
            defaults[name] = {path.replace("crawlframe.", "scrapy.", 1): at for path, at in defaults[name].items()}
