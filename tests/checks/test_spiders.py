"""Typos in a spider. Each is a module of its own, so that no test's text counts as a use of a name."""

import runpy
import sys
from itertools import count
from textwrap import dedent, indent
from types import ModuleType

import pytest

from crawlframe import Request, signals
from crawlframe._internal.tracebacks import explain
from tests.support.crawling import Follower, crawl

HEAD = """
from crawlframe import Request, signals
from crawlframe.linkextractors import LinkExtractor
from crawlframe.spiders import CrawlSpider, Rule, SitemapSpider, Spider
"""
STARTS = "start_urls = [SITE]\n"
PARSES = "\ndef parse(self, response): pass"
WORKS = STARTS + "def parse(self, response): pass\n"
SHARED_BASE = """
class Base(Spider):
    allowed_domain = "shop.test"
class Other(Base):
    def host(self): return self.allowed_domain
"""
COLUMN = """
class Column:
    def __iter__(self): yield SITE
    def __bool__(self): raise ValueError("The truth value is ambiguous")
"""
OPENS = """
def __init__(self, name): self.name, self.urls = name, None
def _set_crawler(self, crawler):
    super()._set_crawler(crawler)
    crawler.signals.connect(self.opened, signals.spider_opened)
def opened(self): self.urls = [SITE]
start_urls = property(lambda self: self.urls[:])"""
AGENTS = """
class Agents:
    def process_request(self, request, spider): request.headers["User-Agent"] = spider.settings{}[0]
"""
_numbers = count()


@pytest.fixture
def attempt(site, tmp_path, monkeypatch):
    """Crawls with a class body, and gives the warnings. `outside` is further code of the module."""

    async def attempt(body, base="Spider", settings=None, outside="", **arguments):
        module = ModuleType(name := f"typo_{next(_numbers)}")
        module.__file__ = str(path := tmp_path / f"{name}.py")
        path.write_text(f"{HEAD}SITE = {site.url!r}\n{outside}\nclass Tea({base}):\n{indent(dedent(body), '    ')}\n")
        monkeypatch.setitem(sys.modules, name, module)
        return (await crawl(runpy.run_path(str(path), run_name=name)["Tea"], settings, **arguments)).crawler.typos

    site.default = ""
    # The other tests' modules are not this user's, whatever names they use.
    monkeypatch.setattr("crawlframe.checks.sources.is_users_file", lambda path: path.startswith(str(tmp_path)))
    return attempt


@pytest.mark.parametrize(
    ("base", "body", "message"),
    [
        ("Spider", WORKS + "custom_settings = {'DOWNLOAD_DELAY', 1}", "is a set, not a dict"),
        ("Spider", WORKS + "handle_httpstatus_list = 404", "Did you mean [404]?"),
        ("Spider", WORKS + "handle_httpstatus_list = ['404', 500]", "Did you mean [404, 500]?"),
        ("Spider", "start_urls = SITE" + PARSES, "it is one string, not a list"),
        ("Spider", "start_urls = [SITE, 'shop.test/tea']" + PARSES, "Did you mean 'https://shop.test/tea'?"),
        ("CrawlSpider", STARTS + "rules = (Rule())", "rules is one Rule, not a list"),
        ("CrawlSpider", STARTS + "rules = [Rule(LinkExtractor)]", "Did you mean LxmlLinkExtractor()?"),
        ("CrawlSpider", STARTS + "rules = [Rule('/tea')]", "Did you mean LinkExtractor(allow='/tea')?"),
        ("CrawlSpider", "rules = [Rule(callback='parse_teas')]\ndef parse_tea(self): pass", "Did you mean parse_tea?"),
        ("CrawlSpider", "rules = [Rule(errback='self.failed')]\ndef failed(self): pass", "Did you mean failed?"),
        ("SitemapSpider", "sitemap_rules = [('', 'parse_te')]\ndef parse_tea(self): pass", "Did you mean parse_tea?"),
    ],
)
async def test_a_typo_that_spoils_the_crawl_stops_it_before_the_first_request(attempt, site, base, body, message):
    with pytest.raises(ValueError) as raised:  # noqa: PT011
        await attempt(body, base)
    assert message in explain(raised.value)
    assert site.hits == []


@pytest.mark.parametrize(
    ("base", "body", "message"),
    [
        ("Spider", "start_url = [SITE]" + PARSES, "Tea has start_url, which nothing reads. Did you mean start_urls?"),
        ("Spider", "startUrls = [SITE]" + PARSES, "Did you mean start_urls?"),
        ("Spider", "strat_urls = [SITE]" + PARSES, "Did you mean start_urls?"),
        ("Spider", "def __init__(self, name):\n self.name = name\n self.start_url = SITE", "Did you mean start_urls?"),
        ("Spider", "def start_request(self): yield Request(SITE)", "nothing calls. Did you mean start_requests?"),
        ("Spider", "async def strat(self): yield Request(SITE)", "Did you mean start?"),
        ("Spider", STARTS + "def prase(self, response): pass", "Did you mean parse?"),
        ("Spider", STARTS + "def Parse(self, response): pass", "Did you mean parse?"),
        ("Spider", STARTS + "def parser(self, response): pass", "Did you mean parse?"),
        ("Spider", WORKS + "custom_setting = {'DOWNLOAD_DELAY': 1}", "Did you mean custom_settings?"),
        ("Spider", WORKS + "CUSTOM_SETTINGS = {'DOWNLOAD_DELAY': 1}", "Did you mean custom_settings?"),
        ("Spider", WORKS + "allowed_domain = ['shop.test']", "Did you mean allowed_domains?"),
        ("CrawlSpider", STARTS + "rule = [Rule()]", "Did you mean rules?"),
        ("SitemapSpider", "sitemap_url = [SITE]", "Did you mean sitemap_urls?"),
    ],
)
async def test_a_misspelt_name_gets_a_warning(attempt, base, body, message):
    (warning,) = await attempt(body, base)
    assert message in warning


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ("download_deley = 0", "Did you mean download_delay?"),
        ("allowed_hosts = ['shop.test']", "Did you mean allowed_domains?"),
        ("useragent = 'tea'", "Did you mean user_agent?"),
        ("handle_http_status_list = [404]", "Did you mean handle_httpstatus_list?"),
        ("def cloesd(self, reason): pass", "Did you mean closed?"),
        ("def on_eror(self, request, error): pass", "Did you mean on_error?"),
        ("rules = [Rule()]", "only a CrawlSpider reads"),
        ("allowed_domains = '127.0.0.1'", "one string, not a list. It is read as ['127.0.0.1']"),
        ("allowed_domains = ['127.0.0.1', 'Shop.test']", "It is read as 'shop.test'"),
        ("allowed_domains = ['127.0.0.1:8000']", "'127.0.0.1:8000' is ignored. Did you mean '127.0.0.1'?"),
        ("allowed_domains = ['https://Shop.test:443/tea']", "Did you mean 'shop.test'?"),
        ("allowed_domains = ['*.shop.test']", "Did you mean 'shop.test'?"),
        ("allowed_domains = 'a.test, b.test'", "Did you mean 'a.test', 'b.test'?"),
        ("allowed_domains = ['shop.test']", "is offsite: allowed_domains drops links to its host. Add '127.0.0.1'"),
        ("allowed_domains = ['127.0.01']", "Did you mean '127.0.0.1' there, not '127.0.01'?"),
        (
            "def __init__(self, name): self.name, self.custom_settings = name, {'DEPTH_LIMIT': 1}",
            "DEPTH_LIMIT in self.custom_settings has no effect",
        ),
        ("handle_httpstatus_all = True", "read only from meta. Set HTTPERROR_ALLOW_ALL"),
        ("custom_settings = {'USER_AGENTS': ['tea']}", "Did you mean USER_AGENT?"),
        ("import os\ncustom_settings = {'DEPTH_LIMT': os.environ.get('DEPTH_LIMT')}", "Did you mean DEPTH_LIMIT?"),
        (
            "start_urls = SITE\nasync def start(self):\n yield Request(SITE)\n for url in self.start_urls: pass",
            "start_urls is one string, not a list",
        ),
        ("start_urls = [SITE + '/a' + SITE]", "Is a comma missing?"),
        ("start_urls = [SITE, 'htps://127.0.0.1:1/']", "Did you mean https?"),
    ],
)
async def test_a_lesser_typo_gets_one_warning_and_the_crawl_goes_on(attempt, site, caplog, body, message):
    (warning,) = await attempt(WORKS + body)
    assert message in warning
    assert [record.message for record in caplog.records if record.levelname == "WARNING"] == [warning]
    assert len(site.hits) == 1


@pytest.mark.parametrize("is_fed", [False, True])
async def test_a_misspelt_start_fails_the_crawl_if_no_request_comes(site, is_fed):
    def feed(spider):
        spider.crawler.engine.crawl(Request(spider.start_url))

    site["/"] = ""
    result = await crawl(Follower, receivers={signals.spider_opened: feed} if is_fed else {}, start_url=site.url)
    assert result.crawler.ending.exit_status == (0 if is_fed else 1)


async def test_a_setting_turns_the_refusal_into_a_warning(attempt, site):
    (warning,) = await attempt(WORKS + "handle_httpstatus_list = ['404']", settings={"STRICT_COMPONENTS": False})
    assert ("Did you mean [404]?" in warning, len(site.hits)) == (True, 1)


async def test_a_start_request_that_is_dropped_as_offsite_is_warned_about(attempt, caplog):
    await attempt("allowed_domains = ['shop.test']\nasync def start(self): yield Request(SITE)")
    assert "is offsite, and is dropped. Add '127.0.0.1' to allowed_domains" in caplog.text


@pytest.mark.parametrize(
    ("body", "options"),
    [
        ("start_url = SITE\nasync def start(self): yield Request(self.start_url)" + PARSES, {}),
        ("start_url = SITE\nstart_urls = [start_url]" + PARSES, {}),
        ("allowed_domain = '127.0.0.1'\nstart_urls = [SITE + '/' + allowed_domain]" + PARSES, {}),
        (WORKS + "allowed_domain = 'a'", {"outside": "def host(crawling): return crawling.allowed_domain"}),
        (WORKS + "custom_setting = 1", {"outside": "def of(thing): return getattr(thing, 'custom_setting')"}),
        (WORKS + "allowed_domain = 'a'", {"settings": {"SHOP_FOLDER": "%(allowed_domain)s"}}),
        (WORKS, {"base": "Base", "outside": SHARED_BASE}),
        (WORKS + "custom_settings_dev = {}\ncustom_settings2 = {}\n_allowed_domains = []", {}),
        (WORKS + "domain = start_date = start_page = names = state = url = urls = rule = headers = 1", {}),
        (WORKS + "def parse_item(self): pass\ndef parse_start(self): pass\ndef closed(self, reason): pass", {}),
        (WORKS + "start_urls = [SITE + '/web/2020/' + SITE, SITE + '/?next=' + SITE]", {}),
        ("start_urls = Column()" + PARSES, {"outside": COLUMN}),
        (OPENS + PARSES, {}),
        (WORKS + "_rules = _cbs = 5\nstart_url = 1\nallowed_domain = 'a'\nhost = allowed_domain", {}),
        (
            "start_urls = SITE + '/{}'\nasync def start(self): yield Request(self.start_urls.format(1))" + PARSES,
            {"outside": "class Other:\n def urls(self): return [url for url in self.start_urls]"},
        ),
        (WORKS + "custom_settings = {'FEED_EXPORT_INDENT': -1}", {}),
        *(
            (
                WORKS + "custom_settings = {'USER_AGENTS': ['tea'], 'DOWNLOADER_MIDDLEWARES': {Agents: 1}}",
                {"outside": AGENTS.format(reading)},
            )
            for reading in (".getlist('USER_AGENTS')", "['USER_AGENTS']")
        ),
        (WORKS + "allowed_domains = [None, '127.0.0.1']", {}),
        (STARTS + "rules = [Rule(callback='parser')]\ndef parser(self, response): pass", {"base": "CrawlSpider"}),
        (
            WORKS + "allowed_domains = ['shop.test']",
            {
                "settings": {
                    "DOWNLOADER_MIDDLEWARES": {"crawlframe.downloadermiddlewares.offsite.OffsiteMiddleware": None}
                }
            },
        ),
    ],
)
async def test_a_working_spider_gets_no_alarm(attempt, site, body, options):
    assert await attempt(body, **options) == []
    assert site.hits
