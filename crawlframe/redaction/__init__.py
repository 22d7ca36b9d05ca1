"""Keeping credentials out of what is shown or stored.

`redact` is for all that is shown. It knows a credential by its place or name (`patterns`, `names`), or by its value
(`known`). `records` applies it to the log. `redactor` is for the structured data of recordings.
"""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from crawlframe.redaction.known import KnownSecrets
from crawlframe.redaction.patterns import hide_by_pattern

if TYPE_CHECKING:
    from crawlframe.crawler import Crawler
    from crawlframe.settings import BaseSettings

# One for each crawl under way, and for those that have ended since the last one began.
_known = [KnownSecrets()]


def redact(text: str) -> str:
    """Return the text as it may be shown, with *** in the place of each credential. The rest of a URL stays."""
    for secrets in _known:
        text = secrets.hide(text)
    return hide_by_pattern(text)


def learn_secrets(crawler: Crawler) -> None:
    """Have `redact` know the credentials that a crawler's settings and spider hold now, and apply it to their log."""
    from crawlframe.redaction.records import redact_records

    global _known
    secrets = next((each for each in _known if each.crawler is crawler), None) or KnownSecrets()
    secrets.watch(crawler)
    _known = [*(each for each in _known if each is not secrets and each.crawler and each.crawler.crawling), secrets]
    redact_records(getattr(crawler.spider or crawler.spidercls, "name", None))


def learn_settings(settings: BaseSettings) -> None:
    """Have `redact` know the credentials among the settings of a command that has no crawler, or none yet."""
    _known[-1].learn_settings(settings)


def learn_value(name: str, value: Any) -> None:
    """Have `redact` know the credentials in a value, which it judges like a setting of that name."""
    _known[-1].learn(name, value)
