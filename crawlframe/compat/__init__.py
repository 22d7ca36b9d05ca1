"""Running code that was written for Scrapy. Only the command line imports from here."""

from __future__ import annotations

import sys
from typing import Any

from crawlframe.compat.children import pass_alias_to_children
from crawlframe.compat.finder import SCRAPY_VERSION, AliasFinder
from crawlframe.compat.loggers import merge_loggers
from crawlframe.compat.real import forget_real_scrapy
from crawlframe.settings import default_settings

__all__ = ["SCRAPY_DEFAULTS", "SCRAPY_VERSION", "install"]

# Where Scrapy's default holds under the alias. Whatever guards against a loss or a leak has ours.
SCRAPY_DEFAULTS: dict[str, Any] = {
    # The format of requests, rows, the log and the stats.
    "BOT_NAME": "scrapybot",
    "CSVFEED_TRIM_SPACES": False,
    "DOWNLOAD_KEEP_HEADER_CASE": False,
    "LOG_REPEATED_TRACEBACKS": True,
    "STATS_BREAKDOWN_LIMIT": 0,
    "USER_AGENT": f"Scrapy/{SCRAPY_VERSION} (+https://scrapy.org)",
    # The tree that its selectors were written against.
    "HTML_PARSER": "libxml2",
    # The pace.
    "RETRY_FIRST_WAIT": 0,
    "ROBOTSTXT_LONGEST_DELAY": 0,
    "START_REQUESTS_READ_AHEAD": 0,
    # Names such as `is_blocked`, `download_to` and `on_error`, which are the project's own in Scrapy.
    "BLOCKED_ENABLED": False,
    "DOWNLOAD_TO_ENABLED": False,
    "SPIDER_SHORT_FORMS": False,
}

# Projects and plugins look up and merge the entries of these tables as strings.
_TABLES = ("DOWNLOADER_MIDDLEWARES_BASE", "EXTENSIONS_BASE", "SPIDER_CONTRACTS_BASE", "SPIDER_MIDDLEWARES_BASE")


def install(*, scrapy_defaults: bool = True) -> None:
    """Make `import scrapy` give crawlframe, with Scrapy's defaults, from now on and in child processes.

    A crawlframe project that only wants Scrapy's plugins passes `scrapy_defaults=False`. The first call decides.
    """
    if any(isinstance(finder, AliasFinder) for finder in sys.meta_path):
        return
    forget_real_scrapy()
    merge_loggers()
    AliasFinder().install()
    pass_alias_to_children()
    if scrapy_defaults:
        use_scrapy_defaults()


def use_scrapy_defaults() -> None:
    """Give Scrapy's defaults to the settings that are made from now on."""
    defaults = vars(default_settings)
    defaults.update(SCRAPY_DEFAULTS)
    for name in _TABLES:
        defaults[name] = {path.replace("crawlframe.", "scrapy.", 1): at for path, at in defaults[name].items()}
