"""Running a crawl inside the test process."""

from dataclasses import dataclass, field

from twisted.internet import reactor

from crawlframe import Request, Spider, signals
from crawlframe.crawler import Crawler


@dataclass
class Result:
    crawler: Crawler
    items: list = field(default_factory=list)
    responses: list = field(default_factory=list)
    errors: list = field(default_factory=list)

    @property
    def stats(self):
        return self.crawler.stats.get_stats()

    @property
    def reason(self):
        return self.stats["finish_reason"]

    @property
    def response(self):
        assert not self.errors
        (response,) = self.responses
        return response

    @property
    def error(self):
        assert not self.responses
        (error,) = self.errors
        return error


async def crawl(spidercls, settings=None, *, receivers=None, **arguments):
    """Run a spider to its end. `receivers` maps signals to functions; other keywords go to the spider."""
    result = Result(Crawler(spidercls, settings))
    result.crawler.signals.connect(lambda item: result.items.append(item), signals.item_scraped)
    for signal, receiver in (receivers or {}).items():
        result.crawler.signals.connect(receiver, signal)
    await result.crawler.crawl(**{"name": "test", **arguments}).addTimeout(120, reactor)
    return result


async def fetch(*requests, receivers=None, spider=None, **settings):
    """Crawl URLs or requests, one after the other, and keep what the callback and the errback were given."""
    waiting = [Request(each) if isinstance(each, str) else each for each in requests]
    responses, errors = [], []

    class Fetcher(Spider):
        async def start(self):
            for request in self.next_request():
                yield request

        def next_request(self):
            if waiting:
                request = waiting.pop(0)
                request.errback = self.failed
                yield request

        def parse(self, response):
            responses.append(response)
            return self.next_request()

        def failed(self, failure):
            errors.append(failure.value)
            return self.next_request()

    result = await crawl(Fetcher, settings, receivers=receivers, **(spider or {}))
    result.responses, result.errors = responses, errors
    return result


def path_of(response):
    return "/" + response.url.split("/", 3)[3]


class Follower(Spider):
    """Yields the path of each page, and follows every link."""

    def parse(self, response):
        yield {"path": path_of(response)}
        yield from response.follow_all(css="a")


class Yielder(Spider):
    """Yields the objects of its argument `outputs` from `start`."""

    async def start(self):
        for output in self.outputs:
            yield output

    def parse(self, response):
        return None


def paths(result):
    return [item["path"] for item in result.items]
