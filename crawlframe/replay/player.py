"""Giving recorded responses to a spider's callbacks, in a crawl that can download nothing."""

from __future__ import annotations

import json
from collections.abc import Callable, Collection, Mapping, Sequence
from contextlib import aclosing
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

from twisted.python.failure import Failure

from crawlframe import signals
from crawlframe._internal.outputs import iterate
from crawlframe._internal.tracebacks import blame, describe, frames_of
from crawlframe._internal.waiting import Turn, taskless, wait_for
from crawlframe.crawler.inspection import rules_of
from crawlframe.crawler.isolated import DrivenEngine, IsolatedCrawler
from crawlframe.exceptions import USER_ERRORS
from crawlframe.http import Request, Response
from crawlframe.redaction.redactor import Redactor
from crawlframe.replay import pages
from crawlframe.replay.differences import Comparison, Output
from crawlframe.replay.pages import Page, page_paths
from crawlframe.replay.recorded import RecordedPages
from crawlframe.replay.replayer import Replayer
from crawlframe.replay.report import Report, Result
from crawlframe.replay.successors import Successors
from crawlframe.replay.values import ReplayError, Values
from crawlframe.settings import Settings
from crawlframe.spidermiddlewares.httperror import HttpError
from crawlframe.spiders import Spider
from crawlframe.spiders.base import start_method

_START_SECONDS = 5
_NO_COMPONENTS = ("DOWNLOADER_MIDDLEWARES", "DOWNLOAD_HANDLERS", "SPIDER_MIDDLEWARES")


@dataclass(frozen=True)
class Options:
    ignore: Sequence[str] = ()
    rename: Mapping[str, str] = field(default_factory=dict)
    arguments: Mapping[str, Any] = field(default_factory=dict)
    accept: bool = False


class _Call(NamedTuple):
    given: list[Any]
    stored: list[Output]  # as each was when it was given, and then the error if there was one
    frames: Sequence[str]  # of that error


class _OfflineEngine(DrivenEngine):
    crawler: BasePlayer

    def schedule(self, request: Request, spider: Spider | None = None) -> bool:
        return False

    @taskless
    async def download_async(self, request: Request) -> Response:
        return self.crawler.recorded_download(request)


class BasePlayer(IsolatedCrawler):
    """A crawl with no network and no middlewares, whose `drive` gives stored responses to callbacks one at a time."""

    may_log_in = False
    engine_class = _OfflineEngine
    spider: Spider

    def isolation(self) -> dict[str, Any]:
        none: dict[str, Any] = {name + suffix: {} for name in _NO_COMPONENTS for suffix in ("", "_BASE")}
        return super().isolation() | none | {"URLLIST_FILE": None}

    def _create_engine(self) -> Any:
        for receiver in self.signals.receivers() if self.has_sessions else ():
            if getattr(receiver, "__self__", None) is self.sessions:  # it would start the browsers
                self.signals.disconnect(receiver, signals.spider_opened)
        return super()._create_engine()

    async def begin_start(self) -> Exception | None:
        """Run `start()` as far as its first output, since spiders set attributes there. Return what it raised."""

        async def first_output() -> None:
            async with aclosing(iterate(start_method(self.spider)())) as outputs:  # type: ignore[type-var]
                await anext(outputs, None)

        try:
            if self.may_read_start:
                await self.within(_START_SECONDS, first_output())
        except Exception as error:
            return error
        return None

    async def call(
        self, request: Request, response: Response, take: Callable[[Any], None], *, for_errback: bool = False
    ) -> BaseException | None:
        """Return a response to its request's callback, and each output to `take`. Return what the callback raised."""

        async def read() -> BaseException | None:
            try:
                if for_errback:
                    result = _call_errback(request, response)
                else:
                    result = (request.callback or self.spider._parse)(response, **request.cb_kwargs)
                async for output in iterate(result):
                    if isinstance(output, Failure):
                        output.raiseException()
                    if output is not None:
                        take(output)
            except USER_ERRORS as error:
                return error
            return None

        raised: BaseException | None = await wait_for(read())  # in a task, as asyncio libraries expect
        return raised

    def recorded_download(self, request: Request) -> Response:
        """Return the answer to `engine.download`."""
        raise NotImplementedError


class Player(BasePlayer):
    """Replays the pages that were recorded with one setup of one spider, in the order of their recording."""

    def __init__(
        self, spidercls: type[Spider], settings: Settings, recorded: list[Page], options: Options, report: Report
    ) -> None:
        super().__init__(spidercls, settings)
        self._pages = sorted(
            (page for page in recorded if "output" in page.data), key=lambda page: page.data["recorded"]
        )
        self._downloads = [page for page in recorded if "output" not in page.data]
        self._setup = recorded[0].data["setup"]
        self._options = options
        self._report = report
        self._successors = Successors(self._pages)

    def _create_spider(self, *args: Any, **kwargs: Any) -> Spider:
        with blame(f"Cannot restore the arguments of the spider {self.spidercls.name} from the recording"):
            setup = Values(object.__new__(self.spidercls)).restore(self._setup)
        self.settings.update(setup.get("settings"), "spider")
        spider: Spider = super()._create_spider(**setup.get("arguments", {}) | dict(self._options.arguments))
        if setup.get("has_state"):
            vars(spider)["state"] = {}
        return spider

    @taskless
    async def drive(self) -> None:
        self._values = Values(self.spider)
        self._redactor = Redactor(self.settings)
        self._replayer = Replayer(
            RecordedPages(self._downloads, self._values, self._redactor), "the recording", self._values
        )
        self._comparison = Comparison([*self.settings.getlist("REPLAY_IGNORE_FIELDS"), *self._options.ignore])
        if error := await self.begin_start():
            self._report.notes.append(self._redactor.text(f"start() of {self.spider.name} failed: {describe(error)}"))
        turn = Turn()
        for page in self._pages:
            if not self.engine.running:
                return
            try:
                self._report.results.append(await self._play(page))
            except ReplayError as error:
                self._report.results.append(Result(page.path, page.request["url"], fault=str(error)))
            if turn.is_over():
                await turn.give_way(self.engine.clock)

    async def _play(self, page: Page) -> Result:
        body = page.read_body()
        is_edited = pages.checksum(body) != page.data["response"]["sha256"]
        if is_edited and not self._options.accept:
            raise ReplayError(
                f"its body {page.body_path.name} is not as recorded. Restore it, or keep it with --accept"
            )
        try:
            successor = self._successors.take(page.request, self._values)
            request, has_new_parent = successor or (self._recorded_request(page), False)
            response = page.response(request, body)
        except ReplayError:
            raise
        except (ValueError, TypeError, LookupError, AttributeError, ArithmeticError) as error:
            raise ReplayError(f"it does not fit the code, or is damaged: {describe(error)}") from None
        asked = pages.hidden_message(pages.stored_request(request, self._values), self._redactor)
        request.meta.setdefault("download_latency", 0.0)  # it is not recorded, but a callback may read it
        call = await self._call(request, response, page.data.get("for_errback", False))
        result = Result(page.path, page.request["url"], _callback_in(asked, page), frames=call.frames)
        result.has_raised = any("error" in each for each in call.stored)
        output = self._compare(page, call, result)
        # A page's request must stay the one that its parent's page has, or the two are no longer known as such.
        now = {"spider": self.spider.name, "request": asked if has_new_parent else page.request | _code_in(asked)}
        data = page.data | now | ({"output": output} if result.differences else {})
        if self._options.accept and (is_edited or result.differences or data != page.data):
            with blame(f"Cannot rewrite {page.path}"):
                Page(page.path, data).write(body if is_edited else None)
            result.is_accepted = True
        return result

    def _compare(self, page: Page, call: _Call, result: Result) -> list[Output]:
        """Enter the differences in the result, and return the new output as it would be recorded."""
        self._redactor.learn_attributes(self.spider)
        for _ in range(2):  # as when recording
            old = [pages.hidden_output(each, self._redactor) for each in page.data["output"]]
            new = [pages.hidden_output(each, self._redactor) for each in call.stored]
        pairs = self._comparison.pairs(old, new)
        for was, now in pairs:
            pair = None if was is None else old[was], None if now is None else new[now]
            if difference := self._comparison.difference(*pair):
                result.differences.append(difference)
        is_accepted = self._options.accept and bool(result.differences)
        for was, now in pairs:
            if was is not None and now is not None and "request" in old[was]:
                self._successors.offer(old[was]["request"], call.stored[now]["request"], call.given[now], is_accepted)
        return new

    def _recorded_request(self, page: Page) -> Request:
        rename = self._options.rename
        stored = page.request | {role: rename.get(name, name) for role, name in _code_in(page.request).items()}
        request = self._values.restore_request(stored)
        if page.data.get("for_errback"):
            request.errback = self._values.method(stored.get("errback"))
        if "rule" in stored:
            self._choose_rule(request, stored["rule"])
        return request

    def _choose_rule(self, request: Request, name: str) -> None:
        for number in (request.meta.get("rule"), *range(len(rules_of(self.spider)))):
            request.meta["rule"] = number
            if self._values.rule_name(request) == name:
                return
        raise ReplayError(f"no rule has the callback {name}. If it was renamed, add --rename {name}=NEW")

    async def _call(self, request: Request, response: Response, for_errback: bool) -> _Call:
        given: list[Any] = []
        stored: list[Output] = []

        def take(output: Any) -> None:
            given.append(output)
            stored.append(pages.stored_output(output, self._values))

        if (error := await self.call(request, response, take, for_errback=for_errback)) is None:
            return _Call(given, stored, ())
        return _Call(given, [*stored, pages.stored_error(error)], frames_of(error))

    def recorded_download(self, request: Request) -> Response:
        return self._replayer.answer(request)


def _call_errback(request: Request, response: Response) -> Any:
    failure = Failure(HttpError(response, f"Ignoring the status {response.status}"))  # type: ignore[no-untyped-call]
    failure.request = request  # type: ignore[attr-defined]
    return failure if request.errback is None else request.errback(failure)


def _code_in(request: dict[str, Any]) -> dict[str, str]:
    return {role: request[role] for role in ("callback", "errback", "rule") if role in request}


def _callback_in(request: dict[str, Any], page: Page) -> str:
    name = request.get("errback") if page.data.get("for_errback") else request.get("rule") or request.get("callback")
    return name or "parse"


def players_for(
    recording: Path, load: Callable[[str], type[Spider]], only: Collection[str], settings: Settings, options: Options
) -> tuple[list[Player], Report]:
    """Return the crawlers to run, and the report that they fill. `only` names spiders; with none, all are replayed."""
    report = Report()
    groups: dict[tuple[str, str], list[Page]] = {}
    for path in page_paths(recording):
        try:
            page = Page.read(path)
        except ReplayError as error:
            report.results.append(Result(path, fault=str(error)))
            continue
        groups.setdefault((page.data["spider"], json.dumps(page.data["setup"], sort_keys=True)), []).append(page)
    names = sorted({options.rename.get(name, name) for name, _ in groups})
    if (absent := [name for name in only if name not in names]) and not report.results:
        others = f"It has pages of: {', '.join(names)}" if names else "It is empty"
        raise ReplayError(f"The recording {recording} has no pages of the spider {absent[0]}. {others}")
    report.expected = len(report.results)
    players = []
    for (name, _), group in groups.items():
        if only and options.rename.get(name, name) not in only:
            continue
        played = [page for page in group if "output" in page.data]
        report.expected += len(played)
        try:
            spidercls = load(options.rename.get(name, name))
        except KeyError as error:
            fault = f"{error.args[0]} If it was renamed, add --rename {name}=NEW"
            report.results += [Result(page.path, page.request["url"], fault=fault) for page in played]
        else:
            players.append(Player(spidercls, settings, group, options, report))
    if not report.expected:
        raise ReplayError(
            f"The recording {recording} has no pages. Fill it with: crawlframe crawl NAME --record {recording}"
        )
    return players, report
