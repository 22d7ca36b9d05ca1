"""`crawlframe doctor`: print what the checks find in a project."""

from __future__ import annotations

import sys
from argparse import ArgumentParser, Namespace
from contextlib import redirect_stdout
from pathlib import Path

from crawlframe import compat
from crawlframe._internal.wording import counted
from crawlframe.checks.project import examine
from crawlframe.checks.sources import project_root
from crawlframe.commands import ScrapyCommand
from crawlframe.compat.finder import AliasFinder
from crawlframe.exceptions import UsageError
from crawlframe.redaction import learn_settings, redact
from crawlframe.utils.project import inside_project


class Command(ScrapyCommand):
    requires_crawler_process = False

    def syntax(self) -> str:
        return "[options] [file or folder ...]"

    def short_desc(self) -> str:
        return "Check a project's imports, settings and components, without crawling"

    def long_desc(self) -> str:
        return f"{self.short_desc()}. With files or folders, check only their imports, and run none of their code."

    def add_options(self, parser: ArgumentParser) -> None:
        super().add_options(parser)
        parser.add_argument("--strict", action="store_true", help="exit with status 1 for warnings too")

    def run(self, args: list[str], opts: Namespace) -> None:
        if not (args or inside_project()):
            raise UsageError("there is no crawlframe.cfg or scrapy.cfg here or above. Name the files to check")
        roots = [Path(each).resolve() for each in args] or [project_root()]
        if absent := [root for root in roots if not root.exists()]:
            raise UsageError(f"File not found: {absent[0]}", print_help=False)
        with redirect_stdout(sys.stderr):  # what the project prints on import is no finding
            report = examine(roots, None if args else self.settings, _has_alias, compat.install)
        findings = report.findings()
        errors = sum(each.is_error for each in findings)
        found = {"error": errors, "warning": len(findings) - errors}
        notes = [] if report.is_complete else ["The spiders and components can be checked only once the settings load."]
        learn_settings(self.settings)
        print(
            *map(redact, map(str, findings)), *notes, f"Checked {_counted(report.checked)}: {_counted(found)}", sep="\n"
        )
        self.exitcode = int(bool(findings if opts.strict else errors))


def _has_alias() -> bool:
    return any(isinstance(finder, AliasFinder) for finder in sys.meta_path)


def _counted(counts: dict[str, int]) -> str:
    return ", ".join(counted(count, thing) for thing, count in counts.items())
