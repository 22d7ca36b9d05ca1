from textwrap import dedent

import pytest

PRELUDE = """
import crawlframe.compat
crawlframe.compat.install()

def crawl(spider, **settings):
    from scrapy.crawler import CrawlerProcess
    process = CrawlerProcess(settings)
    crawler = process.create_crawler(spider)
    process.crawl(crawler, name="test")
    process.start()
    assert not crawler.failed
    return crawler
"""


@pytest.fixture
def aliased(cli):
    """Runs code in a process of its own under the alias, where `crawl(spider, **settings)` is defined."""

    def run(code, before=""):
        cli.write("run.py", dedent(before) + PRELUDE + dedent(code))
        done = cli.python("run.py")
        assert done.returncode == 0, done.stderr
        return done

    return run
