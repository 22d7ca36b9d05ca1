from tests.plugins.support import crawl
from tests.support.site import redirect


def test_marked_requests_look_like_a_browser_s(shop, site):
    site["/moved"] = redirect("/browser", Set_Cookie="tea=assam")
    site["/browser"] = site["/plain"] = "<p>tea"
    shop.add_settings(DOWNLOAD_HANDLERS={"http": "scrapy_impersonate.ImpersonateDownloadHandler"}, USER_AGENT=None)
    shop.write(
        "shop/spiders/tea.py",
        f"""
        import scrapy

        class Tea(scrapy.Spider):
            name = "tea"

            async def start(self):
                yield scrapy.Request("{site.url}/moved", meta={{"impersonate": "chrome"}})

            def parse(self, response):
                yield {{"text": response.css("p::text").get(), "flags": response.flags}}
                yield response.follow("/plain")
        """,
    )
    assert crawl(shop)[0] == [{"text": "tea", "flags": ["impersonate"]}, {"text": "tea", "flags": []}]
    browser, plain = site.hit("/browser").headers, site.hit("/plain").headers
    assert "Chrome/" in browser["User-Agent"]
    assert (browser["Sec-Fetch-Mode"], plain["Sec-Fetch-Mode"]) == ("navigate", None)
    assert browser["Cookie"] == plain["Cookie"] == "tea=assam"
