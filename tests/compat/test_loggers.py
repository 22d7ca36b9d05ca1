"""Levels, filters and handlers on `scrapy.*` loggers take effect."""

import pytest

CRAWL = """
import scrapy
class Tea(scrapy.Spider):
    start_urls = ["data:,tea"]
    def parse(self, response):
        yield {"tea": 1}
crawl(Tea, FEEDS={"tea.jl": {}}, **globals().get("settings", {}))
"""


@pytest.mark.parametrize("package", ["scrapy", "crawlframe"])
@pytest.mark.parametrize("when", ["before install", "after"])
def test_levels_and_filters_apply_whenever_they_are_set(aliased, package, when):
    configure = f"""
import logging, crawlframe.crawler
logging.getLogger("{package}.core").setLevel(logging.INFO)
logging.getLogger("{package}.core.engine").addFilter(lambda record: "Closing" not in record.msg)
logging.getLogger("{package}.extensions.feedexport").addFilter(lambda record: "Stored" not in record.msg)
"""
    log = (aliased(configure + CRAWL) if when == "after" else aliased(CRAWL, before=configure)).stderr
    assert "[scrapy.core.engine] INFO: Spider opened" in log
    assert "DEBUG: Using reactor" in log
    assert [words for words in ("Crawled (200)", "Scraped from", "Closing spider", "Stored") if words in log] == []


def test_a_dict_config_can_take_the_log_over(aliased):
    done = aliased(
        """
import logging.config, crawlframe.crawler
logging.config.dictConfig({
    "version": 1,
    "formatters": {"short": {"format": "%(name)s %(message)s"}},
    "handlers": {"out": {"class": "logging.StreamHandler", "stream": "ext://sys.stdout", "formatter": "short"}},
    "loggers": {"scrapy": {"level": "INFO", "handlers": ["out"], "propagate": False}},
})
"""
        + CRAWL
    )
    assert "scrapy.core.engine Spider opened" in done.stdout
    assert "scrapy.extensions.feedexport Stored" in done.stdout
    assert "Crawled (200)" not in done.stdout
    assert "Spider opened" not in done.stderr


def test_short_names_and_the_default_level(aliased):
    configure = """
from scrapy.utils.log import DEFAULT_LOGGING
DEFAULT_LOGGING["loggers"]["scrapy"]["level"] = "INFO"
settings = {"LOG_SHORT_NAMES": True}
"""
    log = aliased(configure + CRAWL).stderr
    assert "[scrapy] INFO: Spider opened" in log
    assert "Crawled (200)" not in log
