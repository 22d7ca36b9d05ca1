from tests.plugins.support import crawl
from tests.support.site import links


def test_a_second_crawl_fetches_only_new_pages(shop, site):
    site.default = "tea"
    shop.add_settings(SPIDER_MIDDLEWARES={"scrapy_deltafetch.DeltaFetch": 100}, DELTAFETCH_ENABLED=True)
    shop.write(
        "shop/spiders/tea.py",
        f"""
        import scrapy

        class Tea(scrapy.Spider):
            name = "tea"
            start_urls = [{site.url!r}]

            async def parse(self, response):
                return response.follow_all(css="a", callback=self.parse_tea)

            async def parse_tea(self, response):
                yield {{"name": response.url.rpartition("/")[2]}}
        """,
    )
    site["/"] = links("/assam")
    assert crawl(shop)[0] == [{"name": "assam"}]
    assert list(shop.folder.glob(".scrapy/deltafetch/tea.db*"))

    site["/"] = links("/assam", "/sencha")
    items, log = crawl(shop)
    assert (items, site.paths.count("/assam")) == ([{"name": "sencha"}], 1)
    assert "'deltafetch/skipped': 1" in log
    assert len(crawl(shop, "-a", "deltafetch_reset=1")[0]) == 2
