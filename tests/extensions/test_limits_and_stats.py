import itertools

import pytest

from crawlframe import Spider, signals
from crawlframe.statscollectors import StatsCollector
from tests.support.crawling import Follower, Yielder, crawl
from tests.support.site import Page


class Endless(Spider):
    def parse(self, response):
        if self.mode == "items":  # first, or the next page could come before it
            yield {"n": 1}
        yield response.follow(response.url, dont_filter=True)
        if self.mode == "errors":
            raise ValueError


@pytest.mark.parametrize(
    ("limit", "mode", "counter"),
    [
        ("itemcount", "items", "item_scraped_count"),
        ("pagecount", "items", "response_received_count"),
        ("pagecount_no_item", "", "response_received_count"),
        ("errorcount", "errors", "spider_exceptions/count"),
    ],
)
async def test_a_count_closes_the_spider(limit, mode, counter):
    result = await crawl(Endless, {f"CLOSESPIDER_{limit.upper()}": 5}, start_urls=["data:,"], mode=mode)
    assert (result.reason, result.stats[counter]) == (f"closespider_{limit}", 5)


async def test_items_keep_the_no_item_limits_from_closing_the_spider():
    settings = {"CLOSESPIDER_PAGECOUNT_NO_ITEM": 2, "CLOSESPIDER_TIMEOUT_NO_ITEM": 0.2, "CLOSESPIDER_TIMEOUT": 0.5}
    assert (await crawl(Endless, settings, start_urls=["data:,"], mode="items")).reason == "closespider_timeout"
    result = await crawl(Endless, {"CLOSESPIDER_TIMEOUT_NO_ITEM": 0.05}, start_urls=["data:,"], mode="")
    assert result.reason == "closespider_timeout_no_item"


async def test_memory_is_recorded_warned_about_and_limited():
    warned = []
    settings = {"MEMUSAGE_WARNING_MB": 1, "MEMUSAGE_LIMIT_MB": 2}
    result = await crawl(
        Yielder,
        settings,
        outputs=itertools.repeat({}),
        receivers={signals.memusage_warning_reached: lambda: warned.append(1)},
    )
    assert (result.reason, warned) == ("memusage_exceeded", [1])
    assert result.stats["memusage/max"] >= result.stats["memusage/startup"] > 10_000_000


async def test_progress_is_logged_at_intervals_and_the_stats_at_the_end(site, caplog):
    caplog.set_level("INFO")
    site["/a"], site["/b"] = "", Page(seconds=0.3)
    stats = (await crawl(Follower, {"LOGSTATS_INTERVAL": 0.05}, start_urls=[site / "a", site / "b"])).stats
    assert "Crawled 1 pages (at 1200 pages/min), scraped 1 items (at 1200 items/min)" in caplog.messages
    assert "'item_scraped_count': 2" in caplog.text
    assert stats["finish_time"] > stats["start_time"]
    assert stats["elapsed_time_seconds"] >= 0.3


async def test_log_records_are_counted_from_the_log_level_up(caplog):
    class Talker(Spider):
        def parse(self, response):
            self.logger.info("quiet")
            self.logger.warning("loud")

    caplog.set_level("DEBUG")
    stats = (await crawl(Talker, {"LOG_LEVEL": "WARNING"}, start_urls=["data:,"])).stats
    assert {key: value for key, value in stats.items() if key.startswith("log_count")} == {"log_count/WARNING": 1}


async def test_a_crawl_runs_without_stats():
    result = await crawl(Yielder, {"STATS_CLASS": "crawlframe.statscollectors.DummyStatsCollector"}, outputs=[{}])
    assert (result.items, result.stats) == ([{}], {})


async def test_a_collector_that_has_none_for_its_values_costs_no_page(site):
    class Silent(StatsCollector):
        def get_stats(self, spider=None):
            return None

    site["/"] = "tea"
    assert len((await crawl(Follower, {"STATS_CLASS": Silent}, start_urls=[site / ""])).items) == 1
