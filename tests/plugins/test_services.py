"""Plugins for rendering and proxy services, each against a stand-in for its service on loopback."""

import json
from base64 import b64encode

from tests.plugins.support import crawl
from tests.support.site import Page

SPIDER = """
import scrapy
{imports}

class Tea(scrapy.Spider):
    name = "tea"

    def start_requests(self):
        return {requests}

    def parse(self, response):
        cookie = [each.value for each in getattr(response, "cookiejar", ())]
        yield {{"url": response.url, "name": response.css("h1::text").get(), "cookies": cookie}}
"""


def write_spider(shop, requests, imports=""):
    shop.write("shop/spiders/tea.py", SPIDER.format(requests=requests, imports=imports))


def as_json(**fields):
    return Page(json.dumps(fields), headers={"Content-Type": "application/json"})


def test_splash_renders_pages_and_its_fingerprints_filter_repeats(shop, site, other_site):
    splash, page = other_site, site / "assam"
    splash["/render.html"] = "<h1>Rendered</h1>"
    splash["/execute"] = as_json(html="<h1>Scripted</h1>", url=site / "moved", cookies=[{"name": "a", "value": "1"}])
    shop.add_settings(
        SPLASH_URL=splash.url,
        DOWNLOADER_MIDDLEWARES={
            "scrapy_splash.SplashCookiesMiddleware": 723,
            "scrapy_splash.SplashMiddleware": 725,
            "scrapy.downloadermiddlewares.httpcompression.HttpCompressionMiddleware": 810,
        },
        SPIDER_MIDDLEWARES={"scrapy_splash.SplashDeduplicateArgsMiddleware": 100},
        REQUEST_FINGERPRINTER_CLASS="scrapy_splash.SplashRequestFingerprinter",
    )
    script = f"SplashRequest({page!r}, endpoint='execute', args={{'lua_source': 'go'}}, cache_args=['lua_source'])"
    write_spider(shop, f"[SplashRequest({page!r}), SplashRequest({page!r}), {script}]", "from scrapy_splash import *")
    assert sorted(crawl(shop)[0], key=lambda item: item["name"]) == [
        {"url": page, "name": "Rendered", "cookies": []},
        {"url": site / "moved", "name": "Scripted", "cookies": ["1"]},
    ]
    assert json.loads(splash.hit("/execute").body)["lua_source"] == "go"
    assert (sorted(splash.paths), site.paths) == (["/execute", "/render.html"], [])


def test_zyte_smartproxy_sends_requests_through_its_proxy(shop, site, proxy):
    site["/assam"] = "<h1>Assam</h1>"
    proxy.required_credentials = b64encode(b"key:").decode()
    shop.add_settings(
        DOWNLOADER_MIDDLEWARES={"scrapy_zyte_smartproxy.ZyteSmartProxyMiddleware": 610},
        ZYTE_SMARTPROXY_ENABLED=True,
        ZYTE_SMARTPROXY_APIKEY="key",
        ZYTE_SMARTPROXY_URL=proxy.url,
    )
    write_spider(shop, f"[scrapy.Request({site / 'assam'!r})]")
    items, log = crawl(shop)
    assert ([item["name"] for item in items], len(proxy.heads)) == (["Assam"], 1)
    assert "'zyte_smartproxy/request/method/GET': 1" in log


def test_zyte_api_answers_for_the_site_unless_a_request_opts_out(shop, site, other_site):
    api = other_site
    site["/direct"] = "<h1>Direct</h1>"
    api["/extract"] = as_json(
        url=site / "assam",
        statusCode=200,
        httpResponseBody=b64encode(b"<h1>Assam</h1>").decode(),
        httpResponseHeaders=[{"name": "Content-Type", "value": "text/html"}],
    )
    shop.add_settings(ADDONS={"scrapy_zyte_api.Addon": 500}, ZYTE_API_KEY="key", ZYTE_API_URL=api / "")
    direct = f"scrapy.Request({site / 'direct'!r}, meta={{'zyte_api_automap': False}})"
    write_spider(shop, f"[scrapy.Request({site / 'assam'!r}), {direct}]")
    assert sorted(item["name"] for item in crawl(shop)[0]) == ["Assam", "Direct"]
    assert (json.loads(api.hit("/extract").body)["url"], site.paths) == (site / "assam", ["/direct"])
