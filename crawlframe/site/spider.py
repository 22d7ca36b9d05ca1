"""`SiteSpider`: gives each distinct page below a URL's folder as Markdown."""

from __future__ import annotations

from collections import Counter
from collections.abc import AsyncIterator, Iterator
from contextlib import suppress
from hashlib import sha256
from typing import Any, NamedTuple
from urllib.parse import urlsplit

from crawlframe._internal.statkeys import LEFT_OUT, keep_example
from crawlframe.endless.content import hash_of
from crawlframe.http import HtmlResponse, Request, Response
from crawlframe.http.shapes import shape_of
from crawlframe.http.urls import join_url, origin_of
from crawlframe.linkextractors import LinkExtractor
from crawlframe.provenance import NAMED_BY_PAGE
from crawlframe.selector.content import drop_unread, own_tree, render, without_credentials
from crawlframe.site.chunks import chunks_of
from crawlframe.site.template import Page, Sample, content_of
from crawlframe.spiders import Spider
from crawlframe.spiders.compressed import decompress_file
from crawlframe.utils.gz import gzip_magic_number
from crawlframe.utils.sitemap import Sitemap, sitemap_urls_from_robots

SAMPLE_PAGES = 12
MOST_SAMPLE_REQUESTS = 24

_LINKS = LinkExtractor(tags=("a", "area", "frame", "iframe"), attrs=("href", "src"))
_WEB = ("http://", "https://")
_REFUSALS = (400, 401, 403, 404, 405, 406, 410)


class Plan(NamedTuple):
    """What each request carries of its site, so that any process and any later run reads its page alike."""

    folder: str  # with its host, and no scheme
    template: str = ""

    def covers(self, url: str) -> bool:
        return url.startswith(_WEB) and _place_of(url).startswith(self.folder)


class SiteSpider(Spider):
    """Crawls what lies below the folder of each of `start_urls`. With `chunk`, a page's item is split to that size."""

    name = "site"
    chunk = 0

    async def start(self) -> AsyncIterator[Any]:
        plans: dict[str, Plan] = {}
        for url in self.start_urls:
            self.crawler.provenance.sites.add(url)
            first = await self._look_at(url)
            home = first.url if first else url
            plan, sitemaps = plans.get(folder := _folder_of(url, home), Plan(folder)), []
            if first and folder not in plans:
                sitemaps = await self._sitemaps(home, plan)
                plan = plans[folder] = Plan(folder, await self._learn(first, plan, sitemaps))
            yield Request(home, cb_kwargs=plan._asdict(), meta={NAMED_BY_PAGE: True}, priority=1)
            for sitemap in sitemaps:  # most are guesses, so one that is not there is no failure
                meta = {"handle_httpstatus_list": _REFUSALS, NAMED_BY_PAGE: True}
                yield Request(sitemap, self.parse_sitemap, cb_kwargs=plan._asdict(), meta=meta)

    async def _look_at(self, url: str) -> Response | None:
        """Fetch a page ahead of the crawl, which neither counts it nor hears of a failure. It meets both itself."""
        with suppress(Exception):
            response = await self.crawler.engine.preview(Request(url))
            return response if response.status == 200 else None
        return None

    async def _sitemaps(self, home: str, plan: Plan) -> list[str]:
        """Return the sitemaps that robots.txt names or else the usual one, and that of the folder."""
        robots = await self._look_at(join_url(home, "/robots.txt"))
        named = (
            [url for url in sitemap_urls_from_robots(robots.body, robots.url) if url.startswith(_WEB)] if robots else []
        )
        own = join_url(home, f"/{plan.folder.partition('/')[2]}sitemap.xml")
        return list(dict.fromkeys([own, *(named or [join_url(home, "/sitemap.xml")])]))

    async def _learn(self, first: Response, plan: Plan, sitemaps: list[str]) -> str:
        """Return the template of a sample: pages of as many shapes as can be, and the same ones in each run."""
        sample, shapes, unread = Sample(), Counter[str](), sitemaps[:]
        tried, found = {first.url}, dict[str, str]()
        response: Response | None = first
        while True:
            if response is not None:
                if isinstance(response, HtmlResponse) and plan.covers(response.url):
                    sample.add(_page_of(response))
                    links = _links_of(response)
                else:
                    links = []
                    with suppress(ValueError):  # the crawl reports a damaged sitemap
                        links, more = self._entries_of(response)
                        unread += more
                found |= {url: shape_of(url) for url in links if plan.covers(url) and url not in tried}
            if len(sample) >= SAMPLE_PAGES or len(tried) >= MOST_SAMPLE_REQUESTS or not (found or unread):
                return sample.template()
            url = min(found, key=lambda url: (shapes[found[url]], hash_of(url))) if found else unread.pop()
            shapes[found.pop(url, "")] += 1
            response = None if url in tried else await self._look_at(url)
            tried.add(url)

    def _entries_of(self, response: Response) -> tuple[list[str], list[str]]:
        """Return the pages and the sitemaps that a response lists, if it is a sitemap."""
        if response.status != 200:
            return [], []
        sitemap = Sitemap(
            decompress_file(response, self) if gzip_magic_number(response) else response.body, response.url
        )
        if sitemap.type not in ("urlset", "sitemapindex"):
            return [], []
        urls = []
        for entry in sitemap:
            with suppress(ValueError):
                urls.append(Request(join_url(response.url, entry["loc"])).url)
        return (urls, []) if sitemap.type == "urlset" else ([], [url for url in urls if url.startswith(_WEB)])

    def parse_sitemap(self, response: Response, **carried: str) -> Iterator[Request]:
        pages, sitemaps = self._entries_of(response)
        yield from (Request(url, self.parse_sitemap, cb_kwargs=carried) for url in sitemaps)
        yield from (Request(url, cb_kwargs=carried) for url in filter(Plan(**carried).covers, pages))

    async def parse(self, response: Response, **carried: str) -> AsyncIterator[Any]:
        plan = Plan(**carried)
        if not plan.covers(response.url):
            self._leave_out(response, "that redirected out of the folder")
        elif not isinstance(response, HtmlResponse):
            self._leave_out(response, "not in HTML")
        else:
            for item in await self._items_of(response, plan):
                yield item
            for url in filter(plan.covers, _links_of(response)):
                yield Request(url, cb_kwargs=plan._asdict())

    async def _items_of(self, response: HtmlResponse, plan: Plan) -> list[dict[str, Any]]:
        page = _page_of(response)
        parts = content_of(page, plan.template)
        # Links are left out, since those of two copies differ if they are relative or have a session id.
        images = [image.attr("src") or "" for part in parts for image in part.select("img")]
        words = " ".join([page.title, *(part.text for part in parts), *images]).split()
        if not (markdown := _without_outer_rules(render(response, parts))):
            self._leave_out(response, "with no text")
            return []
        if not await self.crawler.engine.claims.take(
            b"page:" + sha256(" ".join(words).encode(errors="replace")).digest()
        ):
            self._leave_out(response, "with the same text as another")
            return []
        item = {"url": without_credentials(response.url).partition("#")[0], "title": page.title}
        if not self.chunk:
            return [item | {"markdown": markdown}]
        chunks = enumerate(chunks_of(markdown, int(self.chunk)), 1)
        return [item | {"chunk": number, **chunk._asdict()} for number, chunk in chunks]

    def _leave_out(self, response: Response, cause: str) -> None:
        keep_example(self.crawler.stats, counter := f"{LEFT_OUT}page/{cause}", response.url)
        self.crawler.stats.inc_value(counter)


def _page_of(response: HtmlResponse) -> Page:
    root = own_tree(response)
    drop_unread(root)
    return Page(root)


def _without_outer_rules(markdown: str) -> str:
    """Drop a rule at either end, which set off a menu."""
    return markdown.removeprefix("---\n\n").removesuffix("\n\n---")


def _links_of(response: HtmlResponse) -> list[str]:
    return list(dict.fromkeys(link.url.partition("#")[0] for link in _LINKS.extract_links(response)))


def _place_of(url: str) -> str:
    return origin_of(url).authority.lower() + (urlsplit(url).path or "/")


def _folder_of(given: str, reached: str) -> str:
    """Return the folder to crawl, for a URL and where its redirects lead.

    `/docs` is a folder if it leads to `/docs/`. If the URL leads out of its own folder, the new one counts.
    """
    host, slash, path = _place_of(reached).partition("/")
    asked, path = urlsplit(given).path or "/", slash + path
    folders = (f"{asked.removesuffix('/')}/", asked[: asked.rfind("/") + 1], path[: path.rfind("/") + 1])
    return host + next(folder for folder in folders if path.startswith(folder))
