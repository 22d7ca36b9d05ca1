"""A worker's `engine.claims`, which asks the master. `jobs.claims` says what they are."""

from __future__ import annotations

from typing import TYPE_CHECKING

from crawlframe.jobs.claims import BaseClaims
from crawlframe.jobs.units import current_step
from crawlframe.workers.desk import outcome_of
from crawlframe.workers.messages import Outcome

if TYPE_CHECKING:
    from crawlframe.workers.remote import RemoteJob


class RemoteClaims(BaseClaims):
    def __init__(self, job: RemoteJob) -> None:
        self._job = job

    async def _take(self, key: bytes) -> bool:
        outcome = _outcome_at_hand()
        if key in outcome.keys:  # Redis would grant it again, as it does to a unit that runs again
            return False
        outcome.keys.add(key)
        is_free = False
        try:
            is_free = await self._job.claim_key(outcome, key)
        finally:
            if not is_free:
                outcome.keys.discard(key)
        return is_free

    def _give_back(self, key: bytes) -> None:
        outcome = _outcome_at_hand()
        outcome.keys.discard(key)
        self._job.release_key(outcome, key)


def _outcome_at_hand() -> Outcome:
    step = current_step()
    return outcome_of(step) if step else Outcome()
