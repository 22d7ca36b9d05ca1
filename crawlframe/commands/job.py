"""`crawlframe job`."""

from argparse import ArgumentParser, Namespace
from collections import Counter

from crawlframe.commands import ScrapyCommand
from crawlframe.exceptions import UsageError
from crawlframe.feeds.slot import hide_password
from crawlframe.jobs.report import Report, read_report, retry_failed

_HOSTS_SHOWN = 20
_FAILURES_SHOWN = 10
_COLUMNS = ("queued", "done", "failed")


class Command(ScrapyCommand):
    requires_crawler_process = False

    def syntax(self) -> str:
        return "[options] <directory>"

    def short_desc(self) -> str:
        return "Show the state of a job, or queue its failed requests again"

    def add_options(self, parser: ArgumentParser) -> None:
        super().add_options(parser)
        parser.add_argument("--all", action="store_true", help="list every host and every failed request")
        parser.add_argument("--retry-failed", action="store_true", help="queue the failed requests for the next run")

    def run(self, args: list[str], opts: Namespace) -> None:
        if len(args) != 1:
            raise UsageError("name one job directory, as it was given in JOBDIR")
        if opts.retry_failed:
            queued, left = retry_failed(args[0])
            print(f"Queued {queued:,} failed requests again." + " Run the crawl to send them." * bool(queued))
            if left:
                print(f"{left:,} more cannot be queued again, since they could not be stored.")
        else:
            report = read_report(args[0], None if opts.all else _FAILURES_SHOWN)
            print(*map(_printable, _lines(report, None if opts.all else _HOSTS_SHOWN)), sep="\n")


def _lines(report: Report, most_hosts: int | None) -> list[str]:
    status, total = report.status, Counter[str]()
    for counts in report.hosts.values():
        total.update(counts)
    ranked = sorted(report.hosts.items(), key=lambda pair: (-pair[1].total(), pair[0]))
    rows = [(host or "(no host)", counts) for host, counts in ranked[:most_hosts]] + [("total", total)]
    width = max(len(host) for host, _ in rows)
    reason = f" ({status.reason})" if status.state == "stopped" else ""
    lines = [
        f"Spider {status.spider}: {status.state}{reason}, last saved {status.saved}",
        "",
        "host".ljust(width) + "".join(f"{column:>12}" for column in _COLUMNS),
        *(host.ljust(width) + "".join(f"{counts[column]:>12,}" for column in _COLUMNS) for host, counts in rows),
    ]
    if report.failures:
        lines += ["", "Failed (--retry-failed queues them again):"]
        lines += [f"  {hide_password(url or host)}  {reason}" for host, url, reason in report.failures]
    if len(rows) <= len(ranked) or len(report.failures) < total["failed"]:
        lines += ["", "Not everything is listed. --all shows the rest."]
    return lines


def _printable(line: str) -> str:
    """A site chose these words, and must not get to steer the terminal."""
    return "".join(each if each.isprintable() else repr(each)[1:-1] for each in line)
