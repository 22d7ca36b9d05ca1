"""Members that projects and plugins use, though Scrapy never documented them or has dropped them."""


def test_an_exporter_can_override_and_call_the_older_name_of_get_serialized_fields(aliased):
    done = aliased("""
        import sys
        from scrapy.exporters import JsonLinesItemExporter

        class Shouting(JsonLinesItemExporter):
            def _get_serialized_fields(self, item, default_value=None, include_empty=None):
                return [(name.upper(), value) for name, value in super()._get_serialized_fields(item, "-", True)]

        Shouting(sys.stdout.buffer, fields_to_export=["name", "price"]).export_item({"name": "assam"})
    """)
    assert done.stdout == '{"NAME": "assam", "PRICE": "-"}\n'


def test_a_cookie_jar_gives_the_standard_library_s_cookies(aliased):
    done = aliased("""
        from scrapy.http import Request, Response
        from scrapy.http.cookies import CookieJar
        jar, url = CookieJar(), "http://tea.test/"
        jar.extract_cookies(Response(url, headers={"Set-Cookie": "tea=assam"}), Request(url))
        print([(type(cookie).__module__, cookie.name, cookie.value) for cookie in jar])
    """)
    assert done.stdout == "[('http.cookiejar', 'tea', 'assam')]\n"


def test_a_spider_can_reach_into_the_engine(aliased, site):
    site.default = "tea"
    done = aliased(f"""
        import scrapy

        class Tea(scrapy.Spider):
            start_urls = [{site.url!r}]

            async def parse(self, response):
                engine = self.crawler.engine
                downloader = engine.downloader
                key = downloader._get_slot_key(response.request, self)
                downloader.slots[key].delay = 0.001
                print(key, type(downloader.handlers._handlers["http"]).__name__, len(engine._slot.scheduler))
                print(type(downloader.middleware.middlewares[0]).__name__, len(engine.scraper.spidermw.middlewares) > 3)
                print((await engine.download(response.follow("/more"), self)).text)
                engine.close_spider(self, "enough")

        print(crawl(Tea).stats.get_value("finish_reason"))
    """)
    assert done.stdout.splitlines() == ["127.0.0.1 HTTP11DownloadHandler 0", "OffsiteMiddleware True", "tea", "enough"]


def test_a_request_s_dict_names_a_class_that_scrapy_can_load_too(aliased):
    done = aliased("""
        from scrapy.http import FormRequest, JsonRequest
        from scrapy.utils.request import request_from_dict
        for cls in (FormRequest, JsonRequest):
            fields = cls("http://tea.test/").to_dict()
            print(fields["_class"], type(request_from_dict(fields)) is cls)
    """)
    assert done.stdout.splitlines() == [
        "scrapy.http.request.form.FormRequest True",
        "scrapy.http.request.json_request.JsonRequest True",
    ]


def test_an_older_handler_takes_settings_and_a_spider_and_gives_a_deferred(aliased, site):
    site.default = "from the site"
    done = aliased(f"""
        import scrapy
        from scrapy.core.downloader.handlers.http import HTTPDownloadHandler
        from twisted.internet.defer import succeed

        class Handler(HTTPDownloadHandler):
            def __init__(self, settings, crawler=None):
                super().__init__(settings, crawler)
                self.body = settings["CANNED"]

            def download_request(self, request, spider):
                if request.url.endswith("canned"):
                    return succeed(scrapy.http.Response(request.url, body=self.body + spider.name.encode()))
                return super().download_request(request, spider)

        class Tea(scrapy.Spider):
            start_urls = [{site / "canned"!r}, {site / "fresh"!r}]
            def parse(self, response):
                print(response.body.decode())

        crawl(Tea, DOWNLOAD_HANDLERS={{"http": Handler}}, CANNED=b"for ")
    """)
    assert sorted(done.stdout.splitlines()) == ["for test", "from the site"]


def test_an_item_can_be_sent_through_the_pipelines_by_hand(aliased):
    done = aliased("""
        import scrapy

        class Doubling:
            def process_item(self, item, spider):
                return {"cups": item["cups"] * 2}

        class Tea(scrapy.Spider):
            def start_requests(self):
                self.crawler.engine.scraper.itemproc.process_item({"cups": 2}, self).addCallback(print)
                return []

        crawl(Tea, ITEM_PIPELINES={Doubling: 1})
    """)
    assert done.stdout == "{'cups': 4}\n"


def test_a_selector_reads_any_text_as_html(aliased):
    done = aliased("""
        from scrapy import Selector
        sitemap = '<?xml version="1.0"?><urlset xmlns="urn:map"><loc>/tea</loc></urlset>'
        print(Selector(text=sitemap).css("loc::text").get())
    """)
    assert done.stdout == "/tea\n"
