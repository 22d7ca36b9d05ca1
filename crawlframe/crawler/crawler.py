"""`Crawler`: one crawl of one spider, and the way for components to reach each other."""

from __future__ import annotations

import logging
from collections.abc import Container, Iterable
from functools import cached_property
from typing import TYPE_CHECKING, Any, TypeVar

from twisted.internet.defer import Deferred

from crawlframe import checks, signals
from crawlframe._internal.components import load_component, name_of
from crawlframe._internal.tracebacks import blame
from crawlframe._internal.waiting import as_deferred, get_reactor, reactor_loop, taskless, wait_for
from crawlframe.addons import AddonManager
from crawlframe.core.engine import ExecutionEngine, State
from crawlframe.crawler.shortforms import OLD_ATTRIBUTES, SHORT_FORMS, apply_old_attributes, apply_short_forms
from crawlframe.crawler.switches import switch_on_components
from crawlframe.exceptions import USER_ERRORS
from crawlframe.extension import ExtensionManager
from crawlframe.http.htmlparser import choose_html_parser, release_html_parser
from crawlframe.interfaces import ILogFormatter, IRequestFingerprinter, IStatsCollector
from crawlframe.provenance import Provenance
from crawlframe.redaction import learn_secrets
from crawlframe.settings import Settings, overridden_settings
from crawlframe.signalmanager import SignalManager
from crawlframe.spiders import Spider
from crawlframe.spiders.offered import building
from crawlframe.summary import Ending
from crawlframe.summary.verdict import Verdict
from crawlframe.utils.log import get_root_log_handler, install_root_log_handler
from crawlframe.utils.misc import load_object
from crawlframe.utils.python import global_object_name
from crawlframe.utils.reactor import install_reactor, verify_installed_asyncio_event_loop, verify_installed_reactor

if TYPE_CHECKING:
    from crawlframe.core.login import Login
    from crawlframe.jobs.coordinator import Coordinator
    from crawlframe.middleware import Tracing
    from crawlframe.sessions import SessionManager

logger = logging.getLogger("crawlframe.crawler")

_T = TypeVar("_T")

_HOOKS = ("on_start", "on_scraped_item", "on_error", "on_close")


class _SetAtStart:
    """Stands in for an attribute until the crawler has set its own."""

    def __set_name__(self, owner: type, name: str) -> None:
        self._name = name

    def __get__(self, crawler: Crawler | None, owner: type | None = None) -> _SetAtStart:
        if crawler is None:
            return self
        raise RuntimeError(f"crawler.{self._name} does not exist before the crawl starts. Use it from spider_opened on")


class Crawler:
    """One run of a spider, with its settings and components. Faults are reported to `verdict`."""

    engine: ExecutionEngine
    extensions: ExtensionManager
    logformatter: Any
    request_fingerprinter: Any
    stats: Any
    worker: int | None = None  # from 1, in a worker process of `--workers`
    left_out: Container[tuple[str, str]] = ()  # there, the setting and path of each component that only the parent has
    job: Coordinator | None = None  # there is one if JOBDIR or FRONTIER_URL is set
    tracer: Tracing | None = None
    login: Login | None = None  # there is one if the spider has `log_in` and `is_logged_out`
    may_log_in = True  # false where the pages come from a recording
    has_sessions = False  # true if DOWNLOAD_SESSIONS or the spider declares any
    is_trial = False  # a command only tries the spider out, so a typo does not stop it
    ending: Ending | None = None  # once the crawl is over
    given_spider: Spider | None = None  # the one whose `run` or `stream` was called
    if not TYPE_CHECKING:
        engine, extensions, logformatter, request_fingerprinter, stats = (_SetAtStart() for _ in range(5))

    def __init__(
        self, spidercls: type[Spider], settings: Settings | dict[str, Any] | None = None, init_reactor: bool = False
    ) -> None:
        if isinstance(spidercls, Spider):
            raise ValueError("Pass the spider's class, not an instance of it")
        self.spidercls = spidercls
        self.settings = settings.copy() if isinstance(settings, Settings) else Settings(settings)
        self.settings.frozen = False
        with blame(f"Cannot apply the settings of {name_of(spidercls)}"):
            spidercls.update_settings(self.settings)
        self.addons = AddonManager(self)
        self.signals = SignalManager(self)
        self.spider: Spider | None = None
        self.spider_arguments: dict[str, Any] = {}
        self.crawling = False
        self.typos: list[str] = []  # the warnings about the spider and its settings
        self.verdict = Verdict(self)
        self._init_reactor = init_reactor
        self._started = False
        self._early_stop: str | None = None  # the reason of a stop that came while a job was opened, before the engine

    @property
    def failed(self) -> bool:
        """Whether a fault has been reported: the crawl could not start, `start()` raised, or data was lost."""
        return self.verdict.failed

    @taskless
    async def crawl_async(self, *args: Any, **kwargs: Any) -> None:
        """Run the crawl to its end. The arguments go to the spider."""
        if self._started:
            raise RuntimeError("A Crawler runs only once. Create another to crawl again")
        self._started = self.crawling = True
        self.spider_arguments = kwargs
        try:
            await self._prepare(args, kwargs)
            if self._early_stop is not None:
                await self.engine.stop_async(self._early_stop)
            await self.engine.open_spider_async()
            await self._start_hooks()
            await self.engine.start_async()
        except USER_ERRORS as error:
            self.verdict.fail()
            self.ending = self.verdict.conclude_unstarted(error)
            await self.signals.send_catch_log_async(signals.crawl_ended, ending=self.ending)
            raise
        else:
            if self.ending is None:
                self.ending = self.verdict.conclude()
                await self.signals.send_catch_log_async(signals.crawl_ended, ending=self.ending)
        finally:
            self.crawling = False
            release_html_parser(self)
            if self.job is not None:
                self.job.release()

    @taskless
    async def _prepare(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> None:
        try:
            learn_secrets(self)
            self.spider = self._create_spider(*args, **kwargs)
            self._apply_settings()
            self.verdict.open()
            if self.settings["URLLIST_FILE"]:
                from crawlframe.spiders.urllist import start_from_list

                urls = start_from_list(self)
                if self.job is not None:
                    self.job.start_list = urls
            checks.check_spider(self)
            if self.job is None:  # a component knows best what it needs, so its own refusal goes first
                self.engine = self._create_engine()
                checks.check_setting_values(self)
            else:  # a run with a bad value touches neither the job directory nor Redis
                checks.check_setting_values(self)
                await wait_for(self.job.open())
                self.engine = self._create_engine()
        except Exception as error:
            checks.trace_to_settings(error, self.settings, self)
            raise

    def crawl(self, *args: Any, **kwargs: Any) -> Deferred[None]:
        return as_deferred(self.crawl_async(*args, **kwargs))

    @taskless
    async def stop_async(self) -> None:
        """Stop cleanly: send no more requests, and finish those under way."""
        await self._stop("shutdown")

    @taskless
    async def _stop(self, reason: str) -> None:
        if self.crawling and "engine" in vars(self):
            await self.engine.stop_async(reason)
        elif self.crawling:
            self._early_stop = self._early_stop or reason

    def stop(self) -> Deferred[None]:
        return as_deferred(self.stop_async())

    def pause(self) -> Deferred[None]:
        """Stop cleanly, with the reason "paused". A job is saved, and goes on from there when it is run again."""
        return as_deferred(self._stop("paused"))

    def abort(self, signal_number: int) -> None:
        """Save what can be saved without waiting, since that signal is about to end the process."""
        if "engine" in vars(self):
            self.engine.abort()
            if self.ending is None:
                self.ending = self.verdict.conclude(forced_by=signal_number)
                self.signals.send_catch_log(signals.crawl_ended, ending=self.ending)
        else:
            self.ending = self.verdict.conclude_unstarted(KeyboardInterrupt())

    @property
    def resuming(self) -> bool:
        """Whether this run goes on with a job that an earlier one left unfinished."""
        return self.job is not None and self.job.resuming

    @property
    def defining_arguments(self) -> dict[str, Any]:
        """The spider's arguments, but for those that stand for a setting."""
        settings = OLD_ATTRIBUTES | (SHORT_FORMS if self.settings.getbool("SPIDER_SHORT_FORMS") else {})
        return {name: value for name, value in self._given_arguments().items() if name not in settings}

    def _given_arguments(self) -> dict[str, Any]:
        return self.spider_arguments

    @cached_property
    def provenance(self) -> Provenance:
        return Provenance(self)

    @cached_property
    def sessions(self) -> SessionManager:
        from crawlframe.sessions import SessionManager

        return SessionManager(self)

    @taskless
    async def _start_hooks(self) -> None:
        is_wanted = self.settings.getbool("SPIDER_SHORT_FORMS") and self.engine.state is State.OPEN
        if is_wanted and any(hasattr(self.spider, name) for name in _HOOKS):
            from crawlframe.crawler.hooks import SpiderHooks

            await SpiderHooks(self).start()

    def _create_job(self) -> Coordinator | None:
        if not (self.settings["JOBDIR"] or self.settings["FRONTIER_URL"]):
            return None
        scheduler = self.settings["SCHEDULER"]
        with blame(f"Cannot load {name_of(scheduler)} (from SCHEDULER)"):
            has_own_queue = not hasattr(load_object(scheduler), "take_lease")
        if self.settings["FRONTIER_URL"]:
            if has_own_queue:
                raise ValueError(f"{name_of(scheduler)} keeps its own queue. Unset SCHEDULER or FRONTIER_URL")
            from crawlframe.workers.redis.job import RedisCoordinator

            return RedisCoordinator(self)
        if has_own_queue:
            message = "%s keeps its own queue, so JOBDIR holds only spider.state and the seen set, from a clean stop"
            logger.warning(message, name_of(scheduler))
            return None
        from crawlframe.jobs.sqlite import SqliteCoordinator

        return SqliteCoordinator(self)

    def _create_spider(self, *args: Any, **kwargs: Any) -> Spider:
        with blame(f"Cannot create the spider {name_of(self.spidercls)}"), building():
            return self.spidercls.from_crawler(self, *args, **kwargs)

    def _create_engine(self) -> ExecutionEngine:
        return ExecutionEngine(self)

    def _apply_settings(self) -> None:
        """Let the add-ons have their say, build what every component needs, and freeze the settings."""
        settings = self.settings
        if settings.frozen:
            return
        apply_old_attributes(self)
        self.addons.load_settings(settings)
        learn_secrets(self)
        choose_html_parser(self)
        switch_on_components(settings)
        if get_root_log_handler() is not None and self.given_spider is None:
            install_root_log_handler(settings)
        if "stats" not in vars(self):  # the alias builds it early, for an older spider's `from_crawler`
            self.stats = load_component(self, "STATS_CLASS", IStatsCollector, build=lambda cls: cls(self))
        self.logformatter = load_component(self, "LOG_FORMATTER", ILogFormatter)
        self.request_fingerprinter = load_component(self, "REQUEST_FINGERPRINTER_CLASS", IRequestFingerprinter)
        self._settle_reactor()
        apply_short_forms(self)
        checks.check_setting_names(self)
        self.job = self._create_job()
        if settings.getdict("DOWNLOAD_SESSIONS") or callable(getattr(self.spider, "configure_sessions", None)):
            self.has_sessions = True
            self.sessions.configure()
        self.extensions = ExtensionManager.from_crawler(self)
        settings.freeze()
        # One line for each, since a password that is broken over two would not be recognised.
        lines = (f"{name!r}: {value!r}" for name, value in sorted(overridden_settings(settings)))
        logger.info("Overridden settings:\n{%s}", ",\n ".join(lines))

    def _settle_reactor(self) -> None:
        reactor_path, loop_path = self.settings["TWISTED_REACTOR"], self.settings["ASYNCIO_EVENT_LOOP"]
        if reactor_path:
            if self._init_reactor:
                with blame(f"Cannot install {reactor_path} (from TWISTED_REACTOR)"):
                    install_reactor(reactor_path, loop_path)
            verify_installed_reactor(reactor_path)
        logger.debug("Using reactor: %s", global_object_name(type(get_reactor())))
        if (loop := reactor_loop()) is not None:
            if loop_path:
                verify_installed_asyncio_event_loop(loop_path)
            logger.debug("Using asyncio event loop: %s", global_object_name(type(loop)))

    # Each of these gives the component of that class or a subclass, or None if the crawl has none.

    def get_addon(self, cls: type[_T]) -> _T | None:
        return _find(cls, self.addons.addons)

    def get_extension(self, cls: type[_T]) -> _T | None:
        return _find(cls, self.extensions.middlewares)

    def get_downloader_middleware(self, cls: type[_T]) -> _T | None:
        return _find(cls, self.engine.downloader.middleware.middlewares)

    def get_spider_middleware(self, cls: type[_T]) -> _T | None:
        return _find(cls, self.engine.scraper.spidermw.middlewares)

    def get_item_pipeline(self, cls: type[_T]) -> _T | None:
        return _find(cls, self.engine.scraper.itemproc.middlewares)


def _find(cls: type[_T], components: Iterable[Any]) -> _T | None:
    return next((component for component in components if isinstance(component, cls)), None)
