from tests.plugins.support import crawl
from tests.support.site import links

SPIDER = """
import attrs, scrapy
from scrapy_poet import DummyResponse, callback_for
from web_poet import HttpClient, PageParams, RequestUrl, WebPage, field
from web_poet.exceptions import Retry

@attrs.define
class TeaPage(WebPage[dict]):
    http: HttpClient
    params: PageParams

    @field
    def name(self):
        if not self.css("h1"):
            raise Retry("half a page")
        return self.css("h1::text").get()

    @field
    async def stock(self):
        return (await self.http.get(self.urljoin("/stock"))).json()[self.params["unit"]]

class Tea(scrapy.Spider):
    name = "tea"
    parse_tea = callback_for(TeaPage)

    async def start(self):
        yield scrapy.Request(self.url, self.parse_list)
        yield scrapy.Request(self.url + "/never", self.without_download)

    def parse_list(self, response, page: WebPage):
        for unit in ("grams", "tins"):
            yield response.follow(page.css("a")[0], self.parse_tea, meta={"page_params": {"unit": unit}})

    def without_download(self, response: DummyResponse, url: RequestUrl):
        yield {"name": str(url).rpartition("/")[2], "stock": 0}
"""


def test_page_objects_are_injected_retried_and_can_download(shop, site):
    site["/"] = links("/assam")
    site["/assam"] = ["<p>loading", "<h1>Assam</h1>"]
    site["/stock"] = '{"grams": 500, "tins": 4}'
    shop.add_settings(ADDONS={"scrapy_poet.Addon": 300})
    shop.write("shop/spiders/tea.py", SPIDER)
    items, log = crawl(shop, "-a", f"url={site.url}")
    assert sorted((item["stock"], item["name"]) for item in items) == [(0, "never"), (4, "Assam"), (500, "Assam")]
    assert "/never" not in site.paths
    assert "'retry/reason_count/half a page': 1" in log
    assert f"'downloader/response_count': {len(site.hits)}," in log


def test_its_command_is_found_and_saves_a_fixture(shop, site):
    site["/"] = "<h1>Assam</h1>"
    shop.add_settings(ADDONS={"scrapy_poet.Addon": 300})
    shop.write(
        "shop/pages.py",
        """
        from web_poet import WebPage, field

        class Tea(WebPage[dict]):
            @field
            def name(self):
                return self.css("h1::text").get()
        """,
    )
    done = shop("savefixture", "shop.pages.Tea", site.url)
    assert done.returncode == 0, done.stderr
    assert shop.json("fixtures/shop.pages.Tea/test-1/output.json") == {"name": "Assam"}
