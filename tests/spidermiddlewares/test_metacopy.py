import pytest

from crawlframe import Spider
from crawlframe.downloadermiddlewares.retry import get_retry_request
from tests.support.crawling import crawl
from tests.support.site import links, redirect


class Copier(Spider):
    def parse(self, response):
        return response.follow_all(css="a", meta=response.meta)


@pytest.mark.parametrize(
    ("skipped", "named"),
    [
        ([], "download_latency, redirect_reasons, redirect_times, redirect_ttl, redirect_urls"),
        (["download_latency", "redirect_reasons", "redirect_ttl"], "redirect_times, redirect_urls"),
    ],
)
async def test_copied_meta_is_warned_about_once(site, caplog, skipped, named):
    site["/"], site["/a"], site["/b"], site["/c"] = redirect("/a"), links("/b", "/c"), "", ""
    await crawl(Copier, {"META_COPY_WARN_SKIP_KEYS": skipped}, start_urls=[site / ""])
    (warning,) = [record.getMessage() for record in caplog.records if record.levelname == "WARNING"]
    assert warning.startswith(f"<GET {site / 'b'}>, from <200 {site / 'a'}>, has meta keys")
    assert f"an earlier request: {named}. " in warning
    assert sorted(site.paths) == ["/", "/a", "/b", "/c"]


async def test_a_retry_from_a_callback_keeps_its_meta_without_a_warning(site, caplog):
    class Doubter(Spider):
        def parse(self, response):
            return get_retry_request(response.request, spider=self) if not response.body else None

    site["/"] = ["", "tea"]
    await crawl(Doubter, start_urls=[site / ""])
    assert site.paths == ["/", "/"]
    assert [record for record in caplog.records if record.levelname == "WARNING"] == []
