import asyncio
import itertools
import random
import threading

import pytest

from crawlframe import Spider
from tests.support.crawling import Yielder
from tests.support.jobs import grow_tree, read_paths
from tests.support.library import Pages, elsewhere, in_own_loop, paths_of
from tests.support.site import Page, links


async def until(condition):
    while not condition():
        await asyncio.sleep(0.005)


async def collect(stream):
    return [item async for item in stream]


class Closing(Pages):
    reason = None

    def closed(self, reason):
        self.reason = reason


async def test_items_come_while_the_crawl_runs_with_live_stats(site):
    first_is_read = threading.Event()
    site["/"], site["/late"] = links("/late"), Page("tea", until=first_is_read)
    spider = Pages(start_urls=[site / ""])

    async def main():
        stream, seen = spider.stream(), []
        assert stream.stats.requests_count == 0
        async for item in stream:
            await until(lambda: stream.stats.items_scraped > len(seen))
            seen.append((item["path"], spider.stats.responses_count, spider.stats.elapsed_seconds > 0))
            first_is_read.set()
        return seen, stream.result

    seen, result = await in_own_loop(main())
    assert seen == [("/", 1, True), ("/late", 2, True)]
    assert result.completed


async def test_a_stream_can_be_read_on_the_reactors_own_loop(site):
    pages = grow_tree(site, 5)

    class Outer(Spider):
        async def start(self):
            async for item in Pages(start_urls=[site / "0"]).stream():
                yield item

    assert paths_of(await in_own_loop(collect(Outer("outer").stream()))) == pages


@pytest.mark.parametrize("has_job", [False, True])
async def test_a_slow_reader_holds_the_requests_back(site, tmp_path, has_job):
    pages = grow_tree(site, 60)
    spider = Pages(start_urls=[site / "0"], concurrent_requests=2, crawldir=tmp_path if has_job else None)

    async def main():
        stream = spider.stream(buffer=4)
        first = await anext(stream)
        await until(lambda: spider.crawler.engine.paused and not spider.crawler.engine.downloader.active)
        await asyncio.sleep(0.1)
        return len(site.hits), [first, *await collect(stream)]

    hits_while_waiting, items = await in_own_loop(main())
    assert hits_while_waiting <= 1 + 4 + 2
    assert paths_of(items) == pages


@pytest.mark.parametrize("has_job", [False, True])
async def test_a_slow_reader_holds_an_endless_start_back(tmp_path, has_job):
    numbers = itertools.count()
    spider = Yielder("test", outputs=({"n": n} for n in numbers), crawldir=tmp_path if has_job else None)

    async def main():
        async with spider.stream({"CONCURRENT_ITEMS": 1}, buffer=5) as stream:
            taken = [(await anext(stream))["n"] for _ in range(20)]
            await asyncio.sleep(0.1)
            return taken, next(numbers)

    taken, made = await in_own_loop(main())
    assert taken == list(range(20))
    assert made <= 20 + 5 + 1


@pytest.mark.parametrize("way", ["break", "break from a held stream", "exception", "cancel", "cancel in the body"])
async def test_leaving_the_loop_closes_the_crawl_before_asyncio_run_returns(site, tmp_path, way):
    grow_tree(site, 200)
    spider = Closing(start_urls=[site / "0"], concurrent_requests=2)
    settings, held = {"FEEDS": {tmp_path / "items.json": {}}}, []

    def stream():
        held.append(spider.stream(settings, buffer=2))
        return held[0] if "held" in way else held.pop()

    async def main():
        async for _ in stream():
            if way == "exception":
                raise KeyError("tea")
            if way.startswith("break"):
                break
            asyncio.current_task().cancel()
            if "body" in way:
                await asyncio.sleep(60)

    def call():
        try:
            asyncio.run(main())
        except (KeyError, asyncio.CancelledError) as error:
            return type(error), spider.reason
        return None, spider.reason

    raised = {"b": None, "e": KeyError, "c": asyncio.CancelledError}[way[0]]
    assert await elsewhere(call) == (raised, "paused")
    assert read_paths(tmp_path / "items.json") == sorted(site.paths)
    assert len(site.hits) < 10


async def test_a_second_cancellation_does_not_wait_for_a_slow_page(site):
    release = threading.Event()
    site["/"] = Page("tea", until=release)
    spider = Closing(start_urls=[site / ""])

    async def main():
        task = asyncio.create_task(collect(spider.stream()))
        await until(lambda: site.hits)
        while not task.done():
            task.cancel()
            await asyncio.sleep(0.005)
        reason = spider.reason
        release.set()
        await until(lambda: spider.reason)
        return reason, task.cancelled()

    assert await in_own_loop(main()) == (None, True)


@pytest.mark.parametrize("seed", range(4))
async def test_with_a_job_each_item_is_given_once_however_often_the_loop_is_left(site, tmp_path, seed):
    chance, pages = random.Random(seed), grow_tree(site, 30)
    spider, items = Pages(start_urls=[site / "0"], crawldir=tmp_path / "job"), []

    async def main():
        while True:
            stream, wanted = spider.stream(buffer=chance.choice([1, 3, 100])), len(items) + chance.randint(1, 12)
            async for item in stream:
                items.append(item)
                await asyncio.sleep(chance.choice([0, 0, 0.01]))
                if len(items) == wanted and wanted < 30:
                    break
            else:
                return stream.result

    assert (await in_own_loop(main())).completed
    assert paths_of(items) == sorted(site.paths) == pages
    assert not (tmp_path / "job").exists()


async def test_a_job_is_not_cleared_while_it_has_unread_items(tmp_path):
    def spider():
        return Yielder("test", outputs=[{"n": n} for n in range(3)], crawldir=tmp_path / "job")

    async def main():
        async with spider().stream() as stream:
            first = await anext(stream)
            await until(lambda: "finish_reason" in stream.stats.raw)
        return first, stream.result.paused, await collect(spider().stream())

    assert await in_own_loop(main()) == ({"n": 0}, True, [{"n": 1}, {"n": 2}])


async def test_after_pause_the_loop_gets_what_was_scraped_and_ends(site):
    grow_tree(site, 200)
    spider = Pages(start_urls=[site / "0"], concurrent_requests=2)

    async def main():
        stream, items = spider.stream(buffer=2), []
        async for item in stream:
            items.append(item)
            spider.pause()
        return items, stream.result

    items, result = await in_own_loop(main())
    assert result.paused
    assert paths_of(items) == sorted(site.paths)


async def test_wrong_uses_are_named():
    with pytest.raises(ValueError, match="scheme"):
        await in_own_loop(collect(Pages(start_urls=["example.com"]).stream()))
    with pytest.raises(ValueError, match="buffer must be"):
        Pages().stream(buffer=0)
    stream = Pages().stream()
    with pytest.raises(TypeError, match="async for"):
        list(stream)
    with pytest.raises(RuntimeError, match="not closed yet"):
        _ = stream.result
    assert await in_own_loop(collect(stream)) == []
    with pytest.raises(RuntimeError, match="one loop"):
        await in_own_loop(collect(stream))


async def test_a_run_that_ends_before_it_begins_leaves_the_unread_items_in_the_job(tmp_path):
    class Shy(Yielder):
        async def on_start(self):
            await asyncio.sleep(0.02)
            if self._is_shy:
                self.pause()

    def stream(is_shy=False):
        return Shy("test", outputs=[{"n": n} for n in range(3)], crawldir=tmp_path, _is_shy=is_shy).stream()

    async def main():
        async with stream() as first:
            return [await anext(first)]

    runs = [await in_own_loop(each) for each in (main(), collect(stream(is_shy=True)), collect(stream()))]
    assert runs == [[{"n": 0}], [], [{"n": 1}, {"n": 2}]]
