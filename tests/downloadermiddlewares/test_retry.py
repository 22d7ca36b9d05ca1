import pytest

from crawlframe import Request, Spider
from crawlframe.downloadermiddlewares.retry import get_retry_request
from tests.support.crawling import crawl, fetch
from tests.support.site import Page, Raw


async def test_passing_failures_are_retried_and_counted_by_reason(site):
    site["/"] = [Page(status=504), Raw(b"HTTP/1.1 200 OK\r\nContent-Length: 9\r\n\r\n", close=True), "tea"]
    result = await fetch(site.url)
    assert (result.response.text, result.response.meta["retry_times"], result.response.request.priority) == (
        "tea",
        2,
        -2,
    )
    assert {key: value for key, value in result.stats.items() if key.startswith("retry/")} == {
        "retry/count": 2,
        "retry/reason_count/504 Gateway Time-out": 1,
        "retry/reason_count/crawlframe.exceptions.ResponseDataLossError": 1,
    }


@pytest.mark.parametrize(
    ("status", "meta", "attempts"),
    [(503, {}, 3), (503, {"max_retry_times": 4}, 5), (503, {"dont_retry": True}, 1), (404, {}, 1)],
)
async def test_retries_end(site, caplog, status, meta, attempts):
    site["/"] = Page(status=status)
    assert (await fetch(Request(site.url, meta=meta))).error.response.status == status
    assert (len(site.hits), "Gave up retrying" in caplog.text) == (attempts, attempts > 1)


async def test_a_callback_can_ask_for_a_retry(site):
    class Picky(Spider):
        def parse(self, response):
            return (
                {"text": response.text}
                if response.text
                else get_retry_request(response.request, spider=self, reason="empty")
            )

    site["/"] = ["", "tea"]
    result = await crawl(Picky, start_urls=[site.url])
    assert (result.items, result.stats["retry/reason_count/empty"]) == ([{"text": "tea"}], 1)
