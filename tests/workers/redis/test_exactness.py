"""The workers' feeds together hold each item once, whenever a worker is killed or paused."""

import os
import signal
import threading

import pytest

from crawlframe import Request, Spider, signals
from crawlframe.exceptions import JobError
from crawlframe.frontier.redis import admin
from crawlframe.frontier.redis.link import Link
from tests.support.crawling import Follower
from tests.support.fleet import totals
from tests.support.jobs import grow_tree, read_paths
from tests.support.site import Page, links
from tests.workers.redis.test_faults import command

KILLER = """
    import os

    from zope.interface import implementer

    from crawlframe import signals
    from crawlframe.interfaces import ICheckpointed


    @implementer(ICheckpointed)
    class Killer:
        scraped = settled = 0

        @classmethod
        def from_crawler(cls, crawler):
            killer = cls()
            killer.moment = crawler.settings["MOMENT"]
            crawler.signals.connect(killer.settle, signals.item_settled)
            return killer

        def process_item(self, item):
            self.scraped += 1
            return item

        def settle(self):
            self.settled += 1
            self.die_if("accepted", self.settled)

        def committed(self):
            self.die_if("logged", self.scraped)
            self.die_if("delivered", self.settled)

        def die_if(self, moment, count):
            if moment == self.moment and count >= 3:
                os.kill(os.getpid(), 9)
"""
FEED = {"FEEDS": {"items.json": {"overwrite": True}}}


def kill_at(moment, cli, fleet, site, *more):
    cli.write("killer.py", KILLER)
    settings = "-s", f"MOMENT={moment}", "-s", 'ITEM_PIPELINES={"killer.Killer": 1}', "-s", "FRONTIER_LEASE_SECONDS=0.5"
    line = command(cli, fleet, site / "0", "-O", "items.json", *settings, *more)
    assert cli(*line, env=os.environ | {"PYTHONPATH": "."}).returncode == -signal.SIGKILL


@pytest.mark.parametrize("moment", ["logged", "delivered"])
async def test_a_kill_before_the_ack_or_after_the_delivery_doubles_nothing(fleet, cli, site, redis_server, moment):
    pages = grow_tree(site, 20)
    kill_at(moment, cli, fleet, site, "-s", "FRONTIER_SHARDS=3")
    assert not (await fleet.run(Follower, FEED, name="tea", start_urls=[site / "0"])).crawler.failed
    assert read_paths("items.json") == pages
    assert redis_server.client.keys("*:receipts") == []


async def test_a_worker_that_died_with_accepted_items_is_named_and_delivers_them_later(fleet, cli, site, caplog):
    pages = grow_tree(site, 20)
    kill_at("accepted", cli, fleet, site)
    await fleet.run(Follower, {"FRONTIER_LEASE_SECONDS": 0.5, "FEEDS": {"other.json": {}}}, name="tea")
    (name,) = (await fleet.survey()).undelivered
    assert f"The worker {name} died with items that may not be in its feeds yet" in caplog.text
    again = await fleet.run(Follower, FEED, name="tea")
    assert (again.items, again.crawler.failed, (await fleet.survey()).undelivered) == ([], False, [])
    assert sorted(read_paths("items.json") + read_paths("other.json")) == pages


async def test_a_worker_that_wakes_after_its_lease_adds_no_item_and_no_request(fleet, cli, site):
    """Its pages have children that pass the seen set, and one of them needs a retry only when it fetches it."""
    body = f"""
        async def start(self):
            for path in "abc":
                yield Request({site / ""!r} + path, dont_filter=True)
            await self.crawler.engine.download_async(Request({site / "late"!r}))
            yield {{"path": "of start"}}
            yield Request({site / "last"!r}, dont_filter=True)

        def parse(self, response):
            yield {{"path": response.url.rsplit("/", 1)[1]}}
            yield from response.follow_all(css="a", dont_filter=True)
    """
    cli.spider(body, "tea.py")
    gate, site.default = threading.Event(), Page("")
    site["/a"] = [Page(links("a1"), until=gate), links("a1")]
    site["/b"] = [Page(status=503, until=gate), ""]
    site["/c"] = [Page(links("c1"), until=gate), Page(status=503), links("c1")]
    site["/late"] = [Page("", until=gate), ""]
    line = "runspider", "tea.py", "-s", f"FRONTIER_URL={fleet.url}", "-s", "FRONTIER_LEASE_SECONDS=0.5"
    line += "-s", "RETRY_FIRST_WAIT=0", "-L", "WARNING"
    with cli.start(*line, "-o", "paused.jsonl") as paused:
        try:
            site.wait_for_hits(4)
            paused.send_signal(signal.SIGSTOP)
            gate.set()
            assert cli(*line, "-o", "other.jsonl").returncode == 0
        finally:
            paused.send_signal(signal.SIGCONT)
        _, log = paused.communicate(timeout=60)
    assert (paused.returncode, "has taken this worker's leases away" in log) == (0, True)
    assert read_paths("other.jsonl") == ["a", "a1", "b", "c", "c1", "last", "of start"]
    assert cli.read("paused.jsonl") == ""
    assert totals(await fleet.survey()) == {"queued": 0, "done": 6, "failed": 0}


async def test_lost_replies_double_nothing_in_a_feed(fleet, site, monkeypatch):
    async def lossy(link, keys, batch, **options):
        reply = await run_script(link, keys, batch, **options)
        if "acks" in batch and next(losses):
            raise ConnectionResetError
        return reply

    run_script, losses = Link.run_script, (number % 2 == 0 for number in range(10**6))
    monkeypatch.setattr(Link, "run_script", lossy)
    pages = grow_tree(site, 15)
    await fleet.run(Follower, FEED, start_urls=[site / "0"])
    assert read_paths("items.json") == sorted(site.paths) == pages


async def test_items_that_are_many_or_cannot_be_pickled_reach_the_feed(fleet):
    class Odd(Spider):
        start_urls = ["data:,many", "data:,odd"]

        def parse(self, response):
            if response.text == "many":
                return [{"path": f"{number:03}", "text": "x" * 5000} for number in range(100)]
            return [{"path": "odd", "lock": threading.Lock()}]

    await fleet.run(Odd, {"FEEDS": {"items.jsonl": {"fields": ["path"]}}})
    assert read_paths() == [*(f"{number:03}" for number in range(100)), "odd"]


async def test_a_worker_finds_out_that_redis_went_back_while_it_was_away(fleets, redis_servers, site, caplog):
    server = redis_servers("--appendonly", "no")
    fleet, settings = fleets(server.url), {"FEEDS": {"items.jsonl": {}}, "CLOSESPIDER_PAGECOUNT": 1}
    grow_tree(site, 40)
    await fleet.run(Follower, settings, start_urls=[site / "0"])
    server.client.save()
    assert not (await fleet.run(Follower, settings)).crawler.failed
    server.kill()
    server.start()
    assert [(await fleet.run(Follower, settings)).crawler.failed for _ in range(2)] == [True, False]
    assert caplog.text.count("has gone back to an older state") == 1


async def test_a_hosts_back_off_outlives_the_worker_that_was_told_of_it(fleet, site):
    site["/"] = [Page(status=429, headers={"Retry-After": "1"}), ""]
    leave = {signals.response_downloaded: lambda sender: sender.stop() and None}
    await fleet.run(Follower, start_urls=[site / ""], receivers=leave)
    await fleet.admin(admin.add, [Request(site / "other", dont_filter=True)])
    site.default = Page("")
    await fleet.run(Follower)
    assert fleet.paths == ["/", "/other"]
    assert min(hit.time for hit in site.hits[1:]) >= site.hits[0].time + 1


async def test_other_arguments_are_refused_until_the_crawl_has_finished(fleet, site):
    pages = grow_tree(site, 10)
    settings = {"FEEDS": {"items-%(part)s.jsonl": {}}}
    await fleet.run(Follower, settings | {"CLOSESPIDER_PAGECOUNT": 1}, start_urls=[site / "0"], shop="tea", part="1")
    with pytest.raises(JobError, match=r"with another shop\. Give the same ones .* set another FRONTIER_NAME"):
        await fleet.run(Follower, settings, shop="wine", part="2")
    assert (await fleet.survey()).reason == "closespider_pagecount"
    await fleet.run(Follower, settings, shop="tea", part="2")
    assert sorted(read_paths("items-1.jsonl") + read_paths("items-2.jsonl")) == pages
    assert (await fleet.run(Follower, shop="wine")).reason == "finished"
