import scrapy
from scrapy.loader import ItemLoader
from scrapy.loader.processors import MapCompose, TakeFirst


class Tea(scrapy.Item):
    name = scrapy.Field()
    price = scrapy.Field(input_processor=MapCompose(float))
    campaign = scrapy.Field()


class TeaLoader(ItemLoader):
    default_item_class = Tea
    default_input_processor = MapCompose(str.strip)
    default_output_processor = TakeFirst()
