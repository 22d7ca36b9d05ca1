"""The crawl that `explain` runs: find the request, follow it, and give the verdict."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from crawlframe.commands.explain import limits, rules
from crawlframe.commands.explain.holding import HoldingItems, HoldingScheduler
from crawlframe.commands.explain.journey import Journey, Outcome
from crawlframe.commands.explain.outputs import Trail
from crawlframe.commands.explain.pipelines import Pipelines
from crawlframe.commands.explain.question import Question
from crawlframe.commands.explain.search import Finding, Search
from crawlframe.commands.explain.stepper import SteppedEngine, Stepper
from crawlframe.commands.explain.steps import Narrator
from crawlframe.crawler.isolated import IsolatedCrawler
from crawlframe.exceptions import UsageError
from crawlframe.http import Request, Response
from crawlframe.http.urls import join_url
from crawlframe.redaction.patterns import MARK
from crawlframe.redaction.redactor import Redactor
from crawlframe.settings import Settings
from crawlframe.settings.spelling import did_you_mean
from crawlframe.spiders import SitemapSpider, Spider
from crawlframe.waiting import taskless
from crawlframe.wording import counted


class Inquiry(IsolatedCrawler):
    engine_class = SteppedEngine
    spider: Spider

    def __init__(
        self, spidercls: type[Spider], settings: Settings, question: Question, write: Callable[[str], None]
    ) -> None:
        super().__init__(spidercls, settings)
        self.has_verdict = False
        self._question = question
        self._write = write
        self._stepper: Stepper | None = None

    def isolation(self) -> dict[str, Any]:
        settings = super().isolation() | {"ITEM_PROCESSOR": HoldingItems, "SCHEDULER": HoldingScheduler}
        if self._question.extensions:
            del settings["EXTENSIONS"]
        if limits.has_harmless_dupefilter(self.settings):
            del settings["DUPEFILTER_CLASS"]
        if self.settings["JOBDIR"]:
            vars(self.spider).setdefault("state", {})
        return settings

    def when_idle(self) -> None:
        if self._stepper is not None:
            self._stepper.when_idle()

    @taskless
    async def drive(self) -> None:
        question = self._question
        redactor = Redactor(self.real_settings, MARK)
        redactor.learn(self.spider_arguments)
        narrator = self._narrator = Narrator(self.spider, redactor, self._write, question.verbose)
        stepper = self._stepper = Stepper(self, narrator)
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
        finding = await self._find()
        self._tell(finding)
        trail, refusal = (finding.trail, "") if finding.trail else await self._suppose(question.url, finding)
        journey = Journey(self.spider, stepper, pipelines, narrator)
        outcome = await journey.follow(trail) if trail else Outcome(False, refusal)
        self._tell_limits(pipelines)
        verdict, *more = self._verdict(finding, outcome, trail is not None)
        narrator.heading(f"Verdict: {verdict}.")
        for sentence in more:
            narrator.say(f"{sentence}.")
        self.has_verdict = True

    async def _find(self) -> Finding:
        question = self._question
        if question.supposes:
            assert self._stepper is not None
            visit = await self._stepper.read_start(lambda output: True, queues=False)  # spiders set attributes there
            self._search.first_url = next((getattr(trail.first, "url", None) for trail in visit.trails), None)
            return Finding()
        if question.origin is None:
            return await self._search.from_start(question.url, question.search)
        finding = await self._search.from_start(question.origin, question.search)
        trail = finding.trail
        if trail is None:
            self._narrator.say(f"No request for {question.origin} was found, so one is supposed", 2)
            trail, _ = await self._suppose(question.origin, Finding(), must_be_made=True)
        if trail is None or trail.stop:
            why = f": {trail.stop.component}: {trail.stop.stop}" if trail and trail.stop else ""
            return Finding(is_exhaustive=True, setbacks=[f"The request for {question.origin} is dropped{why}"])
        return await self._search.from_page(trail.output, question.url)

    def _tell(self, finding: Finding) -> None:
        say, visit = self._narrator.say, finding.visit
        if self._question.supposes:
            return
        if visit is None:
            say(f"No request for it came from {self._where_searched(finding)}", 2)
            for setback in finding.setbacks:
                say(setback, 4)
            if finding.lead is not None:
                say(f"{finding.lead.page.url} links to it, but {finding.lead.why}", 2)
        elif visit.download is None:
            say("It is a start request", 2)
        elif visit.response is None:
            say(f"The request for {visit.download.request.url} leads to it", 2)
        else:
            say(f"The page {visit.response.url} gives a request for it", 2)
            if rules.has_rules(self.spider) and finding.trail and self._came_by_rule(finding.trail.first):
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

    def _where_searched(self, finding: Finding) -> str:
        if self._question.origin is not None:
            return self._question.origin
        if finding.is_exhaustive:
            return f"the whole crawl, which ends after {counted(finding.pages, 'page')}"
        return f"start() or the first {counted(finding.pages, 'page')}" if finding.pages else "start()"

    async def _suppose(self, url: str, finding: Finding, must_be_made: bool = False) -> tuple[Trail | None, str]:
        """Make the request that a link to the URL would give. Or else say why there would be none."""
        question, lead = self._question, finding.lead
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

    def _verdict(self, finding: Finding, outcome: Outcome, was_followed: bool) -> list[str]:
        """Give the verdict with its cause, and then what else bears on it."""
        result, why = "scraped" if outcome.is_scraped else "not scraped", _sentence(outcome.why)
        if finding.trail is not None or self._question.supposes:
            return [f"{result}. {why}"]
        supposed = [f"If it were asked for: {result}. {why}"] if was_followed else []
        if finding.lead is not None:
            others = "" if finding.is_exhaustive else ", unless a page that was not searched asks for it"
            return [f"not scraped{others}. {finding.lead.page.url} links to it, but {finding.lead.why}", *supposed]
        absence = f"No request for it came from {self._where_searched(finding)}"
        if not finding.is_exhaustive:
            absence += ". Name the page that links to it with --from, or raise --search"
        if not outcome.is_scraped and (rules.has_rules(self.spider) or not outcome.reached_callback):
            return [f"not scraped. {why}", absence]
        if finding.is_exhaustive:
            return [f"not scraped. {absence}", *supposed]
        if outcome.is_scraped:
            return [f"scraped, if the spider asks for it. {why}", absence]
        return [f"not scraped, if its callback is parse. {why}", f"{absence}. Or name its callback with -c"]

    def _tell_limits(self, pipelines: Pipelines) -> None:
        if lines := list(limits.limits_of(self.real_settings, self._question, pipelines.held_back)):
            self._narrator.heading("Unlike in a real crawl")
        for line in lines:
            self._narrator.say(line, 2)


def _sentence(text: str) -> str:
    """A dotted path at its start keeps its case."""
    return text[0].upper() + text[1:] if text.startswith(("the ", "it ", "no ", "rule ")) else text
