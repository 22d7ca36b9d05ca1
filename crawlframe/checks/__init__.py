"""Checks of a project: those made before a crawl's first request, and in `project` those of `crawlframe doctor`.

A finding stops the crawl only if it is certain to give a wrong result, and STRICT_COMPONENTS is set. `sources` and
`places` read files, and are imported only once something looks wrong.
"""

from __future__ import annotations

import logging
from collections.abc import Iterable
from typing import TYPE_CHECKING

from crawlframe._internal.tracebacks import add_detail, blame, explain
from crawlframe.checks.findings import Finding
from crawlframe.checks.settings import bad_values, idle_variables, review
from crawlframe.checks.spider import check_start_urls, misspelt_names, wrong_attributes
from crawlframe.settings import BaseSettings

if TYPE_CHECKING:
    from crawlframe.crawler import Crawler

logger = logging.getLogger("crawlframe.crawler")


def check_setting_names(crawler: Crawler) -> None:
    """Warn of the settings that are misspelt or have no effect."""

    def is_read(name: str) -> bool:
        from crawlframe.checks.sources import is_setting_read

        return is_setting_read(name, crawler)

    findings = (*review(crawler.settings, is_read=is_read), *idle_variables(crawler.settings))
    _report(crawler, (Finding(each.message) for each in findings))  # they name their source themselves


def check_spider(crawler: Crawler) -> None:
    """Warn of the typos in the spider, or raise ValueError for those that would spoil the crawl."""
    assert crawler.spider is not None
    check_start_urls(crawler.spider)
    if crawler.worker is None:  # the parent has the same spider
        _report(crawler, (*misspelt_names(crawler), *wrong_attributes(crawler)))


def check_setting_values(crawler: Crawler) -> None:
    """Warn of the settings with a bad value, or raise ValueError if they are in use."""
    _report(crawler, bad_values(crawler.settings))


def trace_to_settings(error: BaseException, settings: BaseSettings, crawler: Crawler | None = None) -> None:
    """Add to an error that prevented the start which bad values may have caused it, and where they were set."""
    from crawlframe.checks.places import places_of_settings_in, settings_with_values_in

    told = explain(error, with_frames=False)
    for finding in bad_values(settings):
        if finding.setting not in told:
            add_detail(error, finding.message)
    told = explain(error, with_frames=False)
    for place in places_of_settings_in(" ".join([told, *settings_with_values_in(told, settings)]), settings, crawler):
        add_detail(error, place)


def _report(crawler: Crawler, findings: Iterable[Finding]) -> None:
    stopping = []
    for finding in findings:
        from crawlframe.checks.places import places_of_settings_in

        if finding.is_error and not crawler.is_trial and crawler.settings.getbool("STRICT_COMPONENTS"):
            stopping.append(finding.message)
            continue
        places = places_of_settings_in(finding.setting and finding.message, crawler.settings, crawler)
        crawler.typos.append(message := " ".join([finding.message, *places]))
        logger.warning("%s", message, extra={"spider": crawler.spider})
    if stopping:
        with blame(""):
            raise ValueError("\n".join([*stopping, "To crawl all the same, set STRICT_COMPONENTS to False."]))
