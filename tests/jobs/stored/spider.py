"""Uses every part of a job's format. Run in an empty folder, it kills itself and leaves a job to keep as a test."""

import datetime
import os
import signal
from pathlib import Path

from crawlframe import Request, Spider
from crawlframe.http import JsonRequest, Response


class Site:
    def process_request(self, request):
        return Response(request.url, body=request.body, headers={"Set-Cookie": "who=me"} if not request.body else {})


class Stored(Spider):
    name = "stored"
    custom_settings = {
        "CONCURRENT_REQUESTS": 1,
        "DOWNLOADER_MIDDLEWARES": {Site: 950},
        "FEEDS": {"items.json": {}, "part-%(batch_id)d.jsonl": {"batch_item_count": 4}},
        "JOBDIR": "job",
        "JOBDIR_CHECKPOINT_PAGES": 2,
    }

    async def start(self):
        yield {"n": -1}
        yield Request("http://shop.test/", dont_filter=True)

    def parse(self, response):
        for n in range(12):
            day = datetime.date(2020, 1, 2)
            yield JsonRequest(response.url, self.page, data={"n": n}, cb_kwargs={"n": n, "day": day}, priority=-n)

    def page(self, response, n, day):
        yield {"n": n, "day": day, "data": response.body.decode()}
        if not self.crawler.resuming and n == 1:
            raise ValueError("fails after its item")
        if not self.crawler.resuming and n == 7:
            os.kill(os.getpid(), signal.SIGKILL)
        self.state["pages"] = self.state.get("pages", 0) + 1
        self.cookie = response.request.headers.get("Cookie")

    def closed(self, reason):
        items = self.crawler.stats.get_value("item_scraped_count")
        Path("summary.txt").write_text(f"{items} items, {self.state['pages']} pages, cookie {self.cookie}")
