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
# Responses that are not the outcome of a request of the spider's: those to `engine.download()`, a stale page whose
# download has been counted as failed, and those of failed requests that were queued again.
EXTRA_RESPONSES = f"{PREFIX}extra_responses"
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

    def counters(*kinds: str) -> list[str]:
        return [key for key in stats if str(key).startswith(kinds)]

    absent = counters(f"{LEFT_OUT}status/")
    answered = counters(f"{FAILED}status/", f"{FAILED}response/", f"{FAILED}callback/")
    unanswered = counters(f"{FAILED}download/", f"{FAILED}pipeline/")
    return {
        **dict.fromkeys((*absent, *answered, *unanswered), 0),
        ERRORS: whole(stats.get(ERRORS)) - sum(whole(stats[key]) for key in (*answered, *unanswered)),
        EXTRA_RESPONSES: whole(stats.get(EXTRA_RESPONSES)) + sum(whole(stats[key]) for key in (*absent, *answered)),
    }
