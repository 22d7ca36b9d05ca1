"""Giving our loggers Scrapy's names, so that the levels, filters and handlers which a project sets on those apply."""

from __future__ import annotations

import logging

# Our modules that log what Scrapy logs under another name. An entry covers the modules below it too.
_RENAMED = {
    "components": "middleware",
    "core.client": "core.downloader.handlers.http11",
    "extensions.httpcache": "extensions.httpcache",
    "feeds": "extensions.feedexport",
    "signalmanager": "utils.signal",
    "spiders.unpacking": "spiders.sitemap",
    "utils.iterators": "utils.iterators",
}


def merge_loggers() -> None:
    """Make `crawlframe.x` another name of the logger `scrapy.x`."""
    manager = logging.Logger.manager
    get_logger = manager.getLogger
    for name, ours in list(manager.loggerDict.items()):
        if _scrapy_name(name) != name:
            del manager.loggerDict[name]
            if isinstance(ours, logging.Logger):
                _merge(ours, get_logger(_scrapy_name(name)))
    manager.getLogger = lambda name: get_logger(_scrapy_name(name))  # type: ignore[method-assign]


def _scrapy_name(name: str) -> str:
    package, _, inner = name.partition(".")
    if package != "crawlframe":
        return name
    inner = next((theirs for ours, theirs in _RENAMED.items() if f"{inner}.".startswith(f"{ours}.")), inner)
    return f"scrapy.{inner}" if inner else "scrapy"


def _merge(ours: logging.Logger, theirs: logging.Logger) -> None:
    theirs.setLevel(theirs.level or ours.level)
    theirs.propagate = theirs.propagate and ours.propagate
    theirs.filters += ours.filters
    for handler in ours.handlers:
        theirs.addHandler(handler)
    ours.__dict__ = theirs.__dict__  # modules that are imported already hold `ours`
