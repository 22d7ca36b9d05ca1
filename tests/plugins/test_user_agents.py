import pytest

from tests.plugins.support import crawl


@pytest.mark.parametrize("plugin", ["scrapy_fake_useragent.middleware", "scrapy_user_agents.middlewares"])
def test_requests_get_the_user_agents_of_browsers(shop, site, plugin):
    site.default = "tea"
    shop.add_settings(
        DOWNLOADER_MIDDLEWARES={
            "scrapy.downloadermiddlewares.useragent.UserAgentMiddleware": None,
            f"{plugin}.RandomUserAgentMiddleware": 400,
        },
        FAKEUSERAGENT_PROVIDERS=["scrapy_fake_useragent.providers.FakerProvider"],
    )
    shop.spider(f"""
        start_urls = {[site / str(number) for number in range(20)]}
        def parse(self, response):
            pass
    """)
    crawl(shop)
    agents = {hit.headers["User-Agent"] for hit in site.hits}
    assert len(agents) > 1
    assert all(agent.startswith(("Mozilla/", "Opera/")) for agent in agents)
