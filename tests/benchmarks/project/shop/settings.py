"""The benchmark's Scrapy project. It has what a working project has, and nothing that was chosen for speed."""

BOT_NAME = "shop"
SPIDER_MODULES = ["shop.spiders"]
ROBOTSTXT_OBEY = True
CONCURRENT_REQUESTS_PER_DOMAIN = 8
DOWNLOADER_MIDDLEWARES = {"shop.components.Stamp": 543}
SPIDER_MIDDLEWARES = {"shop.components.Source": 543}
ITEM_PIPELINES = {"shop.components.Prices": 300}
