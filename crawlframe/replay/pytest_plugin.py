"""The pytest fixture `replay`. Put `pytest_plugins = ["crawlframe.replay.pytest_plugin"]` in the top conftest.py."""

from __future__ import annotations

import inspect
import os
from collections.abc import Mapping, Sequence
from concurrent.futures import Future
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pytest

from crawlframe import compat
from crawlframe.utils.conf import SCRAPY, add_project_to_path, enclosing_project_kind

if TYPE_CHECKING:
    from crawlframe.crawler import Crawler
    from crawlframe.replay.report import Report
    from crawlframe.spiders import Spider

# On import, not in a hook: the test modules import the project's spiders, and those import Scrapy.
if enclosing_project_kind() is SCRAPY:
    compat.install()
add_project_to_path()


class Replay:
    """What the fixture gives. Call it to fail the test on any change, or call `report` to judge for yourself."""

    def __init__(self, request: pytest.FixtureRequest) -> None:
        self._config = request.config
        self._folder = request.path.parent

    def __call__(
        self, recording: str | os.PathLike[str], spider: str | type[Spider] | None = None, **options: Any
    ) -> Report:
        __tracebackhide__ = True
        report = self.report(recording, spider, accept=self._config.getoption("replay_accept"), **options)
        if not report.passed:
            pytest.fail(_in_pytest_terms(report.text(verbose=self._config.getoption("verbose") > 0)), pytrace=False)
        return report

    def report(
        self,
        recording: str | os.PathLike[str],
        spider: str | type[Spider] | None = None,
        *,
        ignore: Sequence[str] = (),
        rename: Mapping[str, str] | None = None,
        arguments: Mapping[str, Any] | None = None,
        settings: Mapping[str, Any] | None = None,
        accept: bool = False,
    ) -> Report:
        """Return the report of a replay. A relative path starts beside the test's file, or in the current folder."""
        from crawlframe.crawler import CrawlerRunner
        from crawlframe.replay.player import Options, players_for
        from crawlframe.utils.misc import arg_to_iter
        from crawlframe.utils.project import get_project_settings

        chosen = get_project_settings()
        chosen.update(settings, "cmdline")
        if _runs_twisted(self._config):
            chosen.set("TWISTED_REACTOR", None, "cmdline")
        else:
            reactor = import_module("crawlframe.library.thread").running_reactor(chosen)
        load = (lambda name: spider) if isinstance(spider, type) else CrawlerRunner(chosen).spider_loader.load
        only = [spider.name] if isinstance(spider, type) else list(arg_to_iter(spider))
        path = beside if (beside := self._folder / recording).exists() else Path(recording)
        options = Options(list(arg_to_iter(ignore)), rename or {}, arguments or {}, accept)
        players, report = players_for(path, load, only, chosen, options)
        for player in players:
            if _runs_twisted(self._config):
                import_module("pytest_twisted").blockon(player.crawl())
            else:
                _crawl_on_thread(reactor, player)
            player.raise_error()
        return report


def _runs_twisted(config: pytest.Config) -> bool:
    """pytest-twisted runs the reactor itself, on the test's thread."""
    return config.pluginmanager.has_plugin("twisted")


def _crawl_on_thread(reactor: Any, crawler: Crawler) -> None:
    done: Future[None] = Future()

    def crawl() -> None:
        crawler.crawl().addCallbacks(done.set_result, lambda failure: done.set_exception(failure.value))

    reactor.callFromThread(crawl)
    done.result()


def _in_pytest_terms(text: str) -> str:
    for flag, instead in {
        "with --accept": "with --replay-accept",
        "with --ignore FIELD": 'with ignore=["FIELD"]',
        "add --rename ": "pass rename, a dict, with ",
    }.items():
        text = text.replace(flag, instead)
    return text


def pytest_addoption(parser: pytest.Parser) -> None:
    parser.addoption("--replay-accept", action="store_true", help="write what the spiders give now into the recordings")


@pytest.hookimpl(tryfirst=True)
def pytest_pyfunc_call(pyfuncitem: pytest.Function) -> bool | None:
    """pytest-twisted calls every test from inside the reactor, where the fixture could not wait for a crawl."""
    test, given = pyfuncitem.obj, pyfuncitem.funcargs
    is_plain = not (inspect.iscoroutinefunction(test) or inspect.isgeneratorfunction(test))
    if not (isinstance(given.get("replay"), Replay) and is_plain and _runs_twisted(pyfuncitem.config)):
        return None
    test(**{name: given[name] for name in inspect.signature(test).parameters if name in given})
    return True


@pytest.fixture
def replay(request: pytest.FixtureRequest) -> Replay:
    """Replays a recording that `crawlframe crawl --record` has made."""
    return Replay(request)
