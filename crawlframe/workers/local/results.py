"""Taking a worker's outcome into the parent's queue and job, as if the parent had done the work."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from crawlframe._internal.statkeys import keep_example
from crawlframe._internal.waiting import spawn
from crawlframe.dupefilters import BaseDupeFilter, RFPDupeFilter
from crawlframe.frontier.codec import Codec
from crawlframe.jobs.outcome import Child, Outcome
from crawlframe.jobs.units import current_step, within

if TYPE_CHECKING:
    from crawlframe.workers.local.parent import ParentEngine
    from crawlframe.workers.local.pool import Run


class Results:
    def __init__(self, engine: ParentEngine, codec: Codec) -> None:
        self._engine = engine
        self._codec = codec
        self._dupefilter = getattr(engine.scheduler, "df", None)
        self.filtering = _filtering(self._dupefilter)
        self._has_duplicate = False
        self._claims: set[bytes] = set()  # of requests that run in one worker only, until they are in the seen set

    def _is_known(self, fingerprints: tuple[bytes, ...]) -> bool:
        seen: Any = self._dupefilter._seen if self._dupefilter and self.filtering == "here" else ()
        return all(each in self._claims or each in seen for each in fingerprints)

    async def claim(self, host: str, fingerprints: tuple[bytes, ...], run: Run | None) -> bool:
        """Return whether a request that cannot leave its worker is new, and if so keep it from the others."""
        if self._is_known(fingerprints):
            return False
        self._claims.update(fingerprints)
        if (master := self._engine.master) is not None:
            with master.recorder.step_at_hand() as step:
                if not await master.ask_if_new(step.unit.outcome, host, fingerprints):
                    self._claims.difference_update(fingerprints)
                    return False
        if run is not None:
            run.claimed += fingerprints
        return True

    def drop_claims(self, run: Run) -> None:
        self._claims.difference_update(run.claimed)
        run.claimed = []
        self.release_keys(list(run.keys), run)

    def release_keys(self, keys: list[bytes], run: Run | None) -> None:
        async def release() -> None:
            for key in keys:
                self._engine.recorder.unclaim(key)

        spawn(within(run.step if run else None, release()))
        if run is not None:
            run.keys.difference_update(keys)

    def enter(self, outcome: Outcome) -> None:
        """Take in all but the items."""
        job = self._engine.crawler.job
        for child in outcome.children:
            self._enqueue(child, is_successor=outcome.handed_on and child is outcome.children[-1])
        if self._dupefilter and self.filtering == "here":
            for fingerprint in outcome.claimed:
                self._dupefilter._seen.add(fingerprint)
            self._claims.difference_update(outcome.claimed)
        if job is not None:
            job.seen.save(job.seen.take_fresh())  # of the requests that ran only in the worker
        if step := current_step():
            step.reason = outcome.reason or step.reason
            step.unit.outcome.claimed += outcome.claimed
            step.unit.outcome.failures += outcome.failures

    def _enqueue(self, child: Child, *, is_successor: bool) -> None:
        engine = self._engine
        if child.fingerprints and self._is_known(child.fingerprints):  # preforked decoding it
            engine.crawler.stats.inc_value("dupefilter/filtered")
            if not self._has_duplicate:
                self._has_duplicate = True
                keep_example(engine.crawler.stats, "dupefilter/filtered", self._codec.decode(child.record).url)
            return
        request = self._codec.decode(child.record)
        if is_successor:
            engine.recorder.downloaded(request)
        engine.enqueue(request)  # the worker has sent `request_scheduled`


def _filtering(dupefilter: Any) -> str:
    """See `WorkerConfig.filtering`."""
    method = getattr(type(dupefilter), "request_seen", None)
    if method is RFPDupeFilter.request_seen:
        return "here"
    return "none" if method is BaseDupeFilter.request_seen else "parent"
