import logging

BOT_NAME = "teashop"
SPIDER_MODULES = ["teashop.spiders"]
ROBOTSTXT_OBEY = True
REQUEST_FINGERPRINTER_IMPLEMENTATION = "2.7"
DUPEFILTER_CLASS = "teashop.middlewares.SessionBlindFilter"
DOWNLOADER_MIDDLEWARES = {
    "scrapy.downloadermiddlewares.retry.RetryMiddleware": None,
    "teashop.middlewares.SoldOutRetry": 550,
    "teashop.middlewares.Token": 400,
}
SPIDER_MIDDLEWARES = {
    "scrapy.spidermiddlewares.offsite.OffsiteMiddleware": 500,
    "teashop.middlewares.Campaign": 543,
}
EXTENSIONS = {"scrapy.extensions.telnet.TelnetConsole": None}
ITEM_PIPELINES = {"teashop.pipelines.Prices": 300, "teashop.pipelines.Ledger": 800}
TOKEN = "s3cret"
VAT = 0.2

logging.getLogger("scrapy.core.scraper").addFilter(lambda record: not record.getMessage().startswith("Scraped from"))
logging.getLogger("scrapy.middleware").setLevel(logging.WARNING)
