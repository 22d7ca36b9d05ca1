"""utils.asyncio and utils.defer: timers, and going between Deferreds and coroutines."""

import asyncio

import pytest
from twisted.internet.defer import Deferred
from twisted.python.failure import Failure

from crawlframe import signals
from crawlframe.utils.asyncio import AsyncioLoopingCall, create_looping_call, sleep
from crawlframe.utils.defer import defer_result
from crawlframe.utils.test import get_from_asyncio_queue
from tests.support.crawling import Yielder, crawl


@pytest.mark.parametrize("make", [AsyncioLoopingCall, create_looping_call])
@pytest.mark.parametrize("now", [True, False])
async def test_a_looping_call_repeats_with_its_arguments_until_it_is_stopped(make, now):
    calls, third = [], Deferred()

    def note(word, mark):
        calls.append(word + mark)
        if len(calls) == 3:
            loop.stop()
            third.callback(None)

    loop = make(note, "tea", mark="!")
    loop.start(0.001, now=now)
    assert (len(calls), loop.running) == (now, True)
    await third
    await sleep(0.01)
    assert (calls, loop.running) == (["tea!"] * 3, False)


async def test_a_created_looping_call_can_await_asyncio():
    done = Deferred()

    async def beat():
        loop.stop()
        done.callback(await asyncio.sleep(0.001, "slept"))

    loop = create_looping_call(beat)
    loop.start(60)
    assert await done == "slept"


def test_an_asyncio_looping_call_stops_at_an_error_and_logs_it(caplog):
    loop = AsyncioLoopingCall(lambda: 1 / 0)
    loop.start(60)
    assert (loop.running, caplog.records[-1].exc_info[0]) == (False, ZeroDivisionError)


def test_an_asyncio_looping_call_refuses_what_it_cannot_do():
    with pytest.raises(TypeError, match="Use create_looping_call"):
        AsyncioLoopingCall(asyncio.sleep, 0).start(60)
    loop = AsyncioLoopingCall(list)
    with pytest.raises(ValueError, match="above 0, not 0"):
        loop.start(0)
    loop.start(60)
    with pytest.raises(RuntimeError, match="running already"):
        loop.start(60)
    loop.stop()


async def test_a_deferred_result_comes_on_a_later_turn():
    value, failure = defer_result("tea"), defer_result(Failure(KeyError("gone")))
    assert (value.called, defer_result(value)) == (False, value)
    assert await value == "tea"
    with pytest.raises(KeyError, match="gone"):
        await failure


async def test_a_receiver_can_wait_on_an_asyncio_queue():
    heard = []

    async def receiver(item):
        heard.append(await get_from_asyncio_queue(item))

    await crawl(Yielder, receivers={signals.item_scraped: receiver}, outputs=[{"tea": 1}])
    assert heard == [{"tea": 1}]
