from scrapy import Request
from scrapy.exceptions import DropItem


class Stamp:
    def process_request(self, request):
        request.headers["X-Client"] = "shop"


class Source:
    def process_spider_output(self, response, result):
        return (self.noted(output, response) for output in result)

    async def process_spider_output_async(self, response, result):
        async for output in result:
            yield self.noted(output, response)

    def noted(self, output, response):
        if isinstance(output, Request):
            output.meta["source"] = response.url
        return output


class Prices:
    def process_item(self, item):
        if "price" not in item:
            raise DropItem("it has no price")
        item["price"] = float(item["price"])
        return item
