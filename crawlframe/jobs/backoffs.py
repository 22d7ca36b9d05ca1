"""Carrying the hosts' back-offs, as after a Retry-After header, from one run of a job to the next."""

from __future__ import annotations

import logging
from typing import TYPE_CHECKING

from crawlframe import signals

if TYPE_CHECKING:
    from crawlframe.jobs.coordinator import Coordinator


class KeptBackOffs:
    """The Unix time until which each host gets no request. A downloader with no slots has none."""

    checkpoint_name = "back-offs"

    def __init__(self, job: Coordinator) -> None:
        self._job = job
        self._engine = job.crawler.engine

    def snapshot(self) -> dict[str, float]:
        now, slots = self._engine.clock.seconds(), getattr(self._engine.downloader, "slots", {})
        return {host: slot.backoff_until for host, slot in slots.items() if getattr(slot, "backoff_until", 0) > now}

    def restore(self, snapshot: dict[str, float]) -> None:
        """The slots are made once the other components have opened, since those may set what a new slot is like."""
        self._engine.signals.connect(lambda: self._back_off(snapshot), signals.spider_opened)

    def _back_off(self, snapshot: dict[str, float]) -> None:
        now, downloader = self._engine.clock.seconds(), self._engine.downloader
        left = {
            host: until - now for host, until in snapshot.items() if until > now and hasattr(downloader, "back_off")
        }
        for host, seconds in left.items():
            downloader.back_off(host, seconds)
        if left:  # or the crawl would seem to hang
            host = max(left, key=left.__getitem__)
            others = f", and {len(left) - 1} other hosts for less" if len(left) > 1 else ""
            self._job.log(
                logging.WARNING, "Backing off from %s for %.3g s more, as in the last run%s", host, left[host], others
            )
