"""Finding the settings that will not do what their author expects."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import Any

from crawlframe.settings import BaseSettings, default_settings, source_of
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


def review(
    settings: BaseSettings, *, thorough: bool = False, is_read: Callable[[str], bool] = lambda name: False
) -> Iterator[str]:
    """Give a warning for each setting that has no effect, or that looks like ours and of which `is_read` is false.

    One without effect is passed over at its default, or where it switches off what is absent anyway. A `thorough`
    review names one at its default too.
    """
    return (message for _, message in review_by_name(settings, thorough, is_read))


def review_by_name(settings: BaseSettings, thorough: bool, is_read: Callable[[str], bool]) -> Iterator[tuple[str, str]]:
    """Like `review`, with the setting that each warning is about."""
    known = {*filter(str.isupper, vars(default_settings)), *WITHOUT_EFFECT, *_HARMLESS}
    for name in settings:
        if name in WITHOUT_EFFECT:
            priority, default = settings.getpriority(name), getattr(default_settings, name, None)
            is_named = thorough and priority and not _switches_off(name, settings[name])
            if is_named or _asks_for_something(name, settings[name], default):
                yield name, f"The setting {name} (from {source_of(priority)}) has no effect: {WITHOUT_EFFECT[name]}."
        elif isinstance(name, str) and not _is_deliberate(name, known):
            hint = did_you_mean(name, known, _TYPO_CUTOFF)
            if (hint or name.startswith(_OUR_PREFIXES)) and not is_read(name):
                advice = hint or " Nothing reads it, so it has no effect."
                yield name, f"Unknown setting {name} (from {source_of(settings.getpriority(name))}).{advice}"


def _is_deliberate(name: str, known: set[str]) -> bool:
    """A known name may bear a prefix: each files pipeline has its own, as in PDFS_FILES_EXPIRES."""
    return name in known or name.partition("_")[2] in known


def _switches_off(name: str, value: Any) -> bool:
    """Tell whether the value asks for just what crawlframe does: to go without the feature."""
    is_off = not value or str(value).lower() in ("0", "false", "none")
    return is_off != (name == "TWISTED_REACTOR_ENABLED")


def _asks_for_something(name: str, value: Any, default: Any) -> bool:
    if _switches_off(name, value):
        return False
    return name == "TWISTED_REACTOR_ENABLED" or (default is not True and str(value) != str(default))
