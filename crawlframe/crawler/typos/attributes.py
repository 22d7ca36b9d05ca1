"""A spider's attributes that have the right name and a wrong value."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator, Mapping
from itertools import islice
from typing import TYPE_CHECKING, Any

from crawlframe.crawler.inspection import is_sitemap_spider, plain_value, rules_of, starts_from_urls
from crawlframe.crawler.typos.finding import Finding
from crawlframe.downloadermiddlewares.offsite import domain_fault, domain_faults, host_pattern
from crawlframe.http import Request
from crawlframe.http.urls import origin_of, safe_url
from crawlframe.settings import SETTINGS_PRIORITIES
from crawlframe.settings.spelling import did_you_mean, nearest
from crawlframe.spiders import Spider
from crawlframe.tracebacks import blame
from crawlframe.wording import one_line

if TYPE_CHECKING:
    from crawlframe.crawler import Crawler

# Of a list that is longer, the rest came from a program and not from a keyboard.
_MOST_TYPED = 1000
_WEB = ("http://", "https://")
_TWO_URLS = r"https?://[^/?#]*/?https?://|https?://[^?#]*[^/?#=:]https?://"
_HOST_FIRST = r"[\w-]+(\.[\w-]+)+(:\d+)?([/?]|$)|[\w.-]+:\d+([/?]|$)"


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
        from crawlframe.crawler.typos.mentions import is_looped_over, is_mentioned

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
            from crawlframe.crawler.typos.mentions import is_mentioned

            if not is_mentioned("custom_settings", crawler):
                message = f"custom_settings is read from the class, so {name} in self.custom_settings has no effect."
                yield Finding(message)
            return


def _wrong_statuses(spider: Spider) -> Iterator[Finding]:
    given = plain_value(spider, "handle_httpstatus_list")
    if isinstance(given, str | int) or any(isinstance(status, str) for status in _listed(given)):
        meant = ", ".join(re.findall(r"\d+", str(given))) or "404"
        yield Finding(f"handle_httpstatus_list must be a list of numbers, not {given!r}. Did you mean [{meant}]?", True)
