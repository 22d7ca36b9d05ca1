"""Serve the practice bookshop, crawl it, and leave its books in items.json."""

import threading
from pathlib import Path

from bookshop import server

import crawlframe
from crawlframe.crawler import CrawlerProcess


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
    shop = server()
    threading.Thread(target=shop.serve_forever, daemon=True).start()

    process = CrawlerProcess(
        {"FEEDS": {"items.json": {"overwrite": True, "encoding": "utf-8"}}, "LOG_LEVEL": "WARNING"}
    )
    process.crawl(Books, start_urls=[f"http://127.0.0.1:{shop.server_port}/"])
    process.start()
    print(Path("items.json").read_text(encoding="utf-8"))
