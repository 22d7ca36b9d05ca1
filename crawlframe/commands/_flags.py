"""The flags of `crawl` and `runspider` that stand for one setting each."""

from __future__ import annotations

import os
from argparse import SUPPRESS, ArgumentParser, ArgumentTypeError, Namespace
from collections.abc import Callable
from contextlib import suppress
from itertools import pairwise
from typing import Any, NamedTuple

from crawlframe.exceptions import UsageError
from crawlframe.settings import BaseSettings
from crawlframe.summary.thresholds import floor_in, share_in


def _text(given: str) -> str:
    if not given:
        raise ArgumentTypeError("it is empty")
    return given


def _path(given: str) -> str:
    """Return an absolute path, since importing the spider may change the current folder."""
    return given if given == "-" else os.path.abspath(_text(given))


def _count(given: str) -> int:
    if not given.isdecimal():
        raise ArgumentTypeError(f"it must be a whole number, 0 or more, not {given!r}")
    return int(given)


def _errors(given: str) -> int | str:
    with suppress(ValueError):
        if given.isdecimal() or share_in(given) is not None:
            return int(given) if given.isdecimal() else given
    raise ArgumentTypeError(f"it must be a whole number, or a share from 0% to 100%, not {given!r}")


def _floor(given: str) -> tuple[str, str]:
    name, _, share = given.rpartition("=")
    with suppress(ValueError):
        if name.strip() and floor_in(share) is not None:
            return name.strip(), share
    raise ArgumentTypeError(f"it must be a field and a share, such as price=95%, not {given!r}")


class _Flag(NamedTuple):
    name: str
    setting: str
    metavar: str | None  # None: it takes no value, and sets True
    help: str
    convert: Callable[[str], Any] = _text


_FLAGS = (
    _Flag("--min-items", "ENDING_MIN_ITEMS", "N", "exit with 3 if the crawl ends with fewer than N items", _count),
    _Flag("--min-filled", "ENDING_MIN_FILLED", "FIELD=95%", "exit with 3 if FIELD is filled less often", _floor),
    _Flag("--max-errors", "ENDING_MAX_ERRORS", "N", "exit with 4 past N errors, or a share such as 80%%", _errors),
    _Flag("--report", "ENDING_REPORT", "FILE", "write how the crawl ended, as JSON; - is stdout", _path),
    _Flag("--urls", "URLLIST_FILE", "FILE", "start from the URLs in a text, CSV or .xlsx file; - is stdin", _path),
    _Flag("--urls-column", "URLLIST_COLUMN", "COLUMN", "the column of --urls, by name, number or letter"),
    _Flag("--urls-sheet", "URLLIST_SHEET", "NAME", "the sheet of --urls"),
    _Flag("--record", "REPLAY_RECORD_DIR", "DIR", "keep each response with what it gave, for check --replay", _path),
    _Flag("--history", "HISTORY_DIR", "DIR", "keep this run's responses and items with those of earlier ones", _path),
    _Flag("--key", "ITEMSTORE_KEY", "FIELD", "the field that identifies an item, or several with commas"),
    _Flag("--changes", "HISTORY_CHANGES", "FILE", "write what is new, changed or removed to FILE[:FORMAT]", _path),
    _Flag("--ignore-fields", "HISTORY_IGNORE_FIELDS", "FIELDS", "fields that make no change, with commas"),
    _Flag("--accept", "HISTORY_ACCEPT", None, "take this run as the new normal of --history, even if it has collapsed"),
    _Flag("--offline", "REPLAY_ARCHIVE", "ARCHIVE", "crawl a history, a recording or WARC files, not the site", _path),
    _Flag("--run", "REPLAY_RUN", "N", "the run of the history in --offline", _count),
    _Flag("--dashboard", "MONITOR_DASHBOARD", None, "serve a live dashboard and /metrics on loopback"),
)


def add_flags(parser: ArgumentParser) -> None:
    """Add the flags. Each is stored under its setting's name, so a subclass's flag of that name sets nothing."""
    for flag in _FLAGS:
        kind: dict[str, Any] = {"action": "append", "type": flag.convert, "metavar": flag.metavar}
        if flag.metavar is None:
            kind = {"action": "append_const", "const": True}
        parser.add_argument(flag.name, dest=flag.setting, help=flag.help, **kind)
    help = "if the crawl fails, run this shell command with the report on its stdin"
    parser.add_argument("--on-failure", dest="failure_command", type=_text, metavar="COMMAND", help=help)
    parser.add_argument("--strict", action="store_true", help=SUPPRESS)  # every crawl is


def flag_settings(opts: Namespace, settings: BaseSettings) -> dict[str, Any]:
    given = {flag.setting: values for flag in _FLAGS if (values := getattr(opts, flag.setting, None))}
    if len(given.get("URLLIST_FILE", ())) > 1:
        raise UsageError("--urls takes one file. Join them: cat a b | crawlframe ... --urls -", print_help=False)
    if floors := given.get("ENDING_MIN_FILLED"):  # they add to the project's
        given["ENDING_MIN_FILLED"] = [settings.getdict("ENDING_MIN_FILLED") | dict(floors)]
    return {setting: values[-1] for setting, values in given.items()}


def named_in(arguments: list[str], flag: str, *settings: str) -> str | None:
    """Return the value of a flag, or of its setting, on a command line that may be wrong in any other way."""
    found = None
    for before, argument in pairwise(["", *arguments]):
        if before == flag and (argument == "-" or not argument.startswith("-")):
            found = argument
        elif argument.startswith(tuple(f"{name}=" for name in (flag, *settings))):
            found = argument.partition("=")[2]
    return found
