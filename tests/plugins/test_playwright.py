from tests.plugins.support import crawl
from tests.support.servers import program

OFFLINE = [
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
]
PAGE = """
<link rel="icon" href="data:,">
<h1>no script</h1><button onclick="document.querySelector('h1').textContent += ' and clicked'">more</button>
<script>document.querySelector("h1").textContent = "rendered"</script>
"""


def test_marked_requests_go_through_the_browser_and_others_do_not(shop, site):
    site.default = PAGE
    shop.add_settings(
        DOWNLOAD_HANDLERS={"http": "scrapy_playwright.handler.ScrapyPlaywrightDownloadHandler"},
        TWISTED_REACTOR="twisted.internet.asyncioreactor.AsyncioSelectorReactor",
        PLAYWRIGHT_LAUNCH_OPTIONS={"executable_path": program("chromium"), "args": OFFLINE},
    )
    shop.write(
        "shop/spiders/tea.py",
        f"""
        import scrapy
        from scrapy_playwright.page import PageMethod

        class Tea(scrapy.Spider):
            name = "tea"

            async def start(self):
                yield scrapy.Request("{site.url}/plain")
                clicks = [PageMethod("click", "button")]
                yield scrapy.Request("{site.url}/click", meta=dict(playwright=True, playwright_page_methods=clicks))
                yield scrapy.Request("{site.url}/page", self.drive, meta=dict(playwright=1, playwright_include_page=1))

            def parse(self, response):
                yield {{response.url.rpartition("/")[2]: response.css("h1::text").get()}}

            async def drive(self, response):
                page = response.meta["playwright_page"]
                await page.click("button")
                yield {{"page": await page.inner_text("h1")}}
                await page.close()
        """,
    )
    items, log = crawl(shop)
    assert {name: text for item in items for name, text in item.items()} == {
        "plain": "no script",
        "click": "rendered and clicked",
        "page": "rendered and clicked",
    }
    assert "'playwright/page_count': 2" in log
    assert "Closing browser" in log
