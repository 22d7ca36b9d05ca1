"""`crawlframe explain`."""

import asyncio
import socket
import sqlite3
from pathlib import Path

import pytest
from twisted.internet import reactor

from crawlframe import Request, Spider, signals
from crawlframe.dupefilters import RFPDupeFilter
from crawlframe.exceptions import CloseSpider, DropItem, IgnoreRequest
from crawlframe.explain.inquiry import Inquiry, Question
from crawlframe.http import HtmlResponse
from crawlframe.linkextractors import LinkExtractor
from crawlframe.settings import Settings
from crawlframe.spiders import CrawlSpider, Rule, SitemapSpider
from tests.support.cli import refusal
from tests.support.ports import unused_port
from tests.support.site import Page, links, redirect


class Told(str):
    """The output, with each run of spaces as one."""

    @property
    def verdict(self):
        return self.partition("Verdict: ")[2]


@pytest.fixture
def explain(site):
    async def explain(spidercls, path, settings=None, arguments=None, **options):
        lines = []
        url = path if "://" in path else site.url + path
        inquiry = Inquiry(spidercls, Settings(settings), Question(url, **options), lines.append)
        arguments = {"name": "test", "start_urls": [site.url + "/"], **(arguments or {})}
        await inquiry.crawl(**arguments).addTimeout(60, reactor)
        inquiry.raise_error()
        return Told("\n".join(" ".join(line.split()) for line in lines).replace(site.url, "SITE"))

    site["/"], site["/list"], site["/p/tea"] = links("list"), links("p/tea"), "<h1>Tea</h1>"
    return explain


class Shop(Spider):
    allowed_domains = ["127.0.0.1"]

    def parse(self, response):
        for href in response.css("a::attr(href)").getall():
            if "p/" in href:
                yield response.follow(href, self.product, cb_kwargs={"shelf": "top"})
            elif "skip" not in href:
                yield response.follow(href)

    def product(self, response, shelf):
        yield {"name": response.css("h1::text").get(), "shelf": shelf}


async def test_it_finds_the_page_that_asks_for_the_url_and_follows_that_very_request(explain, site):
    told = await explain(Shop, "/p/tea")
    assert "The page SITE/list gives a request for it" in told
    assert "DepthMiddleware + meta.depth: 2" in told
    assert "RefererMiddleware + headers.Referer: 'SITE/list'" in told
    assert "Download: status 200, text/html; charset=utf-8, 12 bytes" in told
    assert "Item 1: {'name': 'Tea', 'shelf': 'top'}" in told
    assert told.verdict == "scraped. The callback product gave 1 item and 0 requests. 1 item would reach the feeds."
    assert site.paths == ["/", "/list", "/p/tea"]


async def test_a_start_request_is_followed_and_its_links_are_only_listed(explain, site):
    site["/"] = links("list", "list", "http://127.0.0.2:1/")
    told = await explain(Shop, "/")
    assert "It is a start request" in told
    assert "GET SITE/list is queued\nGET SITE/list is stopped by RFPDupeFilter" in told
    assert "GET http://127.0.0.2:1/ is stopped by OffsiteMiddleware" in told
    assert told.verdict == "not scraped. The callback parse gave 0 items and 3 requests."
    assert site.paths == ["/"]


@pytest.mark.parametrize(
    ("pages", "settings", "cause"),
    [
        ({}, {"DEPTH_LIMIT": 1}, "DepthMiddleware stops the request: its depth 2 is over DEPTH_LIMIT, which is 1"),
        ({}, {"URLLENGTH_LIMIT": 27}, "UrlLengthMiddleware stops the request: its URL has 28 characters"),
        ({"/robots.txt": "User-agent: *\nDisallow: /p"}, {"ROBOTSTXT_OBEY": True}, "SITE/robots.txt forbids it"),
        ({"/p/tea": Page("", 404)}, {}, "HttpErrorMiddleware stops the response: the status 404 is not in"),
        ({"/p/tea": Page("", 503)}, {}, "HTTPERROR_ALLOWED_CODES. It was tried 3 times"),
        ({"/p/tea": redirect("/list")}, {}, "for SITE/list: it is a duplicate of <GET SITE/list>"),
        ({"/p/tea": redirect("http://127.0.0.2:1/")}, {}, "it is offsite: 127.0.0.2 is not in allowed_domains"),
        (
            {"/p/tea": redirect("/p/tea")},
            {"REDIRECT_MAX_TIMES": 2},
            "too many redirects in a row: REDIRECT_MAX_TIMES is 2",
        ),
        ({"/p/tea": redirect("/gone")}, {}, "It leads to SITE/gone, and there HttpErrorMiddleware stops"),
        ({"/p/tea": "x" * 500}, {"DOWNLOAD_MAXSIZE": 200}, "The download failed with DownloadCancelledError"),
        ({"/p/tea": Page(b"\x89PNG", headers={"Content-Type": "image/png"})}, {}, "and raised NotSupported"),
    ],
)
async def test_the_verdict_names_the_cause(explain, site, pages, settings, cause):
    site.pages.update(pages)
    verdict = (await explain(Shop, "/p/tea", settings)).verdict
    assert verdict.startswith("not scraped. ")
    assert cause in verdict


async def test_each_retry_and_redirect_is_told(explain, site):
    site["/p/tea"], site["/p/new"] = [Page("", 500), redirect("/p/new", 301)], "<h1>New</h1>"
    told = await explain(Shop, "/p/tea")
    assert "RetryMiddleware tries again after the status 500: retry 1" in told
    assert "RedirectMiddleware follows the redirect (301) to SITE/p/new" in told
    assert told.verdict.startswith("scraped. It leads to SITE/p/new, and there the callback product gave 1 item")


async def test_a_failed_download_goes_to_the_errback(explain):
    url = f"http://127.0.0.1:{unused_port()}/"

    class Careful(Spider):
        async def start(self):
            yield Request(url, errback=self.failed)

        def failed(self, failure):
            yield {"failed": failure.type.__name__}

    told = await explain(Careful, url, {"RETRY_TIMES": 1})
    assert "RetryMiddleware gives up: RETRY_TIMES is 1" in told
    assert "Item 1: {'failed': 'DownloadConnectionRefusedError'}" in told
    assert "Connection refused. Then the errback failed gave 1 item" in told.verdict


async def test_a_misspelt_attribute_is_pointed_out(explain):
    class Misspelt(Spider):
        allowed_domain = ["127.0.0.1"]

    assert "Warning: " in (await explain(Misspelt, "/")).splitlines()[0]


async def test_a_link_that_the_callback_passes_over(explain, site):
    site["/list"], site["/skip"] = links("skip"), "page"
    verdict = (await explain(Shop, "/skip")).verdict
    assert verdict.startswith("not scraped. SITE/list links to it, but the callback parse does not ask for it.")


async def test_a_page_that_the_crawl_never_comes_to(explain, site):
    site["/"], site["/list"], site["/far"] = links("gone"), links("far"), "far"
    told = await explain(Shop, "/far")
    assert "SITE/gone: HttpErrorMiddleware stopped it: the status 404" in told
    assert told.verdict.startswith(
        "not scraped. No request for it came from the whole crawl, which ends after 2 pages."
    )


async def test_the_search_is_bounded_and_prefers_pages_that_lead_on(explain, site):
    site["/"] = links(*(f"p/{number}" for number in range(30)), "list")
    assert (await explain(Shop, "/p/tea", search=3)).verdict.startswith("scraped")
    site.hits.clear()
    told = await explain(Shop, "/p/tea", search=1)
    assert "No request for it came from start() or the first 1 page" in told.verdict
    assert site.paths == ["/", "/p/tea"]


async def test_the_page_that_links_to_it_can_be_named(explain, site):
    told = await explain(Shop, "/p/tea", search=0, origin=site.url + "/list")
    assert told.verdict.startswith("scraped. The callback product")
    assert site.paths == ["/list", "/p/tea"]


async def test_the_request_can_be_described(explain, site):
    options = {"supposes": True, "callback": "product", "cb_kwargs": {"shelf": "low"}, "depth": 3}
    assert "Item 1: {'name': 'Tea', 'shelf': 'low'}" in await explain(Shop, "/p/tea", **options)
    assert "its depth 3 is over" in (await explain(Shop, "/p/tea", {"DEPTH_LIMIT": 2}, **options)).verdict
    assert site.paths == ["/p/tea"]


class Stamp:
    async def process_request(self, request, spider):
        await asyncio.sleep(0)
        request.headers["X-Stamp"] = spider.name

    def process_response(self, request, response):
        return response.replace(body=response.body.upper()) if "tea" in request.url else response


class Gate:
    def process_request(self, request):
        if "tea" in request.url:
            raise IgnoreRequest("no tea today")


class Canned:
    def process_request(self, request):
        return HtmlResponse(request.url, body=b"<h1>Canned</h1>") if "tea" in request.url else None


class Forgetful:
    def process_response(self, request, response):
        return None if "tea" in request.url else response


class Tagging:
    def process_spider_output(self, response, result):
        for output in result:
            yield output.replace(priority=5) if isinstance(output, Request) else {**output, "tag": 1}


class NoTea:
    async def process_spider_output(self, response, result):
        async for output in result:
            if "tea" not in getattr(output, "url", ""):
                yield output


class NoItems:
    def process_spider_output(self, response, result):
        return [output for output in result if isinstance(output, Request)]


class Picky:
    def process_spider_input(self, response):
        if "tea" in response.url:
            raise ValueError("looks like a ban")


async def test_what_the_users_middlewares_change_is_shown(explain):
    told = await explain(Shop, "/p/tea", {"DOWNLOADER_MIDDLEWARES": {Stamp: 1}, "SPIDER_MIDDLEWARES": {Tagging: 1}})
    assert "Stamp + headers.X-Stamp: 'test'" in told
    assert "Stamp ~ response.body: '12 bytes" in told
    assert "Tagging ~ priority: 0 -> 5" in told
    assert "Item 1: {'name': 'TEA', 'shelf': 'top'}\nTagging + tag: 1" in told


@pytest.mark.parametrize(
    ("table", "middleware", "expected"),
    [
        ("DOWNLOADER", Gate, "Gate stops the request: it raised IgnoreRequest: no tea today"),
        ("DOWNLOADER", Forgetful, "Forgetful stops the response: it must return a Response or a Request"),
        ("DOWNLOADER", Canned, "Canned answers by itself, with the status 200"),
        ("SPIDER", NoTea, "NoTea stops the request: it did not pass it on"),
        ("SPIDER", NoItems, "NoItems stops 1 item: it did not pass it on"),
        ("SPIDER", Picky, "Picky stops the response: it raised ValueError: looks like a ban"),
    ],
)
async def test_a_users_middleware_that_ends_the_way_is_named(explain, table, middleware, expected):
    assert expected in await explain(Shop, "/p/tea", {f"{table}_MIDDLEWARES": {middleware: 500}})


async def test_a_spider_middleware_that_raises_is_not_taken_for_the_callback(explain, site):
    class Fragile:
        def process_spider_output(self, response, result):
            for output in result:
                yield output.missing if "first" in output.url else output

    site["/list"] = links("p/first", "p/tea")
    settings = {"SPIDER_MIDDLEWARES": {Fragile: 1}}
    assert "Fragile stops the request: it raised AttributeError" in (await explain(Shop, "/p/first", settings)).verdict
    assert "on that page a spider middleware raised" in (await explain(Shop, "/p/tea", settings)).verdict


async def test_a_dupe_filter_is_asked_unless_it_may_have_a_store(explain):
    class Strict(RFPDupeFilter):
        def request_seen(self, request):
            return "tea" in request.url

    class Stored(Strict):
        def open(self):
            raise AssertionError

    assert "Strict stops the request" in (await explain(Shop, "/p/tea", {"DUPEFILTER_CLASS": Strict})).verdict
    told = await explain(Shop, "/p/tea", {"DUPEFILTER_CLASS": Stored})
    assert "The default dupe filter stood in for" in told
    assert told.verdict.startswith("scraped")


async def test_a_callback_that_raises_or_closes_the_spider(explain):
    class Broken(Shop):
        async def product(self, response, shelf):
            yield {"before": True}
            raise self.error

    told = await explain(Broken, "/p/tea", arguments={"error": KeyError("price")})
    assert f"and raised KeyError: 'price'\nFile \"{__file__}\"" in told
    assert told.verdict.startswith("scraped")
    assert "closed the spider (enough)" in await explain(Broken, "/p/tea", arguments={"error": CloseSpider("enough")})


def ruled(*rules):
    members = {"rules": rules, "product": lambda self, response: {"url": response.url}}
    return type("Ruled", (CrawlSpider,), members)


async def test_it_says_which_rule_matches_and_why_the_others_do_not(explain):
    spidercls = ruled(
        Rule(LinkExtractor(allow="/list")),
        Rule(LinkExtractor(deny="t.a")),
        Rule(LinkExtractor(allow_domains="example.org")),
        Rule(LinkExtractor(restrict_css="nav")),
        Rule(LinkExtractor(restrict_text="coffee")),
        Rule(LinkExtractor(tags="area")),
        Rule(process_links=lambda links: []),
        Rule(LinkExtractor("/p/"), "product"),
        Rule(),
    )
    told = await explain(spidercls, "/p/tea")
    assert [
        line.partition("): ")[2].partition(": descendant")[0] for line in told.splitlines() if line[:5] == "Rule "
    ] == [
        "the URL does not match allow: /list",
        "the URL matches deny: t.a",
        "the host is not in allow_domains: example.org",
        "the link is outside restrict_css or restrict_xpaths",
        "the link's text 'to p/tea' does not match restrict_text: coffee",
        "the link is in a tag or an attribute that is not among its tags and attrs",
        "it matches, but its process_links drops the link",
        "MATCHES",
        "it matches too, but rule 8 comes first",
    ]
    assert told.verdict.startswith("scraped. The callback product gave 1 item")


@pytest.mark.parametrize(
    ("rules", "cause"),
    [
        ([Rule(LinkExtractor("list"))], "SITE/list links to it, but no rule matches it"),
        ([Rule(LinkExtractor("list"), "product"), Rule(callback="product")], "came by rule 1, which has follow=False"),
        ([Rule(LinkExtractor("list")), Rule(process_request=lambda *_: None)], "rule 2 drops it in process_request"),
        ([Rule(), Rule(callback="product")], "The callback of rule 1, which only follows links, gave 0 items"),
    ],
)
async def test_rules_that_do_not_scrape_it(explain, rules, cause):
    verdict = (await explain(ruled(*rules), "/p/tea")).verdict
    assert verdict.startswith("not scraped. ")
    assert cause in verdict


async def test_rules_judge_a_url_that_no_searched_page_links_to(explain, site):
    spidercls = ruled(Rule(LinkExtractor("/p/"), "product"))
    assert (await explain(spidercls, "/p/tea", search=0)).verdict.startswith("scraped, if the spider asks for it.")
    told = await explain(spidercls, "/p/tea.pdf", search=0)
    assert "the extension .pdf is in deny_extensions" in told
    assert told.verdict.startswith("not scraped. No rule matches it.")
    assert site.paths == ["/p/tea"]


@pytest.mark.parametrize(
    ("path", "expected"),
    [
        ("/p/tea", "(/a/, callback parse): the URL does not match it\nSitemap rule 2 (/p/, callback product): MATCHES"),
        ("/list", "SITE/map.xml links to it, but no rule in sitemap_rules matches it"),
        ("/p/old", "SITE/map.xml links to it, but sitemap_filter leaves it out"),
        ("/p/new", "not scraped. No request for it came from the whole crawl"),
    ],
)
async def test_sitemap_rules(explain, site, path, expected):
    class Mapped(SitemapSpider):
        sitemap_urls = [site.url + "/map.xml"]
        sitemap_rules = [("/a/", "parse"), ("/p/", "product")]

        def sitemap_filter(self, entries):
            return [entry for entry in entries if "old" not in entry["loc"]]

        def product(self, response):
            yield {"url": response.url}

    entries = "".join(f"<url><loc>{site.url}/{each}</loc></url>" for each in ("p/tea", "list", "p/old"))
    site["/map.xml"], site["/p/new"] = Page(f"<urlset>{entries}</urlset>", headers={"Content-Type": "text/xml"}), "new"
    assert expected in await explain(Mapped, path)


class Upper:
    def open_spider(self, spider):
        self.suffix = "!"

    async def process_item(self, item, spider):
        await asyncio.sleep(0)
        item["name"] = item.pop("name").upper() + self.suffix
        return item


class Dropping:
    def process_item(self, item):
        raise DropItem("no price")


class Losing:
    def process_item(self, item):
        item["seen"] = True


class Raising:
    def process_item(self, item):
        return item["price"]


@pytest.mark.parametrize(
    ("pipeline", "cause"),
    [
        (Dropping, "it dropped the item: no price"),
        (Losing, "it returned None"),
        (Raising, "it raised KeyError: 'price'"),
    ],
)
async def test_an_items_way_through_the_pipelines(explain, pipeline, cause):
    class Hooked(Shop):
        def on_scraped_item(self, item):
            return {**item, "hooked": True}

    told = await explain(Hooked, "/p/tea", {"ITEM_PIPELINES": {Upper: 1, pipeline: 2}, "ITEMPROCESS_UNIQUE": ["name"]})
    assert "Hooked.on_scraped_item + hooked: True" in told
    assert "Upper ~ name: 'Tea' -> 'TEA!'" in told
    assert told.verdict.startswith("not scraped. ")
    assert f"{pipeline.__name__} stops 1 item: {cause}" in told.verdict


class Passing:
    def process_item(self, item):
        return item


class OpensAtOnce(Passing):
    def __init__(self):
        Path("kept").open("w").close()


class OpensOnSignal(Passing):
    @classmethod
    def from_crawler(cls, crawler):
        crawler.signals.connect(lambda: Path("kept").write_text(""), signals.spider_opened)
        return cls()


class Swallows:
    def process_item(self, item):
        try:
            Path("kept").unlink()
        except OSError:
            raise DropItem("it could not") from None


class Database(Passing):
    def open_spider(self):
        self.connection = sqlite3.connect("new.db")


class HasConnection:
    def process_item(self, item, spider):
        spider.database.execute("insert into items values (1)")
        return item


class Calls:
    async def process_item(self, item, spider):
        await asyncio.to_thread(socket.create_connection, ("127.0.0.1", spider.port))
        return item


class SavesAtTheEnd(Passing):
    def close_spider(self):
        Path("kept").write_text("replaced")


async def test_pipelines_that_store_are_named_and_store_nothing(explain, site, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("kept").write_text("kept")
    storing = [OpensAtOnce, OpensOnSignal, Swallows, Database, HasConnection, Calls, SavesAtTheEnd, Upper]
    table = {pipeline: place for place, pipeline in enumerate(storing)} | {
        "crawlframe.pipelines.files.FilesPipeline": 9
    }
    settings = {
        "ITEM_PIPELINES": table,
        "FILES_STORE": "files",
        "ITEMSTORE_REDIS_URL": f"redis://127.0.0.1:{site.port}",
    }
    told = await explain(Shop, "/p/tea", settings, {"port": site.port})
    for line in (
        *(f"{name} not run: it writes to kept" for name in ("OpensAtOnce", "OpensOnSignal", "Swallows")),
        "Database not run: it opens a database",
        "HasConnection not run: its code calls execute()",
        "Calls not run: it connects to a server",
        "FilesPipeline not run: it downloads and stores files",
        "RedisPipeline not run: it stores items",
        "Upper ~ name: 'Tea' -> 'TEA!'",
    ):
        assert line in told
    assert told.verdict.startswith("scraped")
    assert {path.name: path.read_text() for path in tmp_path.iterdir()} == {"kept": "kept"}


async def test_all_pipelines_or_none_can_be_run(explain, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    settings = {"ITEM_PIPELINES": {Upper: 1, SavesAtTheEnd: 2}}
    assert "Upper not run, by --pipelines none" in await explain(Shop, "/p/tea", settings, pipelines="none")
    await explain(Shop, "/p/tea", settings, pipelines="all")
    assert Path("kept").read_text() == "replaced"


async def test_a_spider_that_takes_its_start_from_redis_is_not_started(explain):
    class Shared(Shop):
        redis_key = "shop:start_urls"

        async def start(self):
            taken.append(True)
            yield

    taken = []
    assert "start() was not read" in await explain(Shared, "/list")
    assert taken == []


async def test_no_credential_and_no_control_character_is_printed(explain, site):
    class Member(Shop):
        http_user, http_pass, http_auth_domain = "ann", "basic-pa55", None

        def product(self, response, shelf):
            yield {"page": response.text, "password": "hunter2"}
            raise ValueError(f"\x1b[2J {self.settings['SHOP_TOKEN']} {self.api_key}")

    site["/"] = Page(links("p/tea?api_key=in-the-url"), headers={"Set-Cookie": "sid=c00kie-value"})
    site.default = lambda hit: hit.headers["Cookie"]
    told = await explain(Member, "/p/tea?api_key=in-the-url", {"SHOP_TOKEN": "tok-123"}, {"api_key": "an-argument"})
    assert "HttpAuthMiddleware + headers.Authorization: '***'" in told
    assert "CookiesMiddleware + headers.Cookie: 'sid=***'" in told
    assert r"ValueError: \x1b[2J *** ***" in told
    assert [
        each for each in ("YW5u", "c00kie", "in-the-url", "tok-123", "an-argument", "hunter2") if each in told
    ] == []


SCRAPY_SPIDER = """
    import scrapy

    class Tea(scrapy.Spider):
        name = "tea"
        allowed_domains = ["127.0.0.1"]

        @classmethod
        def from_crawler(cls, crawler, **arguments):
            crawler.settings["FEEDS"]["kept"] = {"format": "json", "overwrite": True}
            return super().from_crawler(crawler, **arguments)

        def start_requests(self):
            yield scrapy.Request(self.url)

        def parse(self, response):
            self.state["seen"] = True
            yield {"name": response.css("h1::text").get()}

        def closed(self, reason):
            open("kept", "w").close()
"""


def test_the_command_leaves_a_scrapy_projects_output_job_and_redis_alone(cli, site):
    site["/"] = "<h1>Thé</h1>"
    cli.add_scrapy_project()
    cli.add_settings(FRONTIER_URL=f"redis://:pa55word@127.0.0.1:{site.port}", LOG_FILE="kept", LOG_FILE_APPEND=False)
    cli.add_settings(ENDING_REPORT="kept", ENDING_MIN_ITEMS=5, REPLAY_RECORD_DIR="recording")
    cli.write("shop/spiders/tea.py", SCRAPY_SPIDER)
    cli.write("kept", "kept")
    done = cli("explain", "tea", site.url, "-a", f"url={site.url}", "-s", "JOBDIR=job")
    assert (done.returncode, done.stderr) == (0, "")
    assert "Item 1: {'name': 'Thé'}" in done.stdout
    assert "The job (JOBDIR) was not opened" in done.stdout
    assert done.stdout.splitlines()[-1].startswith("Verdict: scraped. The callback parse gave 1 item and 0 requests. 1")
    assert cli.read("kept") == "kept"
    assert sorted(path.name for path in cli.folder.iterdir()) == ["kept", "scrapy.cfg", "shop"]
    assert site.paths == ["/"]


def test_bad_arguments_are_refused(cli, site):
    cli.spider("pass", "tea.py")
    assert "Missing scheme" in refusal(cli("explain", "tea.py", "example.org"), 2)
    assert "has no callback pares. Did you mean parse?" in refusal(cli("explain", "tea.py", site.url, "-c", "pares"), 2)
    assert "works only in a project" in refusal(cli("explain", "tea", site.url), 2)
