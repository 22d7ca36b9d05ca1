"""What the engine reports when things go wrong."""

import pytest

from crawlframe import Request, Spider
from crawlframe.core.engine import ExecutionEngine
from crawlframe.utils.test import get_crawler
from tests.support.crawling import Yielder, crawl
from tests.support.ports import unused_port


async def test_a_download_error_is_logged_though_its_errback_raises_another(caplog):
    request = Request(f"http://127.0.0.1:{unused_port()}/", errback=lambda failure: 1 / 0)
    await crawl(Yielder, {"RETRY_ENABLED": False}, outputs=[request])
    errors = [record.getMessage() for record in caplog.records if record.levelname == "ERROR"]
    assert [error.partition(" <")[0] for error in errors] == ["Error downloading", "Spider error processing"]


async def test_an_engine_that_was_never_opened_cannot_close_its_spider():
    with pytest.raises(RuntimeError, match="never opened"):
        await ExecutionEngine(get_crawler(Spider)).close_spider_async()
