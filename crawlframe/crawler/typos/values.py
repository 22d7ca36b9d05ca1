"""Settings with a bad value. What a setting takes follows from its default, so a new one is checked too."""

from __future__ import annotations

import codecs
import logging
import math
import os
from collections.abc import Callable, Iterator, Mapping
from numbers import Real
from typing import Any

from crawlframe.crawler.typos.finding import Finding
from crawlframe.redaction import redact
from crawlframe.redaction.names import is_secret
from crawlframe.settings import SETTINGS_PRIORITIES, BaseSettings, default_settings, quoted, source_of
from crawlframe.settings.convert import to_bool, to_dict, to_dict_or_list, to_list
from crawlframe.settings.review import WITHOUT_EFFECT
from crawlframe.settings.spelling import did_you_mean
from crawlframe.utils.log import level_number

# What a value must be, and a function that raises or gives False for any other.
_Kind = tuple[str, Callable[[Any], Any]]

_BOOLEAN: _Kind = "True, False, 1 or 0", lambda value: to_bool(value) is not None
_NUMBER: _Kind = "a number", lambda value: not math.isnan(float(value))
_AMOUNT: _Kind = "0 or more", lambda value: float(value) >= 0
_COUNT: _Kind = "1 or more", lambda value: float(value) >= 1
_PORT: _Kind = "a port, from 0 to 65535", lambda value: 0 <= int(value) < 65536
_TEXT: _Kind = "text", lambda value: isinstance(value, str | bytes | os.PathLike) or value is False
_LIST: _Kind = "a list", lambda value: to_list(value) is not None
_DICT: _Kind = "a dict or a JSON object", lambda value: to_dict(value) is not None
_FIELDS: _Kind = "a list or a dict", lambda value: to_dict_or_list(value) is not None
_CLASS: _Kind = "a class or its dotted path", lambda value: callable(value) or not value or "." in value.strip(".")
_LEVEL: _Kind = "DEBUG, INFO, WARNING, ERROR or CRITICAL", level_number
_ENCODING: _Kind = "the name of an encoding", codecs.lookup
_STATUSES: _Kind = "a list of HTTP statuses", lambda value: all(0 <= int(each) < 1000 for each in to_list(value))
_LAYOUT: _Kind = "a format with the placeholders of logging", logging.Formatter
_ADDRESS: _Kind = "a host, or a host and a port", lambda value: isinstance(value, str) or len(value) == 2
_LINE: _Kind = "one line of text", lambda value: isinstance(value, str | bytes) and len(value.splitlines()) <= 1

# By how the name ends, where the default does not tell. The first that fits counts.
_BY_ENDING: dict[tuple[str, ...], tuple[_Kind, ...]] = {
    ("_EXPIRES", "_INDENT", "_PRIORITY", "_PRIORITY_ADJUST"): (_NUMBER,),
    ("CONCURRENT_REQUESTS_PER_DOMAIN", "_THREADPOOL_MAXSIZE"): (_NUMBER, _COUNT),
    ("_MIN_HEIGHT", "_MIN_WIDTH", "_POOL_CONNECTIONS"): (_NUMBER, _AMOUNT),
    ("_PORT",): (_PORT,),
    ("LOG_LEVEL",): (_LEVEL,),
    ("_ENCODING",): (_ENCODING,),
    ("_CODES",): (_STATUSES,),
    ("_ENABLED", "_USE_SSL"): (_BOOLEAN,),
    ("LOG_FORMAT",): (_LAYOUT,),
    ("USER_AGENT",): (_LINE,),
    ("_EXPORT_FIELDS",): (_FIELDS,),
    ("_BIND_ADDRESS",): (_ADDRESS,),
    ("_THUMBS",): (_DICT,),
    ("_EVENT_LOOP", "_URI_PARAMS"): (_CLASS,),
    ("DIR", "_DOMAIN", "_FIELD", "_FILE", "_NAME", "_STORE", "_URI", "_URL"): (_TEXT,),
}
_OF_SEVERAL_KINDS = frozenset({"HTTPPROXY_POOL", "REFERRER_POLICY", "SPIDER_MODULES"})
# Below 0 these act as they do at 0.
_HARMLESS = frozenset({"CONCURRENT_ITEMS", "RETRY_TIMES"})
# The component that reads one of these refuses a bad value by itself, and most crawls do not have that component.
_READ_ON_DEMAND = ("AWS_", "BOT_", "EDITOR", "FEED_", "FILES_", "FTP_", "GCS_", "GRAPHITE_", "IMAGES_", "ITEMSTORE_")
_TABLES = ("DOWNLOADER_MIDDLEWARES", "EXTENSIONS", "SPIDER_MIDDLEWARES")
_SLOT_KEYS = ("concurrency", "delay", "jitter", "randomize_delay", "throttle")


def bad_values(settings: BaseSettings) -> Iterator[Finding]:
    for name in filter(settings.getpriority, settings):
        if isinstance(name, str) and hasattr(default_settings, name) and name not in WITHOUT_EFFECT:
            value = settings[name]
            if value is not None and (expected := _unmet(name, value)):
                shown = "***" if is_secret(name, value) else redact(quoted(value))
                message = f"{_title(settings, name)} must be {expected}, not {shown}."
                yield Finding(message, _is_in_use(settings, name), name)
    yield from _bad_slots(settings)
    yield from _idle_entries(settings)


def _title(settings: BaseSettings, name: str) -> str:
    return f"The setting {name} (from {source_of(settings.getpriority(name))})"


def _unmet(name: str, value: Any) -> str | None:
    default = getattr(default_settings, name)
    if default is None and value in ("", False):
        return None
    return next((expected for expected, test in _kinds(name, default) if not _passes(test, value)), None)


def _passes(test: Callable[[Any], Any], value: Any) -> bool:
    try:
        return test(value) is not False
    except (AttributeError, LookupError, OverflowError, TypeError, ValueError):
        return False


def _kinds(name: str, default: Any) -> tuple[_Kind, ...]:
    if isinstance(default, bool):
        return (_BOOLEAN,)
    if name in _OF_SEVERAL_KINDS:
        return ()
    if kinds := next((kinds for endings, kinds in _BY_ENDING.items() if name.endswith(endings)), None):
        return kinds
    if isinstance(default, Real):
        return _NUMBER, _AMOUNT
    if isinstance(default, str):
        return (_CLASS if default.startswith(("crawlframe.", "scrapy.", "twisted.")) else _TEXT,)
    return (_LIST,) if isinstance(default, list) else ()


def _is_in_use(settings: BaseSettings, name: str) -> bool:
    """A project may have had a bad value for years in a feature that is off."""
    if settings.getpriority(name) == SETTINGS_PRIORITIES["cmdline"]:
        return True
    switch = f"{name.partition('_')[0]}_ENABLED"
    is_off = name != switch and settings[switch] is not None and not _passes(to_bool, settings[switch])
    return not is_off and name not in _HARMLESS and not name.startswith(_READ_ON_DEMAND)


def _bad_slots(settings: BaseSettings) -> Iterator[Finding]:
    title = _title(settings, "DOWNLOAD_SLOTS")
    for host, options in settings["DOWNLOAD_SLOTS"].items():
        if not hasattr(options, "get"):
            message = f"{title} must have a dict such as {{'delay': 1}} for {host}, not {options!r}."
            yield Finding(message, True, "DOWNLOAD_SLOTS")
        for key, value in options.items() if isinstance(options, Mapping) else ():
            if key not in _SLOT_KEYS and (hint := did_you_mean(str(key), _SLOT_KEYS)):
                yield Finding(f"{title} has the unknown key {key!r} for {host}.{hint}", setting="DOWNLOAD_SLOTS")
            elif key in ("delay", "jitter") and value is not None and not _passes(_AMOUNT[1], value):
                message = f"{title} must have a {key} of 0 or more for {host}, not {value!r}."
                yield Finding(message, True, "DOWNLOAD_SLOTS")


def _idle_entries(settings: BaseSettings) -> Iterator[Finding]:
    """An entry that is switched off is never imported, so nothing else would notice its spelling."""
    for name in _TABLES:
        off = [path for path, order in settings[name].items() if order is None and isinstance(path, str)]
        built_in = {str(path).partition(".")[2]: str(path) for path in settings[f"{name}_BASE"]}
        for path in off:
            package, _, inner = path.partition(".")
            if package in ("crawlframe", "scrapy") and inner not in built_in and did_you_mean(inner, built_in, 0.95):
                hint = did_you_mean(path, built_in.values())
                yield Finding(f"{_title(settings, name)} switches off {path}, which is not on.{hint}", setting=name)


def idle_variables(settings: BaseSettings) -> Iterator[str]:
    """Warn of each environment variable that seems meant as a setting, and that the settings module has not read."""
    for variable in [each for each in os.environ if each.startswith("CRAWLFRAME_")]:
        name = variable.removeprefix("CRAWLFRAME_")
        if name in default_settings.__all__ and not settings.getpriority(name):
            yield f"The environment variable {variable} has no effect. Use -s {name}=VALUE, or read it in the settings."
