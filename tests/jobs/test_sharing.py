"""Objects that requests share in `meta` or `cb_kwargs`, with a job, with Redis and with workers."""

from copy import deepcopy
from dataclasses import dataclass, field

import pytest

from crawlframe import Request, Spider
from tests.support.crawling import crawl
from tests.support.servers import redis_server, redis_servers

__all__ = ["redis_server", "redis_servers"]


@dataclass
class Basket:
    teas: list = field(default_factory=list)


@pytest.fixture(params=["JOBDIR", "FRONTIER_URL"])
def kept(request, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return {request.param: "job" if request.param == "JOBDIR" else request.getfixturevalue("redis_server").url}


class Fan(Spider):
    """The start page leads to three others. Each gets what `give` returns, and calls `use` with that."""

    def start_requests(self):
        yield Request("data:,start")

    def parse(self, response):
        basket = Basket()
        for number in range(3):
            yield Request(f"data:,{number}", self.page, cb_kwargs={"given": self.give(basket, number)})

    def page(self, response, given):
        self.use(given, response.text)
        yield {"page": response.text}

    def give(self, basket, number):
        return basket

    def use(self, given, page):
        given.teas.append(page)


class Nested(Fan):
    def give(self, basket, number):
        return {"number": number, "teas": basket.teas}

    def use(self, given, page):
        given["teas"].append(page)


class OnlyTheFirstWrites(Fan):
    def use(self, given, page):
        if page == "0":
            given.teas.append(page)


class ChangedBetween(Fan):
    def give(self, basket, number):
        basket.teas = [number]
        return basket


class Grandchild(Fan):
    def page(self, response, given):
        yield Request(f"{response.url}!", self.last, meta={"basket": given})

    def last(self, response):
        response.meta["basket"].teas.append(response.text)


class FromStart(Fan):
    def start_requests(self):
        return self.parse(None)


class OfTheSpider(Fan):
    def parse(self, response):
        self.basket = Basket()
        yield Request("data:,0", self.page, cb_kwargs={"given": self.basket})


@pytest.mark.parametrize(
    ("spider", "problem"),
    [
        (Fan, "cb_kwargs['given'] is shared with other requests, and a callback has changed it"),
        (Nested, "cb_kwargs['given']['teas'] is shared"),
        (OnlyTheFirstWrites, "cb_kwargs['given'] is shared"),
        (ChangedBetween, "cb_kwargs['given'] was changed between two requests that share it"),
        (Grandchild, "meta['basket'] is shared"),
        (FromStart, "cb_kwargs['given'] is shared"),
        (OfTheSpider, "cb_kwargs['given'] is shared"),
    ],
)
async def test_a_change_to_a_shared_object_fails_the_run_by_its_place(kept, spider, problem):
    ending = (await crawl(spider, kept)).crawler.ending
    assert (ending.exit_status, ending.problem[: len(problem)]) == (1, problem)


class Reading(Fan):
    def use(self, given, page):
        deepcopy(given).teas.append(page)


class OwnCopies(Fan):
    def give(self, basket, number):
        return deepcopy(basket)


class InMemory(ChangedBetween):
    def parse(self, response):
        for request in super().parse(response):
            yield request.replace(errback=lambda failure: None)


@pytest.mark.parametrize("spider", [Reading, OwnCopies, InMemory])
async def test_sharing_that_gives_the_result_of_a_plain_crawl_goes_through(kept, spider):
    result = await crawl(spider, kept)
    assert (result.crawler.ending.exit_status, sorted(item["page"] for item in result.items)) == (0, ["0", "1", "2"])


async def test_the_job_goes_on_once_the_callback_is_mended(jobs):
    assert (await jobs.run(Fan)).crawler.failed
    assert len((await jobs.run(Reading)).items) == 3


@pytest.mark.parametrize("method", ["start_requests(self)", "parse(self, response)"])
def test_workers_fail_too(cli, method):
    body = f"""
    start_urls = ["data:,"]

    def {method}:
        parts = []
        return [Request(f"data:,{{n}}", self.page, meta={{"parts": parts}}) for n in range(2)]

    def page(self, response):
        response.meta["parts"].append(response.text)
    """
    cli.spider(body, "tea.py")
    done = cli("runspider", "tea.py", "--workers", "2")
    assert (done.returncode, done.stderr.count("meta['parts'] is shared with other requests")) == (1, 1)
