"""A job that resumes logs in again."""

import asyncio
from urllib.parse import parse_qsl

import pytest

from crawlframe import FormRequest, Request, Spider
from tests.support.crawling import Follower, path_of
from tests.support.jobs import read_items, read_paths
from tests.support.site import Page

PAGES = 12
BRIEFLY = {"CLOSESPIDER_ITEMCOUNT": 4, "CONCURRENT_REQUESTS": 1}
WANTED = sorted(["welcome", *(f"/p/{number}: tea" for number in range(PAGES))])


class Club:
    """A site whose form has a token for each visit, and is not shown to a member."""

    password = "old"

    def __init__(self, site):
        self.site, self.members, self.visits = site, set(), 0
        site["/form"], site["/login"], site["/home"] = self.form, self.login, "welcome"
        site.default = lambda hit: "tea" if self.is_member(hit) else "Please log in"

    def is_member(self, hit):
        return hit.headers.get("Cookie") in self.members

    def form(self, hit):
        if self.is_member(hit):
            return "<p>You are logged in</p>"
        self.visits += 1
        form = f'<form method="post" action="/login"><input name="csrf" value="{self.visits}"></form>'
        return Page(form, headers={"Set-Cookie": f"sid={self.visits}"})

    def login(self, hit):
        fields = dict(parse_qsl(hit.body.decode()))
        visit = fields.get("csrf", f"direct{len(self.site.hits)}")
        if fields["password"] != self.password or ("csrf" in fields and hit.headers.get("Cookie") != f"sid={visit}"):
            return Page("", 403)
        self.members.add(f"sid={visit}")
        return Page("", 302, headers={"Location": "/home", "Set-Cookie": f"sid={visit}"})


@pytest.fixture
def club(site):
    return Club(site)


class Direct(Spider):
    async def start(self):
        yield FormRequest(f"{self.site}/login", self.inside, formdata={"password": self.password})

    def inside(self, response):
        self.state["logins"] = self.state.get("logins", 0) + 1
        self.state["token"] = response.request.headers["Cookie"].decode()
        yield {"path": response.text}
        yield from (response.follow(f"/p/{number}", self.page, dont_filter=True) for number in range(PAGES))

    def page(self, response):
        yield {"path": f"{path_of(response)}: {response.text}"}


class ByForm(Direct):
    async def start(self):
        yield Request(f"{self.site}/form", dont_filter=True)

    def parse(self, response):
        yield FormRequest.from_response(response, formdata={"password": self.password}, callback=self.inside)


class ByLambda(Direct):
    async def start(self):
        async for request in super().start():
            yield request.replace(callback=lambda response: self.inside(response))


class ByItself(Direct):
    async def start(self):
        async for request in super().start():
            await self.crawler.engine.download_async(request)
        yield Request(f"{self.site}/home", self.inside, priority=-1)


@pytest.mark.parametrize("spider", [Direct, ByForm, ByLambda, ByItself])
@pytest.mark.parametrize("expires", [False, True])
async def test_the_queue_goes_on_logged_in_and_no_item_is_doubled(jobs, club, spider, expires):
    await jobs.run(spider, BRIEFLY, site=club.site.url, password="old")
    if expires:
        club.members.clear()
        club.password = "new"
    state = (await jobs.run(spider, site=club.site.url, password=club.password)).crawler.spider.state
    assert (read_paths(), state["logins"]) == (WANTED, 1)
    assert state["token"] in club.members or spider is ByItself


async def test_a_login_that_fails_leaves_the_job_as_it_was(jobs, club, caplog):
    await jobs.run(ByForm, BRIEFLY, site=club.site.url, password="old")
    before = read_items()
    club.members.clear()
    refused = await jobs.run(ByForm, site=club.site.url, password="wrong")
    assert (refused.crawler.ending.exit_status, read_items()) == (1, before)
    assert f"Cannot log in again with <GET {club.site.url}/form>" in caplog.text
    await jobs.run(ByForm, site=club.site.url, password="old")
    assert read_paths() == WANTED


async def test_a_token_on_the_spider_is_fetched_again_and_a_long_list_is_not(jobs, site):
    site["/token"], site.default = ["first", "second"], lambda hit: Page("", headers={"Set-Cookie": f"at={hit.path}"})

    class Listed(Follower):
        async def start(self):
            yield Request(site / "token", self.keep, priority=1)
            for number in range(30):
                yield Request(site / number, dont_filter=True)

        def keep(self, response):
            self.key = response.text

        def parse(self, response):
            yield {"path": self.key}

    await jobs.run(Listed, BRIEFLY)
    await jobs.run(Listed)
    assert (len(site.hits), len(read_items()), set(read_paths())) == (32, 30, {"first", "second"})


async def test_a_start_that_stays_silent_does_not_hold_the_queue(jobs, club, monkeypatch):
    monkeypatch.setattr("crawlframe.core.start.SILENCE_SECONDS", 0.01)

    class Waiting(Direct):
        async def start(self):
            while self.crawler.resuming and self.crawler.stats.get_value("item_scraped_count") < len(WANTED):
                await asyncio.sleep(0.01)
            if not self.crawler.resuming:
                yield await anext(super().start())

    for settings in (BRIEFLY, {}):
        await jobs.run(Waiting, settings, site=club.site.url, password="old")
    assert read_paths() == WANTED


def test_workers_go_on_logged_in(cli, club):
    body = f"""
        start_urls = ["{club.site.url}/form"]

        def parse(self, response):
            from crawlframe import FormRequest

            yield FormRequest.from_response(response, formdata=dict(password="old"), callback=self.inside)

        def inside(self, response):
            yield dict(path=response.text)
            yield response.follow("/p/0", self.page, cb_kwargs=dict(number=0))

        def page(self, response, number):
            yield dict(path=f"/p/{{number}}: {{response.text}}")
            if number + 1 < {PAGES}:
                yield response.follow(f"/p/{{number + 1}}", self.page, cb_kwargs=dict(number=number + 1))
            if number == 2:
                self.crawler.pause()
    """
    cli.spider(body, "tea.py")
    for status in (6, 0):
        club.members.clear()
        assert cli("runspider", "tea.py", "--workers", "2", "-s", "JOBDIR=job", "-o", "a.jsonl").returncode == status
    assert read_paths(cli.folder / "a.jsonl") == WANTED
