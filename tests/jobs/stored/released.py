"""Pickles crawlframe's own classes into its job. Run in an empty folder, it kills its crawl halfway."""

import os
import signal

from crawlframe import Field, FormRequest, Item, Request, Spider
from crawlframe.http import Headers, JsonRequest, Response
from crawlframe.link import Link


class Site:
    def process_request(self, request):
        return Response(request.url, body=request.body, headers={"Set-Cookie": "who=me"} if not request.body else {})


class Tea(Item):
    n = Field()
    got = Field()


class Released(Spider):
    name = "released"
    custom_settings = {
        "CONCURRENT_REQUESTS": 1,
        "DOWNLOADER_MIDDLEWARES": {Site: 950},
        "FEEDS": {"items.json": {}, "part-%(batch_id)d.jsonl": {"batch_item_count": 50}},
        "JOBDIR": "job",
        "JOBDIR_CHECKPOINT_PAGES": 1,
    }

    async def start(self):
        yield Request("http://shop.test/", dont_filter=True)

    def parse(self, response):
        yield self.request_for(0)

    def request_for(self, n):
        meta = {"link": Link("http://shop.test/a"), "headers": Headers({"A": "b"}), "method": self.page}
        options = {"meta": meta, "cb_kwargs": {"item": Tea(n=n), "other": JsonRequest("http://shop.test/b", data=[n])}}
        return FormRequest("http://shop.test/", self.page, formdata={"n": str(n)}, **options)

    def page(self, response, item, other):
        if not self.crawler.resuming and item["n"] == 3:
            os.killpg(0, signal.SIGKILL)
        meta, cookie = response.meta, response.request.headers["Cookie"]
        item["got"] = [
            meta["link"].url,
            meta["method"] == self.page,
            (meta["headers"]["A"] + other.body + cookie).decode(),
        ]
        if self.crawler.worker is None:
            self.state.setdefault("seen", set()).add(item["n"])
        yield item
        if item["n"] < 7:
            yield self.request_for(item["n"] + 1)

    def closed(self, reason):
        if self.crawler.worker is None:
            print(sorted(self.state.get("seen", ())))
