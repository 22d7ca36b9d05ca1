"""Sessions start once and are always closed. What is wrong with one is said once, with the way out."""

import asyncio
import signal
import sys
import threading

import pytest

from crawlframe import Request, Spider
from crawlframe.sessions import HttpSession, ImpersonateSession, SessionError
from tests.sessions.support import Recorder, fetch_in
from tests.support.cli import refusal
from tests.support.crawling import Yielder, crawl, fetch
from tests.support.site import Page

URL = "http://127.0.0.1:1/"


def errors(caplog):
    return [record.getMessage() for record in caplog.records if record.levelname == "ERROR"]


async def test_a_session_starts_with_the_spider_or_with_its_first_request():
    sessions = {name: Recorder() for name in ("eager", "used", "unused")}
    await fetch_in(sessions, Request(URL, sid="used"), Request(URL + "2", sid="used"), lazy=["used", "unused"])
    assert [session.events for session in sessions.values()] == [
        *(["open", "close"], ["open", "fetch", "fetch", "close"], [])
    ]


class Slow(Recorder):
    async def open(self):
        await asyncio.sleep(0.02)
        self.note("open")


async def crowd(session):
    requests = [Request(f"{URL}{number}", sid="s") for number in range(5)]
    return await crawl(Yielder, outputs=requests, configure_sessions=lambda m: m.add("s", session, lazy=True))


async def test_requests_that_arrive_together_wait_for_one_start():
    await crowd(session := Slow())
    assert session.events == ["open", *["fetch"] * 5, "close"]


async def test_a_lazy_session_that_cannot_start_is_tried_and_reported_once(caplog):
    result = await crowd(session := Slow(failing=["open"]))
    assert (session.events, result.crawler.failed) == (["open", "close"], True)
    assert errors(caplog) == ["Cannot start the session 's': OSError: open went wrong"]


async def test_the_other_sessions_go_on_without_a_lazy_one_that_failed():
    sessions = {"good": Recorder(), "bad": Recorder(failing=["open"])}
    result = await fetch_in(sessions, Request(URL, sid="bad"), URL, lazy=["bad"])
    assert ([type(error) for error in result.errors], result.responses[0].text) == ([SessionError], "good")


async def test_a_failed_start_ends_the_crawl_and_closes_what_had_started(caplog):
    sessions = {"a": Recorder(), "b": Recorder(failing=["open"]), "c": Recorder()}
    result = await fetch_in(sessions, URL)
    assert [session.events for session in sessions.values()] == [["open", "close"], ["open", "close"], []]
    assert (result.reason, result.crawler.failed, len(errors(caplog))) == ("session_error", True, 1)


async def test_the_reason_for_a_failed_start_hides_every_password(caplog):
    others = "SECRET! or ws://bob:SECRET2@host/?token=SECRET3"

    class Talkative(HttpSession):
        async def open(self):
            raise OSError(f"no way with {self.proxy}, {others}")

    caplog.set_level("DEBUG")
    await fetch_in({"s": Talkative(proxy="ann:SECRET%21@127.0.0.1:1")}, URL)
    assert "no way with http://ann:***@127.0.0.1:1, *** or ws://bob:***@host/?token=***" in caplog.text
    assert "SECRET" not in caplog.text


async def test_a_session_that_fails_to_close_does_not_keep_the_others_open(caplog):
    sessions = {"a": Recorder(), "b": Recorder(failing=["close"]), "c": Recorder()}
    assert (await fetch_in(sessions)).reason == "finished"
    assert [session.events for session in sessions.values()] == [["open", "close"]] * 3
    assert errors(caplog) == ["Error while closing <Recorder 'b'>"]


async def test_a_session_that_a_pipeline_started_is_closed_when_the_pipeline_fails_to_open():
    class Breaks:
        async def open_spider(self, spider):
            await spider.crawler.engine.download_async(Request(URL))
            raise OSError("no database")

    with pytest.raises(OSError, match="no database"):
        await fetch_in({"s": (session := Recorder())}, ITEM_PIPELINES={Breaks: 1})
    assert session.events == ["open", "fetch", "close"]


async def test_a_session_can_be_added_during_the_crawl(site):
    class Growing(Spider):
        start_urls = ["data:,"]

        def configure_sessions(self, manager):
            self.manager = manager

        def parse(self, response):
            self.manager.add("late", HttpSession(cookies=[{"name": "a", "value": 1, "domain": "127.0.0.1"}]))
            yield Request(site / "", lambda response: None, sid="late")

    await crawl(Growing)
    assert site.hit("/").headers["Cookie"] == "a=1"


def test_a_forced_stop_closes_the_sessions_and_the_job_keeps_their_requests(cli, site):
    site["/"] = Page(until=(answer := threading.Event()))
    cli.write(
        "tea.py",
        f"""
        import asyncio
        from crawlframe import Request, Spider
        from crawlframe.sessions import HttpSession, ImpersonateSession

        class Noting(HttpSession):
            async def close(self):
                open("closed", "a").write("once")
                await super().close()
                await asyncio.sleep(0 if self.crawler.resuming else 600)  # which must not hold up a forced stop

        class Tea(Spider):
            name = "tea"

            def configure_sessions(self, manager):
                manager.add("a", Noting(), lazy=True).add("b", ImpersonateSession(), lazy=True)

            async def start(self):
                for sid in "ab":
                    yield Request("{site.url}/", sid=sid)

            def parse(self, response):
                yield {{"sid": response.request.sid}}
        """,
    )
    command = "runspider", "tea.py", "-s", "JOBDIR=job", "-o", "items.jsonl"
    with cli.start(*command) as process:
        site.wait_for_hits(2)
        process.send_signal(signal.SIGINT)
        next(line for line in process.stderr if "Send again to force" in line)
        process.send_signal(signal.SIGINT)
        rest = process.stderr.read()
    assert cli.read("closed") == "once"
    assert "ERROR" not in rest
    answer.set()
    assert cli(*command).returncode == 0
    assert sorted(cli.read("items.jsonl").splitlines()) == ['{"sid": "a"}', '{"sid": "b"}']


@pytest.mark.parametrize(
    ("declared", "expected"),
    [({}, "There is no session 'shpo'. Add it"), ({"shop": {}}, "only 'shop', 'default'. Add it")],
)
async def test_an_unknown_sid_is_reported_once_and_nothing_is_sent(site, caplog, declared, expected):
    result = await fetch(*(Request(site / page, sid="shpo") for page in "abc"), DOWNLOAD_SESSIONS=declared)
    (message,) = errors(caplog)
    assert expected in message
    assert "configure_sessions(manager)" in message
    assert ("Did you mean shop?" in message) == bool(declared)
    assert ([type(error) for error in result.errors], site.hits) == ([SessionError] * 3, [])
    assert (result.stats["sessions/unknown_sid"], result.crawler.failed) == (3, True)


async def test_a_missing_extra_stops_the_crawl_before_it_starts_even_for_a_lazy_session(monkeypatch, site):
    monkeypatch.setitem(sys.modules, "curl_cffi", None)
    with pytest.raises(ModuleNotFoundError, match=r"pip install 'crawlframe\[impersonate\]'"):
        await fetch(site / "", DOWNLOAD_SESSIONS={"s": {"kind": "impersonate", "lazy": True}})
    assert site.hits == []


async def test_sessions_do_not_run_without_their_middleware(site, caplog):
    off = {"crawlframe.downloadermiddlewares.sessions.SessionsMiddleware": None}
    result = await fetch_in({"s": HttpSession(proxy="127.0.0.1:1")}, site / "", DOWNLOADER_MIDDLEWARES=off)
    assert (result.reason, site.hits) == ("session_error", [])
    assert "SessionsMiddleware, which DOWNLOADER_MIDDLEWARES leaves out" in errors(caplog)[0]


async def _waits(manager):
    manager.add("a", HttpSession())


@pytest.mark.parametrize(
    ("configure", "message"),
    [
        (lambda m: m.add("a", HttpSession), "not the class HttpSession itself"),
        (lambda m: m.add("", HttpSession()), "name must be a str that is not empty"),
        (lambda m: m.add("a", HttpSession()).add("a", HttpSession()), "a session named 'a' already"),
        (lambda m: m.add("a", HttpSession()).add("b", m["a"]), "<HttpSession 'a'> is in use already"),
        (lambda m: m.add("default", HttpSession()).add("b", HttpSession(), default=True), "since 'default' is"),
        (lambda m: m.add("a", HttpSession()).get("b"), "There is no session 'b', only 'a'"),
        (lambda m: HttpSession(cookies={"a": "SECRET"}), "each of its cookies needs a domain"),
        (lambda m: HttpSession(headers={"cookie": "a=SECRET"}), r"Pass cookies=\[...\] instead"),
        (lambda m: HttpSession(proxy="http://ann:SECRET@host:port"), "must look like http://host:port"),
        (lambda m: HttpSession(proxy="http://ann:SECRET"), "must look like http://host:port"),
        (lambda m: HttpSession(proxy="socks4://ann:SECRET@host"), "use http, https or socks5"),
        (lambda m: HttpSession(proxy=["http://ann:SECRET@host"]), "must be a URL, not list"),
        (lambda m: ImpersonateSession("firefx"), "Did you mean firefox?"),
        (lambda m: Request(URL, sid=HttpSession()), "sid must be the name of a session, not HttpSession"),
        (_waits, "a plain def, not an async def"),
    ],
)
async def test_a_bad_declaration_names_its_fault(configure, message):
    with pytest.raises((TypeError, ValueError, KeyError), match=message) as raised:
        await fetch(URL, spider={"configure_sessions": configure})
    assert "SECRET" not in str(raised.value)


@pytest.mark.parametrize(
    ("entry", "status", "message"),
    [
        ('{"kind": "impersonat", "proxy": "ann:SECRET@host"}', 1, "Did you mean impersonate?"),
        ('{"proxi": "ann:SECRET@host"}', 1, "has no option 'proxi'. Did you mean proxy?"),
        ('"ann:SECRET@host"', 1, "it must be a dict"),
        ('{"proxy": "ann:SECRET@host"', 2, "DOWNLOAD_SESSIONS (from -s) must be a dict or a JSON object"),
    ],
)
def test_a_bad_setting_is_refused_in_one_message_without_its_password(cli, entry, status, message):
    cli.spider("start_urls = ['data:,']", "tea.py")
    done = cli("runspider", "tea.py", "-s", f'DOWNLOAD_SESSIONS={{"s": {entry}}}')
    assert message in refusal(done, status)
    assert "SECRET" not in done.stderr


def test_the_line_of_a_bad_declaration_is_shown_without_its_password(cli):
    declaration = "manager.add('s', HttpSession(proxy='http://ann:SECRET@host:port'))"
    imports = "from crawlframe.sessions import HttpSession"
    cli.spider(f"def configure_sessions(self, manager):\n    {imports}\n    {declaration}", "tea.py")
    done = cli("runspider", "tea.py")
    assert declaration.replace("SECRET", "***") in refusal(done)
    assert "SECRET" not in done.stderr
