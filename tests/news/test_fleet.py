"""The template on two Redis workers with browsers, MongoDB and Graphite, one of which is killed."""

import signal
import threading
from contextlib import ExitStack

import psutil
import pytest

from crawlframe.demo import NewsServer, articles
from tests.news.truth import as_flags, in_order, read_threads, true_articles, true_comments, true_threads
from tests.pipelines.databases import mongo, mongo_server
from tests.sessions.browser.support import survivors
from tests.support.servers import carbon, eventually, redis_server

__all__ = ["carbon", "mongo", "mongo_server", "redis_server"]

WORKERS = ["one", "two"]
ARTICLE_PATHS = {each.path for each in articles()}


class Ambush(NewsServer):
    """Leaves one request for a thread's later page unanswered, and names the worker that waits for it.

    It picks a worker that has finished a page of comments, once three articles are out. A thread of three pages is
    then still to come, and must give such a request.
    """

    def __init__(self):
        super().__init__(0)
        self.may_begin, self.has_killed = threading.Event(), threading.Event()
        self.victim = self.held = None
        self._last_reader, self._have_finished_one = {}, set()
        self._choosing = threading.Lock()

    def answer(self, path, user_agent):
        self.may_begin.wait()
        if "/comments/" in path and self._is_the_one(path, user_agent):
            self.has_killed.wait()
        return super().answer(path, user_agent)

    def _is_the_one(self, path, worker):
        thread, _, query = path.partition("?")
        with self._choosing:
            last_page, last_reader = self._last_reader.get(thread, (query, None))
            self._last_reader[thread] = query, worker
            if last_page != query:
                self._have_finished_one.add(last_reader)
            is_midway = len(ARTICLE_PATHS.intersection(self.served)) >= 3
            if self.held is None and query and is_midway and worker in self._have_finished_one:
                self.held, self.victim = path, worker
                return True
        return False

    @property
    def served(self):
        return [hit.path for hit in self.log if hit.status == 200]


@pytest.fixture
def demo():
    with Ambush() as server:
        yield server
        server.may_begin.set()
        server.has_killed.set()


def test_all_is_stored_once_though_a_worker_is_killed_midway(paper, demo, redis_server, mongo, carbon):
    settings = {"FRONTIER_URL": redis_server.url, "FRONTIER_LEASE_SECONDS": 2, "GRAPHITE_INTERVAL": 0.5}
    settings |= carbon.settings | {"ITEMSTORE_MONGO_URL": f"{mongo.server.url}/{mongo.name}?authSource=admin"}
    with ExitStack() as started:
        workers = {}
        for name in WORKERS:
            (paper.folder / f"{name}.log").touch()
            own = {"MONITOR_WORKER_NAME": name, "USER_AGENT": name, "LOG_FILE": f"{name}.log"}
            line = "crawl", "news", "-a", f"url={demo.url}", *as_flags(settings | own)
            workers[name] = started.enter_context(paper.start(*line))
            started.callback(workers[name].kill)
        eventually(lambda: all("Started <BrowserSession" in paper.read(f"{name}.log") for name in WORKERS))
        demo.may_begin.set()

        victim = workers.pop(eventually(lambda: demo.victim))
        browser = psutil.Process(victim.pid).children(recursive=True)
        victim.kill()
        assert victim.wait() == -signal.SIGKILL
        files_at_the_kill, pages_at_the_kill = read_threads(paper, "*.json"), len(set(demo.served))
        demo.has_killed.set()
        ((name, survivor),) = workers.items()
        assert survivor.wait(120) == 0, paper.read(f"{name}.log")

    threads = true_threads(demo.origin)
    half_read = f"{demo.held.partition('?')[0].rpartition('/')[2]}.json"
    assert 0 < len(files_at_the_kill[half_read]) < len(threads[half_read])
    assert all(comments == threads[file][: len(comments)] for file, comments in files_at_the_kill.items())
    assert pages_at_the_kill < len(set(demo.served))
    assert browser != [] == survivors(browser)
    assert any(hit.status == 429 for hit in demo.log)
    assert " ERROR: " not in paper.read(f"{name}.log")

    assert sorted(mongo.database.list_collection_names()) == ["Article", "Comment"]
    assert in_order(mongo.read("Article").values()) == true_articles(demo.origin)
    assert in_order(mongo.read("Comment").values()) == true_comments(demo.origin)
    assert read_threads(paper) == threads

    def in_carbon(series):
        return carbon.last(f"crawlframe.news.{series}") or 0

    # What the dead worker had scraped, but not reported as done, was scraped again and may be counted twice.
    least, most = counts_on(demo, set(demo.served)), counts_on(demo, demo.served)
    assert least["items"] == len(articles()) + len(true_comments(demo.origin))
    eventually(lambda: all(in_carbon(f"total.{series}") >= count for series, count in least.items()))
    assert {series: count for series in most if (count := in_carbon(f"total.{series}")) > most[series]} == {}
    assert 0 < in_carbon(f"workers.{name}.items") < in_carbon("total.items")
    assert carbon.values(f"crawlframe.news.workers.{demo.victim}.items") != []


def counts_on(demo, paths):
    """Count what is on those pages, by its series in Graphite."""
    found = sum(path in ARTICLE_PATHS for path in paths)
    comments = sum(demo.pages[path].body.count(b'"nickname"') for path in paths)
    return {"stats.news_Article": found, "stats.news_Comment": comments, "items": found + comments}
