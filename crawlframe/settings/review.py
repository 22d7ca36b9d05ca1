"""Finding the settings that will not do what their author expects."""

from __future__ import annotations

from collections.abc import Iterator

from crawlframe.settings import BaseSettings, iter_default_settings, source_of
from crawlframe.settings.spelling import did_you_mean

# High, since projects have settings of their own whose names resemble ours.
_TYPO_CUTOFF = 0.88

# Scrapy's switches for features that crawlframe does not have.
_WITHOUT_EFFECT = frozenset(
    {
        "AUTOTHROTTLE_ENABLED",
        "CONCURRENT_REQUESTS_PER_IP",
        "DOWNLOADER_CLIENTCONTEXTFACTORY",
        "HTTPCACHE_ENABLED",
        "JOBDIR",
        "MEMDEBUG_ENABLED",
        "REMOTE_CONTROL_ENABLED",
        "SCHEDULER_PRIORITY_QUEUE",
        "TELNETCONSOLE_ENABLED",
    }
)
# Scrapy's settings that are harmless here, though they look like misspellings of ours.
_HARMLESS = frozenset({"SCHEDULER_DISK_QUEUE", "SCHEDULER_START_DISK_QUEUE", "DNS_RESOLVER"})


def review(settings: BaseSettings) -> Iterator[str]:
    """Give a warning for each setting that looks misspelt or has no effect."""
    known = {name for name, _ in iter_default_settings()}
    for name in settings:
        if name in known or name in _HARMLESS or not isinstance(name, str):
            continue
        source = source_of(settings.getpriority(name))
        if name in _WITHOUT_EFFECT:
            if str(settings[name]).lower() not in ("", "0", "false", "none"):
                yield f"The setting {name} (from {source}) has no effect: crawlframe does not have that feature."
        elif hint := did_you_mean(name, known | _WITHOUT_EFFECT, _TYPO_CUTOFF):
            yield f"Unknown setting {name} (from {source}).{hint}"
