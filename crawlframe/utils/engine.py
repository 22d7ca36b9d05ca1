"""A snapshot of a running engine, for finding out why a crawl stalls."""

from __future__ import annotations

from collections.abc import Callable
from time import time
from typing import TYPE_CHECKING, Any

from crawlframe._internal.tracebacks import describe

if TYPE_CHECKING:
    from crawlframe.core.engine import ExecutionEngine

# Where Scrapy reports the same thing, the label is the one that it documents, since monitors look values up by it.
_READINGS: dict[str, Callable[[Any], Any]] = {
    "time()-engine.start_time": lambda engine: engine.start_time and time() - engine.start_time,
    "engine.state": lambda engine: engine.state.name,
    "engine.paused": lambda engine: engine.paused,
    "engine.spider.name": lambda engine: engine.spider and engine.spider.name,
    "engine.spider_is_idle()": lambda engine: engine.spider_is_idle(),
    "len(engine.scheduler)": lambda engine: len(engine.scheduler),
    "len(engine.downloader.active)": lambda engine: len(engine.downloader.active),
    "engine.scraper.is_idle()": lambda engine: engine.scraper.is_idle(),
    "len(engine.scraper.slot.active)": lambda engine: engine.scraper.active_responses,
    "engine.scraper.slot.active_size": lambda engine: engine.scraper.active_size,
    "engine.scraper.slot.itemproc_size": lambda engine: engine.scraper.active_items,
    "engine.scraper.slot.needs_backout()": lambda engine: engine.scraper.needs_backout(),
}


def get_engine_status(engine: ExecutionEngine) -> list[tuple[str, Any]]:
    """Return labelled values. One that a replaced component cannot give, such as a scheduler's length, is the error."""
    status = []
    for label, read in _READINGS.items():
        try:
            status.append((label, read(engine)))
        except Exception as error:
            status.append((label, describe(error)))
    return status


def format_engine_status(engine: ExecutionEngine) -> str:
    lines = [f"{label:<47} : {value}" for label, value in get_engine_status(engine)]
    return "\n".join(["Execution engine status", "", *lines, "", ""])


def print_engine_status(engine: ExecutionEngine) -> None:
    print(format_engine_status(engine))
