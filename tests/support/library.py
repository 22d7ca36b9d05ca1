"""Calling `run` and `stream` from a test, whose own thread is the reactor's."""

import asyncio
import threading

from twisted.internet import reactor
from twisted.internet.defer import Deferred
from twisted.python.failure import Failure

from crawlframe import Spider
from tests.support.crawling import path_of


def elsewhere(function, *args):
    """Call a function on a thread of its own."""
    outcome = Deferred()

    def call():
        try:
            reactor.callFromThread(outcome.callback, function(*args))
        except BaseException:
            reactor.callFromThread(outcome.errback, Failure())

    threading.Thread(target=call, daemon=True).start()
    return outcome.addTimeout(120, reactor)


def run(spider, settings=None):
    return elsewhere(spider.run, settings)


def in_own_loop(coroutine):
    return elsewhere(asyncio.run, coroutine)


class Pages(Spider):
    """Yields the path of each page, and follows every link."""

    name = "pages"

    def parse(self, response):
        yield {"path": path_of(response)}
        yield from response.follow_all(css="a")


def paths_of(items):
    return sorted(item["path"] for item in items)
