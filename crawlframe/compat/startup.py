"""What scripts and spiders from before Scrapy 2.13 count on while a crawl is put together."""

from __future__ import annotations

import logging
from functools import wraps
from typing import Any

from crawlframe._internal.components import load_component
from crawlframe._internal.waiting import reactor_loop
from crawlframe.interfaces import IStatsCollector
from crawlframe.settings import Settings
from crawlframe.utils.reactor import ASYNCIO_REACTOR, install_reactor, is_reactor_installed

logger = logging.getLogger("crawlframe.crawler")


def adapt_crawler(module: Any) -> None:
    apply_settings = module.Crawler._apply_settings

    @wraps(apply_settings)
    def apply_with_any_reactor(crawler: Any) -> None:
        if not crawler.settings.frozen and _names_no_reactor(crawler.settings):
            crawler._init_reactor = True
            _accept_installed_reactor(crawler.settings)
        apply_settings(crawler)

    module.Crawler._apply_settings = apply_with_any_reactor
    module.Crawler.stats = _EarlyStats()


def adapt_command_line(module: Any) -> None:
    """Its process imports the spiders, whose modules may import the reactor. So ours is installed before that."""
    make_process = module._crawler_process

    @wraps(make_process)
    def make_with_any_reactor(settings: Settings) -> Any:
        if _names_no_reactor(settings):
            _accept_installed_reactor(settings)
            if not (settings["ADDONS"] or settings.getbool("FORCE_CRAWLER_PROCESS")):  # these may yet choose another
                install_reactor(ASYNCIO_REACTOR)
        return make_process(settings)

    module._crawler_process = make_with_any_reactor


def _names_no_reactor(settings: Settings) -> bool:
    is_default = settings["TWISTED_REACTOR"] == ASYNCIO_REACTOR and not settings.getpriority("TWISTED_REACTOR")
    return is_default and not settings["ASYNCIO_EVENT_LOOP"]


def _accept_installed_reactor(settings: Settings) -> None:
    if is_reactor_installed() and reactor_loop() is None:
        logger.info("Twisted's reactor was imported before the crawl, so it is used, and asyncio is not available")
        settings.set("TWISTED_REACTOR", None, "default")


class _EarlyStats:
    """Builds the collector for a spider's `from_crawler`, or a script, that asks for it before the crawl starts."""

    def __get__(self, crawler: Any, owner: type | None = None) -> Any:
        if crawler is None:
            return self
        crawler.stats = load_component(crawler, "STATS_CLASS", IStatsCollector, build=lambda cls: cls(crawler))
        return crawler.stats
