"""Which of a CrawlSpider's or SitemapSpider's rules takes a URL, and why the others do not."""

from __future__ import annotations

from collections.abc import Iterator
from html import escape
from typing import Any, NamedTuple
from urllib.parse import urlsplit

from crawlframe._internal.tracebacks import describe
from crawlframe.http import HtmlResponse, Request, Response
from crawlframe.http.urls import canonical_url
from crawlframe.link import Link
from crawlframe.linkextractors import LinkExtractor
from crawlframe.replay.values import Names
from crawlframe.spiders import CrawlSpider, SitemapSpider, Spider
from crawlframe.utils.sitemap import Sitemap
from crawlframe.utils.url import url_is_from_any_domain


class Ruling(NamedTuple):
    lines: list[str]
    request: Request | None = None  # that the first rule to take the URL makes
    refusal: str = ""


def is_same_page(url: str, wanted: str) -> bool:
    """Return whether two URLs name one page. A fragment counts only if the wanted URL has one."""
    fragment = wanted.partition("#")[2]
    try:
        return canonical_url(url) == canonical_url(wanted) and fragment in ("", url.partition("#")[2])
    except ValueError:
        return url == wanted


def has_rules(spider: Spider) -> bool:
    return isinstance(spider, SitemapSpider) or (isinstance(spider, CrawlSpider) and bool(spider._rules))


def links_to(url: str, page: Response) -> bool:
    """Return whether any element of a page has the URL in `href`, `src` or `action`."""
    if not isinstance(page, HtmlResponse):
        return False
    finder = LinkExtractor(tags="*", attrs=("href", "src", "action"), deny_extensions=())
    return any(is_same_page(link.url, url) for link in finder.extract_links(page))


def page_with_link(page_url: str, url: str) -> HtmlResponse:
    request = Request(page_url)
    return HtmlResponse(page_url, body=f'<a href="{escape(url)}"></a>', encoding="utf-8", request=request)


def judge(spider: Spider, url: str, page: Response, is_real: bool) -> Ruling:
    """Return what the spider's rules make of a URL.

    `page` has a link to the URL. Unless it `is_real`, it has nothing else, so only the URL is judged.
    """
    if isinstance(spider, SitemapSpider):
        return _judge_sitemap_rules(spider, url)
    assert isinstance(spider, CrawlSpider)
    if not spider._follow_links:
        return Ruling([], None, "CRAWLSPIDER_FOLLOW_LINKS is off, so no rule is applied")
    names, lines = Names(spider), []
    request: Request | None = None
    taker = None
    for number, rule in enumerate(spider._rules, 1):
        role = f"callback {names.callback_name(rule.callback)}" if rule.callback else "no callback"
        try:
            links, miss = _links_of(rule, url, page, is_real)
            if links and taker is None:
                built = spider._build_request(number - 1, links[0])
                built.sid = built.sid or rule.sid or page._sid
                taker, request = number, rule.process_request(built, page)
                miss = "" if request is not None else "it matches, but its process_request drops the request"
            elif links:
                miss = f"it matches too, but rule {taker} comes first"
        except Exception as error:
            miss = f"it raised {describe(error)}"
        lines.append(
            f"Rule {number} ({role}, {'follows' if rule.follow else 'does not follow'} links): {miss or 'MATCHES'}"
        )
    if request is not None:
        return Ruling(lines, request)
    return Ruling(lines, None, f"rule {taker} drops it in process_request" if taker else "no rule matches it")


def _links_of(rule: Any, url: str, page: Response, is_real: bool) -> tuple[list[Link], str]:
    extractor = rule.link_extractor
    is_ours = isinstance(extractor, LinkExtractor)
    if is_ours and (miss := next(_misses(extractor, url), None)) and not (is_real and extractor.process_value):
        return [], miss
    if is_real or not is_ours:
        links = [link for link in extractor.extract_links(page) if is_same_page(link.url, url)]
    else:
        links = [Link(url)]
    if not links:
        return [], _miss_on_page(extractor, url, page) if is_ours else "its link extractor does not give the link"
    links = list(rule.process_links(links))
    return links, "" if links else "it matches, but its process_links drops the link"


def _misses(extractor: Any, url: str) -> Iterator[str]:
    if extractor.allow_res and not any(pattern.search(url) for pattern in extractor.allow_res):
        yield f"the URL does not match allow: {_patterns(extractor.allow_res)}"
    if denying := [pattern for pattern in extractor.deny_res if pattern.search(url)]:
        yield f"the URL matches deny: {_patterns(denying)}"
    if extractor.allow_domains and not url_is_from_any_domain(url, extractor.allow_domains):
        yield f"the host is not in allow_domains: {', '.join(sorted(extractor.allow_domains))}"
    if extractor.deny_domains and url_is_from_any_domain(url, extractor.deny_domains):
        yield f"the host is in deny_domains: {', '.join(sorted(extractor.deny_domains))}"
    if endings := [each for each in sorted(extractor.deny_extensions) if urlsplit(url).path.lower().endswith(each)]:
        yield f"the extension {endings[0]} is in deny_extensions"
    if not extractor.matches(url):
        yield "its link extractor's matches() turns the URL down"


def _miss_on_page(extractor: Any, url: str, page: Any) -> str:
    def found(**limits: Any) -> list[Link]:
        links = LinkExtractor(deny_extensions=(), **limits).extract_links(page)
        return [link for link in links if is_same_page(link.url, url)]

    anywhere = {"tags": "*", "attrs": ("href", "src", "action")}
    if extractor.restrict_xpaths and not found(restrict_xpaths=extractor.restrict_xpaths, **anywhere):
        return f"the link is outside restrict_css or restrict_xpaths: {', '.join(extractor.restrict_xpaths)}"
    if extractor.restrict_text and not found(restrict_text=extractor.restrict_text, **anywhere):
        text = "".join(link.text for link in found(**anywhere)[:1])
        return f"the link's text {text!r} does not match restrict_text: {_patterns(extractor.restrict_text)}"
    if extractor.process_value:
        return "its process_value drops the link, or changes it to another URL"
    return "the link is in a tag or an attribute that is not among its tags and attrs"


def _patterns(patterns: list[Any]) -> str:
    return ", ".join(each.pattern or "''" for each in patterns)


def _judge_sitemap_rules(spider: SitemapSpider, url: str) -> Ruling:
    names, lines = Names(spider), []
    request = None
    for number, (pattern, callback) in enumerate(spider._cbs, 1):
        if not pattern.search(url):
            outcome = "the URL does not match it"
        elif request is None:
            outcome, request = "MATCHES", Request(url, callback)
        else:
            outcome = "it matches too, but an earlier rule comes first"
        lines.append(
            f"Sitemap rule {number} ({_patterns([pattern])}, callback {names.callback_name(callback)}): {outcome}"
        )
    return Ruling(lines, request, "" if request else "no rule in sitemap_rules matches it")


def why_not_from_sitemap(spider: SitemapSpider, url: str, page: Response) -> str | None:
    """Return None if the sitemap does not list the URL, and else why it led to no request."""
    sitemap = Sitemap(spider._get_sitemap_body(page) or b"", page.url)
    for entry in sitemap if sitemap.type in ("urlset", "sitemapindex") else ():
        if is_same_page(page.urljoin(entry.get("loc", "")), url):
            if sitemap.type == "sitemapindex" and not any(pattern.search(url) for pattern in spider._follow):
                return f"it does not match sitemap_follow: {_patterns(spider._follow)}"
            is_ruled_out = sitemap.type == "urlset" and _judge_sitemap_rules(spider, url).refusal
            return is_ruled_out or "sitemap_filter leaves it out"
        if any(is_same_page(each, url) for each in entry.get("alternate", ())):
            return _judge_sitemap_rules(spider, url).refusal or "it is an alternate, and sitemap_alternate_links is off"
    return None
