"""Checks of a spider: attributes with a wrong value, and names that nothing reads since they are misspelt."""

from __future__ import annotations

import logging
import re
from collections.abc import Iterable, Iterator, Mapping
from itertools import islice
from typing import TYPE_CHECKING, Any

from crawlframe import signals
from crawlframe._internal.components import is_built_in
from crawlframe._internal.tracebacks import blame
from crawlframe._internal.wording import one_line
from crawlframe.checks.findings import Finding
from crawlframe.crawler.inspection import is_sitemap_spider, plain_value, rules_of, starts_from_urls
from crawlframe.crawler.shortforms import OLD_ATTRIBUTES, SHORT_FORMS
from crawlframe.downloadermiddlewares.offsite import domain_fault, domain_faults, host_pattern
from crawlframe.http import Request
from crawlframe.http.urls import origin_of, safe_url
from crawlframe.settings import SETTINGS_PRIORITIES
from crawlframe.settings.spelling import did_you_mean, nearest
from crawlframe.spiders import Spider

if TYPE_CHECKING:
    from crawlframe.crawler import Crawler

# Of a list that is longer, the rest came from a program and not from a keyboard.
_MOST_TYPED = 1000
_WEB = ("http://", "https://")
_TWO_URLS = r"https?://[^/?#]*/?https?://|https?://[^?#]*[^/?#=:]https?://"
_HOST_FIRST = r"[\w-]+(\.[\w-]+)+(:\d+)?([/?]|$)|[\w.-]+:\d+([/?]|$)"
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


def check_start_urls(spider: Spider) -> None:
    """Refuse a bad start URL now, and not once the ones before it are crawled."""
    if not starts_from_urls(spider):
        return
    urls = plain_value(spider, "start_urls")
    with blame(f"Bad start_urls in the spider {spider.name}"):
        if isinstance(urls, str):
            raise ValueError(f"it is one string, not a list. Write [{urls!r}]")
        for url in _listed(urls):
            if not (isinstance(url, str) and url.startswith(_WEB)):
                _check_url(url)


def _check_url(url: Any) -> None:
    try:
        Request(url)
    except ValueError as error:
        if not re.match(_HOST_FIRST, url):
            raise
        raise ValueError(f"{error}. Did you mean {'https://' + url!r}?") from None


def _listed(values: Any) -> Any:
    """Anything else may be read only once, or be very long."""
    return values if isinstance(values, list | tuple | set | frozenset) else ()


def wrong_attributes(crawler: Crawler) -> Iterator[Finding]:
    spider = crawler.spider
    assert spider is not None
    yield from _wrong_start_urls(crawler, spider)
    yield from _wrong_domains(spider)
    yield from _wrong_statuses(spider)
    yield from _late_settings(crawler, spider)
    for name in ("sitemap_urls", "sitemap_follow") if is_sitemap_spider(spider) else ():
        if isinstance(value := plain_value(spider, name), str):
            yield Finding(f"{name} is one string, not a list. It is read as [{value!r}].")
    for rule in rules_of(spider):
        if isinstance(extractor := getattr(rule, "link_extractor", None), str | type):
            meant = f"{extractor.__name__}()" if isinstance(extractor, type) else f"LinkExtractor(allow={extractor!r})"
            yield Finding(f"A rule has {extractor!r} where a link extractor belongs. Did you mean {meant}?", True)


def _wrong_start_urls(crawler: Crawler, spider: Spider) -> Iterator[Finding]:
    if isinstance(urls := plain_value(spider, "start_urls"), str):
        from crawlframe.checks.sources import is_looped_over, is_mentioned

        # The spider's own start() may split it, or fill it in.
        if is_looped_over("start_urls", crawler) or not is_mentioned("start_urls", crawler):
            yield Finding(f"start_urls is one string, not a list. Did you mean [{one_line(urls)!r}]?")
        return
    urls = [url.strip() for url in islice(_listed(urls), _MOST_TYPED) if isinstance(url, str)]
    if joined := next((url for url in urls if url.count("://") > 1 and re.match(_TWO_URLS, url)), None):
        yield Finding(f"The start URL {one_line(joined)} looks like two. Is a comma missing?")
    if (others := [url for url in urls if not url.startswith(_WEB)]) and starts_from_urls(spider):
        yield from islice(_unknown_schemes(others, crawler.settings.getwithbase("DOWNLOAD_HANDLERS")), 1)
    yield from _offsite(crawler, (url for url in urls if url.startswith(_WEB)))


def _unknown_schemes(urls: list[str], handlers: Mapping[str, Any]) -> Iterator[Finding]:
    """A middleware may answer for a scheme of its own, so this is no more than a warning."""
    for url in urls:
        if (scheme := url.partition(":")[0].lower()) not in handlers:
            hint = f" Did you mean http://{url}?" if re.match(_HOST_FIRST, url) else did_you_mean(scheme, handlers, 0.6)
            yield Finding(one_line(f"The start URL {url} has no scheme that can be downloaded.{hint}"))


def _offsite(crawler: Crawler, urls: Iterable[str]) -> Iterator[Finding]:
    domains = _domains(crawler.spider)
    if not domains or any(map(domain_fault, domains)) or not _filters_offsite(crawler):
        return
    allowed = host_pattern(domains)
    one_for_each_site = {url.split("/", 3)[2]: url for url in urls}
    for url in one_for_each_site.values():
        try:
            host = origin_of(safe_url(url)).host
        except ValueError:  # that is reported when it is its turn
            continue
        if not allowed.search(host):
            wanted = host.removeprefix("www.")
            near = nearest(wanted, domains)
            way = f"Did you mean {wanted!r} there, not {near!r}?" if near else f"Add {wanted!r} there."
            yield Finding(f"The start URL {one_line(url)} is offsite: allowed_domains drops links to its host. {way}")
            return


def _filters_offsite(crawler: Crawler) -> bool:
    table = crawler.settings.getwithbase("DOWNLOADER_MIDDLEWARES")
    orders = [order for path, order in table.items() if "downloadermiddlewares.offsite.Offsite" in str(path)]
    return bool(orders) and None not in orders


def _domains(spider: Any) -> list[str]:
    given = plain_value(spider, "allowed_domains")
    return [given] if isinstance(given, str) else [each for each in _listed(given) if isinstance(each, str)]


def _wrong_domains(spider: Spider) -> Iterator[Finding]:
    given, domains = plain_value(spider, "allowed_domains"), _domains(spider)[:_MOST_TYPED]
    faults = domain_faults(domains if isinstance(given, str) else _listed(given))
    yield from map(Finding, faults)
    if not faults and isinstance(given, str) and given:
        yield Finding(f"allowed_domains is one string, not a list. It is read as [{given!r}].")
    if capitals := next((each for each in domains if each != each.lower() and not domain_fault(each)), None):
        yield Finding(f"allowed_domains has capitals in {capitals!r}. It is read as {capitals.lower()!r}.")


def _late_settings(crawler: Crawler, spider: Spider) -> Iterator[Finding]:
    own = vars(spider).get("custom_settings")
    for name in own if isinstance(own, dict) else ():
        if (crawler.settings.getpriority(name) or 0) < SETTINGS_PRIORITIES["spider"]:
            from crawlframe.checks.sources import is_mentioned

            if not is_mentioned("custom_settings", crawler):
                message = f"custom_settings is read from the class, so {name} in self.custom_settings has no effect."
                yield Finding(message)
            return


def _wrong_statuses(spider: Spider) -> Iterator[Finding]:
    given = plain_value(spider, "handle_httpstatus_list")
    if isinstance(given, str | int) or any(isinstance(status, str) for status in _listed(given)):
        meant = ", ".join(re.findall(r"\d+", str(given))) or "404"
        yield Finding(f"handle_httpstatus_list must be a list of numbers, not {given!r}. Did you mean [{meant}]?", True)


_BASES = {"rules": "CrawlSpider", "sitemap_rules": "SitemapSpider", "sitemap_urls": "SitemapSpider"}


def misspelt_names(crawler: Crawler) -> Iterator[Finding]:
    """Yield a warning for each attribute or method that looks misspelt.

    These are warnings, since only a look at the source tells a typo from a name of the project's own.
    """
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
    """Return the names that the framework looks for on this spider, each with whether it is a method."""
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
    from crawlframe.checks.sources import is_mentioned

    return is_mentioned(name, crawler)
