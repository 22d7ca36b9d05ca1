"""The `crawlframe` command: find the project, load the command that was asked for, and run it in this process."""

from __future__ import annotations

import argparse
import gc
import os
import sys
import traceback
from collections.abc import Callable
from functools import partial
from importlib import import_module
from pathlib import Path
from pkgutil import iter_modules
from typing import Any, NoReturn

from crawlframe._internal.components import check_contract
from crawlframe._internal.garbage import lasting_objects
from crawlframe._internal.tracebacks import blame, explain, is_from_framework_fault
from crawlframe.commands import ScrapyCommand, ScrapyHelpFormatter, is_file_name, require_project
from crawlframe.commands._alias import alias_on_demand
from crawlframe.commands._startreport import StartReport
from crawlframe.exceptions import UsageError
from crawlframe.interfaces import ICommand
from crawlframe.redaction import redact
from crawlframe.settings import Settings
from crawlframe.settings.spelling import did_you_mean
from crawlframe.utils.conf import KINDS, SCRAPY, enclosing_project_kind, init_env, project_kind
from crawlframe.utils.project import get_project_settings, inside_project
from crawlframe.utils.reactor import ASYNCIO_REACTOR
from crawlframe.version import __version__

FAILED = 1
BAD_USAGE = 2
INTERRUPTED = 130

_Loader = Callable[[], Any]


def execute(argv: list[str] | None = None, settings: Settings | None = None) -> NoReturn:
    """Run a command line such as `["crawlframe", "crawl", "quotes"]`, and exit with its status."""
    gc.set_threshold(max(gc.get_threshold()[0], 10_000))  # at its usual pace, it takes a tenth of a link-heavy crawl
    arguments = list(sys.argv if argv is None else argv)[1:]
    try:
        if arguments[:2] == ["exec", "--"]:
            from crawlframe.commands.exec import run_program

            sys.exit(run_program(arguments[2:]))
        with StartReport(arguments) as start_report:
            status = _run(list(arguments), settings, start_report)
    except UsageError as error:
        print(f"crawlframe: error: {redact(str(error))}", file=sys.stderr)
        status = BAD_USAGE
    except KeyboardInterrupt:  # before the crawl has its own handler
        status = INTERRUPTED
    except Exception as error:
        if is_from_framework_fault(error):
            print(redact(traceback.format_exc()), end="", file=sys.stderr)
        else:
            print(f"crawlframe: error: {explain(error)}", file=sys.stderr)
        status = FAILED
    sys.exit(status)


def _run(arguments: list[str], settings: Settings | None, start_report: StartReport) -> int:
    name = next((argument for argument in arguments if not argument.startswith("-")), None)
    _prepare_for_user_code(name, arguments)
    if name is None:
        _print_overview(get_project_settings() if settings is None else settings)
        return 0
    command_line = list(arguments) if settings is None else None
    arguments.remove(name)
    settings, command = _settings_and_command(name, settings)
    start_report.command = command
    settings.update(command.default_settings, "command")
    command.settings, command.command_line = settings, command_line
    parser = argparse.ArgumentParser(
        f"crawlframe {name}",
        f"crawlframe {name} {command.syntax()}",
        command.long_desc(),
        formatter_class=ScrapyHelpFormatter,
        conflict_handler="resolve",
    )
    command.add_options(parser)
    opts, args = parser.parse_known_args(_with_stdout_attached(arguments))
    try:
        if unknown := [argument for argument in args if argument.startswith("-") and argument != "-"]:
            hint = did_you_mean(unknown[0].partition("=")[0], parser._option_string_actions)
            raise UsageError(f"unknown option {unknown[0]}{'.' * bool(hint)}{hint}")
        command.process_options(args, opts)
        if command.requires_crawler_process:
            command.crawler_process = _crawler_process(settings)
        _run_command(command, args, opts)
    except UsageError as error:
        if error.print_help:
            parser.print_usage()
        raise UsageError(str(error) or f"wrong arguments. See crawlframe {name} --help") from None
    return int(command.exitcode)


def _prepare_for_user_code(name: str | None, arguments: list[str]) -> None:
    """Do what has to precede the import of the project's settings."""
    if enclosing_project_kind() is SCRAPY:
        from crawlframe import compat

        compat.install()
        import_module("scrapy")
        init_env()
    elif name in ("runspider", "check", "explain", "repair") and any(map(is_file_name, arguments)):
        alias_on_demand()
    if name == "check":
        os.environ.update({each.variable("CHECK"): "true" for each in KINDS})


def _settings_and_command(name: str, given: Settings | None) -> tuple[Settings, Any]:
    try:
        settings = get_project_settings() if given is None else given
        return settings, _load_command(name, settings)
    except Exception:
        if name != "doctor":
            raise
    # It meets the same fault again, and reports it among the others.
    return Settings(), _load_command(name, Settings())


def _run_command(command: Any, args: list[str], opts: argparse.Namespace) -> None:
    if not getattr(opts, "cprofile", None):
        command.run(args, opts)
        return
    from cProfile import Profile

    with blame(f"Cannot write the profile {opts.cprofile}"):
        Path(opts.cprofile).touch()  # so that a bad path is found now, not after the crawl
    profile = Profile()
    try:
        profile.runcall(command.run, args, opts)
    finally:
        profile.dump_stats(opts.cprofile)


def _with_stdout_attached(arguments: list[str]) -> list[str]:
    """Turn `-o -:json` into `-o=-:json`, or argparse would take the value for a flag."""
    joined: list[str] = []
    for argument in arguments:
        if argument.startswith("-:") and joined:
            joined[-1] += f"={argument}"
        else:
            joined.append(argument)
    return joined


def _crawler_process(settings: Settings) -> Any:
    with lasting_objects():
        from crawlframe import checks
        from crawlframe.crawler import AsyncCrawlerProcess, CrawlerProcess

    on_asyncio = settings["TWISTED_REACTOR"] == ASYNCIO_REACTOR and not settings.getbool("FORCE_CRAWLER_PROCESS")
    try:
        return (AsyncCrawlerProcess if on_asyncio else CrawlerProcess)(settings)
    except Exception as error:
        checks.trace_to_settings(error, settings)
        raise


def _load_command(name: str, settings: Settings) -> Any:
    # Reading every installed package's entry points is slow, so it is done only for a name that is not ours.
    loaders = _commands_in_modules(settings)
    if name not in loaders:
        loaders = _commands_in_entry_points() | loaders
    if name not in loaders:
        raise UsageError(f"Unknown command: {name}.{did_you_mean(name, loaders) or ' Run crawlframe to see them all.'}")
    command = _build(name, loaders[name])
    if command is None:
        raise UsageError(f"Unknown command: {name}. Its module defines no subclass of ScrapyCommand")
    if command.requires_project:
        require_project(name)
    return command


def _build(name: str, loader: _Loader) -> Any:
    with blame(f"Cannot load the command {name}"):
        cls = loader()
        if cls is None:
            return None
        check_contract(cls, ICommand)
        return cls()


def _commands_in_modules(settings: Settings) -> dict[str, _Loader]:
    """Each module of a commands package is a command. The project's take the place of ours of the same name."""
    loaders: dict[str, _Loader] = {}
    for package in filter(None, ("crawlframe.commands", settings["COMMANDS_MODULE"])):
        with blame(f"Cannot import {package} (from COMMANDS_MODULE)"):
            folders = getattr(import_module(package), "__path__", None)
        modules = [package] if folders is None else [f"{package}.{found.name}" for found in iter_modules(folders)]
        commands = [module for module in modules if not module.startswith("crawlframe.commands._")]
        loaders |= {module.rpartition(".")[2]: partial(_command_class, module) for module in commands}
    return loaders


def _command_class(module_name: str) -> Any:
    members = vars(import_module(module_name))
    own = [each for each in members.values() if isinstance(each, type) and each.__module__ == module_name]
    named = members.get("Command")  # it may be only the base class, imported from another command
    return named if named in own else next((cls for cls in own if issubclass(cls, ScrapyCommand)), named)


def _commands_in_entry_points() -> dict[str, _Loader]:
    from importlib.metadata import entry_points

    groups = dict.fromkeys([f"{project_kind().package}.commands", "crawlframe.commands"])
    return {entry.name: entry.load for group in groups for entry in entry_points(group=group)}


def _print_overview(settings: Settings) -> None:
    in_project = inside_project()
    print(f"crawlframe {__version__} - {'project: ' + settings['BOT_NAME'] if in_project else 'no active project'}\n")
    print("Usage:\n  crawlframe <command> [options] [args]\n\nAvailable commands:")
    for name, loader in sorted((_commands_in_entry_points() | _commands_in_modules(settings)).items()):
        if (command := _build(name, loader)) is not None:
            needs = " (needs a project)" if command.requires_project and not in_project else ""
            print(f"  {name:<14}{command.short_desc()}{needs}")
    print('\nRun "crawlframe <command> -h" for the options of a command.')


if __name__ == "__main__":
    import_module("crawlframe.cmdline").execute()  # the alias adapts that module, and not this copy of it
