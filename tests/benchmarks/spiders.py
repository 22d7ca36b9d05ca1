"""The benchmark's spiders. One source runs on crawlframe and on Scrapy, with every default middleware on."""

import os
from collections import Counter
from importlib import import_module

PACKAGE, WORKLOAD, SITE, PAGES = (os.environ[f"BENCH_{name}"] for name in ("PACKAGE", "WORKLOAD", "SITE", "PAGES"))
Request = import_module(PACKAGE).Request
spiders = import_module(f"{PACKAGE}.spiders")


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


# `runspider` takes the one spider that has a name.
{"download": Download, "parse": Parse}.get(WORKLOAD, Extract).name = WORKLOAD
