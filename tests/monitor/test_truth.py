"""The dashboard's page says what the summary says, and what has become of the processes. Each crawl is a command."""

import os
import re
import signal
import threading
from contextlib import contextmanager
from urllib.parse import urlsplit

import psutil
import pytest
from playwright.sync_api import expect

from tests.monitor.browser import CUT_OFF, card, figure, on_own_thread, opened
from tests.monitor.support import Client, flags, grow_endlessly, total
from tests.support.servers import eventually
from tests.support.site import Page, Raw, links

FOLLOWS = """
    def parse(self, response):
        yield {"url": response.url}
        yield from response.follow_all(css="a")
"""
# Its callback does not return while there is a file "blocks".
BLOCKS = """
    def parse(self, response):
        import os, time
        while os.path.exists("blocks"):
            time.sleep(0.05)
        yield {"url": response.url}
        yield from response.follow_all(css="a")
"""
# The dashboard takes no reading after its first, so a page's request for the next one waits until the end.
READ_ONCE = f"""
    __import__("importlib").import_module("crawlframe.monitor.dashboard.board").SAMPLE_SECONDS = 3600{FOLLOWS}"""
MODES = ["plain", "job", "workers", "redis", "alias"]


@pytest.fixture
def gate():
    """A page that waits for it keeps a crawl open until the test has looked."""
    gate = threading.Event()
    yield gate
    gate.set()


def options_of(mode, cli, request):
    if mode == "alias":
        cli.add_scrapy_project()
    if mode == "redis":
        return flags({"FRONTIER_URL": request.getfixturevalue("redis_server").url, "FRONTIER_LEASE_SECONDS": 2})
    return {"job": ["-s", "JOBDIR=job"], "workers": ["--workers=2"]}.get(mode, [])


@pytest.fixture(params=MODES)
def options(request, cli):
    return options_of(request.param, cli, request)


def write_spider(cli, start_urls, body=FOLLOWS):
    cli.spider(f"    start_urls = {start_urls!r}{body}", "tea.py")


@contextmanager
def running(cli, *options):
    with cli.start("runspider", "tea.py", *options) as process:
        try:
            yield process
        finally:
            process.kill()


@contextmanager
def shown(cli, *options, expected=()):
    """Run tea.py, and give its process and its dashboard's page."""
    with running(cli, "--dashboard", "--logfile=log", *options) as process:
        line = process.stderr.readline()
        assert line.startswith("Dashboard: "), line + process.stderr.read()
        with opened(line.split()[1], expected) as page:
            expect(page.locator("h1")).to_have_text("tea")
            yield process, page


def status(page):
    return page.get_by_role("status")


def summary_in(log):
    """Give the summary's first line, and those below it."""
    found = re.search(r"tea: (.+ after [\d.]+ s: .+)\n((?:  .+\n)*)", log)
    return found[1], [line.strip() for line in found[2].splitlines()]


def causes(page, title, list_id):
    """Give a list of causes as the summary would write it."""
    lines = []
    for row in page.locator(f"#{list_id} li:not(.nothing)").all():
        text, *example = row.locator("p").all_text_contents()
        lines.append(
            (":" if text.startswith("1 ") else ", such as").join([f"{title}: {text}", *(f" {e}" for e in example)])
        )
    return lines


@pytest.mark.parametrize(
    ("reply", "more", "exit_status", "headline", "problem", "feed"),
    [
        (200, [], 0, "Finished", None, "1 item in items.json"),
        (403, [], 5, "FAILED", "every request failed", "items.json is left as it was"),
        (200, ["--min-items=2"], 3, "FAILED", "Too few items: 1", "items.json"),
        (200, ["-O", "/dev/full:jsonl"], 1, "FAILED", "No space left", "/dev/full could not be written"),
    ],
    ids=["success", "all 403", "too few items", "full disk"],
)
@on_own_thread
def test_the_page_ends_with_the_verdict(cli, site, gate, reply, more, exit_status, headline, problem, feed):
    site["/"] = Page("", reply, until=gate)
    write_spider(cli, [site / ""])
    cli.write("items.json", '[{"url": "yesterday"}]')
    with shown(cli, "-O", "items.json", *more) as (process, page):
        expect(status(page)).to_have_text("Running")
        expect(page.locator("#verdict")).to_be_hidden()
        gate.set()
        assert process.wait(60) == exit_status
        verdict = card(page, "Verdict")
        expect(verdict.locator("h2")).to_have_text(re.compile(f"^{headline}.* exit status {exit_status}$"))
        expect(status(page)).to_have_class("red" if exit_status else "green")
        expect(page).to_have_title(re.compile(f"^{headline}.* · tea$"))
        expect(verdict).to_contain_text(feed)
        expect(verdict.locator(".problem")).to_contain_text([problem] if problem else [])
        first, lines = summary_in(cli.read("log"))
        assert first.lower().startswith(f"{status(page).text_content().lower()} after")
        assert set(verdict.locator("li").all_text_contents()) <= set(lines)


MIXED = """
    custom_settings = {"ROBOTSTXT_OBEY": True, "RETRY_FIRST_WAIT": 0}

    def parse(self, response):
        if "broken" in response.url:
            raise KeyError("price")
        yield {"url": response.url}
        yield from response.follow_all(css="a")

    class Picky:
        def process_item(self, item):
            if "refused" in item["url"]:
                raise ValueError("not tea")
            return item

    custom_settings["ITEM_PIPELINES"] = {Picky: 1}
"""


@on_own_thread
def test_figures_and_causes_are_the_summarys_while_it_runs_and_at_its_end(cli, site, other_site, gate, options):
    site.default = "tea"
    site["/robots.txt"] = "User-agent: *\nDisallow: /private"
    site["/down"], site["/gone"], site["/cut"] = Page("", 500), Page("", 404), Raw(b"", close=True)
    site["/shaky"] = [Page("", 503), "tea"]
    site["/"] = links(*range(12), "broken1", "broken2", "refused", "private", "down", "gone", "cut", "shaky")
    other_site["/"] = Page("", until=gate)
    write_spider(cli, [site / "", other_site / ""], MIXED)
    with shown(cli, *options) as (process, page):
        for title, count in {"Pages": 19, "Items": 14, "Errors": 5}.items():
            expect(figure(page, title)).to_have_text(str(count))
        expect(page.locator("#left-out li")).to_have_count(2)
        expect(status(page)).to_have_text("Running")
        live = causes(page, "failed", "failures") + causes(page, "left out", "left-out")
        expect(page.locator("#hosts tbody th")).to_have_text(["127.0.0.1", "127.0.0.2"])
        gate.set()
        assert process.wait(60) == 0
        expect(status(page)).to_have_text("Finished")
        first, lines = summary_in(cli.read("log"))
        assert first.endswith(": 20 pages, 15 items, 5 errors")
        assert [figure(page, title).text_content() for title in ("Pages", "Items", "Errors")] == ["20", "15", "5"]
        final = causes(page, "failed", "failures") + causes(page, "left out", "left-out")
    assert sorted(final) == sorted(line for line in lines if line.startswith(("failed: ", "left out: ")))
    assert sorted(live) == sorted(final)
    assert len(final) == 6
    assert all(site.url in line for line in final)


@on_own_thread
def test_a_failing_host_shows_while_its_requests_can_still_be_retried(cli, sites, gate, options):
    down, busy = sites(), sites(host="127.0.0.2")
    down["/a"], busy["/b"] = [Page("", 500), Page(until=gate)], [Page("", 429), Page(until=gate)]
    write_spider(cli, [down / "a", busy / "b"])
    with shown(cli, *options) as (_, page):
        rows = page.locator("#failing li")
        expect(rows).to_have_count(2)
        for host, code, url in [("127.0.0.1", 500, down / "a"), ("127.0.0.2", 429, busy / "b")]:
            expect(rows.filter(has_text=f"{host}: 1 attempt with status {code}").locator(".example")).to_have_text(url)
        expect(figure(page, "Errors")).to_have_text("0")


@pytest.mark.parametrize("more", [[], ["--workers=2"]], ids=["plain", "workers"])
@on_own_thread
def test_a_flood_pushes_out_no_other_error_and_each_is_named_by_its_cause(cli, site, gate, more):
    body = """
    def parse(self, response):
        if response.url.endswith("/lines"):
            raise ValueError("No price in\\n<p>Assam</p>\\nthe last line")
        if response.url.endswith("/group"):
            raise ExceptionGroup("two tasks", [KeyError("price"), OSError("No disk")])
        yield from response.follow_all(css="a")
    """
    site.default = Page("", 500)
    site["/lines"] = site["/group"] = ""
    site["/flood"], site["/end"] = Page(links(*range(60)), until=gate), Page(until=threading.Event())
    write_spider(cli, [site / each for each in ("lines", "group", "flood", "end")], body)
    with shown(cli, *more, *flags({"RETRY_TIMES": 0})) as (_, page):
        expect(figure(page, "Errors")).to_have_text("2")
        gate.set()
        expect(figure(page, "Errors")).to_have_text("62")
        expect(page.locator("#failures li")).to_have_count(3)
        expect(page.locator("#errors li")).to_have_count(3)
        expect(page.locator("#errors li").first).to_contain_text("The last of 60 like it")
        assert sorted(page.locator("#errors .alarm").all_text_contents()) == [
            "ExceptionGroup: two tasks (2 sub-exceptions): KeyError: 'price'; OSError: No disk",
            "ValueError: No price in <p>Assam</p> the last line",
        ]


@on_own_thread
def test_every_open_page_gets_the_last_state(cli, site, gate):
    site["/"] = Page(links(*range(30)), until=gate)
    site.default = "tea"
    write_spider(cli, [site / ""])
    with shown(cli) as (process, page):
        pages = [page, *(page.context.new_page() for _ in range(2))]
        for each in pages[1:]:
            each.goto(page.url)
            expect(status(each)).to_have_text("Running")
        # One is slow to come back for each next state.
        page.evaluate("""() => {
            const plain = fetch;
            fetch = (...given) => new Promise((go) => setTimeout(go, 1200)).then(() => plain(...given));
        }""")
        gate.set()
        assert process.wait(60) == 0
        for each in pages:
            expect(status(each)).to_have_text("Finished")
            expect(figure(each, "Pages")).to_have_text("31")
            expect(each.locator(".notice")).to_have_count(0)


@on_own_thread
def test_the_whole_run_can_be_chosen_after_the_end(cli, site, gate):
    site["/"] = Page(until=gate)
    write_spider(cli, [site / ""])
    # The dashboard's clock runs fast here, so that the crawl outlasts the span of five minutes.
    hurried = """
        import time, types
        from crawlframe.monitor.dashboard import board
        board.time = types.SimpleNamespace(time=time.time, monotonic=lambda: 200 * time.monotonic())
    """
    cli.write("hurried.py", hurried)
    cli.write("tea.py", f"import hurried\n{cli.read('tea.py')}")
    with shown(cli) as (process, page):
        Client(page.url).state_when(lambda state: len(state["points"]) > 4)
        gate.set()
        process.wait(60)
        expect(status(page)).to_have_text("Finished")
        line = card(page, "Pages").locator("polyline")
        few = len(line.get_attribute("points").split())
        page.get_by_text("Whole run").click()
        assert len(line.get_attribute("points").split()) >= few + 2


@on_own_thread
def test_a_process_that_is_blocked_stopped_or_killed_is_not_shown_as_running(cli, site):
    def expect_status(name, colour, rates):
        expect(status(page)).to_have_text(name)
        expect(status(page)).to_have_class(colour)
        expect(page).to_have_title(f"{name} · tea")
        expect(page.locator(".rate:not(:empty)")).to_have_count(rates)

    write_spider(cli, [grow_endlessly(site)], BLOCKS)
    with shown(cli, *flags({"CONCURRENT_REQUESTS": 1}), expected=CUT_OFF) as (process, page):
        expect_status("Running", "green", 7)
        cli.write("blocks", "")
        expect_status("Not responding", "red", 0)
        expect(page.get_by_role("alert")).to_contain_text("A callback may be blocking it")
        (cli.folder / "blocks").unlink()
        expect_status("Running", "green", 7)
        process.send_signal(signal.SIGSTOP)
        expect_status("Not responding", "red", 0)
        process.send_signal(signal.SIGCONT)
        expect_status("Running", "green", 7)
        expect(page.get_by_role("alert")).to_be_hidden()
        process.kill()
        expect_status("No connection", "red", 0)
        expect(page.get_by_role("alert")).to_contain_text(re.compile(r"no verdict.+figures are from \d\d:\d\d:\d\d"))
        expect(page.get_by_role("button", name="Pause")).to_be_disabled()


@on_own_thread
def test_a_forced_stop_is_shown_with_its_exit_status(cli, site, gate):
    site["/"] = Page(until=gate)
    write_spider(cli, [site / ""], READ_ONCE)
    with shown(cli, expected=CUT_OFF) as (process, page):
        site.wait_for_hits(1)
        port, crawl = urlsplit(page.url).port, psutil.Process(process.pid)
        eventually(lambda: any(each.laddr.port == port and each.raddr for each in crawl.net_connections()))
        process.send_signal(signal.SIGINT)
        eventually(lambda: "shutting down gracefully" in cli.read("log"))
        process.send_signal(signal.SIGINT)
        assert process.wait(60) == 130
        expect(card(page, "Verdict").locator("h2")).to_have_text("Interrupted (shutdown) exit status 130")
        assert "Traceback" not in (rest := process.stderr.read() + cli.read("log"))
        assert "Task was destroyed" not in rest


@on_own_thread
def test_a_crawl_whose_reactor_is_stopped_by_other_code_still_gives_its_verdict(cli, site, gate):
    site["/"] = Page(until=gate)
    write_spider(
        cli,
        [site / ""],
        "\n    def parse(self, response): __import__('sys').modules['twisted.internet.reactor'].stop()",
    )
    with shown(cli) as (process, page):
        gate.set()
        exit_status = process.wait(60)
        expect(card(page, "Verdict")).to_contain_text(f"exit status {exit_status}")


@on_own_thread
def test_workers_that_are_killed_or_stopped_are_marked(cli, site):
    write_spider(cli, [grow_endlessly(site)])
    with shown(cli, "--workers=2", *flags({"CONCURRENT_REQUESTS": 4})) as (_, page):
        Client(page.url).state_when(lambda state: all(worker["items"] for worker in state["workers"]))
        os.kill(int(re.search(r"Started worker 2 \(process (\d+)", cli.read("log"))[1]), signal.SIGKILL)
        names = page.locator("#workers tbody th")
        expect(names).to_have_text(["1", "2 was killed by SIGKILL, and was replaced"])
        expect(page.get_by_role("alert")).to_have_text("Worker 2 was killed by SIGKILL, and was replaced.")
        expect(status(page)).to_have_text("Running")

        pids = re.findall(r"Started worker \d \(process (\d+)", cli.read("log"))
        workers = [psutil.Process(int(pids[at])) for at in (0, -1)]
        try:
            workers[0].suspend()
            expect(names.first).to_have_text(re.compile(r"1 has not answered for \d+ s"))
            workers[1].suspend()
            expect(status(page)).to_have_text("Workers not responding")
        finally:
            for worker in workers:
                worker.resume()
        expect(status(page)).to_have_text("Running")


@on_own_thread
def test_in_redis_the_figures_are_of_all_workers_and_a_dead_one_is_marked(cli, site, gate, redis_server):
    site.default = "tea"
    site["/"], site["/broken"], site["/held"] = links(*range(9), "broken", "held"), Page("", 403), Page(until=gate)
    write_spider(cli, [site / ""])
    shared = flags({"FRONTIER_URL": redis_server.url, "FRONTIER_LEASE_SECONDS": 2})
    with running(cli, *shared, "--nolog", *flags({"MONITOR_WORKER_NAME": "other"})) as other:
        site.wait_for_hits(12)  # so the worker that has the dashboard does nothing
        with shown(cli, *shared, *flags({"MONITOR_WORKER_NAME": "shows"})) as (process, page):
            for title, count in {"Pages": 11, "Items": 10, "Errors": 1}.items():
                expect(figure(page, title)).to_have_text(str(count))
            expect(page.locator("#failures p")).to_have_text(["1 page with status 403", site / "broken"])
            expect(page.locator("#failing .example")).to_have_text(site / "broken")
            expect(page.locator("#scope")).to_contain_text("The totals are of all workers")
            expect(page.locator("#workers tbody th")).to_have_text(["other", "shows"])
            other.kill()
            expect(page.get_by_role("alert")).to_have_text("Worker other has died, or lost its connection.")
            redis_server.stop()
            expect(status(page)).to_have_text("Waiting for Redis")
            expect(page.locator(".rate:not(:empty)")).to_have_count(0)
            redis_server.start()
            gate.set()
            assert process.wait(60) == 0
            expect(status(page)).to_have_text("Finished")
            expect(figure(page, "Pages")).to_have_text("12")


@on_own_thread
def test_a_resumed_job_says_what_covers_the_job_and_what_this_run(cli, site):
    def seconds():
        return int(page.locator("#elapsed").text_content()[-2:])

    write_spider(cli, [grow_endlessly(site)])
    options = ["--workers=2", *flags({"JOBDIR": "job", "CONCURRENT_REQUESTS": 2})]
    with shown(cli, *options) as (process, page):
        expect(page.locator("#scope")).to_be_hidden()
        Client(page.url).state_when(lambda state: total(state, "items") > 20 and state["run_seconds"] > 3)
        page.get_by_role("button", name="Stop", exact=True).click()
        page.get_by_role("button", name="Stop the crawl").click()
        assert process.wait(60) == 6, cli.read("log")[-4000:]
        expect(status(page)).to_have_text("Interrupted (shutdown)")
        expect(status(page)).to_have_class("amber")
        earlier_seconds, earlier_items = seconds(), len(site.hits)
    with shown(cli, *options) as (process, page):
        expect(page.locator("#scope")).to_contain_text("The totals and the clock are of all runs of the job")
        expect(page.locator("#workers h2")).to_have_text("Workers in this run")
        first = seconds()
        assert first >= earlier_seconds >= 3
        eventually(lambda: seconds() > first)
        process.terminate()
        process.wait(60)
        expect(status(page)).to_have_text("Interrupted (shutdown)")
        expect(figure(page, "Items")).to_have_text(f"{len(site.hits):,}")
        shares = page.locator("#workers tbody td:nth-child(4)").all_text_contents()
        assert sum(int(each.replace(",", "")) for each in shares) == len(site.hits) - earlier_items


@pytest.mark.parametrize("mode", ["plain", "workers", "redis"])
@on_own_thread
def test_the_queue_has_the_urls_of_a_list_that_are_not_read_yet(cli, site, gate, request, mode):
    site.default = Page(until=gate)
    cli.write("urls.txt", "".join(f"{site / number}\n" for number in range(3000)))
    write_spider(cli, [])
    settings = {"START_REQUESTS_READ_AHEAD": 500, "CONCURRENT_REQUESTS": 1}
    with shown(cli, "--urls=urls.txt", *flags(settings), *options_of(mode, cli, request)) as (_, page):
        expect(figure(page, "Queue size")).to_have_text(re.compile(r"^(2,99\d|3,000)$"))  # less those under way
        expect(card(page, "Queue size")).to_contain_text(re.compile(r"still to be read from --urls[12],\d{3}"))


@on_own_thread
def test_the_queue_says_when_start_has_more(cli, site, gate):
    site.default = Page(until=gate)
    write_spider(cli, [site / number for number in range(20)])
    with shown(cli, *flags({"START_REQUESTS_READ_AHEAD": 5, "CONCURRENT_REQUESTS": 1})) as (process, page):
        expect(card(page, "Queue size")).to_contain_text("start() has more")
        gate.set()
        process.wait(60)
        expect(card(page, "Queue size").get_by_role("listitem")).to_have_text(["requests waiting0"])


@pytest.mark.parametrize("mode", ["plain", "workers", "redis"])
@on_own_thread
def test_secrets_are_hidden_on_the_page_and_in_its_json(cli, site, gate, request, mode):
    body = """
    def parse(self, response):
        long = response.url.partition("?")[0] + "?api_key=" + "hush" * 40
        yield {"url": response.url, "nested": {"next": [long], "raw": long.encode()}, response.url: 1}
        self.logger.error("Odd page %s", response.url)
        raise ValueError(f"No price at {response.url}")
    """
    query = "?api_key=hush1234hush&page=2"
    site[f"/item{query}"], site[f"/down{query}"], site["/held"] = "", Page("", 500), Page(until=gate)
    login = site.url.replace("//", "//ann:hush5678@")
    cli.write("urls.txt", f"{site.url}/item{query}\n{login}/down{query}\n{site.url}/gone{query}\n{site.url}/held")
    write_spider(cli, [], body)
    with shown(cli, "--urls=urls.txt", *flags({"RETRY_TIMES": 0}), *options_of(mode, cli, request)) as (_, page):
        expect(page.locator("#errors li")).to_have_count(3)
        for name in ("failures", "failing", "left-out", "items", "errors"):
            expect(page.locator(f"#{name}")).to_contain_text("?api_key=***&page=2")
        client = Client(page.url)
        everything = page.content() + client.send("/state").text + client.send("/metrics").text
    assert "hush" not in everything


@on_own_thread
def test_right_to_left_text_with_a_latin_word_is_in_its_own_order(cli, site, gate):
    # Read from the right: "tea", "Assam", "strong".
    body = """
    def parse(self, response):
        yield {"name": "\\u05ea\\u05d4 Assam \\u05d7\\u05d6\\u05e7"}
        self.logger.error("\\u05ea\\u05d4 Assam \\u05d7\\u05d6\\u05e7")
    """
    lefts = """(element) => [0, 3, 9].map((at) => {
        const range = new Range();
        range.setStart(element.firstChild, at);
        range.setEnd(element.firstChild, at + 1);
        return range.getBoundingClientRect().left;
    })"""
    site["/"], site["/held"] = "", Page(until=gate)
    write_spider(cli, [site / "", site / "held"], body)
    with shown(cli) as (_, page):
        for place in ("#items dd", "#errors p span"):
            first, second, third = page.locator(place).evaluate(lefts)
            assert first > second > third
