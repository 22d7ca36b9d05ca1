"""Running several workers of one crawl in Redis inside the test process."""

import asyncio
import time

from crawlframe import signals
from crawlframe._internal.waiting import as_deferred, begin, delay, get_reactor, wait_for
from crawlframe.crawler import Crawler
from crawlframe.frontier.redis import admin
from crawlframe.frontier.redis.link import Link
from tests.support.crawling import Result


class Worker(Result):
    async def end(self):
        await self.running
        return self


class Fleet:
    def __init__(self, url):
        self.url = url
        self.settings = {"FRONTIER_URL": url, "RETRY_FIRST_WAIT": 0}
        self.settings["RESUME_IGNORE_ARGUMENTS"] = "name,start_urls,divisor,run_number"  # they stand for code
        self.workers = []

    def start(self, spidercls, settings=None, *, receivers=None, **arguments):
        worker = Worker(Crawler(spidercls, self.settings | (settings or {})))
        worker.crawler.signals.connect(lambda item: worker.items.append(item), signals.item_scraped)
        for signal, receiver in (receivers or {}).items():
            worker.crawler.signals.connect(receiver, signal)
        worker.running = begin(worker.crawler.crawl(**{"name": "test", **arguments}).addTimeout(40, get_reactor()))
        self.workers.append(worker)
        return worker

    async def run(self, spidercls, settings=None, **options):
        return await self.start(spidercls, settings, **options).end()

    async def together(self, count, spidercls, settings=None, **options):
        """None sends a request before all have joined."""
        opened = []

        def wait_for_all(spider):
            opened.append(spider)
            return as_deferred(until(lambda: len(opened) == count))

        options["receivers"] = {signals.spider_opened: wait_for_all, **options.get("receivers", {})}
        workers = [self.start(spidercls, settings, **options) for _ in range(count)]
        return [await worker.end() for worker in workers]

    @property
    def paths(self):
        return sorted(item["path"] for worker in self.workers for item in worker.items)

    async def admin(self, action, *arguments):
        async def act():
            link = Link(self.url)
            await link.connect()
            try:
                return await action(await admin.choose(link, None), *arguments)
            finally:
                await link.close()

        return await wait_for(asyncio.ensure_future(act()))

    async def survey(self):
        return await self.admin(admin.survey)


async def until(condition):
    deadline = time.monotonic() + 30
    while not condition():
        assert time.monotonic() < deadline, "gave up waiting"
        await delay(get_reactor(), 0.01)


def totals(survey):
    return {column: sum(counts[column] for counts in survey.hosts.values()) for column in ("queued", "done", "failed")}
