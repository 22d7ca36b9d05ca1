"""The crawl that `explain` runs: it finds the request, follows it, and prints the verdict."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any

from crawlframe._internal.components import is_built_in, name_of
from crawlframe._internal.waiting import taskless
from crawlframe._internal.wording import counted
from crawlframe.core.engine import ExecutionEngine
from crawlframe.crawler.isolated import IsolatedCrawler
from crawlframe.exceptions import UsageError
from crawlframe.explain import rules
from crawlframe.explain.journey import Journey, Verdict
from crawlframe.explain.narrator import Narrator
from crawlframe.explain.pipelines import Pipelines
from crawlframe.explain.search import Search, SearchResult
from crawlframe.explain.stepper import HoldingItems, HoldingScheduler, SteppedEngine, Stepper
from crawlframe.explain.tracer import Tracer, Trail
from crawlframe.http import Request, Response
from crawlframe.http.urls import join_url
from crawlframe.redaction.patterns import MARK
from crawlframe.redaction.redactor import Redactor
from crawlframe.settings import Settings, default_settings
from crawlframe.settings.spelling import did_you_mean
from crawlframe.spiders import SitemapSpider, Spider
from crawlframe.utils.misc import load_object

# A dupe filter that has one of these of its own may keep what it has seen in a file or a server.
_SIGNS_OF_A_STORE = ("__init__", "from_crawler", "from_settings", "open", "close")


@dataclass(frozen=True)
class Question:
    """What was asked on the command line."""

    url: str
    origin: str | None = None
    search: int = 20
    supposes: bool = False  # the next four describe the request, so none is looked for
    callback: str | None = None
    meta: dict[str, Any] = field(default_factory=dict)
    cb_kwargs: dict[str, Any] = field(default_factory=dict)
    depth: int = 1
    pipelines: str = "safe"
    extensions: bool = False
    verbose: bool = False


class Inquiry(IsolatedCrawler):
    """The crawl that answers a `Question`. It passes each line of its account to `write`."""

    engine_class = SteppedEngine
    spider: Spider
    tracer: Tracer

    def __init__(
        self, spidercls: type[Spider], settings: Settings, question: Question, write: Callable[[str], None]
    ) -> None:
        super().__init__(spidercls, settings)
        self.has_verdict = False
        self._question = question
        self._write = write
        self._stepper: Stepper | None = None

    def _create_engine(self) -> ExecutionEngine:
        redactor = Redactor(self.real_settings, MARK)
        redactor.learn(self.spider_arguments)
        self._narrator = Narrator(self.spider, redactor, self._write, self._question.verbose)
        self.tracer = Tracer(self, self._narrator)
        return super()._create_engine()

    def isolation(self) -> dict[str, Any]:
        settings = super().isolation() | {"ITEM_PROCESSOR": HoldingItems, "SCHEDULER": HoldingScheduler}
        if self._question.extensions:
            del settings["EXTENSIONS"]
        if has_harmless_dupefilter(self.settings):
            del settings["DUPEFILTER_CLASS"]
        if self.settings["JOBDIR"]:
            vars(self.spider).setdefault("state", {})
        return settings

    def when_idle(self) -> None:
        if self._stepper is not None:
            self._stepper.when_idle()

    @taskless
    async def drive(self) -> None:
        question, narrator = self._question, self._narrator
        stepper = self._stepper = Stepper(self, self.tracer)
        self._search = Search(self.spider, stepper, narrator)
        pipelines = Pipelines(self, narrator, question.pipelines)
        if question.callback and not callable(getattr(self.spider, question.callback, None)):
            hint = did_you_mean(question.callback, dir(self.spider))
            raise UsageError(
                f"The spider {self.spider.name} has no callback {question.callback}.{hint}", print_help=False
            )
        for typo in self.typos:
            narrator.say(f"Warning: {typo}")
        narrator.say(f"How the spider {self.spider.name} comes to {question.url}")
        found = await self._find()
        self._tell(found)
        trail, refusal = (found.trail, "") if found.trail else await self._suppose(question.url, found)
        journey = Journey(self.spider, stepper, pipelines, narrator)
        fate = await journey.follow(trail) if trail else Verdict(False, refusal)
        self._tell_limits(pipelines)
        verdict, *more = self._verdict(found, fate, trail is not None)
        narrator.heading(f"Verdict: {verdict}.")
        for sentence in more:
            narrator.say(f"{sentence}.")
        self.has_verdict = True

    async def _find(self) -> SearchResult:
        question = self._question
        if question.supposes:
            assert self._stepper is not None
            visit = await self._stepper.read_start(lambda output: True, queues=False)  # spiders set attributes there
            self._search.first_url = next((getattr(trail.first, "url", None) for trail in visit.trails), None)
            return SearchResult()
        if question.origin is None:
            return await self._search.from_start(question.url, question.search)
        found = await self._search.from_start(question.origin, question.search)
        trail = found.trail
        if trail is None:
            self._narrator.say(f"No request for {question.origin} was found, so one is supposed", 2)
            trail, _ = await self._suppose(question.origin, SearchResult(), must_be_made=True)
        if trail is None or trail.stop:
            why = f": {trail.stop.component}: {trail.stop.stop}" if trail and trail.stop else ""
            return SearchResult(is_exhaustive=True, setbacks=[f"The request for {question.origin} is dropped{why}"])
        return await self._search.from_page(trail.output, question.url)

    def _tell(self, found: SearchResult) -> None:
        say, visit = self._narrator.say, found.visit
        if self._question.supposes:
            return
        if visit is None:
            say(f"No request for it came from {self._where_searched(found)}", 2)
            for setback in found.setbacks:
                say(setback, 4)
            if found.lead is not None:
                say(f"{found.lead.page.url} links to it, but {found.lead.why}", 2)
        elif visit.download is None:
            say("It is a start request", 2)
        elif visit.response is None:
            say(f"The request for {visit.download.request.url} leads to it", 2)
        else:
            say(f"The page {visit.response.url} gives a request for it", 2)
            if rules.has_rules(self.spider) and found.trail and self._came_by_rule(found.trail.first):
                self._tell_rules(rules.judge(self.spider, self._question.url, visit.response, is_real=True))

    def _came_by_rule(self, request: Request) -> bool:
        if isinstance(self.spider, SitemapSpider):
            return any(request.callback == callback for _, callback in self.spider._cbs)
        return self._narrator.values.rule_name(request) is not None

    def _tell_rules(self, ruling: rules.Ruling) -> None:
        if ruling.lines:
            self._narrator.heading("Rules")
        for line in ruling.lines:
            self._narrator.say(line, 2)

    def _where_searched(self, found: SearchResult) -> str:
        if self._question.origin is not None:
            return self._question.origin
        if found.is_exhaustive:
            return f"the whole crawl, which ends after {counted(found.pages, 'page')}"
        return f"start() or the first {counted(found.pages, 'page')}" if found.pages else "start()"

    async def _suppose(self, url: str, found: SearchResult, must_be_made: bool = False) -> tuple[Trail | None, str]:
        """Make the request that a link to the URL would give. Or else say why there would be none."""
        question, lead = self._question, found.lead
        page: Response = lead.page if lead else rules.page_with_link(self._search.first_url or join_url(url, "/"), url)
        if lead is None:
            page.meta["depth"] = question.depth - 1
        request = Request(url, getattr(self.spider, question.callback) if question.callback else None)
        if rules.has_rules(self.spider) and not question.callback:
            ruling = rules.judge(self.spider, url, page, is_real=lead is not None)
            if not must_be_made:
                self._tell_rules(ruling)
            if ruling.request is None and not must_be_made:
                return None, ruling.refusal
            request = ruling.request or request
        request.meta.update(question.meta)
        request.cb_kwargs.update(question.cb_kwargs)
        if not must_be_made:
            values = self._narrator.values
            callback = values.rule_name(request) or values.callback_name(request.callback) or "parse"
            depth = page.meta.get("depth", 0) + 1
            self._narrator.heading(f"Supposing a request at depth {depth}, with the callback {callback}")
        assert self._stepper is not None
        visit = await self._stepper.suppose(request, page)
        return next(trail for trail in visit.trails if trail.first is request), ""

    def _verdict(self, found: SearchResult, fate: Verdict, was_followed: bool) -> list[str]:
        """Return the verdict with its cause, and then what else bears on it."""
        result, why = "scraped" if fate.is_scraped else "not scraped", _sentence(fate.why)
        if found.trail is not None or self._question.supposes:
            return [f"{result}. {why}"]
        supposed = [f"If it were asked for: {result}. {why}"] if was_followed else []
        if found.lead is not None:
            others = "" if found.is_exhaustive else ", unless a page that was not searched asks for it"
            return [f"not scraped{others}. {found.lead.page.url} links to it, but {found.lead.why}", *supposed]
        absence = f"No request for it came from {self._where_searched(found)}"
        if not found.is_exhaustive:
            absence += ". Name the page that links to it with --from, or raise --search"
        if not fate.is_scraped and (rules.has_rules(self.spider) or not fate.reached_callback):
            return [f"not scraped. {why}", absence]
        if found.is_exhaustive:
            return [f"not scraped. {absence}", *supposed]
        if fate.is_scraped:
            return [f"scraped, if the spider asks for it. {why}", absence]
        return [f"not scraped, if its callback is parse. {why}", f"{absence}. Or name its callback with -c"]

    def _tell_limits(self, pipelines: Pipelines) -> None:
        if lines := list(limits_of(self.real_settings, self._question, pipelines.held_back)):
            self._narrator.heading("Unlike in a real crawl")
        for line in lines:
            self._narrator.say(line, 2)


def _sentence(text: str) -> str:
    """A dotted path at its start keeps its case."""
    return text[0].upper() + text[1:] if text.startswith(("the ", "it ", "no ", "rule ")) else text


def has_harmless_dupefilter(settings: Settings) -> bool:
    bases = getattr(load_object(settings["DUPEFILTER_CLASS"]), "__mro__", ())
    own = [base for base in bases if not is_built_in(base) and base is not object]
    return bool(bases) and not any(name in vars(base) for base in own for name in _SIGNS_OF_A_STORE)


def limits_of(real: Settings, question: Question, held_back: list[str]) -> Iterator[str]:
    """Yield each difference from a real crawl that could change the verdict."""
    if held_back:
        yield f"Pipelines that were not run: {', '.join(held_back)}. --pipelines all runs them, and lets them store"
    extensions = [name_of(path) for path, order in real.getdict("EXTENSIONS").items() if order is not None]
    if extensions and not question.extensions:
        yield f"Extensions that were not run: {', '.join(extensions)}. --extensions runs them"
    for name, what in (("JOBDIR", "job"), ("FRONTIER_URL", "crawl in Redis")):
        if real[name]:
            yield f"The {what} ({name}) was not opened. If it has seen the page before, it skips it as a duplicate"
    if not has_harmless_dupefilter(real):
        yield f"The default dupe filter stood in for {name_of(real['DUPEFILTER_CLASS'])}, which may have a store"
    if not is_built_in(load_object(real["SCHEDULER"])):
        yield f"The scheduler {name_of(real['SCHEDULER'])} was not asked"
    for name in vars(default_settings):
        if name.startswith("CLOSESPIDER_") and real.getfloat(name):
            yield f"{name} is {real[name]}, so a real crawl may end before it gets here"
