from contextlib import ExitStack

import pytest

from tests.plugins.support import crawl
from tests.support.ports import unused_port
from tests.support.proxy import Proxy

PAGES = 60  # the plugin picks proxies at random, and this many make it all but certain that it tries each


@pytest.fixture
def proxies():
    with ExitStack() as stack:
        started = [Proxy() for _ in range(3)]
        for proxy in started:
            stack.callback(proxy.stop)
        yield started


def test_requests_spread_over_the_proxies_that_work(shop, site, proxies):
    site.default = "tea"
    *working, banned = proxies
    banned.required_credentials = "nobody has these"
    shop.add_settings(
        ROTATING_PROXY_LIST=[*(proxy.address for proxy in proxies), f"127.0.0.1:{unused_port()}"],
        ROTATING_PROXY_PAGE_RETRY_TIMES=20,
        ROTATING_PROXY_BACKOFF_BASE=1e9,
        ROTATING_PROXY_BACKOFF_CAP=1e9,
        DOWNLOADER_MIDDLEWARES={
            "rotating_proxies.middlewares.RotatingProxyMiddleware": 610,
            "rotating_proxies.middlewares.BanDetectionMiddleware": 620,
        },
    )
    shop.write(
        "shop/spiders/tea.py",
        f"""
        import scrapy

        class Tea(scrapy.Spider):
            name = "tea"
            start_urls = ["{site.url}/%d" % number for number in range({PAGES})]

            def parse(self, response):
                yield {{"proxy": response.meta["proxy"]}}
        """,
    )
    items, log = crawl(shop)
    assert len(items) == len(site.hits) == sum(len(proxy.heads) for proxy in working) == PAGES
    assert {item["proxy"] for item in items} == {proxy.url for proxy in working}
    for stat in ("'proxies/good': 2", "'proxies/dead': 2", "'bans/status/407'"):
        assert stat in log
