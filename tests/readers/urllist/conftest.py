import pytest

from crawlframe import Spider
from crawlframe.crawler import Crawler
from crawlframe.spiders.urllist import start_from_list


@pytest.fixture
def read(tmp_path):
    """Gives the start URLs that a spider gets from a file with this content."""

    def read(content, name="urls.csv", **options):
        (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        settings = {f"URLLIST_{key.upper()}": value for key, value in options.items()}
        crawler = Crawler(Spider, {"URLLIST_FILE": tmp_path / name, **settings})
        crawler.spider = Spider("test")
        start_from_list(crawler)
        urls = list(crawler.spider.start_urls)
        crawler.spider.start_urls.close()
        return urls

    return read
