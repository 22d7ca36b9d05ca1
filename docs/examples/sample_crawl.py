"""Serve the practice bookshop, crawl it, and leave its books in items.json."""

from pathlib import Path

import crawlframe
from crawlframe.crawler import CrawlerProcess
from crawlframe.demo.bookshop import Bookshop


class Books(crawlframe.Spider):
    name = "books"

    def parse(self, response):
        yield from response.follow_all(css="a.book", callback=self.book)
        yield from response.follow_all(css="a.next")

    def book(self, response):
        yield {
            "title": response.css("h1::text").get(),
            "author": response.css(".author::text").get(),
            "price": float(response.css(".price::text").get()),
        }


if __name__ == "__main__":
    process = CrawlerProcess(
        {"FEEDS": {"items.json": {"overwrite": True, "encoding": "utf-8"}}, "LOG_LEVEL": "WARNING"}
    )
    with Bookshop(port=0) as shop:
        process.crawl(Books, start_urls=[shop.url])
        process.start()
    print(Path("items.json").read_text(encoding="utf-8"))
