"""Carrying a crawl's stats from one run of its job to the next."""

from __future__ import annotations

from typing import Any

from crawlframe._internal.statkeys import OF_ONE_RUN, all_stats
from crawlframe.frontier.codec import Codec


class KeptStats:
    """Works with any stats collector. A value that cannot be stored is left out."""

    checkpoint_name = "stats"
    snapshots_when_closed = True

    def __init__(self, stats: Any, codec: Codec) -> None:
        self._stats = stats
        self._codec = codec

    def snapshot(self) -> dict[Any, Any]:
        can_store, pairs = self._codec.can_store, all_stats(self._stats).items()
        return {
            key: value
            for key, value in pairs
            if not str(key).startswith(OF_ONE_RUN) and can_store(key) and can_store(value)
        }

    def restore(self, snapshot: dict[Any, Any]) -> None:
        for key, value in snapshot.items():
            self._stats.set_value(key, value)
