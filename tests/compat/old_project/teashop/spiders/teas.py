import scrapy
from scrapy.linkextractors import LinkExtractor
from scrapy.spiders import CrawlSpider, Rule

from teashop.items import TeaLoader


class TeaSpider(CrawlSpider):
    name = "teas"
    allowed_domains = ["127.0.0.1"]
    handle_httpstatus_list = [410]
    download_delay = 0.001
    http_user = "clerk"
    http_pass = "kettle"
    http_auth_domain = "127.0.0.1"
    rules = (Rule(LinkExtractor(allow="/tea/"), callback="parse_tea", errback="on_error"),)

    def start_requests(self):
        yield scrapy.Request(self.shop + "/login", self.log_in)

    def log_in(self, response):
        return scrapy.FormRequest.from_response(response, formdata={"user": "ada"})

    def parse_tea(self, response):
        if response.status == 410:
            replacement = scrapy.Request(response.urljoin(response.text), self.parse_tea)
            replacement.meta["campaign"] = "replacement"
            self.crawler.engine.crawl(replacement, self)
            return None
        loader = TeaLoader(response=response)
        loader.add_css("name", "h1::text")
        loader.add_css("price", ".price::text")
        return loader.load_item()

    def on_error(self, failure):
        self.logger.info("Missing: %s", failure.request.url)

    def closed(self, reason):
        self.logger.info("Still queued: %d", len(self.crawler.engine.slot.scheduler))
