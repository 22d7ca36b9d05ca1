"""Finding the names that a file takes from Scrapy or crawlframe, and that crawlframe does not provide."""

from __future__ import annotations

import warnings
from collections.abc import Iterable
from importlib import import_module
from pkgutil import iter_modules
from types import ModuleType
from typing import Any

from crawlframe.commands.doctor.report import Place, Report
from crawlframe.commands.doctor.sources import Reference
from crawlframe.settings.spelling import did_you_mean

# By a part of their dotted path: the features that crawlframe leaves out on purpose.
_LEFT_OUT = {
    "telnet": "the telnet console",
    "remote_control": "remote control",
    "_aiohttp": "the aiohttp handler",
    "_httpx": "the httpx handler",
}


def left_out(dotted: str) -> str:
    """Say so if the path leads to a feature that is left out on purpose, or give an empty string."""
    package, *parts = dotted.split(".")
    feature = next((_LEFT_OUT[part] for part in parts if part in _LEFT_OUT), None)
    return f"crawlframe leaves out {feature} on purpose" if feature and package in ("scrapy", "crawlframe") else ""


def check_references(place: Place, references: Iterable[Reference], report: Report) -> None:
    reported: set[str] = set()
    for reference in references:
        here = place._replace(line=reference.line)
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            missing, why = _first_missing(reference.dotted)
        if not missing and reference.is_import and (reason := left_out(reference.dotted)):
            report.add(here, f"{reference.dotted} has no effect: {reason}.", is_error=False)
        # Once an import has failed, the uses of its name say nothing new.
        if not missing or (missing in reported and not reference.is_import):
            continue
        if reference.is_import:
            reported.add(missing)
        if reference.is_optional:
            why += " The code seems to do without it."
        message = f"crawlframe does not provide {reference.dotted}.{why}"
        report.add(here, message, is_error=not reference.is_optional)


def _first_missing(dotted: str) -> tuple[str, str]:
    """Give the path up to the first part that is missing, and a hint. Both are empty if all is there."""
    path, *parts = dotted.split(".")
    owner: Any = import_module(path)
    for part in parts:
        if not isinstance(owner, ModuleType | type):
            break  # what an instance has is known only when the code runs
        path += f".{part}"
        try:
            owner = _member(owner, part, path)
        except AttributeError:
            return path, f" {reason}." if (reason := left_out(dotted)) else did_you_mean(part, _members(owner), 0.8)
        except ImportError as error:  # an extra is missing
            return path, f" {error}"
    return "", ""


def _member(owner: Any, name: str, path: str) -> Any:
    if hasattr(owner, name) or not isinstance(owner, ModuleType):
        return getattr(owner, name)
    try:
        return import_module(path)
    except ModuleNotFoundError as error:
        if (error.name or "").partition(".")[0] in ("scrapy", "crawlframe"):
            raise AttributeError(name) from None
        raise


def _members(owner: Any) -> list[str]:
    if getattr(owner, "__name__", None) == "scrapy":
        owner = import_module("crawlframe")
    return [*dir(owner), *(found.name for found in iter_modules(getattr(owner, "__path__", [])))]
