"""A spider's attributes and methods that nothing reads, since their names are a letter or two off."""

from __future__ import annotations

import logging
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

from crawlframe import signals
from crawlframe.components import is_built_in
from crawlframe.crawler.inspection import plain_value, starts_from_urls
from crawlframe.crawler.shortforms import OLD_ATTRIBUTES, SHORT_FORMS
from crawlframe.crawler.typos.finding import Finding
from crawlframe.settings.spelling import nearest

if TYPE_CHECKING:
    from crawlframe.crawler import Crawler

logger = logging.getLogger("crawlframe.crawler")

_CUTOFF = 0.86
# Read from any spider, and so not among the members of its base classes.
_VALUES = ("allowed_domains", "start_urls", "handle_httpstatus_list", "http_user", "http_pass", "http_auth_domain")
_METHODS = ("closed",)
_HOOKS = ("on_start", "on_scraped_item", "on_error", "on_close", "configure_sessions", "is_blocked")
_STARTS = frozenset({"start", "start_requests", "start_urls"})
_SIGNS_OF_WORK = ("downloader/request_count", "dupefilter/filtered", "item_scraped_count", "scheduler/enqueued")
_NOT_FOR_USERS = frozenset({"close", "log", "logger", "pause", "run", "stats", "stream"})
# Slips that are no matter of a letter or two.
_OTHER_WORDS = {
    "allow_domains": "allowed_domains",
    "allowed_hosts": "allowed_domains",
    "allowed_urls": "allowed_domains",
    "custom_config": "custom_settings",
    "starting_urls": "start_urls",
}
_BASES = {"rules": "CrawlSpider", "sitemap_rules": "SitemapSpider", "sitemap_urls": "SitemapSpider"}


def misspelt_names(crawler: Crawler) -> Iterator[Finding]:
    """These are warnings, since only a look at the source tells a typo from a name of the project's own."""
    spider = crawler.spider
    cls = type(spider)
    in_classes = {name: value for base in _bases(cls, built_in=False) for name, value in vars(base).items()}
    own = {name: value for name, value in (in_classes | vars(spider)).items() if not name.startswith("_")}
    if not _has_start_urls(spider) and "start_urls" not in in_classes:  # the constructor's empty list
        own.pop("start_urls", None)
    known = _known_names(crawler)
    for name, value in own.items():
        if name in known or name in SHORT_FORMS or value is None:
            continue
        if name in _BASES and not _is_used(crawler, name):
            yield Finding(f"{cls.__name__} has {name}, which only a {_BASES[name]} reads. Derive it from that class.")
            continue
        if name == "handle_httpstatus_all" and not _is_used(crawler, name):
            yield Finding(f"{cls.__name__} has {name}, which is read only from meta. Set HTTPERROR_ALLOW_ALL.")
            continue
        is_method = _is_method(value)
        meant = _meant(name, [each for each in known if each not in own and known[each] == is_method])
        if meant in _STARTS and _has_no_start(crawler):
            _fail_if_idle(crawler, f"{cls.__name__} made no request. It has {name}: did you mean {meant}?")
        if meant and not _is_used(crawler, name):
            what = f"a method {name}(), which nothing calls" if is_method else f"{name}, which nothing reads"
            yield Finding(f"{cls.__name__} has {what}. Did you mean {meant}?")


def _has_start_urls(spider: Any) -> bool:
    """A column of pandas or numpy raises when it is asked for its truth."""
    urls = plain_value(spider, "start_urls")
    return bool(urls) if isinstance(urls, list | tuple) else urls is not None


def _bases(cls: type, *, built_in: bool) -> list[type]:
    return [base for base in reversed(cls.__mro__[:-1]) if is_built_in(base) == built_in]


def _is_method(value: Any) -> bool:
    return callable(value) or isinstance(value, classmethod)


def _known_names(crawler: Crawler) -> dict[str, bool]:
    """Give the names that the framework looks for on this spider, each with whether it is a method."""
    bases = _bases(type(crawler.spider), built_in=True)
    known = {name: _is_method(value) for base in bases for name, value in vars(base).items()}
    known |= dict.fromkeys((*_VALUES, *OLD_ATTRIBUTES), False) | dict.fromkeys(_METHODS, True)
    if crawler.settings.getbool("SPIDER_SHORT_FORMS"):
        known |= dict.fromkeys(SHORT_FORMS, False) | dict.fromkeys(_HOOKS, True)
    return {name: kind for name, kind in known.items() if not name.startswith("_") and name not in _NOT_FOR_USERS}


def _meant(name: str, candidates: list[str]) -> str | None:
    if name in _NOT_FOR_USERS:
        return None
    if _OTHER_WORDS.get(name) in candidates:
        return _OTHER_WORDS[name]
    by_letters = {each.replace("_", ""): each for each in candidates}
    letters = name.replace("_", "").lower()
    found = nearest(letters, by_letters, _CUTOFF) or next(
        (each for each in by_letters if _is_slip(letters, each)), None
    )
    # A name such as `start_urls_2` or `custom_settings_dev` is set aside on purpose.
    if found is None or (found in letters and letters not in (found, f"{found}s", f"{found}r", found + found[-1])):
        return None
    return by_letters[found]


def _is_slip(written: str, name: str) -> bool:
    """A short name is too unlike itself with one letter wrong, or two swapped, for a ratio to tell."""
    if len(written) != len(name):
        return False
    wrong = [place for place in range(len(name)) if written[place] != name[place]]
    return len(wrong) == 1 or (len(wrong) == 2 and wrong[1] == wrong[0] + 1 and sorted(written) == sorted(name))


def _has_no_start(crawler: Crawler) -> bool:
    spider, settings = crawler.spider, crawler.settings
    is_fed = settings["FRONTIER_URL"] or settings.getpriority("SCHEDULER")
    return starts_from_urls(spider) and not _has_start_urls(spider) and not is_fed


def _fail_if_idle(crawler: Crawler, problem: str) -> None:
    """A component may yet give the spider its requests, so only the end of the crawl tells."""

    def check(reason: str) -> None:
        if reason == "finished" and not any(map(crawler.stats.get_value, _SIGNS_OF_WORK)):
            crawler.verdict.fail()
            logger.error("%s", problem, extra={"spider": crawler.spider})

    if crawler.settings.getbool("STRICT_COMPONENTS") and not crawler.is_trial:
        crawler.signals.connect(check, signals.spider_closed)


def _is_used(crawler: Crawler, name: str) -> bool:
    from crawlframe.crawler.typos.mentions import is_mentioned

    return is_mentioned(name, crawler)
