"""`Keeper`: the extension that makes a crawl a run of a history, from the lock to the verdict."""

from __future__ import annotations

import json
import logging
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import TYPE_CHECKING, Any, cast

from crawlframe import signals
from crawlframe._internal.files import Draft
from crawlframe._internal.tracebacks import blame, explain
from crawlframe._internal.waiting import spawn
from crawlframe.history.changes import Change, ChangesFile, Comparison, carry_over, changes
from crawlframe.history.collector import ItemCollector
from crawlframe.history.database import HistoryError
from crawlframe.history.runs import History, Run
from crawlframe.history.steps import FailureWatch
from crawlframe.jobs.sqlite import SqliteCoordinator
from crawlframe.summary import Ending
from crawlframe.summary.health import Figures

if TYPE_CHECKING:
    from crawlframe.crawler import Crawler

logger = logging.getLogger(__name__)

# How many responses a process that has the history to itself writes in one transaction.
_BATCH = 200
_WAITING_BYTES = 512 * 1024
_NEW_JOB = "To start afresh, remove the job directory. JOBDIR_CLEAR_ON_FINISH does that after each run"


class Keeper:
    """`history` is open from the start. `run` and `baseline` are set before the spider opens.

    A worker of `--workers` only archives responses and failures. The parent has the lock, the items and the verdict.
    """

    runs_in_workers = True
    run: Run
    baseline: Run | None

    def __init__(self, crawler: Crawler) -> None:
        assert crawler.spider is not None
        self._crawler = crawler
        _check(crawler)
        settings, self._is_worker = crawler.settings, crawler.worker is not None
        self._is_shared = self._is_worker or hasattr(crawler, "worker_count")
        self._uncommitted = self._waiting_bytes = 0
        self._waiting: list[Callable[[], None]] = []
        self._has_given_up = self._has_begun = self._has_concluded = False
        if not self._is_worker:
            self._comparison = Comparison(settings.getlist("HISTORY_IGNORE_FIELDS"))
            self._file = ChangesFile(crawler) if settings["HISTORY_CHANGES"] else None
            self._items = ItemCollector(crawler, self, self._comparison)
            if crawler.job is not None:
                crawler.job.join(_Place(self, self._items))
        self.history = History(settings["HISTORY_DIR"], write=not self._is_worker, spider=crawler.spider.name)
        self._failures = FailureWatch(crawler, self._note_failure)
        crawler.signals.connect(self._finish, signals.spider_closed)
        crawler.signals.connect(self._end, signals.crawl_ended)
        if not self._is_worker:
            crawler.verdict.before_passing.append(self._pass)

    @classmethod
    def from_crawler(cls, crawler: Crawler) -> Keeper:
        return cls(crawler)

    # Opening

    def begin(self) -> None:
        """Set `run` and `baseline`, or raise to refuse the crawl. The job is open by now, and nothing is downloaded."""
        if self._is_worker:
            self.run = self.history.run()
            return
        history, job = self.history, self._crawler.job
        self.baseline = baseline = history.baseline()
        key = self._items.key_setting
        if self._file and baseline and baseline.note("key") != key:
            raise HistoryError(
                f"Run {baseline.number} has the key {json.dumps(baseline.note('key'))} and this one {json.dumps(key)}, "
                "so every item would be new. Use the same --key, or to change it, crawl once without --changes"
            )
        figures = baseline and not self._crawler.settings.getbool("HISTORY_ACCEPT") and baseline.note("figures")
        self._crawler.verdict.compare_with(Figures.from_json(figures) if figures else None)
        self.run = self._resumed() if job and (job.resuming or job.finished_before) else history.begin_run()
        self.run.keep_note("key", key)
        self._has_begun = True

    def _resumed(self) -> Run:
        """Return the run of a job that has had one. If that was good, as before --retry-failed, a new one goes on."""
        history, job = self.history, cast(SqliteCoordinator, self._crawler.job)
        saved = job.recorded(_Place.checkpoint_name, even_if_finished=True)
        earlier = next((run for run in history.runs() if saved and [run.number, run.began] == saved["run"]), None)
        if saved is None or earlier is None:
            raise HistoryError(f"The job began without the history in {history.folder}. {_NEW_JOB}")
        if earlier.is_good and job.finished_before:
            raise HistoryError(f"The job has finished, and would pass over all that it has seen. {_NEW_JOB}")
        latest = self.baseline if earlier.is_good else history.run()
        if latest is None or latest.number != earlier.number:
            raise HistoryError(f"The job is run {earlier.number} of the history, which has later ones. {_NEW_JOB}")
        if earlier.is_good:
            return history.begin_run(after=earlier)
        earlier.items.go_back_to(saved["items"])
        earlier.conclude("unfinished", None)
        self._items.resume(saved["items"], saved["problem"])
        return earlier

    # During the crawl

    def write_soon(self, write: Callable[[], None], size: int) -> None:
        """Have a response of that size archived, in its order and before the run is next saved.

        Several at a time take less CPU, since compressing one pushes the crawl's own code out of the processor's cache.
        """
        self._waiting.append(write)
        self._waiting_bytes += size
        if self._is_shared or self._waiting_bytes > _WAITING_BYTES or len(self._waiting) >= _BATCH:
            try:
                self._write_waiting()
            except (HistoryError, OSError) as error:
                self.give_up(error)

    def _write_waiting(self) -> None:
        waiting, self._waiting, self._waiting_bytes = self._waiting, [], 0
        for write in waiting:
            write()
            self._wrote()

    def _wrote(self) -> None:
        """Commit what was written, at once if other processes wait for the index."""
        self._uncommitted += 1
        if self._is_shared or self._uncommitted >= _BATCH:
            self._uncommitted = 0
            self.history.database.commit()

    def _note_failure(self, step: int) -> None:
        try:
            self.run.note_failure(step)
            self._wrote()
        except HistoryError as error:
            self.give_up(error)

    def give_up(self, error: Exception) -> None:
        """Close the crawl with status 1, since the history cannot be written."""
        if self._has_given_up:
            return
        self._has_given_up = True
        self.history.database.give_up(error)
        problem = f"Cannot write the history in {self.history.folder}: {explain(error)}. Its earlier runs are whole"
        if (job := self._crawler.job) is not None:
            job.refuse(problem)
        else:
            self._fail(problem)
            spawn(self._crawler.engine.stop_async("history_error"))

    def _fail(self, problem: str) -> None:
        logger.error("%s", problem, extra={"spider": self._crawler.spider})
        self._crawler.verdict.fail(problem)

    def save(self) -> None:
        """Put all that the run has so far on the disk."""
        if self._has_begun:
            self._write_waiting()
            self._items.flush()
            self.history.save()

    # Closing

    def _finish(self) -> None:
        try:
            self._write_waiting()
            if self._has_begun:
                self._items.flush()
            self.history.archive.finish()
            self.history.database.commit()
        except (HistoryError, OSError) as error:
            self.give_up(error)

    def _is_job_unfinished(self) -> bool:
        return self._crawler.job is not None and not self._crawler.job.has_run_dry

    def _pass(self, ending: Ending) -> None:
        """Replace the file of changes, and make the run the baseline. A job's changes wait for its end."""
        counts, is_unfinished = Counter[str](), self._is_job_unfinished()
        rows = () if is_unfinished else self._changes(counts)
        self._write_waiting()
        self._items.flush()
        with blame(f"Cannot write the changes to {self._file.path}" if self._file else ""):
            draft = self._file and Draft(self._file.path)
            try:
                if self._file and draft:
                    self._file.write(rows, draft)
                else:
                    for _ in rows:
                        pass
                self.run.keep_note("changes", counts)
                self.run.keep_note("figures", Figures(ending.items, ending.fields).as_json())
                if draft:
                    draft.commit()
            finally:
                if draft:
                    draft.discard()
        if not is_unfinished:
            accepted = self._crawler.settings.getbool("HISTORY_ACCEPT")
            self.run.conclude(ending.outcome.value, 0, accepted=accepted)
            summary = ", ".join(f"{counts[each]:,} {each}" for each in ("new", "changed", "removed"))
            logger.info("Run %d of the history: %s", self.run.number, summary, extra={"spider": self._crawler.spider})
        self._has_concluded = True

    def _changes(self, counts: Counter[str]) -> Iterator[Change]:
        crawler, history = self._crawler, self.history
        is_complete = crawler.engine.ran_dry and not crawler.stats.get_value("workers/requests_set_aside")
        if carried := carry_over(history, self.run, self.baseline, is_complete=is_complete):
            counts["unknown"] = carried
        for change in changes(history, self.run, self.baseline, self._comparison):
            counts[change.change] += 1
            yield change

    def _end(self, ending: Ending) -> None:
        """Record a bad verdict. If that fails, the run stays unfinished, which is no baseline either."""
        with suppress(HistoryError, OSError):
            if self._has_begun:
                self.history.archive.finish()
                if not self._has_concluded:
                    self.run.conclude(ending.outcome.value, ending.exit_status or 1, ending.problem)
                self.history.archive.tidy()  # after a worker that was killed
        self.history.close()


class _Place:
    """A job's place in the history: its run, and how many items that had at the checkpoint."""

    checkpoint_name = "history"
    outlives_job = True

    def __init__(self, keeper: Keeper, items: ItemCollector) -> None:
        self._keeper, self._items = keeper, items

    def flush(self) -> None:
        self._keeper.save()

    def snapshot(self) -> dict[str, Any]:
        run = self._keeper.run
        return {"run": [run.number, run.began], "items": self._items.count, "problem": self._items.problem}

    def restore(self, snapshot: dict[str, Any]) -> None:
        """The keeper has read it before the components were built."""


def _check(crawler: Crawler) -> None:
    settings = crawler.settings
    with blame(""):
        if not settings["HISTORY_DIR"]:
            raise ValueError("--changes needs --history, which keeps the run to compare with")
        if settings["FRONTIER_URL"]:
            raise ValueError("A history is a folder of one machine, so --history cannot go with FRONTIER_URL")
        if settings["JOBDIR"] and crawler.job is None:
            raise ValueError("With a SCHEDULER that keeps its own queue, --history cannot go with JOBDIR")
