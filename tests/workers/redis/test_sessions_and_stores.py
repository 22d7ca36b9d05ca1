"""Sessions, browsers and the item stores, in a crawl that several workers share."""

import json
import threading
from pathlib import Path

import pytest

from crawlframe import Request, Spider, signals
from crawlframe.frontier.redis import admin
from crawlframe.sessions import BrowserSession, HttpSession, ImpersonateSession
from tests.pipelines.databases import database, mongo, mongo_server, redis
from tests.support.crawling import Follower, path_of
from tests.support.fleet import totals, until
from tests.support.jobs import grow_tree
from tests.support.site import Page, links, redirect
from tests.workers.redis.test_faults import held_tree

__all__ = ["database", "mongo", "mongo_server", "redis"]

LEAVE_SOON = {signals.response_received: lambda sender: sender.stop()}


class TwoSessions(Spider):
    """Gives each page's path and session, and follows its links in that session."""

    def configure_sessions(self, manager):
        manager.add("ann", HttpSession(headers={"X-Who": "ann"}))
        manager.add("bob", self.make_bob())

    def make_bob(self):
        return HttpSession(headers={"X-Who": "bob"})

    async def start(self):
        for path, sid in self.first:
            yield Request(self.site / path, sid=sid)

    def parse(self, response):
        yield {"path": path_of(response), "sid": response.request.sid}
        yield from response.follow_all(css="a")


class SlowToOpen:
    """As a pipeline that connects to a database, during which the crawl's cookies arrive."""

    @classmethod
    def from_crawler(cls, crawler):
        pipeline = cls()
        pipeline.open_spider = lambda: until(lambda: int(crawler.job.shared.version))
        return pipeline


async def relay(fleet, site, spidercls, **arguments):
    """One worker fetches one page and leaves, and another does the rest."""
    site.default = Page("")
    first = await fleet.run(spidercls, receivers=LEAVE_SOON, site=site, **arguments)
    assert len(first.items) == 1
    return await fleet.run(spidercls, {"ITEM_PIPELINES": {SlowToOpen: 1}}, site=site, **arguments)


def cookies_at(site, path):
    return sorted((site.hit(path).headers["Cookie"] or "").split("; "))


async def test_a_page_is_fetched_once_in_each_session_with_its_headers_and_cookies(fleet, site):
    pages = grow_tree(site, 7)
    site["/in"] = lambda hit: redirect("/0", Set_Cookie=f"who={hit.headers['X-Who']}")
    await fleet.together(2, TwoSessions, site=site, first=[("in", "ann"), ("in", "bob")])
    sent = [(hit.path, hit.headers["X-Who"], hit.headers["Cookie"]) for hit in site.hits if hit.path != "/in"]
    assert sorted(sent) == [(path, who, f"who={who}") for path in pages for who in ("ann", "bob")]


@pytest.mark.parametrize("kind", [HttpSession, ImpersonateSession])
async def test_a_later_worker_has_the_cookies_that_replaced_or_removed_a_sessions_first_ones(fleet, site, kind):
    class Member(TwoSessions):
        def make_bob(self):
            return kind(cookies=[{"name": name, "value": "first", "domain": "127.0.0.1"} for name in "abc"])

    site["/"] = Page(links("next"), headers={"Set-Cookie": ["a=new; Path=/", "b=; Max-Age=0; Path=/"]})
    later = await relay(fleet, site, Member, first=[("", "bob")])
    assert later.items == [{"path": "/next", "sid": "bob"}]
    assert cookies_at(site, "/next") == ["a=new", "c=first"]


async def test_a_browsers_actions_and_the_cookies_that_it_hands_on_reach_another_worker(fleet, site):
    class Driver(TwoSessions):
        def make_bob(self):
            return BrowserSession()

        def parse(self, response):
            yield {"path": "/"}
            self.crawler.sessions.copy_cookies("bob", "ann")
            actions = [("evaluate", "document.cookie"), self.add, ("call", "add", 2)]
            yield response.follow("shown", self.report, meta={"browser": {"actions": actions}})
            yield response.follow("plain", self.report, sid="ann")

        async def add(self, page, number=1):
            return await page.evaluate(f"40 + {number}")

        def report(self, response):
            yield {path_of(response): response.meta.get("action_results")}

    site["/"] = "<script>document.cookie = 'member=bob'</script>"
    later = await relay(fleet, site, Driver, first=[("", "bob")])
    assert sorted(later.items, key=list) == [{"/plain": None}, {"/shown": ["member=bob", 41, 42]}]
    assert cookies_at(site, "/plain") == ["member=bob"]


async def test_a_worker_whose_browser_does_not_start_leaves_the_pages_to_the_others(fleet, site, caplog):
    class Unequipped(TwoSessions):
        def make_bob(self):
            return BrowserSession(executable_path="/nowhere/chromium")

    pages = grow_tree(site, 4)
    await fleet.run(TwoSessions, receivers=LEAVE_SOON, site=site, first=[("0", "bob")])
    broken = await fleet.run(Unequipped, site=site, first=[("0", "bob")])
    assert (broken.crawler.failed, broken.reason) == (True, "session_error")
    assert "is not a program" in caplog.text
    assert totals(await fleet.survey()) == {"queued": 3, "done": 1, "failed": 0}
    await fleet.run(TwoSessions, site=site, first=[("0", "bob")])
    assert fleet.paths == pages


async def test_a_request_of_an_unknown_session_is_kept_as_failed_and_can_run_later(fleet, site):
    site["/"] = ""
    assert (await fleet.run(TwoSessions, site=site, first=[("", "cat")])).crawler.failed
    ((_, url, reason),) = (await fleet.survey()).failures
    assert (url, "There is no session 'cat'" in reason) == (site / "", True)
    await fleet.admin(admin.retry_failed)
    worker = await fleet.run(TwoSessions, {"DOWNLOAD_SESSIONS": {"cat": {}}}, site=site, first=[("", "cat")])
    assert worker.items == [{"path": "/", "sid": "cat"}]


async def test_a_page_is_done_only_once_its_item_is_stored(fleet, site, database, caplog):
    pages, gate = grow_tree(site, 10), threading.Event()
    site["/0"] = Page(site.pages["/0"], until=gate)
    settings = database.settings | {"ITEMSTORE_KEY": "path", "ITEMSTORE_BATCH_SECONDS": 600}
    workers = [fleet.start(Follower, settings, start_urls=[site / "0"]) for _ in range(2)]
    await until(lambda: site.hits and all(worker.crawler.engine.running for worker in workers))
    database.go_away()
    gate.set()
    await until(lambda: "Waiting for it" in caplog.text)
    assert totals(await fleet.survey())["done"] == 0
    database.come_back()
    assert [(await worker.end()).reason for worker in workers] == ["finished", "finished"]
    assert database.values("path") == pages


async def test_what_a_worker_could_not_store_is_scraped_by_the_next(fleet, site, database):
    def break_once(item):
        if len(first.items) == 3:
            database.go_away()

    pages = grow_tree(site, 10)
    settings = database.settings | {"ITEMSTORE_KEY": "path", "ITEMSTORE_OUTAGE_TIMEOUT": 0.1}
    first = fleet.start(Follower, settings, start_urls=[site / "0"], receivers={signals.item_scraped: break_once})
    assert ((await first.end()).reason, first.crawler.failed) == ("storage_error", True)
    database.come_back()
    assert (await fleet.run(Follower, settings, start_urls=[site / "0"])).reason == "finished"
    assert database.values("path") == pages


async def test_a_pages_items_keep_their_order_while_several_shards_check_them_for_duplicates(fleet):
    class Counting(Spider):
        start_urls = ["data:,"]

        def parse(self, response):
            return [{"number": number % 30} for number in range(40)]

    worker = await fleet.run(Counting, {"FRONTIER_SHARDS": 4, "ITEMPROCESS_UNIQUE": "number"})
    assert [item["number"] for item in worker.items] == list(range(30))


async def test_workers_share_a_json_file(fleet, site):
    pages, gate = held_tree(site, 40, first_held=13)
    settings = {"ITEM_PIPELINES": {"crawlframe.pipelines.jsonfiles.JsonFilesPipeline": 1}, "JSONFILES_PATH": "all.json"}
    workers = [fleet.start(Follower, settings | {"CONCURRENT_REQUESTS": 2}, start_urls=[site / "0"]) for _ in range(3)]
    await until(lambda: sum(int(path[1:]) >= 13 for path in site.paths) == 6)
    gate.set()
    assert all([(await worker.end()).items for worker in workers])
    assert sorted(item["path"] for item in json.loads(Path("all.json").read_text())) == pages
