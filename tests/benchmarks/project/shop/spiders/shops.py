import os
import socket

from scrapy import Request, Spider
from scrapy.linkextractors import LinkExtractor
from scrapy.spiders import CrawlSpider, Rule

from shop.items import load_product

SITE, PAGES = os.environ["BENCH_SITE"], int(os.environ["BENCH_PAGES"])


class Rules(CrawlSpider):
    name = "rules"
    allowed_domains = ["127.0.0.1"]
    start_urls = [f"{SITE}/listing/0"]
    rules = [Rule(LinkExtractor("/item/"), "item", follow=True), Rule()]

    def item(self, response):
        yield load_product(response)


class Project(Spider):
    name = "project"
    allowed_domains = ["127.0.0.1"]
    start_urls = [f"{SITE}/listing/0"]

    def parse(self, response):
        yield from response.follow_all(css="a.item", callback=self.item)
        yield from response.follow_all(css="a.next")

    def item(self, response):
        yield load_product(response)


class Short(Project):
    name = "short"


class Broad(Spider):
    """Takes two pages of each host. All their names lead to the benchmark's server."""

    name = "broad"
    custom_settings = {"JOBDIR": "job", "CONCURRENT_REQUESTS": 100, "LOG_LEVEL": "INFO"}

    async def start(self):
        address_of, host_of = socket.getaddrinfo, socket.gethostbyname
        socket.getaddrinfo = lambda host, *args, **kwargs: address_of("127.0.0.1", *args, **kwargs)
        socket.gethostbyname = lambda host: host_of("127.0.0.1")
        for host in range(PAGES // 2):
            yield Request(f"{SITE.replace('127.0.0.1', f'www.shop{host}.test')}/item/0")

    def parse(self, response):
        yield load_product(response)
        if response.url.endswith("/0"):
            yield response.follow("1")
