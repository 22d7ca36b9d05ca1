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
from crawlframe.settings import BaseSettings, iter_default_settings, source_of
from crawlframe.settings.review import review
from crawlframe.settings.spelling import did_you_mean

_NAME = re.compile(r"\b[A-Z][A-Z0-9_]+\b")


class Remark(NamedTuple):
    setting: str
    message: str
    is_error: bool = False


def remarks_on(settings: BaseSettings, read_names: set[str]) -> Iterator[Remark]:
    """`read_names` are the names that some code may read."""
    reviewed = set()
    for message in review(settings, thorough=True, is_read=lambda name: is_read_in_project(name, settings)):
        name = next((word for word in _NAME.findall(message) if word in settings), "")
        reviewed.add(name)
        yield Remark(name, message)
    defaults = dict(iter_default_settings())
    for name in settings:
        if name not in defaults and name not in reviewed and not _is_read(str(name), read_names):
            source = source_of(settings.getpriority(name))
            yield Remark(name, f"Unknown setting {name} (from {source}): no code in sight reads it.")
    yield from (Remark(each.setting, each.message, each.is_certain) for each in bad_values(settings))
    yield from (Remark(name, reason, is_error=True) for name, reason in check_orders(settings))
    yield from _check_feed_formats(settings)


def _is_read(name: str, read_names: set[str]) -> bool:
    # A subclass of the files or images pipeline reads their settings with its own name in front too.
    prefixed = re.fullmatch(r"[A-Z0-9]+_((?:FILES|IMAGES|MEDIA)_\w+)", name)
    return name in read_names or (prefixed is not None and prefixed[1] in read_names)


def _check_feed_formats(settings: BaseSettings) -> Iterator[Remark]:
    formats = [name for name, exporter in settings.getwithbase("FEED_EXPORTERS").items() if exporter]
    for options in settings["FEEDS"].values():
        if not hasattr(options, "get"):
            yield Remark("FEEDS", f"The options of a feed in FEEDS must be a dict, not {options!r}", is_error=True)
        elif (named := options.get("format")) and named not in formats:
            hint = did_you_mean(str(named), formats) or f" There are: {', '.join(formats)}"
            yield Remark("FEEDS", f"A feed in FEEDS has the unknown format {named!r}.{hint}", is_error=True)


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
