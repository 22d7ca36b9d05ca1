import json

import pytest
import redis

from tests.plugins.support import crawl, serving
from tests.support.ports import unused_port
from tests.support.servers import program
from tests.support.site import links


@pytest.fixture
def store(shop, tmp_path_factory):
    port = unused_port()
    shop.add_settings(
        REDIS_URL=f"redis://127.0.0.1:{port}",
        SCHEDULER="scrapy_redis.scheduler.Scheduler",
        DUPEFILTER_CLASS="scrapy_redis.dupefilter.RFPDupeFilter",
        SCHEDULER_PERSIST=True,
        ITEM_PIPELINES={"scrapy_redis.pipelines.RedisPipeline": 300},
    )
    command = [program("redis-server"), "--bind", "127.0.0.1", "--port", str(port), "--save", ""]
    with serving(command, port, tmp_path_factory.mktemp("redis")), redis.Redis("127.0.0.1", port) as client:
        yield client


def write_spider(shop, base="scrapy_redis.spiders.RedisSpider", start_urls=()):
    shop.write(
        "shop/spiders/tea.py",
        f"""
        import scrapy, scrapy_redis.spiders

        class Tea({base}):
            name = "tea"
            start_urls = {start_urls!r}

            def parse(self, response):
                yield {{"page": response.url.rpartition("/")[2]}}
                yield from response.follow_all(css="a")
        """,
    )


def test_a_second_process_takes_up_the_queue_and_the_seen_set(shop, site, store):
    site.default = links(*(f"/{number}" for number in range(10)))
    write_spider(shop, "scrapy.Spider", [site / "start"])
    first, _ = crawl(shop, "-s", "CLOSESPIDER_PAGECOUNT=3", "-s", "CONCURRENT_REQUESTS=1")
    assert store.zcard("tea:requests") == 11 - len(first) > 0
    assert store.scard("tea:dupefilter") == 10

    second, log = crawl(shop)
    pages = sorted(item["page"] for item in first + second)
    assert pages == [*"0123456789", "start", "start"]
    assert sorted(json.loads(item)["page"] for item in store.lrange("tea:items", 0, -1)) == pages
    assert store.zcard("tea:requests") == 0
    assert "'scheduler/dequeued/redis'" in log


def test_a_redis_spider_reads_its_start_urls_from_redis_batch_by_batch(shop, site, store):
    site.default = "tea"
    write_spider(shop)
    store.rpush("tea:start_urls", *(json.dumps({"url": site / name}) for name in "abc"))
    items, _ = crawl(shop, "-a", "redis_batch_size=1", "-s", "CLOSESPIDER_ITEMCOUNT=3")
    assert items == [{"page": "a"}, {"page": "b"}, {"page": "c"}]
    assert store.llen("tea:start_urls") == 0


def test_the_stats_can_live_in_redis(shop, site, store):
    site.default = "tea"
    write_spider(shop)
    store.rpush("tea:start_urls", json.dumps({"url": site / "a"}))
    # This collector reads back only whole numbers, which is too little for LogStats, in Scrapy as well.
    shop.add_settings(STATS_CLASS="scrapy_redis.stats.RedisStatsCollector", LOGSTATS_INTERVAL=0)
    crawl(shop, "-s", "CLOSESPIDER_ITEMCOUNT=1")
    assert store.hmget("tea:stats", "item_scraped_count", "finish_reason") == [b"1", b"closespider_itemcount"]


def test_the_redis_scheduler_can_build_the_stock_dupe_filter(shop, site, store):
    site.default = links("/a")
    write_spider(shop)
    store.rpush("tea:start_urls", json.dumps({"url": site / "start"}))
    _, log = crawl(shop, "-s", "DUPEFILTER_CLASS=scrapy.dupefilters.RFPDupeFilter", "-s", "CLOSESPIDER_ITEMCOUNT=2")
    assert site.paths == ["/start", "/a"]
    assert "'dupefilter/filtered': 1" in log
