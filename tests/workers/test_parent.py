"""`--workers`, through the command line."""

import os
import re
import signal
import threading
import time
from itertools import pairwise

import pytest

from crawlframe.jobs.report import read_report, retry_failed
from tests.support.cli import refusal
from tests.support.jobs import grow_tree, read_paths
from tests.support.site import Page, links, redirect
from tests.workers.support import FOLLOW, SHARED, crawl, slow_tree, stat

__all__ = ["crawl"]


def test_one_host_is_shared_out_with_one_file_one_set_of_stats_and_its_limit(crawl, site):
    paths = slow_tree(site, 200)
    site["/5"], site["/6"], site["/6/"] = [Page("", 503), site.pages["/5"]], redirect("/6/"), links("/19", "/20", "/21")
    log = crawl(SHARED, CONCURRENT_REQUESTS_PER_DOMAIN=3, ROBOTSTXT_OBEY=True)
    assert crawl.paths == sorted({*paths, "/6/"} - {"/6"})
    assert {item["worker"] for item in crawl.items} == {1, 2}
    assert (stat(log, "item_scraped_count"), stat(log, "retry/count"), site.most_at_once) == (200, 1, 3)
    assert (log.count("Spider opened"), log.count("Enabled extensions"), stat(log, "finish_reason")) == (
        1,
        1,
        "finished",
    )


def test_a_hosts_delay_holds_across_workers_however_busy_they_are(crawl, site):
    grow_tree(site, 14)
    busy = SHARED + "        __import__('time').sleep(0.25)"
    crawl(busy, DOWNLOAD_DELAY=0.2, RANDOMIZE_DOWNLOAD_DELAY=False)
    assert {item["worker"] for item in crawl.items} == {1, 2}
    # The server notes its times in threads, on a machine that may be busy.
    assert min(later.time - earlier.time for earlier, later in pairwise(site.hits)) > 0.1
    assert site.hits[-1].time - site.hits[0].time > 12.5 * 0.2


def test_crawl_delay_and_retry_after_hold_across_workers(crawl, site):
    paths = grow_tree(site, 10)
    site["/robots.txt"] = "User-agent: *\nCrawl-delay: 0.2"
    site["/2"] = [Page(status=429, headers={"Retry-After": 1}), site.pages["/2"]]
    crawl(SHARED + "        __import__('time').sleep(0.25)", ROBOTSTXT_OBEY=True)
    assert (crawl.paths, {item["worker"] for item in crawl.items}) == (paths, {1, 2})
    pages = [hit for hit in site.hits if hit.path != "/robots.txt"]
    gaps = [later.time - earlier.time for earlier, later in pairwise(pages)]
    # A busy machine can only lengthen these, or let one request slip out before the refusal is read.
    assert sum(gaps) > 8 * 0.2 + 0.9
    assert max(gaps[[hit.path for hit in pages].index("/2") :]) > 0.9


def test_a_cookie_from_one_worker_is_sent_by_the_other(crawl, site):
    site["/0"] = Page(links(*range(1, 40)), headers={"Set-Cookie": "member=yes"})
    site.default = lambda hit: Page("", 200 if hit.headers["Cookie"] == "member=yes" else 403, seconds=0.02)
    crawl(SHARED)
    assert (len(crawl.items), {item["worker"] for item in crawl.items}) == (40, {1, 2})


def test_a_close_limit_counts_for_all_and_a_job_goes_on_from_there(crawl, site):
    paths = slow_tree(site, 200)
    log = crawl(CLOSESPIDER_ITEMCOUNT=50, JOBDIR="job")
    assert (stat(log, "finish_reason"), 50 <= len(crawl.items) < 90) == ("closespider_itemcount", True)
    log = crawl(JOBDIR="job", JOBDIR_CLEAR_ON_FINISH=True)
    assert (crawl.paths, stat(log, "item_scraped_count")) == (paths, 200)


def test_close_spider_and_errors_in_a_worker_reach_the_parents_log(crawl, site, cli):
    slow_tree(site, 200)
    body = """
        self.logger.info("at %s", response.url)
        if response.url.endswith("/1"):
            raise KeyError("price")
        if response.url.endswith("/2"):
            raise __import__("crawlframe").exceptions.CloseSpider("enough")
    """
    crawl(FOLLOW + body, "--logfile", "log", LOG_FILE_APPEND=False, CONCURRENT_REQUESTS=3)
    log = cli.read("log")
    assert (stat(log, "finish_reason"), stat(log, "log_count/ERROR")) == ("enough", 1)
    assert f"[tea] INFO: at {site / '0'}" in log
    assert 'raise KeyError("price")' in log


def test_a_worker_that_dies_is_replaced_and_a_request_that_kills_workers_is_set_aside(crawl, site, cli):
    paths = slow_tree(site, 60)
    body = """
        if response.url.endswith("/30") and not self.os.path.exists("mended"):
            self.os.kill(self.os.getpid(), self.signal.SIGKILL)
    """
    log = crawl(FOLLOW + body, JOBDIR="job")
    assert crawl.paths == [path for path in paths if path != "/30"]
    assert (stat(log, "workers/replaced"), log.count("was killed by SIGKILL. It is replaced")) == (4, 4)
    (failure,) = read_report(str(cli.folder / "job")).failures
    assert (failure.url, failure.reason) == (site / "30", "It killed 3 workers. The last was killed by SIGKILL")
    cli.write("mended", "")
    retry_failed(str(cli.folder / "job"))
    crawl(FOLLOW + body, JOBDIR="job")
    assert crawl.paths == paths


UNSTORABLE = """
    async def start(self):
        self.suffix = "!"
        yield {"path": "start item"}
        yield Request("data:,", lambda response: {"path": "start lambda"})
        yield Request(self.start_urls[0])

    def parse(self, response):
        path = "/" + response.url.split("/", 3)[3]
        if path == "/7" and not self.os.path.exists("died"):
            open("died", "w").close()
            self.os._exit(3)
        yield {"path": path + self.suffix}
        callback = self.parse if int(path[1:]) % 2 else lambda response: self.parse(response)
        yield from response.follow_all(css="a", callback=callback)
"""


@pytest.mark.parametrize("settings", [{}, {"JOBDIR": "job"}])
def test_requests_that_cannot_leave_their_process_run_once_though_it_dies(crawl, site, settings):
    paths = slow_tree(site, 60)
    log = crawl(UNSTORABLE, **settings)
    assert crawl.paths == sorted([*(f"{path}!" for path in paths), "start item", "start lambda"])
    assert "exited with status 3" in log


def test_spider_idle_waits_for_the_whole_crawl_and_can_prolong_it(crawl, site):
    paths = slow_tree(site, 30)
    site["/late"] = ""
    body = """
    @classmethod
    def from_crawler(cls, crawler):
        spider = super().from_crawler(crawler)
        crawler.signals.connect(spider.idle, __import__("crawlframe").signals.spider_idle)
        crawler.signals.connect(spider.opened, __import__("crawlframe").signals.spider_opened)
        return spider

    def opened(self):
        self.crawler.engine.crawl(Request("data:text/html,/a/opened", dont_filter=True))

    def idle(self):
        print("idle in", self.crawler.worker, file=__import__("sys").stderr)
        self.crawler.engine.crawl(Request(self.start_urls[0][:-1] + "late"))
    """
    assert re.findall("idle in (.*)", crawl(FOLLOW + body)) == ["None", "None"]
    assert (crawl.paths, site.paths[-1]) == (sorted([*paths, "/late", "/opened"]), "/late")


def test_a_dupe_filter_of_the_users_is_asked_in_one_place(crawl, site, cli):
    site["/0"], site.default = links("a", "A", "b"), Page(links("B", "c"))
    cli.write(
        "filters.py",
        """
        class Caseless:
            seen = set()

            def request_seen(self, request):
                return request.url.lower() in self.seen or self.seen.add(request.url.lower())
        """,
    )
    crawl(DUPEFILTER_CLASS="filters.Caseless")
    assert crawl.paths == ["/0", "/a", "/b", "/c"]


def test_a_request_is_done_only_once_its_items_are_flushed(crawl, site, cli):
    paths = slow_tree(site, 40)
    cli.write(
        "store.py",
        """
        import os
        from zope.interface import implementer
        from crawlframe.interfaces import ICheckpointed

        @implementer(ICheckpointed)
        class Buffer:
            runs_in_workers = True
            lines = []

            def process_item(self, item):
                self.lines.append(item["path"] + "\\n")
                return item

            def flush(self):
                if "/9\\n" in self.lines and not os.path.exists("died"):
                    open("died", "w").close()
                    os._exit(3)
                with open("stored", "a") as file:
                    file.write("".join(self.lines))
                self.lines.clear()
        """,
    )
    crawl(ITEM_PIPELINES='{"store.Buffer": 1}')
    assert crawl.paths == sorted(cli.read("stored").split()) == paths
    assert (cli.folder / "died").exists()


def wait_until_gone(pids):
    def is_alive(pid):
        try:
            with open(f"/proc/{pid}/stat") as file:
                return file.read().rpartition(") ")[2][0] != "Z"
        except FileNotFoundError:
            return False

    deadline = time.monotonic() + 20
    while any(map(is_alive, pids)):
        assert time.monotonic() < deadline, "a worker outlived its parent"
        time.sleep(0.02)


def test_one_ctrl_c_stops_all_cleanly_and_a_killed_parent_leaves_no_worker(crawl, site):
    paths = slow_tree(site, 400)
    for send, number in ((os.killpg, signal.SIGINT), (os.kill, signal.SIGKILL)):
        with crawl.start(JOBDIR="job") as running:
            site.wait_for_hits(len(site.hits) + 120)
            send(running.pid, number)
            log = running.communicate()[1]
        pids = re.findall(r"\(process (\d+)\)", log)
        assert (len(pids), "Traceback" in log) == (2, False)
        wait_until_gone(pids)
        if number == signal.SIGINT:
            assert (running.returncode, log.count("Received SIGINT")) == (6, 1)
            assert len(crawl.items) == len(site.hits)
    crawl(JOBDIR="job")
    assert crawl.paths == paths


def test_a_worker_that_is_stuck_does_not_outlive_its_parent_or_keep_the_job_from_resuming(crawl, site):
    paths = grow_tree(site, 10)
    body = """
        if not self.crawler.resuming:
            self.os.kill(self.os.getppid(), self.signal.SIGKILL)
            __import__("time").sleep(40)
    """
    with crawl.start(FOLLOW + body, JOBDIR="job") as running:
        running.wait()
        crawl(FOLLOW + body, JOBDIR="job")
        wait_until_gone(re.findall(r"\(process (\d+)\)", running.communicate()[1]))
    assert crawl.paths == paths


def test_a_worker_that_a_signal_with_no_name_kills_is_replaced(crawl, site):
    paths = grow_tree(site, 10)
    body = """
        if not self.os.path.exists("died"):
            open("died", "w").close()
            self.os.kill(self.os.getpid(), 40)
    """
    assert "was killed by signal 40" in crawl(FOLLOW + body)
    assert crawl.paths == paths


def test_what_cannot_be_sent_to_the_parent_does_not_hang_the_crawl(crawl, site):
    paths = grow_tree(site, 10)
    body = """
        self.crawler.stats.inc_value(response.selector)
        if not self.os.path.exists("tried"):
            open("tried", "w").close()
            yield Request(response.url + "?", lambda response: None, meta={"download_slot": self.Slot("local")})
    """
    log = crawl('\n    Slot = type("Local", (str,), {})' + FOLLOW + body, STATS_DUMP=False)
    assert (crawl.paths, log.count("It is replaced"), "Can't pickle" in log) == (paths, 1, True)


def test_a_job_goes_on_without_its_workers_and_says_what_it_then_lacks(crawl, site):
    paths = slow_tree(site, 60)
    crawl(CLOSESPIDER_ITEMCOUNT=5, JOBDIR="job")
    assert "has had 2 workers, and this run has 0" in crawl(FOLLOW, "--workers", "1", JOBDIR="job")
    assert crawl.paths == paths


def test_a_second_ctrl_c_ends_workers_that_wait(crawl, site):
    site["/0"] = Page("", until=threading.Event())
    with crawl.start() as running:
        site.wait_for_hits(1)
        os.killpg(running.pid, signal.SIGINT)
        log = ""
        while "Closing spider" not in log:
            log += running.stderr.readline()
        os.killpg(running.pid, signal.SIGINT)
        running.communicate()
    assert running.returncode == 130
    wait_until_gone(re.findall(r"\(process (\d+)\)", log))


def test_a_worker_that_cannot_start_ends_the_crawl_with_its_error(crawl):
    body = """
    @classmethod
    def from_crawler(cls, crawler):
        if crawler.worker == 2:
            raise OSError("the port is taken")
        return super().from_crawler(crawler)
    """
    log = crawl(FOLLOW + body, status=1)
    assert "the port is taken" in log
    assert "Worker 2 exited with status 1 before it did any work" in log


def test_workers_start_where_the_command_did_though_the_spider_changes_directory(crawl, site, cli):
    paths = grow_tree(site, 4)
    (cli.folder / "data").mkdir()
    crawl('\n    os.chdir("data")' + FOLLOW)
    assert read_paths(cli.folder / "data/items.json") == paths


@pytest.mark.parametrize(("module", "is_forked"), [("crawlframe", True), ("crawlframe.cmdline", False)])
def test_a_worker_imports_the_spider_itself_and_has_the_parents_environment(crawl, site, cli, module, is_forked):
    site["/0"] = "tea"
    body = """
    importer = os.getpid()
    local_attributes = ["importer"]
    os.environ.setdefault("FIRST_IMPORTER", str(importer))

    def parse(self, response):
        sys, os = __import__("sys"), self.os
        imports = [self.importer == os.getpid(), os.environ["FIRST_IMPORTER"] == str(os.getppid())]
        yield {"imports": imports, "stdin": sys.stdin.read(), "is_forked": "mark" in sys._xoptions}"""
    done = cli.python("-X", "mark", "-m", module, *crawl.arguments(body), input="typed")
    assert crawl.items == [{"imports": [True, True], "stdin": "", "is_forked": is_forked}], done.stderr


def test_workers_that_are_killed_before_they_are_needed_are_started_anew(crawl, site):
    paths = grow_tree(site, 5)
    kill = """
    for child in open(f"/proc/self/task/{os.getpid()}/children").read().split():
        os.kill(int(child), signal.SIGKILL)
        os.waitpid(int(child), 0)
        print("killed", file=__import__("sys").stderr)"""
    log = crawl(kill + FOLLOW)
    assert (crawl.paths, log.count("killed"), log.count("Started worker")) == (paths, 2, 2)


def test_a_command_that_fails_before_its_crawl_says_so_once_and_leaves_no_worker(cli):
    # A worker that lived on would hold the output open.
    assert "File not found" in refusal(cli("runspider", "none.py", "--workers", "3"), status=2)
    assert cli("runspider", "none.py", "--workers", "many").stderr.count("invalid int value: 'many'") == 1


def test_no_workers_is_refused(crawl, cli):
    assert "--workers must be 1 or more" in refusal(cli(*crawl.arguments(FOLLOW, "--workers", "0")), 2)


def test_items_larger_than_the_pipe_arrive_whole(crawl, site):
    grow_tree(site, 8)
    crawl(FOLLOW.replace('"worker"', '"text": response.url * 100_000, "worker"'))
    assert {item["text"] == (site.url + item["path"]) * 100_000 for item in crawl.items} == {True}
    assert len(crawl.items) == 8


def test_tasks_that_wait_for_another_download_do_not_hold_all_the_permits(crawl, site, cli):
    paths = grow_tree(site, 8)
    site["/token"] = "t"
    cli.write(
        "tokens.py",
        """
        class Token:
            async def process_request(self, request, spider):
                if not request.url.endswith("/token"):
                    await spider.crawler.engine.download_async(request.replace(url=spider.start_urls[0][:-1] + "token"))
        """,
    )
    crawl(DOWNLOADER_MIDDLEWARES='{"tokens.Token": 1}', CONCURRENT_REQUESTS_PER_DOMAIN=1)
    assert (crawl.paths, site.paths.count("/token"), site.most_at_once) == (paths, 8, 1)
