"""Helpers for testing spiders and components."""

from __future__ import annotations

import asyncio
import os
from pathlib import Path
from typing import Any, TypeVar

from crawlframe._internal.waiting import get_reactor
from crawlframe.crawler import Crawler
from crawlframe.spiders import Spider
from crawlframe.utils.python import global_object_name
from crawlframe.utils.reactor import ASYNCIO_REACTOR, install_reactor
from crawlframe.utils.spider import DefaultSpider

_T = TypeVar("_T")


def get_reactor_settings() -> dict[str, Any]:
    """Return the settings that match the test runner's reactor, installing the default one if it has none."""
    install_reactor(ASYNCIO_REACTOR)
    installed = global_object_name(type(get_reactor()))
    return {} if installed == ASYNCIO_REACTOR else {"TWISTED_REACTOR": None}


def get_crawler(
    spidercls: type[Spider] | None = None, settings_dict: dict[str, Any] | None = None, prevent_warnings: bool = True
) -> Crawler:
    """Return a crawler whose stats, signals and extensions are ready, though it has not started."""
    crawler = Crawler(spidercls or DefaultSpider, {**get_reactor_settings(), **(settings_dict or {})})
    crawler._apply_settings()
    return crawler


def get_testenv() -> dict[str, str]:
    """Return the environment for a subprocess that is to import this very copy of crawlframe."""
    paths = [str(Path(__file__).parents[2]), os.environ.get("PYTHONPATH")]
    return {**os.environ, "PYTHONPATH": os.pathsep.join(filter(None, paths))}


async def get_from_asyncio_queue(value: _T) -> _T:
    """Return `value` after waiting for it on asyncio's loop, which only a hook that runs in a task can do."""
    queue: asyncio.Queue[_T] = asyncio.Queue()
    asyncio.get_running_loop().call_soon(queue.put_nowait, value)
    return await queue.get()
