"""The stats in which components leave examples of what a crawl lost or left out, for its ending.

As stats, they reach the parent of `--workers`, a job's next run and Redis as the counts do.
"""

from __future__ import annotations

from typing import Any

from crawlframe.wording import one_line

PREFIX = "ending/"
EXAMPLE = f"{PREFIX}example/"  # followed by the name of the stat that counts such cases
ERRORS = f"{PREFIX}errors"  # the requests, items and hooks that failed


def keep_example(stats: Any, counter: str, example: str) -> None:
    """Keep the first example of what the stat `counter` counts. On a hot path, call this only once."""
    if EXAMPLE + counter not in stats.get_stats():
        stats.set_value(EXAMPLE + counter, one_line(example))
