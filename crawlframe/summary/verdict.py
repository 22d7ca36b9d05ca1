"""The verdict of a crawl: the one place that faults are reported to, and that decides the exit status."""

from __future__ import annotations

import logging
import signal
from collections.abc import Callable
from time import monotonic
from typing import TYPE_CHECKING, Any

from crawlframe import signals
from crawlframe._internal.statkeys import (
    ERRORS,
    LAST_LOGGED_ERROR,
    REQUESTS_OVER_RESPONSES,
    after_requeueing,
    all_stats,
)
from crawlframe._internal.tracebacks import explain
from crawlframe._internal.waiting import spawn
from crawlframe._internal.wording import one_line
from crawlframe.extensions.corestats import CoreStats
from crawlframe.extensions.feedexport import FeedExporter
from crawlframe.redaction import redact
from crawlframe.statscollectors import DummyStatsCollector
from crawlframe.summary.collect import Counts, FailureCounter
from crawlframe.summary.fields import FieldCounter, fields_in
from crawlframe.summary.health import Figures
from crawlframe.summary.record import Ending, Outcome
from crawlframe.summary.text import SEE_LOG, announce
from crawlframe.summary.thresholds import NOT_STARTED, TOO_MANY_ERRORS, Thresholds, judged, unstarted

if TYPE_CHECKING:
    from crawlframe.crawler import Crawler
    from crawlframe.summary.json import JsonReport

logger = logging.getLogger("crawlframe.ending")

_EXIT = "exit_"  # a reason to close, followed by the status. That is how the parent of `--workers` learns of it


class Verdict:
    """Follows one crawl, holds it to its thresholds, and concludes how it ended.

    In a worker of `--workers` it only counts, and the parent's does the rest.
    """

    counter: FailureCounter  # from `open` on
    _fields: FieldCounter  # likewise, but not in a worker

    def __init__(self, crawler: Crawler) -> None:
        self._crawler = crawler
        self._thresholds = Thresholds()
        self._baseline: Figures | None = None
        self._report: JsonReport | None = None
        self._reason: str | None = None
        self._errors = 0
        self._has_summary = False
        self._emptied: list[str] = []
        self._refusal: Ending | None = None  # the bad verdict that a feed has acted on
        self._began = monotonic()
        # Each is called once nothing else can fail the crawl, to do what only a good one may. One that raises fails it.
        self.before_passing: list[Callable[[Ending], None]] = []
        self.failed = False
        self.final_stats: dict[Any, Any] = {}  # those of the whole crawl, once it has ended
        self.problem: str | None = None  # the first that was reported in words
        self.owns_process = False  # true under a `CrawlerProcess`
        self.explains_status = False  # true if the verdict is the exit status of a command
        self.exit_asked: int | None = None  # the status that the user's code gave to `sys.exit`

    @property
    def _name(self) -> str | None:
        return getattr(self._crawler.spider or self._crawler.spidercls, "name", None)

    def open(self) -> None:
        """Start counting. Raise if the final settings ask for a threshold or a report that cannot be had."""
        crawler = self._crawler
        self.counter = FailureCounter(crawler, self)
        crawler.signals.connect(self._closed, signals.spider_closed)
        if crawler.worker is not None:
            return
        self._thresholds = thresholds = Thresholds.from_settings(crawler.settings)
        self._fields = FieldCounter(crawler)
        self._fields.watch([part for name in thresholds.min_filled for part in (name, name.partition(".")[2])])
        self._has_summary = crawler.settings.getbool("ENDING_SUMMARY") and self._has_counts()
        if (thresholds != Thresholds() or crawler.settings["ENDING_REPORT"]) and not self._has_counts():
            raise ValueError("A threshold or a report needs the extension CoreStats, and a STATS_CLASS that counts")
        crawler.signals.connect(self._opened, signals.spider_opened)
        if thresholds.max_errors is not None:
            crawler.signals.connect(lambda added: self.count_errors(added.get(ERRORS, 0)), signals.stats_merged)
        # If the process is killed, the report of an earlier run must not pass for this one's.
        if (report := self._take_report()) and not report.is_stream:
            report.write(Ending(self._name, Outcome.RUNNING), {})

    def compare_with(self, baseline: Figures | None) -> None:
        """Count what a comparison between runs needs, and fail the crawl if it collapses against this baseline."""
        if not self._has_counts():
            raise ValueError("A history needs the extension CoreStats, and a STATS_CLASS that counts")
        self._baseline, self._fields.compares_values = baseline, True
        self._fields.watch([field.name for field in baseline.fields if field.filled] if baseline else ())

    def _take_report(self) -> JsonReport | None:
        settings = self._crawler.settings
        if self._report is None and settings["ENDING_REPORT"] and self._crawler.worker is None:
            from crawlframe.summary.json import JsonReport

            self._report = JsonReport(settings["ENDING_REPORT"], self._name, settings)
        return self._report

    def _has_counts(self) -> bool:
        crawler = self._crawler
        return crawler.get_extension(CoreStats) is not None and not isinstance(crawler.stats, DummyStatsCollector)

    # During the crawl

    def _opened(self) -> None:
        stats, job = self._crawler.stats, self._crawler.job
        if job is not None and job.has_requeued_failures:
            for name, value in after_requeueing(all_stats(stats)).items():
                stats.set_value(name, value)
        if self._thresholds.max_errors is not None:
            self._errors = stats.get_value(ERRORS, 0)  # with those of a job's earlier runs

    def count_errors(self, count: int = 1) -> None:
        """Count errors against the threshold. Only a new one stops the crawl, so a job can finish after a fix."""
        self._errors += count
        if count and self._thresholds.max_errors is not None and self._errors > self._thresholds.max_errors:
            self._stop(TOO_MANY_ERRORS)

    def count_requests(self, beyond_responses: int) -> None:
        """Count a request of the spider's that ends with no response (1), or a response to no such request (-1)."""
        self._crawler.stats.inc_value(REQUESTS_OVER_RESPONSES, beyond_responses)

    def exit(self, status: int) -> None:
        """Close the crawl, since the user's code has called `sys.exit`."""
        self.exit_asked = self.exit_asked or status
        self._stop(f"{_EXIT}{status}")

    def fail(self, problem: str | None = None) -> None:
        """Report a fault for which the crawl ends with status 1. The crawl goes on unless the caller closes it.

        The summary names the first `problem`, or else the last error in the log.
        """
        self.failed = True
        if problem and self.problem is None:
            self.problem = redact(problem)

    def quit(self) -> None:
        """Stop at once, as two Ctrl+C do. A clean stop would run more callbacks, and so meet the breakpoint again."""
        self._stop("shutdown")
        self._crawler.abort(signal.SIGINT)

    def _stop(self, reason: str) -> None:
        if "engine" in vars(self._crawler):
            spawn(self._crawler.engine.stop_async(reason))

    def _closed(self, reason: Any) -> None:
        self._reason = reason = str(reason)
        if self.exit_asked is None and reason.startswith(_EXIT) and (status := reason.removeprefix(_EXIT)).isdecimal():
            self.exit_asked = int(status)

    def current(self, stats: dict[Any, Any] | None = None) -> Ending:
        """Return the crawl so far, with the outcome `running` and no secrets. Once it is over, return its ending.

        `stats` are those of the whole crawl, where the crawler has only its own.
        """
        return self._crawler.ending or self._counted(Counts(self._crawler, stats))

    # At the end

    def passes(self, reason: str) -> bool:
        """Return whether the exit status would be 0 if the crawl, which is closing for that reason, ended now."""
        self._closed(reason)
        if (ending := self._judged(Counts(self._crawler))).exit_status:
            self._refusal = ending
        return not ending.exit_status

    def note_emptied(self, place: str) -> None:
        """Report a feed that has no item to put in the place of earlier ones. That fails, unless the minimum is 0."""
        job = self._crawler.job
        if not (job and job.crawl_stats and Counts(self._crawler).items):  # or else other workers have got the items
            self._emptied.append(place)

    def _judged(self, counts: Counts, forced_by: int | None = None) -> Ending:
        ending = self._counted(counts)
        if forced_by is not None:
            reason, status = self._reason or "shutdown", 128 + forced_by
            return ending._replace(outcome=Outcome.INTERRUPTED, reason=reason, exit_status=status)
        if self.failed or self.exit_asked:
            problem = f"sys.exit({self.exit_asked}) was called" if self.exit_asked else self._failure(counts)
            return ending._replace(outcome=Outcome.FAILED, problem=problem, exit_status=self.exit_asked or 1)
        if self._crawler.worker is not None:
            return ending._replace(outcome=Outcome.FINISHED, exit_status=0)
        job = self._crawler.job
        baseline = self._baseline if job is None or job.has_run_dry else None  # a part of a job is no fair sample
        facts = counts.facts(self._emptied)._replace(baseline=baseline) if self._has_counts() else None
        return judged(ending, self._thresholds, facts)

    def _settle_feeds(self, ending: Ending) -> Ending:
        """Have the feeds act on the verdict. Return the ending with what has then become of them."""
        if exporter := self._crawler.get_extension(FeedExporter):
            exporter.settle(passed=not ending.exit_status)
        return ending._replace(outputs=list(Counts(self._crawler).outputs()))

    def conclude(self, *, forced_by: int | None = None) -> Ending:
        """Return how the crawl has ended, and publish that. It has closed, or that signal has cut it short."""
        crawler, counts = self._crawler, Counts(self._crawler)
        ending = self._judged(counts, forced_by)
        if (refusal := self._refusal) and not ending.exit_status:  # other workers have gone on since
            ending = ending._replace(outcome=refusal.outcome, problem=refusal.problem, exit_status=refusal.exit_status)
        if ending.exit_status:
            ending = self._publish(self._settle_feeds(ending), counts.stats)
        else:  # it can still lose its report
            ending = self._settle_feeds(self._pass(self._publish(ending, counts.stats), counts.stats))
        # A program that has cut its crawl short is not waiting for it any more.
        if self._has_summary and not (forced_by and crawler.given_spider):
            announce(ending, crawler)
        elif ending.outcome.is_bad and ending.outcome is not Outcome.FAILED and self.explains_status:
            logger.error("%s", ending.problem, extra={"spider": crawler.spider})
        return ending

    def _pass(self, ending: Ending, stats: dict[Any, Any]) -> Ending:
        try:
            for act in () if ending.exit_status else self.before_passing:
                act(ending)
        except Exception as error:
            self.fail(problem := explain(error))
            logger.error("%s", problem, extra={"spider": self._crawler.spider})
            return self._publish(
                ending._replace(outcome=Outcome.FAILED, problem=one_line(problem), exit_status=1), stats
            )
        return ending

    def conclude_unstarted(self, error: BaseException) -> Ending:
        """Return and publish the ending of a crawl that could not start. The caller shows the error."""
        return self._publish(unstarted(self._name, error)._replace(warnings=self._warnings()), {})

    def _counted(self, counts: Counts) -> Ending:
        failures, pipelines = counts.failures(), getattr(self._crawler.engine.scraper.itemproc, "middlewares", ())
        return Ending(
            self._name,
            Outcome.RUNNING,
            reason=self._reason and one_line(self._reason),
            seconds=round(self._seconds(counts), 3),
            pages=counts.pages,
            items=counts.items,
            errors=sum(case.times for case in failures),
            outputs=list(counts.outputs()),
            pipelines=[type(pipeline).__name__ for pipeline in pipelines],
            failures=failures,
            left_out=counts.left_out(),
            shapes=counts.shapes(),
            warnings=self._warnings(),
            fields=fields_in(counts.stats),
        )

    def _warnings(self) -> list[str]:
        return list(map(one_line, self._crawler.typos))

    def _failure(self, counts: Counts) -> str:
        logged = counts.stats.get(LAST_LOGGED_ERROR)
        return self.problem or (f"The last error in the log: {logged}" if logged else SEE_LOG)

    def _seconds(self, counts: Counts) -> float:
        """Return the elapsed time. Until the spider has closed, the stat is absent, or is that of earlier runs."""
        core = self._crawler.get_extension(CoreStats)
        if core is not None and self._reason is None:
            return core.snapshot()
        return float(counts.stats.get("elapsed_time_seconds") or monotonic() - self._began)

    def _publish(self, ending: Ending, stats: dict[Any, Any]) -> Ending:
        """Write the report. A crawl whose report is lost has failed."""
        crawler, self.final_stats = self._crawler, stats
        try:
            if report := self._take_report():
                report.write(ending, stats)
        except Exception as error:
            self.fail()
            if ending.reason != NOT_STARTED:  # or else it is the very error, or a lesser one
                logger.error("%s", explain(error), extra={"spider": crawler.spider})
            if ending.outcome is not Outcome.FAILED:
                return ending._replace(outcome=Outcome.FAILED, problem=one_line(explain(error)), exit_status=1)
        return ending
