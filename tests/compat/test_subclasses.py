"""Subclasses of built-in components, as projects wrote them for Scrapy 2.8 to 2.19."""

import json
from hashlib import md5
from io import BytesIO

from PIL import Image

from tests.support.site import Page, Raw, redirect


def test_middlewares_can_call_and_override_helpers_with_the_spider(aliased, site):
    site.default = "tea"
    site["/robots.txt"] = "User-agent: *\nDisallow: /private"
    site["/busy"], site["/cut"] = [Page(status=503), "tea"], [Raw(b"", close=True), "tea"]
    site["/moved"], site["/posted"] = redirect("/new"), redirect("/got", 307)
    done = aliased(f"""
        import scrapy
        from scrapy.downloadermiddlewares import redirect, retry, robotstxt
        from twisted.web.client import ResponseFailed

        class Retry(retry.RetryMiddleware):
            def __init__(self):
                self.max_retry_times, self.retry_http_codes, self.priority_adjust = 1, {{503}}, 0

            @classmethod
            def from_crawler(cls, crawler):
                return cls()

            def _retry(self, request, reason, spider):
                print("retry", spider.name, request.url[-3:], isinstance(reason, ResponseFailed))
                return super()._retry(request, reason, spider)

        class Redirect(redirect.RedirectMiddleware):
            def process_response(self, request, response, spider):
                if response.status != 307:
                    return super().process_response(request, response, spider)
                again = self._redirect_request_using_get(request, response.urljoin("got"))
                return self._redirect(again, request, spider, "mine")

            def _redirect(self, redirected, request, spider, reason):
                print("redirect", spider.name, reason)
                return super()._redirect(redirected, request, spider, reason)

        class Robots(robotstxt.RobotsTxtMiddleware):
            def process_request_2(self, rp, request, spider):
                if request.url != spider.exempt:
                    super().process_request_2(rp, request, spider)

        class Tea(scrapy.Spider):
            exempt = {site / "private?ok"!r}
            def start_requests(self):
                for path in "busy", "cut", "moved", "private", "private?ok":
                    yield scrapy.Request({site.url!r} + "/" + path)
                yield scrapy.FormRequest({site / "posted"!r}, formdata={{"tea": "1"}})
            def parse(self, response): ...

        table = {{Retry: 550, Redirect: 600, Robots: 100}}
        table |= {{cls.__base__: None for cls in table}}
        stats = crawl(Tea, DOWNLOADER_MIDDLEWARES=table, ROBOTSTXT_OBEY=True).stats
        print("stats", stats.get_value("downloader/exception_type_count/scrapy.exceptions.IgnoreRequest"),
              stats.get_value("retry/reason_count/scrapy.exceptions.DownloadFailedError"))
    """)
    assert sorted(done.stdout.splitlines()) == [
        "redirect test 302",
        "redirect test mine",
        "retry test cut True",
        "retry test usy False",
        "stats 1 1",
    ]
    assert " ".join(sorted(site.paths)) == "/busy /busy /cut /cut /got /moved /new /posted /private?ok /robots.txt"
    assert (site.hit("/got").method, site.hit("/got").body) == ("GET", b"")


def test_middlewares_and_extensions_have_the_members_that_subclasses_use(aliased, site):
    site.default = Page("<p>tea</p>", headers={"Set-Cookie": "cup=1"})
    done = aliased(f"""
        import scrapy
        from scrapy.downloadermiddlewares import cookies, httpproxy
        from scrapy.dupefilters import RFPDupeFilter
        from scrapy.extensions import corestats, logstats
        from scrapy.spidermiddlewares.referer import ReferrerPolicy

        class Cookies(cookies.CookiesMiddleware):
            def process_request(self, request, spider):
                jar = self.jars[None]
                self._process_cookies(self._get_request_cookies(jar, request), jar=jar, request=request)
                jar.add_cookie_header(request)
                self._debug_cookie(request, spider)

        class Proxy(httpproxy.HttpProxyMiddleware):
            def process_response(self, request, response, spider):
                response.css("p")
                response._set_body(response.body + b"<p>milk</p>")
                return response

        class Stats(corestats.CoreStats):
            def item_scraped(self, item, spider):
                super().item_scraped(item, spider)
                engine = spider.crawler.engine
                print("load", len(engine.scraper.slot.active), len(engine.slot.scheduler.mqs), engine.slot.closing)

        class Log(logstats.LogStats):
            def __init__(self, stats, interval):
                super().__init__(stats, interval / 2)
            def log(self, spider):
                print("log", self.multiplier, self.pagesprev, self.stats is spider.crawler.stats)

        class Filter(RFPDupeFilter):
            def log(self, request, spider):
                print("dupe", self.logdupes, self.logger.name)
                self.logdupes = False

        class Policy(ReferrerPolicy):
            def referrer(self, response_url, request_url):
                return self.strip_url(response_url, origin_only=True) + "from"

        class Tea(scrapy.Spider):
            def start_requests(self):
                yield scrapy.Request({site / "first"!r}, cookies={{"pot": "2"}})
            def parse(self, response):
                yield from (response.follow("/next", self.last) for _ in range(3))
                yield {{}}
            def last(self, response):
                print("page", response.css("p::text").getall())

        print("proxy", Proxy()._get_proxy("ann:tea@proxy.test:1", "http"), Proxy()._basic_auth_header("ann", "tea"))
        crawler = crawl(
            Tea,
            DOWNLOADER_MIDDLEWARES={{Cookies: 700, Cookies.__base__: None, Proxy: 1}},
            EXTENSIONS={{Stats: 0, Stats.__base__: None, Log: 0}},
            DUPEFILTER_CLASS=Filter, REFERRER_POLICY="__main__.Policy", COOKIES_DEBUG=True,
        )
        print("items", crawler.stats.get_value("item_scraped_count"), crawler.engine.open_spiders)
    """)
    assert done.stdout.splitlines() == [
        "proxy (b'YW5uOnRlYQ==', 'http://proxy.test:1') b'YW5uOnRlYQ=='",
        "log 2.0 0 True",
        "dupe True scrapy.dupefilters",
        "dupe False scrapy.dupefilters",
        "load 1 1 False",
        "page ['tea', 'milk']",
        "items 1 []",
    ]
    assert (site.hit("/next").headers["Cookie"], site.hit("/next").headers["Referer"]) == (
        "pot=2; cup=1",
        site / "from",
    )
    assert "Cookie: pot=***; cup=***" in done.stderr


def test_a_media_pipeline_s_plain_hooks_get_values_and_deferreds_from_super(aliased, cli, site):
    Image.new("RGB", (8, 8)).save(picture := BytesIO(), "JPEG")
    site["/a.jpg"], site["/good.txt"], site["/bad.txt"] = picture.getvalue(), "tea", "coffee"
    done = aliased(f"""
        import json, os, scrapy
        from scrapy.pipelines import files, images, media
        from twisted.internet import task

        class Images(images.ImagesPipeline):
            def process_item(self, item, spider):
                return super().process_item(item, spider).addCallback(lambda item: item | {{"seen": True}})

            def image_downloaded(self, response, request, info):
                checksum = images.ImagesPipeline.image_downloaded(self, response, request, info)
                return [checksum, len(os.listdir("images/full"))]

        class SlowStore(files.FSFilesStore):
            def persist_file(self, path, buf, info, meta=None, headers=None):
                from twisted.internet import reactor
                name = path if buf.getvalue() == b"tea" else "../refused"
                return task.deferLater(reactor, 0.01, super().persist_file, name, buf, info)

        class Files(files.FilesPipeline):
            STORE_SCHEMES = {{"": SlowStore}}

            def media_downloaded(self, response, request, info, *, item=None):
                result = super().media_downloaded(response, request, info, item=item)
                return [result["checksum"], len(response.body)]

            def inc_stats(self, spider, status):
                super().inc_stats(spider, spider.name)

            def item_completed(self, results, item, info):
                return super().item_completed(results, item | {{"stored": len(os.listdir("files/full"))}}, info)

        class Awaiting(files.FilesPipeline):
            async def media_downloaded(self, response, request, info, *, item=None):
                return (await super().media_downloaded(response, request, info, item=item))["status"]

        class Texts(media.MediaPipeline):
            def get_media_requests(self, item, info):
                return scrapy.Request(item["file_urls"][0])
            def item_completed(self, results, item, info):
                return item | {{"text": results[0][1].text}}

        class Tea(scrapy.Spider):
            def start_requests(self):
                yield {{"image_urls": [{site / "a.jpg"!r}], "file_urls": [{site / "good.txt"!r}, {site / "bad.txt"!r}]}}

        crawler = crawl(
            Tea, ITEM_PIPELINES={{Images: 1, Files: 2, Awaiting: 3, Texts: 4}}, FEEDS={{"items.json": {{}}}},
            IMAGES_STORE="images", FILES_STORE="files", AWAITING_FILES_RESULT_FIELD="awaited", FILES_EXPIRES=0,
        )
        print(crawler.stats.get_value("file_status_count/test") > 0, crawler.stats.get_value("file_error_count"))
    """)
    (item,) = cli.json("items.json")
    assert item["images"][0]["checksum"] == [md5(picture.getvalue()).hexdigest(), 1]
    assert (item["files"], item["stored"]) == ([[md5(b"tea").hexdigest(), 3]], 1)
    assert (item["seen"], item["awaited"], item["text"]) == (True, ["downloaded"] * 2, "tea")
    assert done.stdout == "True 1\n"


def test_an_exporter_can_call_and_override_the_steps_of_a_row(aliased):
    done = aliased("""
        import csv, io, json
        from scrapy.exporters import CsvItemExporter, JsonItemExporter

        class Piped(CsvItemExporter):
            def _join_if_needed(self, value):
                return "|".join(value) if isinstance(value, list) else value

        class Titled(CsvItemExporter):
            def _write_headers_and_set_fields_to_export(self, item):
                self.fields_to_export = ["tags"]
                self.csv_writer.writerow(self._build_row([b"Tags"]))

        class Shouting(CsvItemExporter):
            def _build_row(self, values):
                return (value.upper() for value in super()._build_row(values))

        class Headless(CsvItemExporter):
            def __init__(self, file):
                super().__init__(file)
                self._headers_not_written = False

        class SelfMade(CsvItemExporter):
            def __init__(self, file):
                self._configure({})
                self.include_headers_line = True
                self.stream = io.TextIOWrapper(file, newline="", write_through=True)
                self.csv_writer = csv.writer(self.stream, delimiter=";")

        class Names(JsonItemExporter):
            def export_item(self, item):
                self._add_comma_after_first()
                self.file.write(self.encoder.encode(item["name"]).encode())

        for cls in Piped, Titled, Shouting, Headless, SelfMade, Names:
            exporter = cls(file := io.BytesIO())
            exporter.start_exporting()
            exporter.export_item({"name": "assam", "tags": ["a", "b"]})
            exporter.export_item({"name": "=oolong", "tags": []})
            exporter.finish_exporting()
            print(json.dumps(file.getvalue().decode().splitlines()))
    """)
    assert list(map(json.loads, done.stdout.splitlines())) == [
        ["name,tags", "assam,a|b", "'=oolong,"],
        ["Tags", '"a,b"', '""'],
        ["NAME,TAGS", 'ASSAM,"A,B"', "'=OOLONG,"],
        ['assam,"a,b"', "'=oolong,"],
        ["name;tags", "assam;a,b", "'=oolong;"],
        ['["assam","=oolong"]'],
    ]


def test_a_resolver_s_subclass_and_its_cache_can_give_a_host_its_address(aliased, site):
    site.default = "tea"
    done = aliased(f"""
        import scrapy
        from scrapy.resolver import CachingThreadedResolver, dnscache

        class Staging(CachingThreadedResolver):
            def getHostByName(self, name, timeout=None):
                return super().getHostByName({{"shop.invalid": "localhost"}}.get(name, name), timeout)

        class Tea(scrapy.Spider):
            start_urls = [{site.url!r}.replace("127.0.0.1", host) for host in ("shop.invalid", "cdn.invalid")]
            def parse(self, response):
                print(response.url.split(":")[1], response.text)

        dnscache["cdn.invalid"] = "127.0.0.1"
        crawl(Tea, TWISTED_DNS_RESOLVER=Staging)
    """)
    assert sorted(done.stdout.splitlines()) == ["//cdn.invalid tea", "//shop.invalid tea"]
