"""Sends items through the project's pipelines, one at a time, under a guard that keeps them from storing."""

from __future__ import annotations

import os
import sys
from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache
from types import CodeType
from typing import Any

from crawlframe import signals
from crawlframe._internal.components import is_built_in, load_component, name_of
from crawlframe._internal.tracebacks import describe
from crawlframe._internal.waiting import wait_for
from crawlframe.crawler.isolated import IsolatedCrawler
from crawlframe.exceptions import DropItem, NotConfigured
from crawlframe.explain.narrator import Narrator, Step, label
from crawlframe.interfaces import IItemPipeline
from crawlframe.pipelines import ItemPipelineManager
from crawlframe.pipelines.media import MediaPipeline
from crawlframe.pipelines.storage.batches import StoragePipeline
from crawlframe.signalmanager import SignalManager
from crawlframe.utils.misc import load_object

# A pipeline whose connection was refused may wait for it without end.
_PATIENCE_SECONDS = 20
_WRITING = os.O_WRONLY | os.O_RDWR | os.O_APPEND | os.O_CREAT | os.O_TRUNC
_FILE_EVENTS = {"open", "os.link", "os.mkdir", "os.remove", "os.rename", "os.rmdir", "os.symlink", "os.truncate"}


@dataclass
class _Stage:
    name: str
    runner: ItemPipelineManager | None = None
    skipped: str = ""
    failure: Step | None = None  # a real crawl would not start
    stores: bool = False


class Pipelines:
    """The project's pipelines, as `explain` runs them.

    `mode` is "safe", "all" or "none". Only with "all" do they store, get closed, and hear the crawl's signals.
    """

    def __init__(self, crawler: IsolatedCrawler, narrator: Narrator, mode: str) -> None:
        self._crawler = crawler
        self._narrator = narrator
        self._mode = mode
        self._signals = SignalManager(crawler)
        self._stages: list[_Stage] = []

    @property
    def held_back(self) -> list[str]:
        return [stage.name for stage in self._stages if stage.stores]

    async def open(self) -> None:
        crawler = self._crawler
        for hook, name in crawler.engine.scraper.itemproc.first_hooks:
            runner = ItemPipelineManager(crawler=crawler)
            runner.put_first(hook, name)
            self._stages.append(_Stage(name, runner))
            method = getattr(crawler.spider, name.rpartition(".")[2], None)
            self._judge(self._stages[-1], getattr(method, "__func__", None))
        for path in crawler.real_settings.component_list("ITEM_PIPELINES"):
            self._stages.append(stage := _Stage(name_of(path)))
            try:
                cls = load_object(path)
                stage.name = label(cls) if isinstance(cls, type) else stage.name
                self._judge(stage, cls)
                if not stage.skipped:
                    await self._attempt(stage, lambda: self._build(stage, path))  # noqa: B023 - called at once
            except NotConfigured as reason:
                stage.skipped = f"switched off: {reason}" if reason.args else "switched off"
            except Exception as error:
                stage.failure = Step(stage.name, stop=f"it cannot start: {describe(error)}", error=error)

    def _judge(self, stage: _Stage, code: Any) -> None:
        if self._mode == "none":
            stage.skipped, stage.stores = "not run, by --pipelines none", True
        elif self._mode == "safe" and (why := why_it_stores(code)):
            stage.skipped, stage.stores = f"not run: {why}", True

    async def _build(self, stage: _Stage, path: Any) -> None:
        """Many a pipeline opens its file in a receiver of `spider_opened`, so that signal is sent to it alone."""
        crawler, own = self._crawler, self._crawler.signals
        crawler.signals = self._signals
        try:
            pipeline = load_component(crawler, "ITEM_PIPELINES", IItemPipeline, path)
            stage.runner = ItemPipelineManager(pipeline, crawler=crawler)
            await wait_for(stage.runner.open_spider_async())
            await self._signals.send_catch_log_async(signals.spider_opened, spider=crawler.spider)
        finally:
            crawler.signals = own
            self._signals.disconnect_all(signals.spider_opened)

    async def _attempt(self, stage: _Stage, work: Callable[[], Awaitable[Any]]) -> Any:
        """Return the result of the work, unless it tried to store something. Then the stage is skipped from now on."""
        if self._mode == "all":
            return await wait_for(work())
        with guarded() as refused:
            try:
                return await self._crawler.within(_PATIENCE_SECONDS, work())
            except Exception:
                if not refused:
                    raise
            finally:
                if refused:
                    stage.skipped, stage.stores = f"not run: it {refused[0]}", True
        return None

    async def process(self, item: Any) -> list[Step]:
        steps = []
        for stage in self._stages:
            step, item = await self._through(stage, item)
            steps.append(step)
            if step.stop:
                return steps
        if self._mode == "all":
            send = self._signals.send_catch_log_async
            await send(signals.item_scraped, item=item, response=None, spider=self._crawler.spider)
        return steps

    async def _through(self, stage: _Stage, item: Any) -> tuple[Step, Any]:
        if stage.failure is not None:
            return stage.failure, item
        step, result = Step(stage.name, self._narrator.snapshot(item)), None
        if not stage.skipped and (runner := stage.runner) is not None:
            try:
                result = await self._attempt(stage, lambda: runner.process_item_async(item))
            except DropItem as drop:
                step.stop = f"it dropped the item: {drop}" if str(drop) else "it dropped the item"
            except Exception as error:
                step.stop, step.error = f"it raised {describe(error)}", error
        if stage.skipped:
            step.note, result = stage.skipped, item
        elif result is None and not step.stop:
            step.stop = "it returned None, not the item"
        step.after = None if step.stop else self._narrator.snapshot(result)
        return step, result

    async def close(self) -> None:
        if self._mode == "all":
            for stage in reversed(self._stages):
                await wait_for(stage.runner and stage.runner.close_spider_async())
            await self._signals.send_catch_log_async(
                signals.spider_closed, spider=self._crawler.spider, reason="finished"
            )


_OTHER_EVENTS = {
    **dict.fromkeys(("os.exec", "os.fork", "os.posix_spawn", "os.system", "subprocess.Popen"), "starts a program"),
    **dict.fromkeys(("socket.connect", "socket.getaddrinfo", "socket.sendto"), "connects to a server"),
    "sqlite3.connect": "opens a database",
}
_STORING_CALLS = frozenset(
    """
    bulk_write commit create_all delete_many delete_one execute executemany executescript get_or_create hset insert_many
    insert_one lpush produce publish put_item put_object replace_one rpush runInteraction runOperation runQuery sadd
    save sendall to_csv to_excel to_parquet to_sql update_many update_one update_or_create upsert write writelines
    writerow writerows xadd zadd export_item
    """.split()  # noqa: SIM905
)

_attempts: list[list[str]] = []  # a list for each guard that is up


def why_it_stores(cls: Any) -> str:
    """Return what shows that a pipeline stores things, or "". The pipeline is not run."""
    if not isinstance(cls, type):
        return next((f"its code calls {name}()" for name in _storing_calls(getattr(cls, "__code__", None))), "")
    if issubclass(cls, MediaPipeline):
        return "it downloads and stores files"
    if issubclass(cls, StoragePipeline):
        return "it stores items"
    members = [
        getattr(member, "__func__", member)
        for base in cls.__mro__
        if not is_built_in(base)
        for name, member in vars(base).items()
        if name != "close_spider"  # it is not called
    ]
    return next(filter(None, (why_it_stores(each) for each in members if hasattr(each, "__code__"))), "")


def _storing_calls(code: CodeType | None) -> Iterator[str]:
    if code is not None:
        yield from (name for name in code.co_names if name in _STORING_CALLS)
        for inner in code.co_consts:
            yield from _storing_calls(inner if isinstance(inner, CodeType) else None)


@contextmanager
def guarded() -> Iterator[list[str]]:
    """Refuse all writing and connecting, in the whole process. The list gets each thing that was refused.

    Audit hooks do not hear of what a C library or an open connection does, so this is a precaution, and no sandbox.
    """
    _install_hook()
    _attempts.append([])
    try:
        yield _attempts[-1]
    finally:
        _attempts.pop()


@cache
def _install_hook() -> None:
    """An audit hook cannot be taken out again."""
    sys.addaudithook(_audit)


def _audit(event: str, arguments: tuple[Any, ...]) -> None:
    if _attempts and (doing := _what_it_does(event, arguments)):
        _attempts[-1].append(doing)
        raise PermissionError(f"explain does not run a pipeline that {doing}")


def _what_it_does(event: str, arguments: tuple[Any, ...]) -> str:
    if event not in _FILE_EVENTS:
        is_harmless = event == "sqlite3.connect" and arguments[0] == ":memory:"
        return "" if is_harmless else _OTHER_EVENTS.get(event, "")
    if isinstance(arguments[0], int) or (event == "open" and not arguments[2] & _WRITING):
        return ""
    path = os.fsdecode(arguments[0])
    is_import = "__pycache__" in path or (sys.pycache_prefix and path.startswith(sys.pycache_prefix))
    return "" if is_import or path == os.devnull else f"writes to {path}"
