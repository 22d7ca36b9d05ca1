"""Coroutines that run with no task."""

import asyncio
from contextvars import ContextVar

import pytest
from twisted.internet.defer import Deferred

from crawlframe._internal.waiting import Waiter, begin, spawn, taskless


@pytest.mark.parametrize("make", [Deferred, asyncio.Future, lambda: asyncio.sleep(0)])
async def test_what_only_a_task_can_await_is_refused_at_once(make):
    @taskless
    async def wait():
        await make()

    with pytest.raises(TypeError, match="has no task, so it can await"):
        await begin(wait())


def test_a_coroutine_keeps_its_context_whoever_resumes_it():
    variable, waiter, seen = ContextVar("variable"), Waiter(), []

    async def wait():
        variable.set("own")
        await waiter
        seen.append(variable.get())

    variable.set("outer")
    spawn(wait())
    waiter.resolve()
    assert (seen, variable.get()) == (["own"], "outer")
