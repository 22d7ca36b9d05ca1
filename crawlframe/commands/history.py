"""`crawlframe history`."""

import time
from argparse import ArgumentParser, Namespace
from collections.abc import Iterator
from typing import TYPE_CHECKING

from crawlframe._internal.wording import counted, printable
from crawlframe.commands import ScrapyCommand
from crawlframe.exceptions import UsageError

if TYPE_CHECKING:
    from crawlframe.history import History, Run

_CHANGES = ("new", "changed", "removed")


class Command(ScrapyCommand):
    requires_crawler_process = False

    def syntax(self) -> str:
        return "[options] <directory>"

    def short_desc(self) -> str:
        return "List the runs of a history, show an item over time, or prune old runs"

    def add_options(self, parser: ArgumentParser) -> None:
        super().add_options(parser)
        add = parser.add_mutually_exclusive_group().add_argument
        add("--show", metavar="KEY", help="show the item with this key in each run where it differs")
        add("--keep", type=int, metavar="N", help="remove all runs but the last N and the baseline")

    def run(self, args: list[str], opts: Namespace) -> None:
        from crawlframe.history import History

        if len(args) != 1:
            raise UsageError("name one history, as it was given in --history")
        if opts.keep is not None and opts.keep < 1:
            raise UsageError(f"--keep must be 1 or more, not {opts.keep}", print_help=False)
        with History(args[0], write=opts.keep is not None) as history:
            if opts.keep is not None:
                lines = [f"Removed {counted(len(history.prune(opts.keep)), 'run')}."]
            elif opts.show is not None:
                lines = list(_values(history, opts.show))
                if not lines:
                    raise ValueError(f"No run in {args[0]} has an item with the key {opts.show!r}")
            else:
                lines = list(_runs(history))
        print(*map(printable, lines), sep="\n")


def _runs(history: "History") -> Iterator[str]:
    baseline = history.baseline()
    yield f"Spider {history.spider}. " + (
        f"The baseline is run {baseline.number}." if baseline else "No run is good yet."
    )
    yield ""
    yield f"{'run':>5}  {'began':16}" + "".join(f"{title:>10}" for title in ("pages", "items", *_CHANGES)) + "  verdict"
    for run in history.runs():
        changes = run.note("changes") if run.is_good else None
        counts = [f"{run.page_count:,}", f"{len(run.items):,}"]
        counts += ["-" if changes is None else f"{changes.get(each, 0):,}" for each in _CHANGES]
        problem = f": {run.problem}" if run.problem else ""
        yield f"{_title(run)}{''.join(count.rjust(10) for count in counts)}  {_verdict(run)}{problem}"


def _values(history: "History", key: str) -> Iterator[str]:
    from crawlframe.pipelines.storage.values import as_json

    last = ""
    for run in history.runs():
        now = " ".join(as_json(item.fields, sort=False) for item in run.items.having(key))
        if now != last:
            yield f"{_title(run)}  {now or 'absent'}" + ("" if run.is_good else f"  ({_verdict(run)})")
        last = now


def _title(run: "Run") -> str:
    return f"{run.number:>5}  {time.strftime('%Y-%m-%d %H:%M', time.localtime(run.began))}"


def _verdict(run: "Run") -> str:
    status = f", status {run.exit_status}" if run.exit_status else ""
    return run.outcome.replace("_", " ") + status + ", accepted" * run.is_accepted
