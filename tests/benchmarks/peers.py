"""The workload `extract`, for the frameworks that cannot run Scrapy's spiders. Each has 16 requests under way."""

import asyncio
import json
import logging
import os
from pathlib import Path

FIRST_PAGE = f"{os.environ['BENCH_SITE']}/listing/0"
AT_ONCE = 16


def item_of(url, page):
    return {"url": url, "name": page.css("h1::text").get(), "price": page.css(".price::text").get()}


def scrapling():
    from scrapling.spiders import Spider

    class Extract(Spider):
        name, start_urls, concurrent_requests, logging_level = "extract", [FIRST_PAGE], AT_ONCE, logging.WARNING

        async def parse(self, response):
            for query, callback in (("a.item", self.item), ("a.next", self.parse)):
                for link in response.css(query):
                    yield response.follow(link.attrib["href"], callback=callback)

        async def item(self, response):
            yield item_of(response.url, response)

    return list(Extract().start().items)


def crawlee():
    from crawlee import ConcurrencySettings
    from crawlee.crawlers import ParselCrawler
    from crawlee.storage_clients import MemoryStorageClient

    items = []

    async def handle(context):
        if "/item/" in context.request.url:
            items.append(item_of(context.request.url, context.selector))
        else:
            await context.enqueue_links(selector="a.item, a.next")

    async def crawl():
        fixed = ConcurrencySettings(AT_ONCE, AT_ONCE, desired_concurrency=AT_ONCE)
        options = {"concurrency_settings": fixed, "storage_client": MemoryStorageClient(), "configure_logging": False}
        await ParselCrawler(request_handler=handle, **options).run([FIRST_PAGE])

    asyncio.run(crawl())
    return items


if __name__ == "__main__":
    scraped = {"scrapling": scrapling, "crawlee": crawlee}[os.environ["BENCH_PACKAGE"]]()
    Path("items.jsonl").write_text("".join(f"{json.dumps(item)}\n" for item in scraped))
