"""A shop that is crawled night after night, with a history."""

import gzip
from hashlib import sha1

from crawlframe import Spider
from crawlframe.history import History
from tests.support.crawling import crawl
from tests.support.jobs import read_items
from tests.support.site import Page, links


class Shop:
    """Two lists, /a and /b, of the odd and the even products. A path in `pages` answers with that instead."""

    def __init__(self, site):
        self.site, site.default = site, self
        self.prices = {str(number): "1.00" for number in range(1, 9)}
        self.pages, self.statuses, self.footer, self.has_tags = {}, [], "Monday", True

    def __call__(self, hit):
        name = hit.path[1:]
        if hit.path in self.pages:
            return self.pages[hit.path]
        if name in ("", "a", "b"):
            body = links(*(sku for sku in self.prices if int(sku) % 2 == (name == "a"))) if name else links("a", "b")
        elif name in self.prices:
            body = f"<h1>Thé {name}</h1><b>{self.prices[name]}</b><footer>{self.footer}</footer>"
        else:
            return Page("gone", 404)
        headers = {"ETag": f'"{sha1(body.encode()).hexdigest()}"'} if self.has_tags else {}
        self.statuses.append(304 if hit.headers["If-None-Match"] == headers.get("ETag", "") else 200)
        if self.statuses[-1] == 304:
            return Page("", 304, headers)
        return Page(gzip.compress(body.encode(), mtime=len(self.statuses)), 200, headers | {"Content-Encoding": "gzip"})


class Teas(Spider):
    def parse(self, response):
        yield from response.follow_all(css="a")
        if price := response.css("b::text").get():
            yield self.item(response, response.url.rpartition("/")[2], price)

    def item(self, response, sku, price):
        return {"sku": sku, "name": response.css("h1::text").get(), "price": price}


class Nights:
    """Crawls the shop with a history in the current folder."""

    def __init__(self, shop):
        self.shop = shop
        self.arguments = {"start_urls": [shop.site / ""]}
        self.settings = {
            "HISTORY_DIR": "history",
            "HISTORY_CHANGES": "changes.jsonl",
            "ITEMSTORE_KEY": "sku",
            "RETRY_TIMES": 0,
        }

    async def run(self, spider=Teas, **settings):
        self.shop.statuses.clear()
        self.shop.site.hits.clear()
        return await crawl(spider, self.settings | settings, **self.arguments)

    async def changes(self, spider=Teas, **settings):
        ending = (await self.run(spider, **settings)).crawler.ending
        assert ending.exit_status == 0, ending.problem
        return self.written()

    def written(self):
        return sorted(f"{row['change']} {row['key']}" for row in read_items("changes.jsonl"))

    async def offline(self, spider=Teas, archive="history", **settings):
        """The project's settings still name the history."""
        result = await self.run(spider, REPLAY_ARCHIVE=archive, **settings)
        assert self.shop.site.hits == []
        return result

    def outcomes(self):
        with History("history") as history:
            return [run.outcome for run in history.runs()]


def by_sku(items):
    return sorted(items, key=lambda item: item["sku"])
