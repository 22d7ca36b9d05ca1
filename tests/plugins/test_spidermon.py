import pytest

from tests.support.smtp import MailServer

MONITORS = """
from spidermon import MonitorSuite
from spidermon.contrib.actions.email.smtp import SendSmtpEmail
from spidermon.contrib.scrapy import monitors

class AtClose(MonitorSuite):
    monitors = [
        monitors.ItemCountMonitor,
        monitors.FinishReasonMonitor,
        monitors.UnwantedHTTPCodesMonitor,
        monitors.FieldCoverageMonitor,
    ]
    monitors_failed_actions = [SendSmtpEmail]
"""
SPIDER = """
import scrapy

class Item(scrapy.Item):
    price = scrapy.Field()

class Tea(scrapy.Spider):
    name = "tea"

    async def start(self):
        yield scrapy.Request(self.url)

    def parse(self, response):
        return [Item(price=price) for price in response.json()]
"""


@pytest.mark.parametrize(("prices", "verdict"), [('[1, "free", 3]', "OK"), ('[1, "free"]', "FAILED (failures=1)")])
def test_items_are_validated_and_a_failed_monitor_sends_mail(shop, site, prices, verdict):
    site["/"] = prices
    shop.write("shop/monitors.py", MONITORS)
    shop.write("shop/spiders/tea.py", SPIDER)
    with MailServer() as mail:
        shop.add_settings(
            EXTENSIONS={"spidermon.contrib.scrapy.extensions.Spidermon": 500},
            ITEM_PIPELINES={"spidermon.contrib.scrapy.pipelines.ItemValidationPipeline": 800},
            SPIDERMON_ENABLED=True,
            SPIDERMON_SPIDER_CLOSE_MONITORS=["shop.monitors.AtClose"],
            SPIDERMON_MIN_ITEMS=2,
            SPIDERMON_ADD_FIELD_COVERAGE=True,
            SPIDERMON_FIELD_COVERAGE_RULES={"Item/price": 1.0},
            SPIDERMON_VALIDATION_SCHEMAS=[{"properties": {"price": {"type": "number"}}}],
            SPIDERMON_VALIDATION_DROP_ITEMS_WITH_ERRORS=True,
            SPIDERMON_SMTP_HOST=mail.host,
            SPIDERMON_SMTP_PORT=mail.port,
            SPIDERMON_SMTP_USER="ada",
            SPIDERMON_SMTP_PASSWORD="kettle",
            SPIDERMON_EMAIL_SENDER="bot@tea.test",
            SPIDERMON_EMAIL_TO="ada@tea.test",
            SPIDERMON_EMAIL_SUBJECT="Too little tea",
            SPIDERMON_BODY_TEXT="See the log.",
        )
        log = shop("crawl", "tea", "-a", f"url={site.url}", "-O", "items.json").stderr
    assert shop.json("items.json") == ([{"price": 1}, {"price": 3}] if verdict == "OK" else [{"price": 1}]), log
    assert "'spidermon/validation/items/dropped': 1" in log
    assert log.partition(" 4 monitors in ")[2].splitlines()[1].endswith(f"[Spidermon] {verdict}"), log
    assert [message["Subject"] for message in mail.messages] == ([] if verdict == "OK" else ["Too little tea"]), log
