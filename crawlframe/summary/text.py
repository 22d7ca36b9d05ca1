"""The summary of a crawl in a few lines of text, for the log or standard error."""

from __future__ import annotations

import logging
import sys
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING

from crawlframe._internal.components import is_built_in
from crawlframe._internal.wording import counted
from crawlframe.summary.health import labels
from crawlframe.summary.record import Case, Ending, Outcome, Output
from crawlframe.summary.shapes import EXACT_REQUESTS
from crawlframe.utils.log import log_is_on_stderr, shows_progress

if TYPE_CHECKING:
    from crawlframe.crawler import Crawler

logger = logging.getLogger("crawlframe.ending")

SEE_LOG = "The errors in the log say why"

_MOST_OUTPUTS = 4
_MOST_FAILURES = 5
_MOST_DROPS = 10
_MOST_EMPTY = 10
_MOST_WARNINGS = 3
_MOST_SHAPES = 3
_FEW_REQUESTS = 10  # a shape with fewer is not worth a line

# What is counted in each kind of case, and the words that follow it.
_WORDS = {
    "callback": ("callback", "with {cause}"),
    "depth": ("request", "deeper than DEPTH_LIMIT"),
    "download": ("download", "with {cause}"),
    "duplicate": ("duplicate request", ""),
    "endless": ("request", "to {cause}, which has stopped giving new content"),
    "file": ("file", "not stored"),
    "ignored": ("request", "by {cause}"),
    "item": ("item", "by {cause}"),
    "none": ("item", "for which a pipeline returned None"),
    "offsite": ("offsite request", ""),
    "other": ("call", "with {cause}"),
    "page": ("page", "{cause}"),
    "parameter": ("request", "for another value of {cause}, which changes nothing"),
    "pipeline": ("item", "with {cause}"),
    "response": ("page", "with {cause}"),
    "robots": ("request", "forbidden by robots.txt"),
    "start": ("call", "of start() with {cause}"),
    "status": ("page", "with status {cause}"),
    "unstored": ("item", "not stored"),
    "unwritable": ("item", "not written"),
    "url_length": ("URL", "longer than URLLENGTH_LIMIT"),
    "local_url": ("URL", "in LOCAL_URL_SCHEMES that a web page led to"),
    "logout": ("link", "to log out"),
    "worker": ("request", "that killed workers"),
}
_FEED_STATES = {
    "failed": "{place} could not be written",
    "spared": "{place} is left as it was",
    "waiting": "{written} kept in the job for {place}",
}


def summary_text(ending: Ending, *, hands_over_items: bool = False) -> str:
    """Return the summary. With `hands_over_items`, a program takes the items, so they need no feed."""
    lines = [
        *filter(None, [ending.problem]),
        *_outputs(ending, hands_over_items),
        *_empty_fields(ending),
        *_cases("failed", ending.failures, _MOST_FAILURES),
        *_cases("left out", ending.left_out, _MOST_DROPS),
        *_shapes(ending),
        *(f"warning: {warning}" for warning in ending.warnings[:_MOST_WARNINGS]),
    ]
    if rest := ending.warnings[_MOST_WARNINGS:]:
        lines.append(f"warning: {len(rest)} more at the start of the log")
    counts = ", ".join([counted(ending.pages, "page"), counted(ending.items, "item"), counted(ending.errors, "error")])
    return "\n  ".join([f"{ending.spider}: {headline(ending)} after {ending.seconds:,.1f} s: {counts}", *lines])


def headline(ending: Ending) -> str:
    """Return the verdict in a word, with the reason for closing unless that is the usual one."""
    word = "FAILED" if ending.outcome.is_bad else ending.outcome.value
    return word if ending.reason in (None, "finished") else f"{word} ({ending.reason})"


def _outputs(ending: Ending, hands_over_items: bool) -> Iterator[str]:
    outputs = sorted(ending.outputs, key=lambda output: (output.state == "stored", output.kind == "feed"))
    yield from map(output_text, outputs[:_MOST_OUTPUTS])
    if rest := outputs[_MOST_OUTPUTS:]:
        yield f"{sum(output.written for output in rest):,} more in {counted(len(rest), 'other place')}"
    if ending.items and not outputs and not hands_over_items:
        through = f"The items went through {', '.join(ending.pipelines)}, and to no feed"
        yield through if ending.pipelines else "No feed or pipeline kept the items. Add -o items.jsonl"


def _empty_fields(ending: Ending) -> Iterator[str]:
    names = [label for label, field in zip(labels(ending.fields), ending.fields, strict=True) if not field.filled]
    if names:
        rest = len(names) - _MOST_EMPTY
        yield f"always empty: {', '.join(names[:_MOST_EMPTY])}" + f" and {rest} more" * (rest > 0)


def _shapes(ending: Ending) -> Iterator[str]:
    if shapes := [each for each in ending.shapes[:_MOST_SHAPES] if each.requests >= _FEW_REQUESTS]:
        about = "about " if ending.pages > EXACT_REQUESTS else ""
        yield "most requests: " + ", ".join(f"{about}{each.requests:,} to {each.shape}" for each in shapes)


def output_text(output: Output) -> str:
    """Return what has become of a feed or a store, as in "6 items in books.json"."""
    written = counted(output.written, "file" if output.kind == "files" else "item")
    stored = "{written} on standard output" if output.place == "stdout:" else "{written} in {place}"
    line = _FEED_STATES.get(output.state, stored).format(written=written, place=output.place)
    return f"{line}; this crawl's items are in {output.kept_at}" if output.kept_at else line


def case_text(case: Case) -> str:
    """Return a cause with its count, as in "3 pages with status 500"."""
    noun, words = _WORDS.get(case.kind, (case.kind, "{cause}"))  # a newer worker may know more kinds
    return f"{counted(case.times, noun)} {words.format(cause=case.cause)}".rstrip()


def _cases(title: str, cases: Sequence[Case], most: int) -> Iterator[str]:
    # Each kind gets a line before any gets its second.
    firsts = {case.kind: case for case in reversed(cases)}
    ranked = sorted(cases, key=lambda case: firsts[case.kind] is not case)
    for case in sorted(ranked[:most], key=lambda case: -case.times):
        line = f"{title}: {case_text(case)}"
        yield f"{line}{', such as' if case.times > 1 else ':'} {case.example}" if case.example else line
    if rest := ranked[most:]:
        yield f"{title}: {sum(case.times for case in rest):,} more, for {counted(len(rest), 'other cause')}"


def announce(ending: Ending, crawler: Crawler) -> None:
    """Show the summary in the log, on standard error, or both."""
    is_library = crawler.given_spider is not None
    # Cron mails what is printed, and an exit status alone would not say why.
    is_owed = crawler.verdict.explains_status and ending.exit_status and not log_is_on_stderr()
    if crawler.failed and not (crawler.verdict.exit_asked or is_owed):
        ending = ending._replace(problem=SEE_LOG)
    text = summary_text(ending, hands_over_items=is_library or _is_listened_to(crawler))
    is_printed = shows_progress(crawler.settings) or is_owed
    if is_printed:
        print(text, file=sys.stderr)
    if not (is_printed and log_is_on_stderr()):
        # In another program's log, each error is to stand only once.
        level = _level(ending) if crawler.verdict.owns_process or is_library else logging.INFO
        logger.log(level, "%s", text, extra={"spider": crawler.spider})


def _is_listened_to(crawler: Crawler) -> bool:
    """Return whether the user's code may have taken the items from a signal."""
    return hasattr(crawler.spider, "on_scraped_item") or not all(map(is_built_in, crawler.signals.receivers()))


def _level(ending: Ending) -> int:
    if ending.outcome.is_bad:
        return logging.ERROR
    return logging.WARNING if ending.errors or ending.outcome is Outcome.INTERRUPTED else logging.INFO
