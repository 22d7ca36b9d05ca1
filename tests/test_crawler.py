"""Runners and processes: crawls started from a script."""

import inspect

import pytest

from crawlframe.crawler import AsyncCrawlerRunner, Crawler, CrawlerRunner
from crawlframe.statscollectors import MemoryStatsCollector
from tests.support.crawling import Follower, crawl
from tests.support.site import Page

SPIDERS = """
    from crawlframe import Spider

    class Echo(Spider):
        name = "echo"

        async def parse(self, response):
            print(self.word, response.text, self.settings["TWISTED_REACTOR"].split(".")[-1])
"""


@pytest.mark.parametrize("cls", [CrawlerRunner, AsyncCrawlerRunner])
async def test_a_runner_runs_crawls_side_by_side_each_with_its_own_stats(site, cls):
    runner = cls({"USER_AGENT": "shared"})
    crawlers = [runner.create_crawler(Follower) for _ in range(2)]
    for count, crawler in enumerate(crawlers, 1):
        runner.crawl(crawler, name="test", start_urls=[site / n for n in range(count)])
    assert runner.crawlers == set(crawlers)
    await runner.join()
    assert [crawler.stats.get_value("downloader/request_count") for crawler in crawlers] == [1, 2]
    assert (runner.crawlers, {hit.headers["User-Agent"] for hit in site.hits}) == (set(), {"shared"})


async def test_a_crawler_has_no_stats_before_it_starts_and_runs_once():
    crawler = Crawler(Follower)
    with pytest.raises(RuntimeError, match=r"crawler\.stats does not exist before"):
        crawler.stats  # noqa: B018
    await crawler.crawl(name="test")
    with pytest.raises(RuntimeError, match="only once"):
        await crawler.crawl(name="test")


@pytest.mark.parametrize(
    ("cls", "reactor"),
    [
        ("CrawlerProcess", "twisted.internet.asyncioreactor.AsyncioSelectorReactor"),
        ("AsyncCrawlerProcess", "twisted.internet.asyncioreactor.AsyncioSelectorReactor"),
        ("CrawlerProcess", "twisted.internet.selectreactor.SelectReactor"),
    ],
)
def test_a_process_runs_several_spiders_and_returns(cli, site, cls, reactor):
    site["/"] = "tea"
    cli.write("spiders.py", SPIDERS)
    cli.write(
        "run.py",
        f"""
        from crawlframe.crawler import {cls}
        settings = dict(TWISTED_REACTOR="{reactor}", SPIDER_MODULES=["spiders"], REACTOR_THREADPOOL_MAXSIZE=3)
        process = {cls}(settings)
        for word in ("one", "two"):
            process.crawl("echo", word=word, start_urls=["http://localhost:{site.port}/"])
        from twisted.internet import reactor
        reactor.callLater(0, lambda: print("threads", reactor.getThreadPool().max))
        process.start()
        print("after")
        """,
    )
    done = cli.python("run.py")
    name = reactor.rpartition(".")[2]
    assert sorted(done.stdout.splitlines()) == ["after", f"one tea {name}", "threads 3", f"two tea {name}"]
    assert done.stderr.count("Spider closed (finished)") == 2


def test_crawls_can_follow_each_other_in_one_process(cli):
    cli.write("spiders.py", SPIDERS)
    cli.write(
        "run.py",
        """
        from crawlframe.crawler import CrawlerProcess
        from spiders import Echo
        process = CrawlerProcess({"LOG_ENABLED": False})
        first = process.crawl(Echo, word="one", start_urls=["data:,a"])
        first.addCallback(lambda _: process.crawl(Echo, word="two", start_urls=["data:,b"]))
        process.start()
        """,
    )
    done = cli.python("run.py")
    assert ([line.split()[:2] for line in done.stdout.splitlines()], done.stderr) == ([["one", "a"], ["two", "b"]], "")


def test_the_alias_runs_code_that_imports_scrapy(cli, site):
    site["/"] = "<p>tea</p>"
    cli.write(
        "run.py",
        f"""
        import crawlframe.compat
        crawlframe.compat.install()
        import scrapy
        from scrapy.crawler import CrawlerProcess
        from scrapy.http import Request

        class Old(scrapy.Spider):
            name = "old"
            off = "scrapy.downloadermiddlewares.defaultheaders.DefaultHeadersMiddleware"
            custom_settings = {{"DOWNLOADER_MIDDLEWARES": {{off: None}}}}

            def start_requests(self):
                yield Request("{site.url}")

            def parse(self, response):
                print(scrapy.__version__, Request is crawlframe.Request, scrapy.Selector(response).css("p::text").get())

        process = CrawlerProcess()
        process.crawl(Old)
        process.start()
        """,
    )
    assert cli.python("run.py").stdout == "2.19.0 True tea\n"
    assert (site.hit("/").headers["User-Agent"][:13], site.hit("/").headers["Accept"]) == ("Scrapy/2.19.0", None)


def test_the_late_attributes_can_be_read_off_the_class():
    assert {"engine", "stats"} <= dict(inspect.getmembers(Crawler)).keys()


async def test_a_stats_collector_may_ask_for_the_spider_when_it_persists():
    kept = []

    class History(MemoryStatsCollector):
        def _persist_stats(self, stats, spider):
            super()._persist_stats(stats, spider)
            kept.append((spider.name, stats["finish_reason"]))

    await crawl(Follower, {"STATS_CLASS": History})
    assert kept == [("test", "finished")]


def test_a_resolver_under_the_older_setting_is_used_and_forgets_what_is_taken_from_its_cache(cli, site):
    cli.write(
        "run.py",
        f"""
        from crawlframe import Request, Spider
        from crawlframe.crawler import CrawlerProcess
        from crawlframe.resolver import CachingThreadedResolver, dnscache

        class Own(CachingThreadedResolver):
            def install_on_reactor(self):
                print("installed")
                super().install_on_reactor()

        class Forgetful(Spider):
            name = "forgetful"
            start_urls = ["http://localhost:{site.port}/"]

            def parse(self, response):
                print(list(dnscache))
                dnscache.pop("localhost")
                yield Request(response.url + "again", lambda _: print(list(dnscache)))

        process = CrawlerProcess({{"DNS_RESOLVER": Own}})
        process.crawl(Forgetful)
        process.start()
        """,
    )
    site.default = Page(headers={"Connection": "close"})
    assert cli.python("run.py").stdout.splitlines() == ["installed", "['localhost']", "['localhost']"]


def test_the_reactor_may_be_given_as_a_class(cli):
    cli.write(
        "run.py",
        """
        from twisted.internet.selectreactor import SelectReactor
        from crawlframe import Spider
        from crawlframe.crawler import CrawlerProcess

        process = CrawlerProcess({"TWISTED_REACTOR": SelectReactor})
        process.crawl(Spider, name="idle")
        process.start()
        """,
    )
    assert "Using reactor: twisted.internet.selectreactor.SelectReactor" in cli.python("run.py").stderr


async def test_the_overridden_settings_are_logged_without_secrets(caplog):
    caplog.set_level("INFO", "crawlframe")
    secrets = dict.fromkeys(["HTTPAUTH_PASS", "FTP_PASSWORD", "AWS_SECRET_ACCESS_KEY", "AWS_SESSION_TOKEN"], "hush")
    await crawl(Follower, {**secrets, "HTTPAUTH_DOMAIN": "127.0.0.1", "FILES_STORE": "ftp://ann:hush@127.0.0.1/a"})
    assert ("hush" in caplog.text, "'ftp://ann:***@127.0.0.1/a'" in caplog.text) == (False, True)


async def test_secrets_inside_lists_and_dicts_are_not_logged(caplog):
    caplog.set_level("INFO")
    headers = {"Authorization": "Bearer hush", "Cookie": "id=hush", "X-Api-Key": "hush", "From": "ann@example.com"}
    proxies = ["ann:hush@127.0.0.1:1", "socks5://ann:hu/sh@hush@127.0.0.1:2"]
    await crawl(Follower, {"FEED_EXPORT_FIELDS": {"headers": headers, "proxies": proxies}})
    assert "hush" not in caplog.text
    for shown in ("'ann@example.com'", "'ann:***@127.0.0.1:1'", "'socks5://ann:***@127.0.0.1:2'"):
        assert shown in caplog.text
