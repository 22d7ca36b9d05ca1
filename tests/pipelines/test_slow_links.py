"""Servers behind a slow link. The time limits are scaled down with the sizes."""

import socket
import threading
import time
from contextlib import suppress

import pytest

from crawlframe import Spider
from crawlframe._internal.waiting import delay, get_reactor
from tests.pipelines.test_files import download
from tests.pipelines.test_mongo import files_in
from tests.support.crawling import crawl

BYTES_A_SECOND = 1_000_000
REPLY_SECONDS = 1


class SlowLink:
    """A relay to a loopback port. Its connections share `rate` bytes a second towards the server."""

    def __init__(self, port):
        self.rate, self._target, self._wire = BYTES_A_SECOND, ("127.0.0.1", port), threading.Lock()
        self._listener = socket.create_server(("127.0.0.1", 0))
        self._listener.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 16384)
        self.port = self._listener.getsockname()[1]
        threading.Thread(target=self._accept, daemon=True).start()

    def close(self):
        self._listener.shutdown(socket.SHUT_RDWR)
        self._listener.close()

    def _accept(self):
        with suppress(OSError):
            while True:
                client, server = self._listener.accept()[0], socket.create_connection(self._target)
                threading.Thread(target=self._pass_on, args=(client, server, True), daemon=True).start()
                threading.Thread(target=self._pass_on, args=(server, client, False), daemon=True).start()

    def _pass_on(self, source, sink, slowly):
        with source, suppress(OSError):
            while data := source.recv(16384):
                if slowly:
                    with self._wire:
                        time.sleep(len(data) / self.rate)
                sink.sendall(data)
        with suppress(OSError):
            sink.shutdown(socket.SHUT_RDWR)


@pytest.fixture
def slow(monkeypatch):
    """Puts a database behind a slow link, and gives the link and the URL that leads through it."""
    for module in ("redis", "mongo"):
        monkeypatch.setattr(f"crawlframe.pipelines.{module}.REPLY_SECONDS", REPLY_SECONDS)
    links = []

    def put_behind(database):
        links.append(link := SlowLink(database.server.port))
        url = database.url.replace(f":{database.server.port}", f":{link.port}")
        return link, url.replace("serverSelectionTimeoutMS=600&", "")

    yield put_behind
    for link in links:
        link.close()


def items(count, size):
    return [{"n": n, "text": "x" * size} for n in range(count)]


async def test_a_backlog_that_takes_longer_than_the_time_limit_is_sent_in_parts(database, slow):
    result = await database.store(*items(250, 10_000), LOG_LEVEL="INFO", **{database.setting: slow(database)[1]})
    assert (database.values("n"), result.crawler.failed) == (list(range(250)), False)
    assert database.stat(result, "writes") < 125


async def test_writes_shrink_when_the_link_slows_down(database, slow):
    link, url = slow(database)
    link.rate *= 1000

    class Slowed(Spider):
        async def start(self):
            for item in items(800, 10_000):
                while item["n"] == 600 and len(database.read()) < 600:
                    await delay(get_reactor(), 0.1)
                if item["n"] == 600:
                    link.rate = BYTES_A_SECOND / 50  # too slow for a write of any size that it has come to
                    get_reactor().callLater(2 * REPLY_SECONDS, setattr, link, "rate", BYTES_A_SECOND)
                yield item

    result = await crawl(Slowed, {database.setting: url, "LOG_LEVEL": "INFO"})
    assert (database.values("n"), result.crawler.failed) == (list(range(800)), False)
    assert database.stat(result, "outages") >= 1


async def test_an_item_that_alone_takes_longer_than_the_time_limit_gets_the_time(database, slow):
    result = await database.store(*items(1, 1_500_000), LOG_LEVEL="INFO", **{database.setting: slow(database)[1]})
    assert (database.values("n"), database.stat(result, "outages")) == ([0], None)


async def test_so_does_a_file_for_gridfs(mongo, slow, site):
    site["/a"] = "x" * 1_500_000
    result = await download(slow(mongo)[1], [site / "a"])
    assert ([len(body) for _, body in files_in(mongo)], mongo.stat(result, "outages")) == ([1_500_000], None)
