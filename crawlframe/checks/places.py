"""Finds the line that gave a setting its value."""

from __future__ import annotations

import inspect
import os
import re
import sys
from collections.abc import Iterator
from contextlib import suppress
from typing import TYPE_CHECKING, Any

from crawlframe._internal.components import is_built_in, name_of
from crawlframe.crawler.shortforms import OLD_ATTRIBUTES, SHORT_FORMS
from crawlframe.settings import SETTINGS_PRIORITIES, BaseSettings
from crawlframe.utils.conf import settings_module

if TYPE_CHECKING:
    from crawlframe.crawler import Crawler

_VARIABLE = r"""(?:environ(?:\.get\(|\[)|getenv\()\s*["'](\w+)"""


def places_of_settings_in(text: str, settings: BaseSettings, crawler: Crawler | None) -> Iterator[str]:
    """Yield a sentence for each setting that the text names, and that the user has set."""
    for name in dict.fromkeys(re.findall(r"\b[A-Z][A-Z0-9_]+\b", text)):
        if _is_table_without(text, name, settings):
            continue
        place = _place(name, settings.getpriority(name), crawler)
        if place and not (place.startswith("on ") and f"{name} (from -s)" in text):
            yield f"{name} is set {place}."


def _is_table_without(text: str, name: str, settings: BaseSettings) -> bool:
    """A table of components is named also for an entry that is built in, and so is in no line of the user's."""
    entry = re.search(rf"Cannot load (\S+) \(from {name}\)", text)
    return bool(entry and f"{name}_BASE" in settings and entry[1] not in map(name_of, settings.getdict(name)))


def settings_with_values_in(text: str, settings: BaseSettings) -> Iterator[str]:
    """Yield the settings that the user has set to something which the text quotes."""
    words = set(re.split(r"""[:,.]?\s+|['"]""", text))
    for name in filter(settings.getpriority, settings):
        values = value if isinstance(value := settings[name], list | tuple) else [value]
        if name != "BOT_NAME" and any(isinstance(each, str) and len(each) > 2 and each in words for each in values):
            yield str(name)


def _place(name: str, priority: int | None, crawler: Crawler | None) -> str | None:
    if priority == SETTINGS_PRIORITIES["cmdline"]:
        return "on the command line"
    if priority == SETTINGS_PRIORITIES["spider"] and crawler is not None:
        return _place_in_spider(name, crawler)
    if priority == SETTINGS_PRIORITIES["project"]:
        with suppress(ValueError):  # a script's settings need no project
            if hasattr(module := sys.modules.get(settings_module()), name):
                return _line_in(module, rf"^\s*{name}\b") or f"in the module {settings_module()}"
    return None


def _place_in_spider(name: str, crawler: Crawler) -> str | None:
    classes = [base for base in crawler.spidercls.__mro__[:-1] if not is_built_in(base)]
    if name in (crawler.spidercls.custom_settings or ()):
        line = _first_line_in(classes, rf"""["']{name}["']|\b{name} *=""")
        return f"{line}, in custom_settings" if line else "in the spider's custom_settings"
    for attribute, setting in (OLD_ATTRIBUTES | SHORT_FORMS).items():
        if setting == name and attribute in crawler.spider_arguments:
            return f"by the spider's argument {attribute}"
        if setting == name and hasattr(crawler.spider or crawler.spidercls, attribute):
            line = _first_line_in(classes, rf"\b{attribute}\s*[:=]")
            return f"{line}, as {attribute}" if line else f"by the spider's {attribute}"
    return _first_line_in(classes, rf"""["']{name}["']""")


def _first_line_in(classes: list[type], pattern: str) -> str | None:
    return next(filter(None, (_line_in(cls, pattern) for cls in classes)), None)


def _line_in(owner: Any, pattern: str) -> str | None:
    """Return the last line of a module or class that matches. Its text is not shown, since it may hold a password."""
    try:
        (lines, first), file = inspect.getsourcelines(owner), inspect.getfile(owner)
    except (OSError, TypeError):
        return None
    found = [(number, line) for number, line in enumerate(lines, first or 1) if re.search(pattern, line)]
    if not found:
        return None
    number, line = found[-1]
    variable = next((each for each in re.findall(_VARIABLE, line) if each in os.environ), None)
    place = f"at {file.removeprefix(os.getcwd() + os.sep)}:{number}"
    return f"{place}, from the environment variable {variable}" if variable else place
