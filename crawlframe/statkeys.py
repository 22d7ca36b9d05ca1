"""The stats in which components leave examples of what a crawl lost or left out, for its ending.

As stats, they reach the parent of `--workers`, a job's next run and Redis as the counts do.
"""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from crawlframe.wording import one_line

PREFIX = "ending/"
EXAMPLE = f"{PREFIX}example/"  # followed by the name of the stat that counts such cases
ERRORS = f"{PREFIX}errors"  # the requests, items and hooks that failed
FAILED = f"{PREFIX}failed/"  # followed by "KIND/CAUSE"
LEFT_OUT = f"{PREFIX}left_out/"  # the same
# What to add to the count of responses to get that of the spider's requests that have ended: one for each that failed
# in the downloader, minus one for each response to `engine.download()` and for each request that was queued again.
REQUESTS_OVER_RESPONSES = f"{PREFIX}requests_over_responses"
# Scraped items on which a receiver of their signal raised, such as an exporter of the user's.
UNRECEIVED_ITEMS = f"{PREFIX}unreceived_items"


def keep_example(stats: Any, counter: str, example: str) -> None:
    """Keep the first example of what the stat `counter` counts. On a hot path, call this only once."""
    if EXAMPLE + counter not in stats.get_stats():
        stats.set_value(EXAMPLE + counter, one_line(example))


def whole(value: Any) -> int:
    """Return a stat as a count. Some collectors give numbers back as text."""
    try:
        return int(value)
    except (OverflowError, TypeError, ValueError):
        return 0


def after_requeueing(stats: Mapping[Any, Any]) -> dict[str, int]:
    """Return the new values of the stats that count a job's failed requests, once all of those are queued again."""

    def counts(prefix: str, *kinds: str) -> dict[str, int]:
        beginnings = tuple(f"{prefix}{kind}/" for kind in kinds)
        return {key: whole(value) for key, value in stats.items() if str(key).startswith(beginnings)}

    failed = counts(FAILED, "download", "status", "response", "callback")
    absent, items = counts(LEFT_OUT, "status"), counts(FAILED, "pipeline")
    return {
        **dict.fromkeys(failed | absent | items, 0),
        ERRORS: whole(stats.get(ERRORS)) - sum((failed | items).values()),
        REQUESTS_OVER_RESPONSES: whole(stats.get(REQUESTS_OVER_RESPONSES)) - sum((failed | absent).values()),
    }
