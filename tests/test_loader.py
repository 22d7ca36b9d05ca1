from dataclasses import dataclass

import pytest
from itemloaders.processors import MapCompose, TakeFirst

from crawlframe import Field, Item, Spider
from crawlframe.http import Response
from crawlframe.loader import ItemLoader
from tests.support.crawling import crawl


def absolute(href, loader_context):
    return loader_context["response"].urljoin(href)


class Tea(Item):
    name = Field(input_processor=MapCompose(str.strip), output_processor=TakeFirst())
    links = Field(input_processor=MapCompose(absolute))


async def test_a_loader_fills_an_item_from_a_page_and_its_parts(site):
    site["/"] = "<h1> Sencha </h1><a href=/no></a><footer><a href=/more></a></footer>"

    class Loading(Spider):
        def parse(self, response):
            loader = ItemLoader(Tea(), response=response)
            loader.add_css("name", "h1::text")
            loader.nested_css("footer").add_xpath("links", "a/@href")
            return loader.load_item()

    assert (await crawl(Loading, start_urls=[site / ""])).items == [Tea(name="Sencha", links=[site / "more"])]


def test_a_loader_takes_values_but_no_queries_for_a_binary_response():
    @dataclass
    class File:
        size: list | None = None

    loader = ItemLoader(File(), response=Response("http://a.test/"))
    loader.add_value("size", 3)
    assert loader.load_item() == File([3])
    with pytest.raises(RuntimeError, match="selector"):
        loader.add_css("size", "p")
