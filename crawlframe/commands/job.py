"""`crawlframe job`: show the state of a job or of a crawl in Redis, or change it."""

import sys
import time
from argparse import ArgumentParser, Namespace
from collections import Counter
from collections.abc import Sequence
from typing import Any

from crawlframe._internal.statkeys import after_requeueing
from crawlframe._internal.wording import printable
from crawlframe.commands import ScrapyCommand
from crawlframe.exceptions import UsageError
from crawlframe.http import Request
from crawlframe.jobs.report import read_report, retry_failed
from crawlframe.redaction import learn_settings, redact

_HOSTS_SHOWN = 20
_FAILURES_SHOWN = 10
_COLUMNS = ("queued", "done", "failed")
_ONLY_FOR_REDIS = ("add", "pause", "resume", "clear")


class Command(ScrapyCommand):
    requires_crawler_process = False

    def syntax(self) -> str:
        return "[options] <directory> | <redis URL> [<crawl>]"

    def short_desc(self) -> str:
        return "Show the state of a job or of a crawl in Redis, or change it"

    def add_options(self, parser: ArgumentParser) -> None:
        super().add_options(parser)
        parser.add_argument("--all", action="store_true", help="list every host and every failed request")
        change = parser.add_mutually_exclusive_group().add_argument
        change("--retry-failed", action="store_true", help="queue the failed requests again")
        change("--add", nargs="+", metavar="URL", help="in Redis: queue these URLs, or with -, those on standard input")
        change("--pause", action="store_true", help="in Redis: have the workers send nothing more, and wait")
        change("--resume", action="store_true", help="in Redis: have them go on")
        change("--clear", action="store_true", help="in Redis: remove the crawl")

    def run(self, args: list[str], opts: Namespace) -> None:
        if args and "://" in args[0]:
            if len(args) > 2:
                raise UsageError("after the URL, name at most one crawl")
            import asyncio

            lines = asyncio.run(_in_redis(args[0], args[1] if args[1:] else self.settings["FRONTIER_NAME"], opts))
        elif len(args) != 1:
            raise UsageError("name one job directory, as it was given in JOBDIR, or the URL in FRONTIER_URL")
        elif flags := [name for name in _ONLY_FOR_REDIS if getattr(opts, name)]:
            raise UsageError(f"--{flags[0]} is for a crawl in Redis, not for a job directory")
        else:
            lines = _in_directory(args[0], opts)
        learn_settings(self.settings)
        print(*(printable(redact(line)) for line in lines), sep="\n")


def _in_directory(directory: str, opts: Namespace) -> list[str]:
    if opts.retry_failed:
        return _retried(*retry_failed(directory))
    status, hosts, failures = read_report(directory, None if opts.all else _FAILURES_SHOWN)
    reason = f" ({status.reason})" if status.state == "stopped" else ""
    title = f"Spider {status.spider}: {status.state}{reason}, last saved {status.saved}"
    return [title, *_requests(hosts, failures, opts.all)]


async def _in_redis(url: str, name: str | None, opts: Namespace) -> list[str]:
    from crawlframe.frontier.redis import admin
    from crawlframe.frontier.redis.link import Link

    requests, link = _requests_for(opts.add or []), Link(url)
    try:
        with link.explained():
            await link.connect()
            crawl = await admin.choose(link, name)
            if opts.retry_failed:
                queued, left = await admin.retry_failed(crawl)
                if queued and not left:
                    await admin.set_stats(crawl, after_requeueing(await admin.read_stats(crawl)))
                return _retried(queued, left)
            if opts.add:
                await admin.add(crawl, requests)
                return [f"Queued {len(requests):,} URLs."]
            if opts.pause or opts.resume:
                await admin.set_paused(crawl, opts.pause)
                return [f"{'Paused' if opts.pause else 'Resumed'} the crawl {crawl.name}."]
            if opts.clear:
                await admin.clear(crawl)
                return [f"Removed the crawl {crawl.name}."]
            return _survey(crawl.name, await admin.survey(crawl, None if opts.all else _FAILURES_SHOWN), opts.all)
    finally:
        await link.close()


def _requests_for(urls: list[str]) -> list[Request]:
    """Return the requests to add. All are checked before any is queued."""
    lines = (line.strip() for url in urls for line in (sys.stdin if url == "-" else [url]))
    try:
        return [Request(line, dont_filter=True) for line in lines if line]
    except ValueError as error:
        raise UsageError(f"nothing is queued. {error}", print_help=False) from None


def _retried(queued: int, left: int) -> list[str]:
    lines = [f"Queued {queued:,} failed requests again." + " Run the crawl to send them." * bool(queued)]
    return lines + [f"{left:,} more cannot be queued again, since they could not be stored."] * bool(left)


def _survey(name: str, survey: Any, shows_all: bool) -> list[str]:
    lines = [f"Crawl {name}: {survey.state}" + f" ({survey.reason})" * bool(survey.reason)]
    lines += _requests(survey.hosts, survey.failures, shows_all)
    lines += ["", "Workers:"] * bool(survey.workers)
    for worker in survey.workers:
        since = time.strftime("%Y-%m-%d %H:%M:%S %Z", time.localtime(worker.since))
        lines.append(f"  {worker.name}  since {since}, {worker.leases:,} leased" + ", silent" * (not worker.is_alive))
    lines += ["", "Gone, and may owe their feeds items. Run their commands again:"] * bool(survey.undelivered)
    lines += [f"  {name}" for name in survey.undelivered]
    lines += ["", "Stats:"] * bool(survey.stats)
    return lines + [f"  {key}: {value}" for key, value in sorted(survey.stats.items())]


def _requests(hosts: dict[str, Counter[str]], failures: Sequence[tuple[str, Any, str]], shows_all: bool) -> list[str]:
    total = Counter[str]()
    for counts in hosts.values():
        total.update(counts)
    ranked = sorted(hosts.items(), key=lambda pair: (-pair[1].total(), pair[0]))
    rows = [(host or "(no host)", counts) for host, counts in ranked[: None if shows_all else _HOSTS_SHOWN]]
    rows.append(("total", total))
    width = max(len(host) for host, _ in rows)
    lines = [
        "",
        "host".ljust(width) + "".join(f"{column:>12}" for column in _COLUMNS),
        *(host.ljust(width) + "".join(f"{counts[column]:>12,}" for column in _COLUMNS) for host, counts in rows),
    ]
    if failures:
        lines += ["", "Failed (--retry-failed queues them again):"]
        lines += [f"  {url or host}  {reason}" for host, url, reason in failures]
    if len(rows) <= len(ranked) or len(failures) < total["failed"]:
        lines += ["", "Not everything is listed. --all shows the rest."]
    return lines
