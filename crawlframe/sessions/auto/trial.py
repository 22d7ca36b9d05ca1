"""Trial runs of a callback: does it do the same with one response as with another?

Each run is a forked copy of the process, so all start from the same state, and none can change the crawl's.
"""

from __future__ import annotations

import os
import pickle
import random
import sys
import warnings
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from functools import partial
from types import SimpleNamespace
from typing import TYPE_CHECKING, Any, NoReturn

import parsel
from itemadapter import ItemAdapter
from itemloaders import ItemLoader
from twisted.internet.threads import deferToThread

from crawlframe._internal import waiting
from crawlframe._internal.outputs import iterate
from crawlframe._internal.statkeys import all_stats
from crawlframe._internal.tracebacks import describe
from crawlframe.http import Request, Response
from crawlframe.jobs.digest import digest_of
from crawlframe.link import Link
from crawlframe.sessions.auto.sandbox import Sandbox

if TYPE_CHECKING:
    from crawlframe.crawler import Crawler

TRIAL_SECONDS = 20
_NO_RESULT = f"took over {TRIAL_SECONDS} s, or ended its process"
_DEEPEST = 30
_VARIABLES = (type(None), int, float, str, bytes, tuple, list, dict, set)

# All that a run has done: for each single value, its place and its digest.
Effects = dict[tuple[Any, ...], bytes]


class Untriable(Exception):
    """A trial cannot tell what the callback does. The message says why, as a clause about the callback."""


async def first_difference(crawler: Crawler, request: Request, expected: Response, other: Response) -> str | None:
    """Return what the request's callback does otherwise with `other` than with `expected`, or None if nothing."""
    if (expected.url, type(expected), expected.body) == (other.url, type(other), other.body):
        return None
    reading, writing = os.pipe()
    with open(reading, "rb") as answer:
        try:
            pid = _fork(partial(_run_all, crawler, request, (expected, other, expected), writing))
        except OSError as error:
            raise Untriable(f"cannot be tried ({describe(error)})") from None
        finally:
            os.close(writing)

        def collect() -> bytes:
            data = answer.read()
            _reap(pid)
            return data

        data = await waiting.wait_for(deferToThread(collect))
    if not data:
        raise Untriable(_NO_RESULT)
    first, second, again = pickle.loads(data)
    for run in (first, again):
        if isinstance(run, str):
            raise Untriable(run)
    return f"the callback {second}" if isinstance(second, str) else _difference(first, second, again)


def _difference(first: Effects, second: Effects, again: Effects) -> str | None:
    """A single value that differs between two runs on one response, such as the time, says nothing of the page."""
    for place in first | second:
        is_chance = place[0] != "whole" and place in second and first.get(place) != again.get(place)
        if first.get(place) != second.get(place) and not is_chance:
            names = [part for part in place[1:] if isinstance(part, str)]
            return f"{'.'.join(names) or 'the output'} differs"
    return None


def _fork(work: Callable[[], object]) -> int:
    with warnings.catch_warnings(action="ignore", category=DeprecationWarning):  # a stuck copy ends by its alarm
        pid = os.fork()
    if not pid:
        try:
            work()
        finally:
            os._exit(0)
    return pid


def _reap(pid: int) -> None:
    with suppress(ChildProcessError):
        os.waitpid(pid, 0)


def _run_all(crawler: Crawler, request: Request, responses: tuple[Response, ...], pipe: int) -> None:
    sandbox, results = Sandbox(keep=pipe, seconds=len(responses) * TRIAL_SECONDS), []
    for response in responses:
        reading, writing = os.pipe()
        pid = _fork(partial(_run, crawler, request, response, sandbox, writing))
        os.close(writing)
        with open(reading, "rb") as answer:
            results.append(pickle.loads(data) if (data := answer.read()) else _NO_RESULT)
        _reap(pid)
    _send(pipe, results)


def _send(pipe: int, value: Any) -> NoReturn:
    data = memoryview(pickle.dumps(value))
    while data:
        data = data[os.write(pipe, data) :]
    os._exit(0)


def _run(crawler: Crawler, request: Request, response: Response, sandbox: Sandbox, pipe: int) -> None:
    """Send the callback's effects down the pipe, or else a text that says why they are not known."""
    spider, outputs = crawler.spider, list[Any]()
    assert spider is not None
    response.request = request
    request.meta.setdefault("depth", 0)
    scraper = SimpleNamespace(repeated_links=lambda: None)
    vars(crawler)["engine"] = SimpleNamespace(crawl=lambda each, *_: outputs.append(each), scraper=scraper)
    vars(waiting)["reactor_loop"] = lambda: None  # a coroutine is then stepped at once, with no task
    waiting.switch_observers.clear()
    random.seed(0)
    effects: Effects = {}

    async def call() -> None:
        async for output in iterate((request.callback or spider._parse)(response, **request.cb_kwargs)):
            outputs.append(output)
            note_outputs()

    def note_outputs() -> None:
        """Each is noted as it is given, since a callback may change an item and give it again."""
        while outputs:
            effects.update(_leaves(outputs.pop(0), ("output", len(effects))))

    sandbox.enter(lambda reason: _send(pipe, reason), TRIAL_SECONDS)
    try:
        running = waiting.begin(call())
        if not running.done:
            _send(pipe, "waits for something")
        next(running.__await__(), None)
        note_outputs()
        effects["whole", "what it writes"] = sandbox.leave()
        effects.update(_leaves(all_stats(crawler.stats), ("stats",)))
        effects.update(_leaves([request.meta, request.cb_kwargs], ("request",)))
        effects.update({("whole", name): digest_of(value).value for name, value in _state_of(spider)})
    except Exception as error:
        _send(pipe, f"raised {describe(error)}")
    _send(pipe, effects)


def _state_of(spider: object) -> Iterator[tuple[str, Any]]:
    """Yield the attributes of the spider and its classes, and the plain variables of their modules."""
    yield from vars(spider).items()
    for cls in type(spider).__mro__:
        if cls.__module__.partition(".")[0] not in ("crawlframe", "builtins"):
            yield from ((f"{cls.__name__}.{name}", value) for name, value in vars(cls).items())
            for name, value in getattr(sys.modules.get(cls.__module__), "__dict__", {}).items():
                if isinstance(value, _VARIABLES) and not name.startswith("__"):
                    yield f"{cls.__module__}.{name}", value


def _leaves(value: Any, place: tuple[Any, ...]) -> Iterator[tuple[tuple[Any, ...], bytes]]:
    """Yield the place and the digest of each single value within a value."""
    parts = _parts_of(value) if len(place) < _DEEPEST else None
    yield place, digest_of(value if parts is None else type(value)).value
    for name, part in (parts or {}).items():
        yield from _leaves(part, (*place, name if isinstance(name, str | int) else repr(name)))


def _parts_of(value: Any) -> Mapping[Any, Any] | None:
    """Return the parts of a value by their names, or None for a single value."""
    match value:
        case None | str() | bytes() | int() | float() | type():
            return None
        case Mapping():
            return value
        case list() | tuple():
            return dict(enumerate(value))
        case Request():
            return {name: getattr(value, name) for name in value.attributes}
        case Response():
            return {"url": value.url, "body": value.body}
        case parsel.Selector():
            return {"text": value.get()}
        case Link():
            return {"url": value.url, "text": value.text}
        case ItemLoader():
            return {"item": value.item, "values": value._values}
    if ItemAdapter.is_item(value):
        return dict(ItemAdapter(value))
    if cells := getattr(value, "__closure__", None):  # a lambda as a callback carries values from the page
        return {number: digest_of(cell.cell_contents).value for number, cell in enumerate(cells)}
    return None
