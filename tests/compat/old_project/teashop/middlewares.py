from scrapy.downloadermiddlewares.retry import RetryMiddleware
from scrapy.dupefilters import RFPDupeFilter
from scrapy.item import BaseItem
from scrapy.utils.request import request_fingerprint
from scrapy.utils.url import url_query_cleaner
from twisted.internet import task


class SessionBlindFilter(RFPDupeFilter):
    def __init__(self, path=None, debug=False):
        super().__init__(path, debug)

    def request_fingerprint(self, request):
        return request_fingerprint(request.replace(url=url_query_cleaner(request.url, ["sid"], remove=True)))


class SoldOutRetry(RetryMiddleware):
    def process_response(self, request, response, spider):
        if b"try again" in response.body:
            return self._retry(request, "sold out", spider) or response
        return super().process_response(request, response, spider)


class Token:
    def __init__(self, token):
        self.token = token

    @classmethod
    def from_settings(cls, settings):
        return cls(settings["TOKEN"])

    def process_request(self, request, spider):
        from twisted.internet import reactor

        return task.deferLater(reactor, 0, request.headers.__setitem__, "X-Token", f"{spider.name}:{self.token}")


class Campaign:
    def process_start_requests(self, start_requests, spider):
        for request in start_requests:
            request.meta["campaign"] = "spring"
            yield request

    def process_spider_output(self, response, result, spider):
        for output in result:
            if isinstance(output, BaseItem):
                output["campaign"] = response.meta["campaign"]
            else:
                output.meta["campaign"] = response.meta["campaign"]
            yield output
