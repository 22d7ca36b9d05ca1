"""Checks of settings: names that are misspelt or have no effect, and values of the wrong kind."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterator, Mapping
from typing import Annotated, Any, get_origin

from crawlframe.checks.findings import Finding
from crawlframe.redaction import redact
from crawlframe.redaction.names import is_secret
from crawlframe.settings import SETTINGS_PRIORITIES, BaseSettings, default_settings, kinds, quoted, source_of
from crawlframe.settings.convert import to_bool
from crawlframe.settings.spelling import did_you_mean

# High, since projects have settings of their own whose names resemble ours.
_TYPO_CUTOFF = 0.88

_NO_TELNET = "crawlframe has no telnet console"
_NO_REMOTE_CONTROL = "crawlframe has no remote control"

# Every setting of Scrapy that is accepted and does nothing, with the reason.
WITHOUT_EFFECT = {
    "CONCURRENT_REQUESTS_PER_IP": "limits go by host name. Use CONCURRENT_REQUESTS_PER_DOMAIN or DOWNLOAD_SLOTS",
    "DOWNLOADER_CLIENTCONTEXTFACTORY": "TLS is set up by DOWNLOAD_VERIFY_CERTIFICATES and the DOWNLOAD_TLS_* settings",
    "DOWNLOADER_CLIENT_TLS_METHOD": "use DOWNLOAD_TLS_MIN_VERSION and DOWNLOAD_TLS_MAX_VERSION",
    "HTTPX_HTTP2_ENABLED": "crawlframe has no httpx handler. For HTTP/2, use H2DownloadHandler",
    "MEMUSAGE_NOTIFY_MAIL": "no mail is sent. Connect to the signals memusage_warning_reached and spider_closed",
    "REMOTE_CONTROL_ENABLED": _NO_REMOTE_CONTROL,
    "REMOTE_CONTROL_JOBS_DIR": _NO_REMOTE_CONTROL,
    "REMOTE_CONTROL_OUTPUT_MAX_BYTES": _NO_REMOTE_CONTROL,
    "REMOTE_CONTROL_TIMEOUT_DEFAULT": _NO_REMOTE_CONTROL,
    "REMOTE_CONTROL_TIMEOUT_MAX": _NO_REMOTE_CONTROL,
    "REMOTE_CONTROL_TRACEBACK_MAX_BYTES": _NO_REMOTE_CONTROL,
    "SCHEDULER_DEBUG": "a job always warns of the first such request",
    "SCHEDULER_PRIORITY_QUEUE": "the scheduler always takes the best request among the hosts that are ready",
    "TELNETCONSOLE_ENABLED": _NO_TELNET,
    "TELNETCONSOLE_HOST": _NO_TELNET,
    "TELNETCONSOLE_PASSWORD": _NO_TELNET,
    "TELNETCONSOLE_PORT": _NO_TELNET,
    "TELNETCONSOLE_USERNAME": _NO_TELNET,
    "TWISTED_REACTOR_ENABLED": "crawlframe always runs on a Twisted reactor",
}
# Scrapy's settings that have no default here, and look like misspellings of ours.
_HARMLESS = frozenset({"DNS_RESOLVER"})
# An unknown name that begins with one of these was meant for us. Projects share prefixes such as LOG_ and AWS_.
_OUR_PREFIXES = (
    *("AUTOTHROTTLE_", "BLOCKED_", "CLOSESPIDER_", "CONCURRENT_", "COOKIES_", "DEPTH_", "DOWNLOAD_", "DOWNLOADER_"),
    *("DUPEFILTER_", "ENDING_", "FEED_", "FRONTIER_", "GRAPHITE_", "HTTPAUTH_", "HTTPCACHE_", "HTTPERROR_"),
    *("HTTPPROXY_", "ITEMPROCESS_", "ITEMSTORE_", "JOBDIR_", "JSONFILES_", "MEMUSAGE_", "METAREFRESH_", "MONITOR_"),
    *("REDIRECT_", "REPLAY_", "RETRY_", "ROBOTSTXT_", "SCHEDULER_", "STOP_ON_", "STRICT_", "URLLIST_"),
)
# Below 0 these act as they do at 0.
_HARMLESS_BELOW_0 = frozenset({"CONCURRENT_ITEMS", "RETRY_TIMES"})
# The component that reads one of these refuses a bad value by itself, and most crawls do not have that component.
_READ_ON_DEMAND = ("AWS_", "BOT_", "EDITOR", "FEED_", "FILES_", "FTP_", "GCS_", "GRAPHITE_", "IMAGES_", "ITEMSTORE_")
_TABLES = ("DOWNLOADER_MIDDLEWARES", "EXTENSIONS", "SPIDER_MIDDLEWARES")
_SLOT_KEYS = ("concurrency", "delay", "jitter", "randomize_delay", "throttle")


def review(
    settings: BaseSettings, *, thorough: bool = False, is_read: Callable[[str], bool] = lambda name: False
) -> Iterator[Finding]:
    """Yield a warning for each setting that has no effect, or that looks like ours and of which `is_read` is false.

    One without effect is passed over at its default, or where it switches off what is absent anyway. A `thorough`
    review names one at its default too.
    """
    known = {*filter(str.isupper, vars(default_settings)), *WITHOUT_EFFECT, *_HARMLESS}
    for name in settings:
        if name in WITHOUT_EFFECT:
            priority, default = settings.getpriority(name), getattr(default_settings, name, None)
            is_named = thorough and priority and not _switches_off(name, settings[name])
            if is_named or _asks_for_something(name, settings[name], default):
                yield Finding(f"{_title(settings, name)} has no effect: {WITHOUT_EFFECT[name]}.", setting=name)
        elif isinstance(name, str) and not _is_deliberate(name, known):
            hint = did_you_mean(name, known, _TYPO_CUTOFF)
            if (hint or name.startswith(_OUR_PREFIXES)) and not is_read(name):
                advice = hint or " Nothing reads it, so it has no effect."
                source = source_of(settings.getpriority(name))
                yield Finding(f"Unknown setting {name} (from {source}).{advice}", setting=name)


def _is_deliberate(name: str, known: set[str]) -> bool:
    """A known name may bear a prefix: each files pipeline has its own, as in PDFS_FILES_EXPIRES."""
    return name in known or name.partition("_")[2] in known


def _switches_off(name: str, value: Any) -> bool:
    """Return whether the value asks for just what crawlframe does: to go without the feature."""
    is_off = not value or str(value).lower() in ("0", "false", "none")
    return is_off != (name == "TWISTED_REACTOR_ENABLED")


def _asks_for_something(name: str, value: Any, default: Any) -> bool:
    if _switches_off(name, value):
        return False
    return name == "TWISTED_REACTOR_ENABLED" or (default is not True and str(value) != str(default))


def bad_values(settings: BaseSettings) -> Iterator[Finding]:
    """Yield a finding for each value that is not of its setting's kind."""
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
    kind = default_settings.__annotations__.get(name)
    return kinds.unmet(
        kind if get_origin(kind) is Annotated else kinds.OF_TYPE.get(type(default), kinds.Anything), value
    )


def _is_in_use(settings: BaseSettings, name: str) -> bool:
    """A project may have had a bad value for years in a feature that is off."""
    if settings.getpriority(name) == SETTINGS_PRIORITIES["cmdline"]:
        return True
    switch = f"{name.partition('_')[0]}_ENABLED"
    is_off = (
        name != switch and settings[switch] is not None and not kinds.Must("on", to_bool).is_met_by(settings[switch])
    )
    return not is_off and name not in _HARMLESS_BELOW_0 and not name.startswith(_READ_ON_DEMAND)


def _bad_slots(settings: BaseSettings) -> Iterator[Finding]:
    title = _title(settings, "DOWNLOAD_SLOTS")
    for host, options in settings["DOWNLOAD_SLOTS"].items():
        if not hasattr(options, "get"):
            message = f"{title} must have a dict such as {{'delay': 1}} for {host}, not {options!r}."
            yield Finding(message, True, "DOWNLOAD_SLOTS")
        for key, value in options.items() if isinstance(options, Mapping) else ():
            if key not in _SLOT_KEYS and (hint := did_you_mean(str(key), _SLOT_KEYS)):
                yield Finding(f"{title} has the unknown key {key!r} for {host}.{hint}", setting="DOWNLOAD_SLOTS")
            elif key in ("delay", "jitter") and value is not None and kinds.unmet(kinds.Amount, value):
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


def idle_variables(settings: BaseSettings) -> Iterator[Finding]:
    """Yield a warning for each environment variable that seems meant as a setting, but has set nothing."""
    for variable in [each for each in os.environ if each.startswith("CRAWLFRAME_")]:
        name = variable.removeprefix("CRAWLFRAME_")
        if name in default_settings.__all__ and not settings.getpriority(name):
            way = f"Use -s {name}=VALUE, or read it in the settings."
            yield Finding(f"The environment variable {variable} has no effect. {way}")
