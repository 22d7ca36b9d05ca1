from pydispatch import dispatcher
from scrapy import signals
from scrapy.exceptions import DropItem
from scrapy.exporters import CsvItemExporter
from twisted.internet.threads import deferToThread


class Prices:
    def __init__(self, vat):
        self.vat = vat

    @classmethod
    def from_settings(cls, settings):
        return cls(settings.getfloat("VAT"))

    def process_item(self, item, spider):
        if "price" not in item:
            raise DropItem("no price")
        spider.crawler.stats.inc_value("priced", spider=spider)
        return deferToThread(self.add_vat, item)

    def add_vat(self, item):
        item["price"] = round(item["price"] * (1 + self.vat), 2)
        return item


class Ledger:
    def __init__(self):
        dispatcher.connect(self.spider_opened, signals.spider_opened)
        dispatcher.connect(self.spider_closed, signals.spider_closed)

    def spider_opened(self, spider):
        self.file = open(f"{spider.name}.csv", "wb")  # noqa: SIM115
        self.exporter = CsvItemExporter(self.file, fields_to_export=["name", "price"])
        self.exporter.start_exporting()

    def spider_closed(self, spider):
        self.exporter.finish_exporting()
        self.file.close()

    def process_item(self, item, spider):
        self.exporter.export_item(item)
        return item
