"""A crawl that goes on until it is stopped, and a client of its dashboard."""

import http.client
import json
import time
from contextlib import asynccontextmanager, closing
from urllib.parse import parse_qs, urlsplit

from prometheus_client.parser import text_string_to_metric_families

from crawlframe import signals
from crawlframe._internal.waiting import begin
from crawlframe.crawler import Crawler
from crawlframe.monitor.dashboard import Dashboard
from tests.support.crawling import Result
from tests.support.fleet import until
from tests.support.library import elsewhere
from tests.support.servers import eventually
from tests.support.site import Page, links


def grow_endlessly(site):
    """Every page /N links to two new ones."""
    site.default = lambda hit: Page(links(*(2 * int(hit.path[1:]) + each for each in (1, 2))), seconds=0.02)
    return site / "0"


def flags(settings):
    return [f"--set={name}={value}" for name, value in settings.items()]


class Client:
    """Its methods block, so a test whose thread runs the crawl calls them `elsewhere`."""

    def __init__(self, url):
        self.url, self.port = url, urlsplit(url).port
        (self.token,) = parse_qs(urlsplit(url).query)["token"]

    def send(self, path, method="GET", headers=None, body=None):
        headers = {"Authorization": f"Bearer {self.token}"} if headers is None else headers
        with closing(http.client.HTTPConnection("127.0.0.1", self.port, timeout=30)) as connection:
            connection.request(method, path, body, headers)
            response = connection.getresponse()
            response.text = response.read().decode()
        return response

    def command(self, name):
        assert self.send(f"/{name}", "POST").status == 200

    def state(self, after=""):
        return json.loads(self.send(f"/state?after={after}").text)

    def state_when(self, condition):
        state, deadline = self.state(), time.monotonic() + 60
        while not condition(state):
            assert time.monotonic() < deadline, state
            state = self.state(state["serial"])
        return state

    def metrics(self):
        """Map each name, followed by the values of its labels in the order of their names, to its value."""
        samples = [
            each for family in text_string_to_metric_families(self.send("/metrics").text) for each in family.samples
        ]
        return {(each.name, *(each.labels[name] for name in sorted(each.labels))): each.value for each in samples}

    def wait_until_still(self, site):
        """Wait until the dashboard has counted every hit, and two more readings have found no new one."""
        counts = []

        def is_still(state):
            counts.append(len(site.hits) if total(state, "responses") == len(site.hits) else None)
            return counts[-3:] == 3 * [len(site.hits)]

        return self.state_when(is_still)

    def pause_and_resume(self, site):
        """Give the state in which the crawl was paused."""
        self.command("pause")
        paused = self.wait_until_still(site)
        assert paused["status"] == "paused"
        assert total(paused, "queue") > 0
        self.command("resume")
        eventually(lambda: len(site.hits) > total(paused, "responses") + 5)
        assert self.state()["status"] == "running"
        return paused


def total(state, series, label=""):
    return state["points"][-1][series].get(label, 0)


def client_of(crawler):
    return Client(crawler.get_extension(Dashboard).url)


@asynccontextmanager
async def watched(spidercls, settings=None, **arguments):
    """Run a crawl in this process. `await crawl.visit(function)` calls the function with a client."""
    crawl = Result(Crawler(spidercls, {"MONITOR_DASHBOARD": True, **(settings or {})}))
    crawl.crawler.signals.connect(lambda item: crawl.items.append(item), signals.item_scraped)
    crawl.running = begin(crawl.crawler.crawl(**{"name": "test", **arguments}))
    crawl.visit = lambda function: elsewhere(function, client_of(crawl.crawler))
    await until(lambda: crawl.running.done or crawl.crawler.engine.running)
    try:
        yield crawl
    finally:
        await crawl.crawler.stop()
        await crawl.running
