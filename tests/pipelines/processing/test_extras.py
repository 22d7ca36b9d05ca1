import sys

import pytest

from tests.support.crawling import Follower, crawl


@pytest.mark.parametrize(
    ("settings", "module", "extra"),
    [({"ITEMPROCESS_DATES": "at"}, "dateparser.data", "dates"), ({"ITEMPROCESS_DECODE": "gbk"}, "ftfy", "repair")],
)
async def test_a_missing_extra_stops_the_crawl_before_it_starts(site, monkeypatch, settings, module, extra):
    monkeypatch.setitem(sys.modules, module, None)
    with pytest.raises(ModuleNotFoundError, match=rf"pip install .*crawlframe\[{extra}\]"):
        await crawl(Follower, settings, start_urls=[site / ""])
    assert not site.hits


async def test_decoding_with_no_repair_needs_no_extra(site, monkeypatch):
    class Encoded(Follower):
        async def start(self):
            yield {"title": "新闻".encode("gbk")}

    monkeypatch.setitem(sys.modules, "ftfy", None)
    done = await crawl(Encoded, {"ITEMPROCESS_DECODE": {"encoding": "gbk", "repair": False}})
    assert done.items == [{"title": "新闻"}]
