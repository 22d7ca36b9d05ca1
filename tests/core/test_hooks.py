"""Every hook and callback in every form, and the ways through the chains."""

import asyncio

import pytest
from twisted.internet import reactor, task

from crawlframe import Request, Spider, signals
from crawlframe.exceptions import DropItem, IgnoreRequest
from crawlframe.http import HtmlResponse
from crawlframe.spidermiddlewares.base import BaseSpiderMiddleware
from tests.support.crawling import Follower, Yielder, crawl, fetch


def plain(function):
    return lambda self, *args: function(*args)


def on_asyncio(function):
    async def hook(self, *args):
        assert asyncio.current_task() is not None
        await asyncio.sleep(0.001)
        return function(*args)

    return hook


def awaiting_a_deferred(function):
    async def hook(self, *args):
        return await task.deferLater(reactor, 0.001, function, *args)

    return hook


def returning_a_deferred(function):
    return lambda self, *args: task.deferLater(reactor, 0.001, function, *args)


def generator(function):
    def hook(self, *args):
        yield function(*args)

    return hook


def async_generator(function):
    async def hook(self, *args):
        await asyncio.sleep(0.001)
        yield function(*args)

    return hook


WAITING = [plain, on_asyncio, awaiting_a_deferred, returning_a_deferred]


def component(form, **functions):
    return type("Component", (), {name: form(function) for name, function in functions.items()})


def raising(error):
    def function(*args):
        raise error

    return function


@pytest.mark.parametrize("form", [*WAITING, generator, async_generator])
async def test_callbacks_errbacks_and_pipelines_take_every_form(site, form):
    class Both(Spider):
        parse = form(lambda response: {"status": response.status})
        failed = form(lambda failure: {"failed": type(failure.value).__name__})

        async def start(self):
            for url in (site / "here", site / "gone", "nowhere://x/"):
                yield Request(url, errback=self.failed)

    site["/here"] = ""
    pipeline = component(form, process_item=lambda item: {**item, "seen": True})
    result = await crawl(Both, {"ITEM_PIPELINES": {pipeline: 1}, "CONCURRENT_REQUESTS": 1})
    expected = [{"status": 200}, {"failed": "HttpError"}, {"failed": "NotSupported"}]
    assert sorted(result.items, key=str) == sorted(({**item, "seen": True} for item in expected), key=str)


@pytest.mark.parametrize("form", WAITING)
async def test_downloader_hooks_take_every_form(site, form):
    site["/"] = "tea"
    middleware = component(
        form,
        process_request=lambda request: request.headers.update({"X-Mark": "1"}),
        process_response=lambda request, response: response.replace(body=response.body.upper()),
        process_exception=lambda request, exception: HtmlResponse(request.url, body=b"rescued"),
    )
    result = await fetch(site.url, "nowhere://x/", DOWNLOADER_MIDDLEWARES={middleware: 1})
    assert ([each.body for each in result.responses], site.hit("/").headers["X-Mark"]) == ([b"TEA", b"RESCUED"], "1")


@pytest.mark.parametrize("form", WAITING)
async def test_spider_hooks_take_every_form(form):
    class Broken(Spider):
        def parse(self, response):
            yield {"mark": response.meta["mark"]}
            raise ValueError

    inner = component(form, process_spider_exception=lambda response, exception: None)
    outer = component(
        form,
        process_spider_input=lambda response: response.meta.update(mark=1),
        process_spider_exception=lambda response, exception: [{"rescued": type(exception).__name__}],
    )
    result = await crawl(Broken, {"SPIDER_MIDDLEWARES": {outer: 1, inner: 2}}, start_urls=["data:,"])
    assert result.items == [{"mark": 1}, {"rescued": "ValueError"}]
    assert "spider_exceptions/count" not in result.stats


@pytest.mark.parametrize("form", WAITING)
async def test_the_crawl_waits_for_pipelines_and_receivers_as_it_opens_and_closes(form):
    events = []
    pipelines = {
        component(
            form,
            open_spider=lambda n=n: events.append(f"open {n}"),
            close_spider=lambda n=n: events.append(f"close {n}"),
        ): n
        for n in (2, 1)
    }
    receiver = component(form, closed=lambda: events.append("closed"))().closed
    receivers = {signals.item_scraped: lambda: events.append("item"), signals.spider_closed: receiver}
    await crawl(Yielder, {"ITEM_PIPELINES": pipelines}, outputs=[{"n": 1}], receivers=receivers)
    assert events == ["open 1", "open 2", "item", "close 2", "close 1", "closed"]


async def test_hooks_that_name_the_spider_are_given_it():
    class Old:
        def open_spider(self, spider):
            spider.opened = True

        def process_item(self, item, the_spider):
            return {**item, "name": the_spider.name, "opened": the_spider.opened}

        def process_request(self, request, spider=None):
            request.meta["by"] = spider.name

        def process_spider_output(self, response, result, spider):
            yield {"by": response.meta["by"]}

    tables = ("ITEM_PIPELINES", "DOWNLOADER_MIDDLEWARES", "SPIDER_MIDDLEWARES")
    result = await crawl(Yielder, {table: {Old: 1} for table in tables}, outputs=[Request("data:,")])
    assert result.items == [{"by": "test", "name": "test", "opened": True}]


async def test_an_async_generator_runs_in_one_task():
    class Timed(Spider):
        async def parse(self, response):
            try:
                async with asyncio.timeout(0.05):
                    yield {"n": 1}
                    await asyncio.sleep(100)
            except TimeoutError:
                yield {"n": 2}

    assert (await crawl(Timed, start_urls=["data:,"])).items == [{"n": 1}, {"n": 2}]


async def test_downloader_middlewares_wrap_each_other(site):
    events = []

    def layer(n):
        return component(
            plain,
            process_request=lambda request: events.append(f"out {n}"),
            process_response=lambda request, response: events.append(f"back {n}") or response,
        )

    await fetch(site.url, DOWNLOADER_MIDDLEWARES={layer(2): 600, layer(1): 10})
    assert events == ["out 1", "out 2", "back 2", "back 1"]


async def test_a_downloader_middleware_can_swap_or_drop_a_request(site, caplog):
    def steer(request):
        if request.url.endswith("drop"):
            raise IgnoreRequest
        return request.replace(url=site / "new") if request.url.endswith("old") else None

    settings = {"DOWNLOADER_MIDDLEWARES": {component(plain, process_request=steer): 1}}
    await crawl(Follower, settings, start_urls=[site / "old", site / "drop"])
    assert (site.paths, [each for each in caplog.records if each.levelname == "ERROR"]) == (["/new"], [])


@pytest.mark.parametrize(("hook", "answer"), [("process_request", "text"), ("process_response", None)])
async def test_a_wrong_answer_names_the_hook(hook, answer):
    middleware = component(plain, **{hook: lambda *args: answer})
    assert f"Component.{hook} must return" in str((await fetch("data:,", DOWNLOADER_MIDDLEWARES={middleware: 1})).error)


class Tagger:
    def process_spider_output(self, response, result):
        for item in result:
            yield {"via": [*item["via"], "plain"]}


class ListTagger:
    def process_spider_output(self, response, result):
        return [{"via": [*item["via"], "list"]} for item in result]


class AsyncTagger:
    async def process_spider_output(self, response, result):
        async for item in result:
            yield {"via": [*item["via"], "async"]}


class FilterTagger(BaseSpiderMiddleware):
    def get_processed_item(self, item, response):
        return {"via": [*item["via"], "filter"]}


@pytest.mark.parametrize("form", [plain, async_generator])
async def test_plain_and_async_output_hooks_mix_in_any_order(form):
    spider = type("Source", (Spider,), {"parse": form(lambda response: {"via": []})})
    table = {Tagger: 5, AsyncTagger: 4, FilterTagger: 3, ListTagger: 2}
    result = await crawl(spider, {"SPIDER_MIDDLEWARES": table}, start_urls=["data:,"])
    assert result.items == [{"via": ["plain", "async", "filter", "list"]}]


class BrokenFilter(BaseSpiderMiddleware):
    def get_processed_item(self, item, response):
        raise ValueError


@pytest.mark.parametrize("broken", [BrokenFilter, component(plain, process_spider_output=raising(ValueError()))])
async def test_an_error_goes_only_to_the_middlewares_beyond_it_and_recovery_passes_those_after(broken):
    asked = []
    before = component(plain, process_spider_exception=lambda *args: asked.append("before"))
    rescuer = component(plain, process_spider_exception=lambda *args: [{"via": ["rescue"]}])
    table = {before: 9, broken: 8, AsyncTagger: 7, rescuer: 6, Tagger: 5}
    spider = type("Source", (Spider,), {"parse": plain(lambda response: {"via": []})})
    result = await crawl(spider, {"SPIDER_MIDDLEWARES": table}, start_urls=["data:,"])
    assert (result.items, asked) == ([{"via": ["rescue", "plain"]}], [])


async def test_an_unhandled_error_is_offered_to_each_middleware_once():
    asked = []
    watcher = component(plain, process_spider_exception=lambda *args: asked.append(1))
    spider = type("Source", (Spider,), {"parse": generator(raising(ValueError()))})
    result = await crawl(spider, {"SPIDER_MIDDLEWARES": {Tagger: 3, AsyncTagger: 2, watcher: 1}}, start_urls=["data:,"])
    assert (asked, result.stats["spider_exceptions/ValueError"]) == ([1], 1)


async def test_process_start_wraps_the_start():
    class Framer:
        async def process_start(self, start):
            yield {"n": 0}
            async for output in start:
                yield output

    assert (await crawl(Yielder, {"SPIDER_MIDDLEWARES": {Framer: 1}}, outputs=[{"n": 1}])).items == [{"n": 0}, {"n": 1}]


@pytest.mark.parametrize("form", WAITING)
async def test_a_pipeline_can_drop_or_fail_an_item_and_the_others_go_on(form, caplog):
    def judge(item):
        if item["n"] == 1:
            raise DropItem("too small")
        return {"n": 10 // (item["n"] - 2)}

    later, failures = [], []
    pipelines = {
        component(form, process_item=judge): 1,
        component(plain, process_item=lambda item: later.append(item) or item): 2,
    }
    receivers = {signals.item_error: lambda item, failure: failures.append((item, failure.type))}
    result = await crawl(
        Yielder, {"ITEM_PIPELINES": pipelines}, outputs=[{"n": n} for n in (1, 2, 3)], receivers=receivers
    )
    assert result.items == later == [{"n": 10}]
    assert (result.stats["item_dropped_reasons_count/DropItem"], failures) == (1, [({"n": 2}, ZeroDivisionError)])
    assert "Dropped: too small" in caplog.text
    assert "Error processing {'n': 2} from" in caplog.text


async def test_a_pipeline_that_forgets_to_return_is_named(caplog):
    await crawl(Yielder, {"ITEM_PIPELINES": {component(plain, process_item=lambda item: None): 1}}, outputs=[{}, {}])
    assert caplog.text.count("Component.process_item returned None") == 1


async def test_at_most_concurrent_items_of_a_callback_are_in_the_pipelines():
    inside, most = set(), []

    class Slow:
        async def process_item(self, item):
            inside.add(item["n"])
            most.append(len(inside))
            await asyncio.sleep(0.005)
            inside.remove(item["n"])
            return item

    spider = type("Source", (Spider,), {"parse": plain(lambda response: [{"n": n} for n in range(20)])})
    result = await crawl(spider, {"ITEM_PIPELINES": {Slow: 1}, "CONCURRENT_ITEMS": 3}, start_urls=["data:,"])
    assert (len(result.items), max(most)) == (20, 3)


async def test_a_pipeline_that_cannot_open_stops_the_start_and_the_others_are_closed(site):
    closed = []
    pipelines = {
        component(plain, close_spider=lambda: closed.append(1)): 1,
        component(plain, open_spider=raising(OSError("no database"))): 2,
    }
    with pytest.raises(OSError, match="no database"):
        await crawl(Follower, {"ITEM_PIPELINES": pipelines}, start_urls=[site.url])
    assert (closed, site.hits) == ([1], [])
