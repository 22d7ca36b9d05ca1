"""`crawlframe repair`."""

from __future__ import annotations

from argparse import ArgumentParser, Namespace

from crawlframe._internal.tracebacks import blame
from crawlframe.commands import is_file_name, require_project
from crawlframe.commands._trial import TrialCommand, show
from crawlframe.exceptions import UsageError


class Command(TrialCommand):
    default_settings = {**TrialCommand.default_settings, "LOG_ENABLED": False}

    def syntax(self) -> str:
        return "[options] <spider or file.py> --history DIR"

    def short_desc(self) -> str:
        return "Find new selectors for a spider after a redesign, from the pages in its history"

    def add_options(self, parser: ArgumentParser) -> None:
        super().add_options(parser)
        parser.add_argument("--history", metavar="DIR", help="the history with a good run and a later, broken one")
        parser.add_argument("--apply", action="store_true", help="edit the source, if every broken query is repaired")

    def run(self, args: list[str], opts: Namespace) -> None:
        from crawlframe.history import History
        from crawlframe.history.repair import Repairer

        if len(args) != 1 or not opts.history:
            raise UsageError("name one spider or Python file, and its history with --history DIR")
        if not is_file_name(args[0]):
            require_project("repair", ". Or name the spider's file")
        spidercls = self.spider_class(args[0])
        with History(opts.history, spider=spidercls.name) as history:
            repairer = Repairer(spidercls, self.settings, history, opts.spargs)
            self.run_crawlers([repairer], opts.spargs)
        repairer.raise_error()
        if (repair := repairer.repair) is None:  # it was stopped
            self.exitcode = self.exitcode or 1
            return
        show(f"{repair}\n")
        self.exitcode = int(bool(repair.problems))
        if repair.problems:
            show("No file was changed.")
        elif not repair.repaired:
            show("No query is broken.")
        elif opts.apply:
            with blame("Cannot apply the repair"):
                repair.source.write()
            show("Applied.")
        else:
            show("Add --apply to make these changes.")
