"""The spider of `killed/`: the keys, state directory and feed that release 2039e5a left when its worker was killed.

DIES=1 crawlframe runspider spider.py -s FRONTIER_URL=URL -s FRONTIER_SHARDS=2 -s JOBDIR=own -O items.json -a shop=tea
"""

import asyncio
import os

from crawlframe import Request, Spider


class Killed(Spider):
    name = "killed"
    start_urls = ["data:,0"]

    async def parse(self, response):
        number = int(response.text)
        if number == 4 and os.environ.get("DIES"):
            await asyncio.sleep(3)
            os.kill(os.getpid(), 9)
        self.state["last"] = max(number, self.state.get("last", 0))
        yield {"path": f"{self.shop}{number}"}
        for child in range(2 * number + 1, min(2 * number + 3, 12)):
            yield Request(f"data:,{child}", dont_filter=child % 2)
