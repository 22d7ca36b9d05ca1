"""Spiders with `log_in` and `is_logged_out`, on sites whose sessions end."""

import sys
import threading
from dataclasses import replace
from pathlib import Path
from uuid import uuid4

import pytest

from crawlframe import FormRequest, Request, Spider
from crawlframe.linkextractors import LinkExtractor
from crawlframe.spiders import CrawlSpider, Rule
from tests.support.crawling import crawl
from tests.support.fleet import Fleet
from tests.support.jobs import Jobs, read_items
from tests.support.ports import unused_port
from tests.support.servers import Server, redis_server, redis_servers
from tests.support.site import Page, links, redirect
from tests.workers.support import BOTH_UP

__all__ = ["redis_server", "redis_servers"]

FORM = '<form id="login" method="post" action="/login"><input name="password"></form>'
PATHS = sorted(f"/{number}" for number in range(50))
REFUSALS = {
    "redirect": redirect("/login"),
    "refresh": '<meta http-equiv="refresh" content="0; url=/login">',
    "form": Page(FORM, headers={"Set-Cookie": "sid=visitor"}),
    "403": Page(FORM, 403),
}


class Club:
    """A session lasts for 20 pages. With `late`, the first refusal takes so long that another worker can log in."""

    def __init__(self, site, refusal="redirect", late=False):
        self.late = late
        self.left, self.logins, self.lock, self.refusal = {}, 0, threading.Lock(), REFUSALS[refusal]
        self.home = links(*PATHS, "/?action=logout") + '<a href="/bye">Sign out</a>'
        site.default = self

    def __call__(self, hit):
        with self.lock:
            if hit.method == "POST":
                self.logins += 1
                if hit.body == b"password=right":
                    self.left[cookie := f"sid={self.logins}"] = 20
                    return Page("welcome", headers={"Set-Cookie": cookie})
            if hit.path == "/login":
                return redirect("/") if self.left.get(hit.headers["Cookie"]) else FORM
            if not self.left.get(cookie := hit.headers["Cookie"]):
                late, self.late = self.late, False
                return replace(self.refusal, seconds=1) if late else self.refusal
            self.left[cookie] -= 1
        return self.home if hit.path == "/" else Page(f"<h1>{hit.path}</h1>", seconds=0.005)


class Member(Spider):
    password = "right"

    def start_requests(self):
        yield Request(self.site + "/")

    async def log_in(self):
        await self.crawler.engine.download_async(
            FormRequest(self.site + "/login", formdata={"password": self.password})
        )

    def is_logged_out(self, response):
        return bool(response.css("form#login"))

    def parse(self, response):
        yield from response.follow_all(css="a", callback=self.page)

    def page(self, response):
        yield {"path": response.css("h1::text").get()}


def paths_of(items):
    return sorted(item["path"] for item in items)


@pytest.mark.parametrize("refusal", REFUSALS)
async def test_each_page_comes_once_with_one_login_for_each_session_and_no_logout(site, refusal, tmp_path):
    club = Club(site, refusal)
    result = await crawl(Member, {"HTTPCACHE_ENABLED": True, "HTTPCACHE_DIR": str(tmp_path)}, site=site.url)
    assert (paths_of(result.items), club.logins, result.crawler.ending.errors) == (PATHS, 3, 0)
    assert {"/bye", "/?action=logout"}.isdisjoint(site.paths)
    assert [(each.kind, each.times) for each in result.crawler.ending.left_out] == [("logout", 2)]


async def test_a_redirect_to_a_page_is_fetched_once_and_filtered_as_usual(site):
    Club(site).home = links("/old", "/blog/how-to-log-out", "/image")
    site["/old"], site["/image"] = redirect("/new"), Page(b"\x89PNG", headers={"Content-Type": "image/png"})
    result = await crawl(Member, site=site.url)
    assert (paths_of(result.items), site.paths.count("/new")) == (["/blog/how-to-log-out", "/new"], 1)
    assert [each.kind for each in result.crawler.ending.failures] == ["callback"]  # of the image, not of the check


async def test_a_wrong_password_is_tried_three_times_and_the_job_goes_on_with_the_right_one(
    site, tmp_path, monkeypatch
):
    monkeypatch.chdir(tmp_path)
    club, jobs = Club(site), Jobs(tmp_path)
    await jobs.run(Member, {"CLOSESPIDER_ITEMCOUNT": 1, "CONCURRENT_REQUESTS": 2}, site=site.url, password="right")
    club.left.clear()
    ending = (await jobs.run(Member, site=site.url, password="wrong")).crawler.ending
    assert (ending.exit_status, club.logins, ending.problem[:24]) == (1, 1 + 3, "log_in() has run 3 times")
    await jobs.run(Member, site=site.url, password="right")
    assert paths_of(read_items()) == PATHS


async def test_an_exception_in_log_in_ends_the_crawl_before_its_first_request(site):
    class Broken(Member):
        def log_in(self):
            raise KeyError("PASSWORD")

    ending = (await crawl(Broken, site=site.url)).crawler.ending
    assert (ending.exit_status, ending.problem, site.hits) == (1, "log_in() has failed with KeyError: 'PASSWORD'", [])


@pytest.mark.parametrize("refusal", ["form", "redirect"])
async def test_the_workers_of_a_redis_share_each_login(site, redis_server, tmp_path, monkeypatch, refusal):
    monkeypatch.chdir(tmp_path)
    club, fleet = Club(site, refusal, late=True), Fleet(redis_server.url)
    await fleet.together(2, Member, {"CONCURRENT_REQUESTS": 4}, site=site.url)
    assert (fleet.paths, club.logins) == (PATHS, 3)


def run_on_workers(cli, site):
    source = Path(__file__).read_text()
    member = source[source.index("class Member") : source.index("def paths_of")]
    body = f"    name = 'tea'\n    site = {site.url!r}\n    start_urls = [site + '/']\n    import os\n{BOTH_UP}"
    cli.write("tea.py", f"from crawlframe import FormRequest, Request, Spider\n{member}{body}")
    done = cli("runspider", "tea.py", "--workers", "2", "-L", "INFO", "-O", "items.json")
    assert done.returncode == 0, done.stderr
    return paths_of(cli.json("items.json"))


@pytest.mark.parametrize("refusal", ["form", "redirect"])
def test_workers_share_each_login(cli, site, refusal):
    club = Club(site, refusal, late=True)
    assert (run_on_workers(cli, site), club.logins) == (PATHS, 3)


def test_workers_share_a_cookie_that_was_a_visitors_until_the_login(cli, site):
    club = Club(site, "form")

    def answer(hit):
        if hit.method == "POST" and hit.headers["Cookie"]:
            club.logins += 1
            club.left[hit.headers["Cookie"]] = 20
            return "welcome"
        page = club(hit)
        return replace(page, headers={"Set-Cookie": f"sid={uuid4()}"}) if page is club.refusal else page

    site.default = answer
    assert (run_on_workers(cli, site), club.logins) == (PATHS, 3)


class Admin(CrawlSpider):
    rules = [Rule(LinkExtractor(allow=r"/user/\d+/change/$"), "user"), Rule(LinkExtractor(allow=r"/user/$|log"))]

    def log_in(self):
        yield Request(self.start_urls[0] + "login/?next=/admin/", self.fill_in)

    def fill_in(self, response):
        yield FormRequest.from_response(response, formdata={"username": "admin", "password": "tea-4-two"})

    def is_logged_out(self, response):
        return bool(response.css("#login-form"))

    def user(self, response):
        yield {name: response.css(f"#id_{name}::attr(value)").get() for name in ("username", "email")}


async def test_every_row_of_djangos_admin_is_right_though_its_sessions_end(tmp_path):
    port, script = unused_port(), Path(__file__).parents[1] / "support/django_admin.py"
    with Server([sys.executable, "-P", script, str(port)], port, tmp_path):
        result = await crawl(Admin, start_urls=[f"http://127.0.0.1:{port}/admin/"])
    rows = {"admin": "admin@shop.test"} | {f"user{n}": f"{n}@shop.test" for n in range(59)}
    assert (len(result.items), {item["username"]: item["email"] for item in result.items}) == (60, rows)
    assert (3 <= result.stats["login/count"] <= 5, result.crawler.ending.errors) == (True, 0)
