"""The helpers that projects and plugins import from `utils`."""

import socket
import threading
from functools import partial

import pytest
from twisted.internet import reactor
from twisted.internet.error import CannotListenError
from twisted.internet.protocol import Factory
from twisted.internet.task import deferLater

from crawlframe.downloadermiddlewares.stats import get_header_size, get_status_size
from crawlframe.http import Headers
from crawlframe.utils import defer, python
from crawlframe.utils.asyncgen import as_async_generator, collect_asyncgen
from crawlframe.utils.datatypes import LocalCache, SequenceExclude
from crawlframe.utils.decorators import defers, inthread
from crawlframe.utils.misc import rel_has_nofollow
from crawlframe.utils.reactor import listen_tcp


def test_collections():
    assert python.unique(["b", "A", "a", "B"], key=str.lower) == ["b", "A"]
    assert [python.is_listlike(each) for each in ("a", b"a", 1, {}, iter("a"))] == [False, False, False, True, True]
    assert [python.without_none_values(each) for each in ((0, None), {"a": None, "b": 0})] == [(0,), {"b": 0}]
    assert [status in SequenceExclude(range(300, 400)) for status in (200, 301)] == [True, False]
    cache = LocalCache(2)
    cache.update(a=1, b=2, c=3)
    assert cache == {"b": 2, "c": 3}


def test_text():
    assert [python.binary_is_text(each) for each in (b"tea\r\n\0", b"\x02tea")] == [True, False]
    assert [python.re_rsearch(pattern, "tea, tea") for pattern in ("tea", "jam")] == [(5, 8), None]
    assert [rel_has_nofollow(rel) for rel in ("ugc,NoFollow", "nofollower", None)] == [True, False, False]
    assert get_status_size(404) == len("HTTP/1.1 404 Not Found\r\n")
    assert get_header_size(Headers({"A": "b", "C": "d"})) == len("A: b\r\nC: d")


def test_functions():
    class Pot:
        def pour(self, tea, cups=1): ...

        @python.memoizemethod_noargs
        def lid(self):
            return object()

    pot = Pot()
    assert python.get_func_args(Pot.pour, stripself=True) == ["tea", "cups"]
    assert python.get_func_args(partial(pot.pour, cups=2)) == ["tea"]
    assert python.get_spec(pot.pour) == (["tea"], {"cups": 1})
    assert pot.lid() is pot.lid() is not Pot().lid()


async def test_the_helpers_that_give_deferreds():
    assert await defers(collect_asyncgen)(as_async_generator(["assam"])) == ["assam"]
    assert await inthread(threading.get_ident)() != threading.get_ident()
    assert await defer.mustbe_deferred(divmod, 1, 0).addErrback(lambda failure: failure.type) is ZeroDivisionError
    assert await defer.process_chain([pow, divmod], 3, 2) == (4, 1)
    assert await defer.process_parallel([pow, divmod], 3, 2) == [9, (1, 1)]
    with pytest.raises(ZeroDivisionError):
        await defer.process_parallel([pow, divmod], 3, 0)


async def test_an_error_among_the_values_goes_to_the_errback():
    def shares():
        return (6 // cups for cups in (2, 0, 1))

    failures = []
    assert list(defer.iter_errback(shares(), failures.append)) == [3]
    assert await collect_asyncgen(defer.aiter_errback(as_async_generator(shares()), failures.append)) == [3]
    assert [failure.type for failure in failures] == 2 * [ZeroDivisionError]


async def test_parallel_keeps_to_its_count():
    pending, counts = [], []

    def work(value, seconds):
        pending.append(value)
        counts.append(len(pending))
        return deferLater(reactor, seconds, pending.remove, value)

    await defer.parallel(range(5), 2, work, 0.001)
    assert (len(counts), pending) == (5, [])
    assert max(counts) <= 2


async def test_a_port_that_is_taken_is_passed_over():
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        with pytest.raises(CannotListenError):
            listen_tcp([port], "127.0.0.1", Factory())
        listening = listen_tcp([port, port + 50], "127.0.0.1", Factory())
        assert port < listening.getHost().port <= port + 50
        await listening.stopListening()
