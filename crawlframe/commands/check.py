"""`crawlframe check`: check the spiders against their contracts, or against a recording."""

from __future__ import annotations

import sys
from argparse import ArgumentParser, Namespace
from collections.abc import AsyncIterator
from functools import partial
from pathlib import Path
from time import monotonic
from unittest import TestResult, TextTestResult, TextTestRunner

from crawlframe._internal.components import check_contract, name_of
from crawlframe._internal.tracebacks import blame
from crawlframe._internal.wording import counted
from crawlframe.commands import is_file_name, require_project
from crawlframe.commands._trial import TrialCommand, show
from crawlframe.contracts import ContractsManager
from crawlframe.exceptions import UsageError
from crawlframe.http import Request
from crawlframe.interfaces import ISpiderContract
from crawlframe.settings import BaseSettings
from crawlframe.spiders import Spider
from crawlframe.utils.conf import arglist_to_dict
from crawlframe.utils.misc import load_object


class Command(TrialCommand):
    default_settings = {**TrialCommand.default_settings, "LOG_ENABLED": False}

    def syntax(self) -> str:
        return "[options] [spider ...]"

    def short_desc(self) -> str:
        return "Check the spiders against their contracts, or against a recording"

    def add_options(self, parser: ArgumentParser) -> None:
        super().add_options(parser)
        parser.add_argument("-l", "--list", action="store_true", help="only list the callbacks that have contracts")
        parser.add_argument("-v", "--verbose", action="store_true", help="name each contract; with -l, each spider")
        add = parser.add_argument_group("replaying a recording, with no network").add_argument
        add("--replay", metavar="DIR", help="show what the spiders now give differently for the pages in DIR")
        add("--accept", action="store_true", help="write what they give now into the recording")
        add("--ignore", action="append", default=[], metavar="FIELD", help="do not compare this field (repeatable)")
        add("--rename", action="append", default=[], metavar="OLD=NEW", help="a callback or spider has a new name")

    def process_options(self, args: list[str], opts: Namespace) -> None:
        is_replay = getattr(opts, "replay", None) is not None
        if not is_replay and any(getattr(opts, flag, None) for flag in ("accept", "ignore", "rename")):
            raise UsageError("--accept, --ignore and --rename go with --replay DIR", print_help=False)
        if is_replay and (opts.list or not opts.replay):
            raise UsageError("--replay takes the folder of a recording, and does not go with --list", print_help=False)
        if not (is_replay and args and all(map(is_file_name, args))):
            require_project("check", ". Or name the spider's file" if is_replay else "")
        super().process_options(args, opts)

    def run(self, args: list[str], opts: Namespace) -> None:
        if getattr(opts, "replay", None):
            self._replay(args, opts)
        else:
            self._check_contracts(args, opts)

    def _replay(self, args: list[str], opts: Namespace) -> None:
        from crawlframe.replay.player import Options, players_for

        try:
            renamed = arglist_to_dict(opts.rename)
        except ValueError as error:
            raise UsageError(f"Invalid --rename value {error.args[0]!r}: write OLD=NEW", print_help=False) from None
        named = {spider.name: spider for spider in map(self.spider_class, args)}
        players, report = players_for(
            Path(opts.replay),
            lambda name: named.get(name) or self.crawler_process.spider_loader.load(name),
            list(named),
            self.settings,
            Options([name for given in opts.ignore for name in given.split(",")], renamed, opts.spargs, opts.accept),
        )
        self.run_crawlers(players, {})
        for player in players:
            player.raise_error()
        show(report.text(verbose=opts.verbose))
        self.exitcode = self.exitcode if self.crawler_process.forced_by else int(not report.passed)

    def _check_contracts(self, args: list[str], opts: Namespace) -> None:
        manager, loader = _manager(self.settings), self.crawler_process.spider_loader
        spiders = [loader.load(name) for name in args or sorted(loader.list())]
        callbacks = {spider: manager.tested_methods_from_spidercls(spider) for spider in spiders}
        if opts.list:
            for spider, names in callbacks.items():
                if names or opts.verbose:
                    print(spider.name, *(f"  * {name}" for name in names), sep="\n")
            return
        results = TextTestResult(TextTestRunner().stream, descriptions=False, verbosity=2 if opts.verbose else 1)
        start = partial(_sample_requests, manager, results)
        crawlers = [self.trial_crawler(spider, start) for spider, names in callbacks.items() if names]
        began = monotonic()
        is_whole = False
        try:
            self.run_crawlers(crawlers, opts.spargs)
            is_whole = not self.exitcode
        finally:
            results.printErrors()
            print(_summary(results, monotonic() - began, is_whole), file=sys.stderr)
        self.exitcode = self.exitcode or int(not results.wasSuccessful())


def _manager(settings: BaseSettings) -> ContractsManager:
    contracts = []
    for path in settings.component_list("SPIDER_CONTRACTS"):
        with blame(f"Cannot load {name_of(path)} (from SPIDER_CONTRACTS)"):
            contracts.append(load_object(path))
            check_contract(contracts[-1], ISpiderContract, strict=settings.getbool("STRICT_COMPONENTS"))
    return ContractsManager(contracts)


async def _sample_requests(manager: ContractsManager, results: TestResult, spider: Spider) -> AsyncIterator[Request]:
    for request in manager.from_spider(spider, results):
        yield request


def _summary(results: TestResult, seconds: float, is_whole: bool) -> str:
    counts = {"failures": len(results.failures), "errors": len(results.errors)}
    faults = [f"{name}={count}" for name, count in counts.items() if count]
    if not is_whole:
        faults.append("a spider did not run to its end")
    verdict = f"FAILED ({', '.join(faults)})" if faults else "OK"
    ran = f"Ran {counted(results.testsRun, 'contract')} in {seconds:.3f}s"
    return f"{TextTestResult.separator2}\n{ran}\n\n{verdict}"
