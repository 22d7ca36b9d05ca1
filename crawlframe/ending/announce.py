"""Where the summary goes: to the log, to standard error, or to both."""

from __future__ import annotations

import logging
import sys
from typing import TYPE_CHECKING

from crawlframe.components import is_built_in
from crawlframe.ending.record import Ending, Outcome
from crawlframe.ending.summary import summary_of
from crawlframe.utils.log import log_is_on_stderr, shows_progress

if TYPE_CHECKING:
    from crawlframe.crawler import Crawler

logger = logging.getLogger("crawlframe.ending")

SEE_LOG = "The errors in the log say why"


def announce(ending: Ending, crawler: Crawler) -> None:
    is_library = crawler.given_spider is not None
    # Cron mails what is printed, and an exit status alone would not say why.
    is_owed = crawler.judge.explains_status and ending.exit_status and not log_is_on_stderr()
    if crawler.failed and not (crawler.judge.exit_asked or is_owed):
        ending = ending._replace(problem=SEE_LOG)
    text = summary_of(ending, hands_over_items=is_library or _is_listened_to(crawler))
    is_printed = shows_progress(crawler.settings) or is_owed
    if is_printed:
        print(text, file=sys.stderr)
    if not (is_printed and log_is_on_stderr()):
        # In another program's log, each error is to stand only once.
        level = _level(ending) if crawler.judge.owns_process or is_library else logging.INFO
        logger.log(level, "%s", text, extra={"spider": crawler.spider})


def _is_listened_to(crawler: Crawler) -> bool:
    """Tell whether the user's code may have taken the items from a signal."""
    return hasattr(crawler.spider, "on_scraped_item") or not all(map(is_built_in, crawler.signals.receivers()))


def _level(ending: Ending) -> int:
    if ending.outcome.is_bad:
        return logging.ERROR
    return logging.WARNING if ending.errors or ending.outcome is Outcome.INTERRUPTED else logging.INFO
