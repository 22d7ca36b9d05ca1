"""`crawlframe check`."""

from __future__ import annotations

import sys
from argparse import ArgumentParser, Namespace
from collections.abc import AsyncIterator
from functools import partial
from time import monotonic
from unittest import TestResult, TextTestResult, TextTestRunner

from crawlframe.commands._trial import TrialCommand
from crawlframe.components import name_of
from crawlframe.contracts import ContractsManager
from crawlframe.http import Request
from crawlframe.settings import BaseSettings
from crawlframe.spiders import Spider
from crawlframe.tracebacks import blame
from crawlframe.utils.misc import load_object


class Command(TrialCommand):
    requires_project = True
    default_settings = {**TrialCommand.default_settings, "LOG_ENABLED": False}

    def syntax(self) -> str:
        return "[options] [spider ...]"

    def short_desc(self) -> str:
        return "Check the contracts in the docstrings of the spiders' callbacks"

    def add_options(self, parser: ArgumentParser) -> None:
        super().add_options(parser)
        parser.add_argument("-l", "--list", action="store_true", help="only list the callbacks that have contracts")
        parser.add_argument("-v", "--verbose", action="store_true", help="name each contract; with -l, each spider")

    def run(self, args: list[str], opts: Namespace) -> None:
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
    ran = f"Ran {results.testsRun} contract{'s' * (results.testsRun != 1)} in {seconds:.3f}s"
    return f"{TextTestResult.separator2}\n{ran}\n\n{verdict}"
