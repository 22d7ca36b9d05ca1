"""Refusing a downloader middleware that drops requests by what it remembers, since each worker has its own copy.

Other attributes of a downloader middleware, such as the next proxy to use, may differ between processes.
"""

from __future__ import annotations

from collections.abc import Callable
from traceback import walk_tb
from typing import TYPE_CHECKING, Any

from crawlframe import signals
from crawlframe._internal.components import is_built_in
from crawlframe.jobs.digest import Digest, digest_of
from crawlframe.workers.attributes import VARIABLE_TYPES, local_attributes, own_classes, refusal

if TYPE_CHECKING:
    from crawlframe.crawler import Crawler


def watch_drops(crawler: Crawler, refuse: Callable[[str], None]) -> None:
    """Call `refuse` when a downloader middleware of the user's drops a request, and a variable of it has changed."""
    chain = getattr(crawler.engine.downloader, "middleware", None)
    for middleware in getattr(chain, "middlewares", ()):
        if not any(map(is_built_in, type(middleware).__mro__)):  # a built-in's caches change too
            crawler.signals.connect(_Watch(middleware, refuse).request_ignored, signals.request_ignored)


class _Watch:
    """Compares one middleware's variables with those it started with, when it has dropped a request."""

    def __init__(self, middleware: Any, refuse: Callable[[str], None]) -> None:
        self._middleware, self._refuse = middleware, refuse
        self._at_start = self._digests()
        self._drops = 0

    def _digests(self) -> dict[str, Digest]:
        owners = *reversed(own_classes(self._middleware)), self._middleware
        values = {name: value for owner in owners for name, value in getattr(owner, "__dict__", {}).items()}
        names = (name for name in values.keys() - local_attributes(self._middleware) if not name.endswith("__"))
        return {name: digest_of(values[name]) for name in names if isinstance(values[name], VARIABLE_TYPES)}

    def request_ignored(self, error: Exception) -> None:
        if not any(frame.f_locals.get("self") is self._middleware for frame, _ in walk_tb(error.__traceback__)):
            return
        self._drops += 1
        is_due = self._drops.bit_count() == 1  # ever more rarely, since it may hold a long list to drop by
        if is_due and (changed := self._digests().items() - self._at_start.items()):
            name, _ = min(changed)
            self._refuse(refusal(self._middleware, name, "changes in each process, and it drops requests"))
