"""Finding the settings that are malformed, misspelt, without effect, or read by nothing."""

from __future__ import annotations

import re
import sys
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

from crawlframe.commands.doctor.components import check_orders
from crawlframe.crawler.typos.readers import is_read_in_project
from crawlframe.crawler.typos.values import bad_values
from crawlframe.feeds.feed import misspelt_options, plan_feed
from crawlframe.redaction import redact
from crawlframe.sessions.declarations import read_entry
from crawlframe.settings import BaseSettings, iter_default_settings, source_of
from crawlframe.settings.review import review_by_name

_NAME = re.compile(r"\b[A-Z][A-Z0-9_]+\b")


class Remark(NamedTuple):
    setting: str
    message: str
    is_error: bool = False


def remarks_on(settings: BaseSettings, read_names: set[str]) -> Iterator[Remark]:
    """`read_names` are the names that some code may read."""
    reviewed = dict(review_by_name(settings, thorough=True, is_read=lambda name: is_read_in_project(name, settings)))
    yield from (Remark(name, message) for name, message in reviewed.items())
    defaults = dict(iter_default_settings())
    for name in settings:
        if name not in defaults and name not in reviewed and not _is_read(str(name), read_names):
            source = source_of(settings.getpriority(name))
            yield Remark(name, f"Unknown setting {name} (from {source}): no code in sight reads it.")
    yield from (Remark(each.setting, each.message, each.is_certain) for each in bad_values(settings))
    yield from (Remark(name, reason, is_error=True) for name, reason in check_orders(settings))
    yield from _check_feeds(settings)
    yield from _check_sessions(settings)


def _is_read(name: str, read_names: set[str]) -> bool:
    # A subclass of the files or images pipeline reads their settings with its own name in front too.
    prefixed = re.fullmatch(r"[A-Z0-9]+_((?:FILES|IMAGES|MEDIA)_\w+)", name)
    return name in read_names or (prefixed is not None and prefixed[1] in read_names)


def _check_feeds(settings: BaseSettings) -> Iterator[Remark]:
    for uri, options in settings["FEEDS"].items():
        try:
            plan_feed(str(uri), options, settings)
        except ValueError as error:
            yield Remark("FEEDS", f"Cannot write the feed {redact(str(uri))}: {error}", is_error=True)
        else:
            yield from (Remark("FEEDS", message) for message in misspelt_options(str(uri), options))


def _check_sessions(settings: BaseSettings) -> Iterator[Remark]:
    for name, entry in settings.getdict("DOWNLOAD_SESSIONS").items():
        try:
            if entry is not None:
                read_entry(entry)
        except (ImportError, NameError, TypeError, ValueError) as error:
            yield Remark("DOWNLOAD_SESSIONS", f"Cannot set up the session {name!r}: {error}", is_error=True)


def names_in_packages(packages: Iterable[str]) -> set[str]:
    """Give each word that could name a setting in the source of some imported packages."""
    names: set[str] = set()
    for package in packages:
        module = sys.modules.get(package)
        files = [file for folder in getattr(module, "__path__", ()) for file in Path(folder).rglob("*.py")]
        if not files and (single := getattr(module, "__file__", None)):
            files = [Path(single)]
        for file in filter(Path.is_file, files):
            names.update(_NAME.findall(file.read_text("utf-8", "replace")))
    return names
