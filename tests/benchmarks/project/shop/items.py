from itemloaders.processors import Join, MapCompose, TakeFirst
from scrapy import Field, Item
from scrapy.loader import ItemLoader


class Product(Item):
    url = Field()
    name = Field(input_processor=MapCompose(str.strip))
    price = Field()
    reviews = Field(output_processor=Join(", "))


class ProductLoader(ItemLoader):
    default_output_processor = TakeFirst()


def load_product(response):
    loader = ProductLoader(Product(), response=response)
    loader.add_value("url", response.url)
    loader.add_xpath("name", "//h1/text()")
    loader.add_xpath("price", "//b[@class='price']/text()")
    loader.add_css("reviews", "section > h3::text")
    return loader.load_item()
