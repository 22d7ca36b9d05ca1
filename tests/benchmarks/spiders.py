"""The benchmark's spiders. One source runs on crawlframe and on Scrapy, with every default middleware on."""

import os
from collections import Counter
from importlib import import_module

PACKAGE, WORKLOAD, SITE, PAGES = (os.environ[f"BENCH_{name}"] for name in ("PACKAGE", "WORKLOAD", "SITE", "PAGES"))
Request = import_module(PACKAGE).Request
spiders = import_module(f"{PACKAGE}.spiders")
extractors = import_module(f"{PACKAGE}.linkextractors")


def scrape(self, response):
    yield {"url": response.url, "name": response.css("h1::text").get(), "price": response.css(".price::text").get()}


class Download(spiders.Spider):
    def parse(self, response):
        yield {"url": response.url, "size": len(response.body)}

    async def start(self):
        for n in range(int(PAGES)):
            yield Request(f"{SITE}/item/{n}")


class Extract(spiders.Spider):
    start_urls = [f"{SITE}/listing/0"]
    item = scrape

    def parse(self, response):
        yield from response.follow_all(css="a.item", callback=self.item)
        yield from response.follow_all(css="a.next")


class Follow(spiders.CrawlSpider):
    start_urls = [f"{SITE}/listing/0"]
    rules = [spiders.Rule(extractors.LinkExtractor("/item/"), "item", follow=True), spiders.Rule()]
    item = scrape


class Parse(Extract):
    name = None  # or it would inherit that of the workload "extract", and run in its place

    def item(self, response):
        """Also takes each review and link apart, and finds the words that the reviews use most."""
        reviews = [
            {"title": each.css("h3::text").get(), "words": each.css("p::text").re(r"\w+")}
            for each in response.css("section")
        ]
        links = {each.attrib["href"]: each.xpath("normalize-space()").get() for each in response.css("a")}
        common = Counter(word for review in reviews for word in review["words"]).most_common(5)
        yield next(scrape(self, response)) | {"reviews": len(reviews), "links": len(links), "common": common}


class Stamp:
    def process_request(self, request):
        request.headers["X-Page"] = request.url.rpartition("/")[2]

    async def process_response(self, request, response):
        request.meta["size"] = len(response.body)
        return response


class AddSize:
    def process_spider_output(self, response, result):
        for output in result:
            yield output | {"size": response.meta["size"]} if isinstance(output, dict) else output

    async def process_spider_output_async(self, response, result):
        async for output in result:
            yield output | {"size": response.meta["size"]} if isinstance(output, dict) else output


class Price:
    def process_item(self, item):
        item["price"] = float(item["price"])
        return item


class Shout:
    async def process_item(self, item):
        return item | {"name": item["name"].upper()}


class Components(Extract):
    name = None
    custom_settings = {
        "DOWNLOADER_MIDDLEWARES": {Stamp: 543},
        "SPIDER_MIDDLEWARES": {AddSize: 543},
        "ITEM_PIPELINES": {Price: 300, Shout: 400},
    }


# `runspider` takes the one spider that has a name.
{"download": Download, "follow": Follow, "parse": Parse, "components": Components}.get(
    WORKLOAD, Extract
).name = WORKLOAD
