"""The option `capture`, and the stores that keep what it and the actions find."""

import gzip
import json
from pathlib import Path

import pytest

from crawlframe import Request, Spider
from crawlframe.exceptions import DownloadCancelledError, DownloadTimeoutError
from crawlframe.frontier.safecodec import TaggedJson
from crawlframe.http import HtmlResponse
from crawlframe.http.response.captured import CapturedResponse
from crawlframe.sessions import BrowserSession
from crawlframe.sessions.browser import PageActionError
from tests.sessions.support import fetch_in
from tests.support.crawling import crawl
from tests.support.site import Page, Raw, redirect

JSON = {"Content-Type": "application/json"}


async def test_matching_responses_are_kept_in_the_order_that_the_page_asked(either, site):
    site["/"] = """<script>
        fetch('/api/slow?page=1'); fetch('/other'); fetch('/api/moved'); new EventSource('/api/events');
        fetch('/api/broken').catch(() => 0); fetch('/api/empty');
        fetch('/api/search', {method: 'POST', body: 'q=tea'}).then(r => r.json()).then(d => document.title = d.tea)
    </script>"""
    site["/api/slow?page=1"] = Page(gzip.compress(b"[1]"), headers=JSON | {"Content-Encoding": "gzip"}, seconds=0.4)
    site["/api/moved"], site["/api/gone"] = redirect("/api/gone"), Page(b"\xff\x00", 410)
    site["/api/events"] = Raw(b"HTTP/1.1 200 OK\r\nContent-Type: text/event-stream\r\n\r\ndata: 1\n\n")
    site["/api/broken"], site["/api/empty"] = Raw(b"", close=True), Page("", 204)
    site["/api/search"] = Page('{"tea": "thé"}', headers=JSON)
    response = await either.get(site.url, capture="**/api/*", wait_selector="title")
    captured = response.meta["captured"]
    assert [(each.url.removeprefix(site.url), each.status, each.body) for each in captured] == [
        ("/api/slow?page=1", 200, b"[1]"),
        ("/api/gone", 410, b"\xff\x00"),
        ("/api/empty", 204, b""),
        ("/api/search", 200, '{"tea": "thé"}'.encode()),
    ]
    search = captured[-1]
    assert (search.json(), search.request.method, search.request.body) == ({"tea": "thé"}, "POST", b"q=tea")
    assert response.css("title::text").get() == "thé"


async def test_answers_that_come_while_the_asking_script_still_runs_keep_their_order(either, site):
    """A page reports its requests only when the script ends, and the browser their answers at once."""
    busy = "for (const end = Date.now() + 500; Date.now() < end; );"
    site["/"] = f"<script>fetch('/slow'); fetch('/api/quick'); new EventSource('/api/events'); {busy}</script>"
    site["/slow"], site["/api/slow"], site["/api/quick"] = redirect("/api/slow"), "1", "2"
    site["/api/events"] = Raw(b"HTTP/1.1 200 OK\r\nContent-Type: text/event-stream\r\n\r\ndata: 1\n\n")
    response = await either.get(site.url, capture="*/api/*")
    assert [each.text for each in response.meta["captured"]] == ["1", "2"]


async def test_responses_outlast_their_page_and_come_from_the_browsers_cache_too(playwright, site):
    site["/"] = "<script>fetch('/teas?a=1').then(() => location = '/next')</script>"
    site["/next"] = (
        "<script>fetch('/teas?a=1'); fetch('/teas/green'); fetch('/jams?b=2'); fetch('/jamsxb=2')</script><p>"
    )
    site["/teas?a=1"] = Page("[1]", headers=JSON | {"Cache-Control": "max-age=600"})
    response = await playwright.get(site.url, capture=["*/teas", "*/jams?b=*"], wait_selector="p")
    assert [each.url.removeprefix(site.url) for each in response.meta["captured"]] == ["/teas?a=1"] * 2 + ["/jams?b=2"]


async def test_a_response_that_is_too_large_or_too_late_fails_the_visit(playwright, site):
    site["/"], site["/api"] = "<script>fetch('/api')</script>", [Page("x" * 2000), Page("x", seconds=30)]
    with pytest.raises(DownloadCancelledError, match="/api has 2000 bytes"):
        await playwright.get(site.url, {"download_maxsize": 1000}, capture="*/api")
    with pytest.raises(DownloadTimeoutError, match="waiting for the responses to capture"):
        await playwright.get(site.url, capture="*/api", wait_timeout=0.3)


@pytest.mark.parametrize("pattern", ["/api/", 5, ["*/a", None]])
async def test_a_pattern_that_no_url_can_match_is_refused(playwright, site, pattern):
    with pytest.raises(PageActionError, match="capture takes patterns for whole URLs"):
        await playwright.get(site.url, capture=pattern)


class Finder(BrowserSession):
    """Finds what a browser would, and starts none."""

    visits = 0

    async def open(self):
        pass

    async def fetch(self, request):
        self.visits += 1
        if request.url.endswith("/moved"):
            return HtmlResponse(request.url, 302, {"Location": "/"})
        options = self.options_for(request)
        if options.capture:
            headers = JSON | {"Set-Cookie": "sid=a-secret-value"}
            request.meta["captured"] = [
                CapturedResponse.from_parts(f"{request.url}api", "POST", b"q=1", 200, headers, b'{"tea": 4}')
            ]
        request.meta["action_results"] = [{"sizes": (1, 2)}]
        return HtmlResponse(request.url, body=b"<p>", flags=["browser"])


@pytest.mark.parametrize("storage", ["FilesystemCacheStorage", "DbmCacheStorage"])
async def test_the_cache_keeps_findings_and_a_page_without_those_asked_for_is_a_miss(tmp_path, storage):
    cache = {"HTTPCACHE_DIR": str(tmp_path), "HTTPCACHE_STORAGE": f"crawlframe.extensions.httpcache.{storage}"}
    visits = []
    for capture in (None, None, "*/a", "*/a", "*/api", "*/api"):
        session = Finder(capture=capture, actions=[("scroll",)])
        response = (await fetch_in({"b": session}, "http://127.0.0.1/", HTTPCACHE_ENABLED=True, **cache)).response
        visits.append(session.visits)
        assert response.meta["action_results"] == [{"sizes": (1, 2)}]
        found = [(each.json(), each.request.body) for each in response.meta.get("captured", ())]
        assert found == ([({"tea": 4}, b"q=1")] if capture else [])
    assert visits == [1, 0, 1, 0, 1, 0]


async def test_a_spider_that_logs_in_gets_the_findings_of_a_page_behind_a_redirect():
    class Member(Spider):
        def log_in(self):
            pass

        def is_logged_out(self, response):
            return False

        def parse(self, response):
            yield response.meta["captured"][0].json()

    settings = {"DOWNLOAD_SESSIONS": {"default": {"kind": Finder, "capture": "*/api"}}}
    assert (await crawl(Member, settings, start_urls=["http://127.0.0.1/moved"])).items == [{"tea": 4}]


def test_a_retry_with_captured_responses_can_be_queued_in_redis():
    codec, captured = TaggedJson(None, str), CapturedResponse.from_parts("http://a.test/", "PUT", b"a", 201, JSON, b"1")
    request = codec.loads(codec.dumps(Request("http://a.test/", meta={"captured": [captured]})).encode())
    assert request.meta["captured"][0].parts() == captured.parts()


SPIDER = """
from crawlframe import Spider
from tests.sessions.browser.test_capture import Finder

class Teas(Spider):
    name = "teas"
    start_urls = ["http://127.0.0.1/"]

    def configure_sessions(self, manager):
        manager.add("browser", Finder(capture="*/api", actions=[("scroll",)]))

    def parse(self, response):
        yield response.meta["captured"][0].json() | response.meta["action_results"][0]
"""


def test_a_recording_and_a_history_replay_findings_and_hold_no_credential_of_theirs(cli, monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(Path(__file__).parents[3]))
    cli.write("teas.py", SPIDER)
    assert cli("runspider", "teas.py", "--record", "recording", "--history", "history").returncode == 0
    (page,) = cli.folder.glob("recording/teas/*.json")
    assert json.loads(page.read_text())["output"] == [{"item": {"tea": 4, "sizes": {"$tuple": [1, 2]}}}]
    assert "a-secret-value" not in page.read_text()
    assert cli("check", "--replay", "recording", "teas.py").stdout == "1 recorded page: 1 unchanged\n"
    for archive in ("history", "recording"):
        assert (
            cli("runspider", "teas.py", "--offline", archive, "-o", "-:jsonl").stdout == '{"tea": 4, "sizes": [1, 2]}\n'
        )
