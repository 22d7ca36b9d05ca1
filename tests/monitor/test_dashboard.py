"""The dashboard's server and `/metrics`, in one process and under `--workers`."""

import json
import re
import socket
import sys
import threading
from contextlib import suppress
from dataclasses import dataclass

import pytest

from crawlframe import Request, Spider
from crawlframe.monitor.dashboard import Dashboard
from tests.monitor.support import Client, flags, grow_endlessly, total, watched
from tests.support.cli import refusal
from tests.support.crawling import Follower, crawl
from tests.support.fleet import until
from tests.support.jobs import read_paths
from tests.support.library import Pages, elsewhere, run
from tests.support.ports import unused_port
from tests.support.site import Page, links


class Waits(Spider):
    """Gives its `outputs`, and then waits to be stopped."""

    outputs = ()

    async def start(self):
        for output in self.outputs:
            yield output
        await until(lambda: not self.crawler.engine.running)


async def test_pause_resume_and_stop_steer_a_job_that_then_goes_on(site, tmp_path, capsys):
    settings = {"JOBDIR": tmp_path / "job", "CONCURRENT_REQUESTS": 2}
    async with watched(Follower, settings, start_urls=[grow_endlessly(site)]) as first:
        await until(lambda: len(first.items) > 25)
        paused = await first.visit(lambda client: client.pause_and_resume(site))
        await first.visit(lambda client: client.command("stop"))
        await first.running
    assert first.reason == "shutdown"
    assert capsys.readouterr().err == f"Dashboard: {first.crawler.get_extension(Dashboard).url}\n"
    pages = total(paused, "responses")
    assert [entry["fields"] for entry in paused["items"]] == [
        [["path", item["path"]]] for item in first.items[pages - 20 : pages][::-1]
    ]
    (host,) = paused["hosts"]["rows"]
    assert (host["name"], host["requests"], host["responses"]) == ("127.0.0.1", pages, pages)
    assert (total(paused, "items"), total(paused, "queue")) == (pages, pages + 1)

    async with watched(Follower, settings, start_urls=[site / "0"]) as second:
        state = await second.visit(Client.state)
    assert state["points"][0]["items"] == {"": len(first.items)}


async def test_a_waiting_page_gets_the_last_state_and_the_port_is_then_free():
    seen = threading.Event()
    async with watched(Waits, outputs=[{"a": 1}]) as waits:
        client = await waits.visit(lambda client: client)
        last = waits.visit(lambda client: client.state_when(lambda state: seen.set() or state["status"] == "ended"))
        await until(seen.is_set)
    state = await last
    assert (state["summary"]["headline"], total(state, "items")) == ("interrupted (shutdown)", 1)
    socket.create_server(("127.0.0.1", client.port)).close()


@pytest.mark.parametrize("hangs_up", [False, True])
async def test_the_end_waits_for_a_page_between_two_requests_but_not_for_one_that_is_closed(monkeypatch, hangs_up):
    monkeypatch.setattr("crawlframe.monitor.dashboard.board.LINGER_SECONDS", 3600)
    monkeypatch.setattr("crawlframe.monitor.dashboard.board.SAMPLE_SECONDS", 3600)

    def look(client):
        serial = json.loads(client.send("/state?page=one").text)["serial"]
        if hangs_up:
            with socket.create_connection(("127.0.0.1", client.port)) as page:
                request = f"GET /state?page=one&after={serial}&token={client.token} HTTP/1.1\r\nHost: localhost"
                page.sendall(f"{request}\r\n\r\n".encode())
                page.shutdown(socket.SHUT_WR)
                assert page.recv(1) == b""

    async with watched(Waits) as waits:
        await waits.visit(look)
        await waits.crawler.stop()
        if not hangs_up:
            await waits.visit(lambda client: client.state_when(lambda state: state["status"] == "ended"))
            assert not waits.running.done
            last = await waits.visit(lambda client: json.loads(client.send("/state?page=one").text))
            assert last["summary"]["exit_status"] == 6
        await until(lambda: waits.running.done)


async def test_a_crawl_that_fails_once_it_has_opened_frees_its_port():
    class Unready(Spider):
        async def on_start(self, resuming):
            raise ValueError("No login")

    port = unused_port()
    with suppress(ValueError):
        await crawl(Unready, {"MONITOR_DASHBOARD": True, "MONITOR_DASHBOARD_PORT": port})
    socket.create_server(("127.0.0.1", port)).close()


async def test_hosts_that_fail_in_one_way_hide_none_that_fails_in_another(sites, monkeypatch):
    monkeypatch.setattr("crawlframe.downloadermiddlewares.stats._MOST_HOSTS_OF_A_CAUSE", 3)
    monkeypatch.setattr("crawlframe.monitor.dashboard.panels._MOST_FAILING", 3)
    down = [sites(host=f"127.0.0.{number}", default=Page("", 500)) for number in range(1, 6)]
    busy = sites(host="127.0.0.6", default=Page("", 429))
    requests = [Request(site / number) for site in down for number in range(2)] + [Request(busy / "a")]
    settings = {"RETRY_TIMES": 0, "CONCURRENT_REQUESTS": 1, "STATS_BREAKDOWN_LIMIT": 1}
    async with watched(Waits, settings, outputs=requests) as waits:
        state = await waits.visit(lambda client: client.state_when(lambda state: state["summary"]["errors"] == 11))
    first, second, third = state["failing"]["rows"]
    assert (first["host"], first["text"]) == ("(other)", "4 attempts with status 500")
    assert (second["host"], second["text"], second["example"]) == ("127.0.0.6", "1 attempt with status 429", busy / "a")
    assert (third["text"], state["failing"]["count"]) == ("2 attempts with status 500", 5)
    assert third["example"].startswith(f"http://{third['host']}:")


async def test_only_a_local_name_with_the_token_is_answered():
    def knock(client):
        token = {"Authorization": f"Bearer {client.token}"}
        for path, method in [("/", "GET"), ("/state", "GET"), ("/metrics", "GET"), ("/stop", "POST")]:
            refused = [
                client.send(path, method, {}),
                client.send(f"{path}?token=", method, {}),
                client.send(f"{path}?token=%ff{client.token}", method, {}),
                client.send(path, method, {"Authorization": f"Bearer {client.token[:-1]}é"}),
                client.send(path, method, token | {"Host": f"rebound.test:{client.port}"}),
                client.send(path, method, token | {"Host": "localhost.rebound.test"}),
                client.send(path, method, token | {"Origin": "http://127.0.0.1:1"}),
                client.send(path, method, token | {"Origin": "null"}),
            ]
            assert [each.status for each in refused] == len(refused) * [403]
        assert client.send("/stop").getheader("Allow") == "POST"
        assert client.send("/../routes.py").status == 404
        assert client.send("/state?since=nan").status == 400
        assert client.send("/resume", "POST", body=b"x" * 3000).status == 200
        assert client.send("/", "HEAD").text == ""
        assert client.send("/", headers=token | {"Host": "localhost:9", "Origin": "http://localhost:9"}).status == 200
        with pytest.raises(ConnectionRefusedError):
            socket.create_connection(("127.0.0.2", client.port))
        return client.send(client.url.partition(str(client.port))[2], headers={}), client.state()

    async with watched(Waits, {"MONITOR_DASHBOARD_TOKEN": "a&b=/c+%d"}) as waits:
        page, state = await waits.visit(knock)
    assert "<title>" in page.text
    assert page.getheader("Content-Security-Policy").startswith("default-src 'none'; script-src 'self';")
    assert state["status"] == "running"


async def test_what_is_no_request_is_refused_and_an_idle_connection_delays_no_stop(caplog):
    def status_line(client, data):
        with socket.create_connection(("127.0.0.1", client.port), timeout=30) as connection:
            connection.sendall(data)
            return connection.recv(12)

    twice = b"GET /main.js HTTP/1.1\r\nHost: localhost\r\n\r\n" * 2
    expected = {
        b"\x16\x03\x01 a TLS greeting\r\n": b"HTTP/1.1 400",
        b"GET /".ljust(2**17 + 2, b"a"): b"",
        b"GET /main.js HTTP/1.1\r\nHost: localhost\r\nCookie: %b\r\n\r\n" % (b"a" * 2**16): b"HTTP/1.1 200",
        b"GET /main.js HTTP/1.0\r\n\r\n": b"HTTP/1.0 403",
        b"GET /main.js HTTP/1.1\r\nHost: rebound.test\r\nHost: localhost\r\n\r\n": b"HTTP/1.1 403",
        twice: b"HTTP/1.1 200",
    }
    async with watched(Waits) as waits:
        idle = await waits.visit(lambda client: socket.create_connection(("127.0.0.1", client.port), timeout=30))
        assert await waits.visit(lambda client: {data: status_line(client, data) for data in expected}) == expected
    with idle, pytest.raises(ConnectionResetError):
        await elsewhere(idle.recv, 1)
    assert "ERROR" not in caplog.text


async def test_metrics_has_the_series_and_scraped_text_stays_a_label(site):
    forged = 'a"} 1\ncrawlframe_forged{b="\\ 新'

    class Odd(Follower, Waits):
        def parse(self, response):
            self.crawler.stats.set_value(f"mine/{forged}\ud800", 2.5)
            self.crawler.stats.set_value("mine/text", "no number")
            yield from super().parse(response)
            raise type(forged, (Exception,), {})

    site["/0"] = links("gone")
    async with watched(Odd, {"MONITOR_STATS": ["mine/"]}, outputs=[Request(site / "0")]) as odd:
        await until(lambda: odd.stats.get("httperror/response_ignored_count"))
        metrics = await odd.visit(Client.metrics)
    expected = {
        ("crawlframe_responses_total", "test"): 2,
        ("crawlframe_responses_by_status_total", "test", "404"): 1,
        ("crawlframe_response_bytes_total", "test"): odd.stats["downloader/response_bytes"],
        ("crawlframe_items_total", "test"): 1,
        ("crawlframe_queue", "test"): 0,
        ("crawlframe_depth", "test"): 1,
        ("crawlframe_spider_exceptions_total", "test", forged): 1,
        ("crawlframe_host_error_responses_total", "test", "127.0.0.1"): 1,
        ("crawlframe_stats", "test", f"mine/{forged}\\ud800"): 2.5,
    }
    assert {key: metrics.get(key) for key in expected} == expected
    assert [key for key in metrics if re.search("forged|worker|stats", key[0])] == [list(expected)[-1]]


async def test_any_item_and_any_record_become_short_text():
    @dataclass
    class Tea:
        name: str
        leaves: list

    class Unspeakable:
        def __str__(self):
            raise RuntimeError("No")

    outputs = [Tea("x" * 10**6, list(range(10**5))), {"odd": Unspeakable()}, {1: b"\xff", "lone": "\ud800"}]
    async with watched(Waits, outputs=outputs) as waits:
        await until(lambda: len(waits.items) == 3)
        waits.crawler.spider.logger.error("y" * 10**6)
        waits.crawler.spider.logger.warning("Not an error")
        state = await waits.visit(Client.state)
    assert [entry["fields"] for entry in state["items"]] == [
        [["1", "b'\\xff'"], ["lone", "\ud800"]],
        [["", "Cannot show this dict: RuntimeError: No"]],
        [["name", "x" * 199 + "…"], ["leaves", "[0, 1, 2, 3, 4, 5, ...]"]],
    ]
    assert [entry["message"] for entry in state["errors"]] == ["y" * 599 + "…"]


async def test_a_long_url_does_not_crowd_out_the_cause_of_an_error():
    url = "http://shop.test/" + "a" * 10_000 + "/end"
    async with watched(Waits, outputs=[]) as waits:
        try:
            raise ValueError(f"{url} has no price in {'<p>' * 10_000}")
        except ValueError:
            waits.crawler.spider.logger.exception("Error in <GET %s>: refused", url)
        (error,) = (await waits.visit(Client.state))["errors"]
    assert error["message"] == f"Error in <GET http://shop.test/{'a' * 110}…{'a' * 34}/end>: refused"
    lines = error["traceback"].splitlines()
    assert lines[0] == "Traceback (most recent call last):"
    assert lines[-1].startswith(f"ValueError: http://shop.test/{'a' * 110}…{'a' * 36}/end has no price in <p>")


async def test_stats_too_large_for_a_float_are_left_out():
    async with watched(Waits, outputs=[]) as waits:
        for name in ("breakdown/domain/big/200", "breakdown/domain/big/201"):
            waits.crawler.stats.set_value(name, 1e308)
        waits.crawler.stats.set_value("file_count", 10**400)
        waits.crawler.stats.set_value("retry/count", 7)
        state = await waits.visit(lambda client: client.state_when(lambda state: total(state, "retries") == 7))
        metrics = await waits.visit(Client.metrics)
    assert (state["hosts"]["rows"], total(state, "files"), metrics["crawlframe_retries_total", "test"]) == ([], 0, 7)


def test_the_parent_shows_and_steers_all_workers(cli, site):
    body = """
        def parse(self, response):
            yield {"path": "/" + response.url.split("/", 3)[3]}
            yield from response.follow_all(css="a")
            if response.url.endswith("/0"):
                raise KeyError("price")
    """
    cli.spider(f"        start_urls = [{grow_endlessly(site)!r}]{body}", "tea.py")
    with cli.start("runspider", "tea.py", "--dashboard", "--workers=2", "--logfile=log", "-o", "items.json") as parent:
        try:
            client = Client(parent.stderr.readline().removeprefix("Dashboard: ").strip())
            client.state_when(lambda state: all(worker["items"] for worker in state["workers"]))
            metrics = client.metrics()
            paused = client.pause_and_resume(site)
            client.command("stop")
            assert parent.wait(60) == 6
            assert client.token not in parent.stderr.read()
        finally:
            parent.kill()
    assert read_paths(cli.folder / "items.json") == sorted(site.paths)
    assert client.token not in cli.read("log")
    assert [worker["name"] for worker in paused["workers"]] == ["1", "2"]
    assert sum(worker["items"] for worker in paused["workers"]) == total(paused, "items") == total(paused, "responses")
    assert {entry["fields"][0][1] for entry in paused["items"]} <= set(site.paths)
    assert len(paused["items"]) == min(total(paused, "items"), 20)
    (error,) = paused["errors"]
    assert error["traceback"].endswith("KeyError: 'price'")
    assert [worker["name"] for worker in paused["workers"] if worker["logged_errors"]] == [error["worker"]]
    shares = [metrics["crawlframe_worker_items_total", "tea", worker] for worker in "12"]
    assert sum(shares) == metrics["crawlframe_items_total", "tea"] > 0


def test_a_busy_port_is_explained_before_a_feed_is_overwritten(cli):
    cli.spider("pass", "tea.py")
    cli.write("items.json", "[1]")
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        done = cli("runspider", "tea.py", "--dashboard", "-O", "items.json", *flags({"MONITOR_DASHBOARD_PORT": port}))
    assert f"cannot listen on 127.0.0.1:{port}: Address already in use. Set MONITOR_DASHBOARD_PORT" in refusal(done)
    assert cli.json("items.json") == [1]


@pytest.mark.parametrize(("name", "value"), [("MONITOR_DASHBOARD_PORT", 65536), ("MONITOR_DASHBOARD_TOKEN", "a b")])
async def test_a_bad_setting_is_named(name, value):
    with pytest.raises(ValueError, match=f"{name} must be"):
        await crawl(Follower, {"MONITOR_DASHBOARD": True, name: value})


async def test_without_its_extra_metrics_names_it_and_a_fixed_address_is_refused(monkeypatch, caplog):
    caplog.set_level("DEBUG")
    monkeypatch.setitem(sys.modules, "prometheus_client", None)
    async with watched(Waits) as waits:
        token, reply = await waits.visit(lambda client: (client.token, client.send(f"/metrics?token={client.token}")))
    assert (reply.status, "crawlframe[prometheus]" in reply.text) == (501, True)
    assert token not in caplog.text
    fixed = {"MONITOR_DASHBOARD": True, "MONITOR_DASHBOARD_PORT": unused_port(), "MONITOR_DASHBOARD_TOKEN": "secret"}
    with pytest.raises(ModuleNotFoundError, match=r"crawlframe\[prometheus\]"):
        await crawl(Follower, fixed)


async def test_a_crawl_that_a_program_runs_has_the_dashboard_too(site):
    class Looks(Pages):
        start_urls = [site / "0"]

        def parse(self, response):
            yield {"status": response.text}

    spider = Looks()
    site["/0"] = lambda hit: Page(Client(spider.crawler.get_extension(Dashboard).url).state()["status"])
    assert list((await run(spider, {"MONITOR_DASHBOARD": True})).items) == [{"status": "running"}]


def test_a_plain_crawl_imports_nothing_of_it_and_a_watched_one_no_extra(cli):
    body = """
        __import__("atexit").register(lambda: print(*__import__("sys").modules))

        async def start(self):
            yield {"name": "Assam"}
    """
    cli.spider(body, "tea.py")
    plain, shown = (set(cli("runspider", "tea.py", *flag).stdout.split()) for flag in ([], ["--dashboard"]))
    assert [name for name in plain if "monitor." in name] == ["crawlframe.monitor.dashboard"]
    assert "crawlframe.monitor.dashboard.server" in shown
    assert not {"prometheus_client", "redis"} & shown
