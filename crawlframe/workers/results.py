"""Taking a worker's outcome into the parent's queue, feeds and job, as if the parent had done the work."""

from __future__ import annotations

import logging
from typing import TYPE_CHECKING, Any

from crawlframe import signals
from crawlframe.dupefilters import BaseDupeFilter, RFPDupeFilter
from crawlframe.ending.tally import keep_example
from crawlframe.extensions.unwritten import Unwritten
from crawlframe.frontier.codec import Codec
from crawlframe.workers.messages import Child, Outcome

if TYPE_CHECKING:
    from crawlframe.workers.parent import ParentEngine
    from crawlframe.workers.pool import Run

logger = logging.getLogger("crawlframe.workers")


class Results:
    def __init__(self, engine: ParentEngine, codec: Codec) -> None:
        self._engine = engine
        self._codec = codec
        self._dupefilter = getattr(engine.scheduler, "df", None)
        self.filtering = _filtering(self._dupefilter)
        self.unwritten = Unwritten(engine.crawler, logger)  # the items that cannot leave their workers
        self._has_duplicate = False
        self._claims: set[bytes] = set()  # of requests that run in one worker only, until they are in the seen set

    def _is_known(self, fingerprints: tuple[bytes, ...]) -> bool:
        seen: Any = self._dupefilter._seen if self._dupefilter and self.filtering == "here" else ()
        return all(each in self._claims or each in seen for each in fingerprints)

    def claim(self, fingerprints: tuple[bytes, ...], run: Run | None) -> bool:
        if self._is_known(fingerprints):
            return False
        self._claims.update(fingerprints)
        if run is not None:
            run.claimed += fingerprints
        return True

    def drop_claims(self, run: Run) -> None:
        self._claims.difference_update(run.claimed)
        self._engine.claims.let_go(run.keys)
        run.claimed, run.keys = [], set()

    def enter(self, outcome: Outcome) -> None:
        engine, job = self._engine, self._engine.job
        for child in outcome.children:
            self._enqueue(child, is_successor=outcome.handed_on and child is outcome.children[-1])
        if self._dupefilter and self.filtering == "here":
            for fingerprint in outcome.claimed:
                self._dupefilter._seen.add(fingerprint)
            self._claims.difference_update(outcome.claimed)
        if outcome.keys:
            engine.claims.keep(list(outcome.keys))
        for item in map(self._codec.loads, outcome.items):
            if job is None:
                engine.signals.send_catch_log(signals.item_settled, item=item, spider=engine.spider)
            else:
                job.ledger.hold_item(item)
        if job is not None:
            job.ledger.take_over(outcome.reason, outcome.item_keys, outcome.failures)

    def _enqueue(self, child: Child, *, is_successor: bool) -> None:
        engine = self._engine
        if child.fingerprints and self._is_known(child.fingerprints):  # spares decoding it
            engine.crawler.stats.inc_value("dupefilter/filtered")
            if not self._has_duplicate:
                self._has_duplicate = True
                keep_example(engine.crawler.stats, "dupefilter/filtered", self._codec.decode(child.record).url)
            return
        request = self._codec.decode(child.record)
        if is_successor and engine.job is not None:
            engine.job.hand_over(request)
        engine.enqueue(request)  # the worker has sent `request_scheduled`


def _filtering(dupefilter: Any) -> str:
    """See `Brief.filtering`."""
    methods = [getattr(type(dupefilter), name, None) for name in ("request_seen", "_fingerprint")]
    if methods == [RFPDupeFilter.request_seen, RFPDupeFilter._fingerprint]:
        return "here"
    return "none" if methods[0] is BaseDupeFilter.request_seen else "parent"
