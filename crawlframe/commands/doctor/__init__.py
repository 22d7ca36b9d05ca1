"""`crawlframe doctor`."""

from __future__ import annotations

import ast
import sys
from argparse import ArgumentParser, Namespace
from contextlib import redirect_stdout
from pathlib import Path

from crawlframe import compat
from crawlframe.commands import ScrapyCommand
from crawlframe.commands.doctor.imports import check_references
from crawlframe.commands.doctor.project import ProjectCheck
from crawlframe.commands.doctor.report import Place, Report
from crawlframe.commands.doctor.sources import read_names, references
from crawlframe.compat.finder import AliasFinder
from crawlframe.crawler.typos.readers import parse_quietly, project_root, python_files
from crawlframe.exceptions import UsageError
from crawlframe.redaction import learn_settings, redact
from crawlframe.tracebacks import describe
from crawlframe.utils.project import inside_project
from crawlframe.wording import counted

_NO_ALIAS = (
    "In a crawlframe project, `scrapy` is not crawlframe. "
    "Import from crawlframe, or call crawlframe.compat.install(scrapy_defaults=False) at the top of the settings."
)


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
        files = sorted({file for root in roots for file in python_files(root)})
        report = Report(files)
        trees = _parsed(files, report, named=roots)
        checked = {"file": len(files)}
        with redirect_stdout(sys.stderr):  # what the project prints on import is no finding
            if not args:
                names = {name for tree in trees.values() for name in read_names(tree)}
                checked |= ProjectCheck(report, roots[0], names).run(self.settings)
            # Last, since a project that is not Scrapy's has to load without the alias.
            _check_imports(trees, report, has_loaded_project=not args and report.is_complete)
        findings = report.findings()
        errors = sum(each.is_error for each in findings)
        found = {"error": errors, "warning": len(findings) - errors}
        notes = [] if report.is_complete else ["The spiders and components can be checked only once the settings load."]
        learn_settings(self.settings)
        print(*map(redact, map(str, findings)), *notes, f"Checked {_counted(checked)}: {_counted(found)}", sep="\n")
        self.exitcode = int(bool(findings if opts.strict else errors))


def _parsed(files: list[Path], report: Report, named: list[Path]) -> dict[Path, ast.Module]:
    """Return the files' trees. One that is not Python may be a template, and is an error only when it is imported."""
    trees = {}
    for file in files:
        with report.guard(Place(file), "Cannot read the file"):
            try:
                trees[file] = parse_quietly(file.read_bytes(), file)
            except SyntaxError as error:
                if file in named:
                    raise
                report.add(Place(file, error.lineno or 0), f"It is not checked: {describe(error)}", is_error=False)
    return trees


def _check_imports(trees: dict[Path, ast.Module], report: Report, *, has_loaded_project: bool) -> None:
    lacks_alias = has_loaded_project and not any(isinstance(finder, AliasFinder) for finder in sys.meta_path)
    for file, tree in trees.items():
        with report.guard(Place(file), "Cannot check the imports"):
            found = references(tree, ("scrapy", "crawlframe"))
            if first := next((each for each in found if each.dotted.startswith("scrapy")), None):
                compat.install()
                if lacks_alias and not any(each.dotted.startswith("crawlframe.compat") for each in found):
                    report.add(Place(file, first.line), _NO_ALIAS, is_error=not first.is_optional)
            check_references(Place(file), found, report)


def _counted(counts: dict[str, int]) -> str:
    return ", ".join(counted(count, thing) for thing, count in counts.items())
