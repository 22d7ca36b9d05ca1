"""Finding the typos in a spider and its settings before the first request.

A finding stops the crawl only if it is certain to give a wrong result, and STRICT_COMPONENTS is set. The
modules `mentions`, `readers` and `places` read source files, for warnings only, and are imported only once
something looks wrong.
"""

from __future__ import annotations

import logging
from collections.abc import Iterable
from typing import TYPE_CHECKING

from crawlframe.crawler.typos.attributes import check_start_urls, wrong_attributes
from crawlframe.crawler.typos.finding import Finding
from crawlframe.crawler.typos.names import misspelt_names
from crawlframe.crawler.typos.values import bad_values, idle_variables
from crawlframe.settings import BaseSettings
from crawlframe.settings.review import review
from crawlframe.tracebacks import add_detail, blame, explain

if TYPE_CHECKING:
    from crawlframe.crawler import Crawler

logger = logging.getLogger("crawlframe.crawler")


def check_setting_names(crawler: Crawler) -> None:
    def is_read(name: str) -> bool:
        from crawlframe.crawler.typos.mentions import is_setting_read

        return is_setting_read(name, crawler)

    _report(crawler, map(Finding, (*review(crawler.settings, is_read=is_read), *idle_variables(crawler.settings))))


def check_spider(crawler: Crawler) -> None:
    assert crawler.spider is not None
    check_start_urls(crawler.spider)
    if crawler.worker is None:  # the parent has the same spider
        _report(crawler, (*misspelt_names(crawler), *wrong_attributes(crawler)))


def check_setting_values(crawler: Crawler) -> None:
    _report(crawler, bad_values(crawler.settings))


def trace_to_settings(error: BaseException, settings: BaseSettings, crawler: Crawler | None = None) -> None:
    """Add to an error that prevented the start which bad values may have caused it, and where they were set."""
    from crawlframe.crawler.typos.places import places_of_settings_in, settings_with_values_in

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
        from crawlframe.crawler.typos.places import places_of_settings_in

        if finding.is_certain and not crawler.is_trial and crawler.settings.getbool("STRICT_COMPONENTS"):
            stopping.append(finding.message)
            continue
        places = places_of_settings_in(finding.setting and finding.message, crawler.settings, crawler)
        crawler.typos.append(message := " ".join([finding.message, *places]))
        logger.warning("%s", message, extra={"spider": crawler.spider})
    if stopping:
        with blame(""):
            raise ValueError("\n".join([*stopping, "To crawl all the same, set STRICT_COMPONENTS to False."]))
