import pytest

from crawlframe import signals
from crawlframe.exceptions import ScrapyDeprecationWarning
from tests.extensions.test_feeds import export, read
from tests.support.crawling import Yielder, crawl

ITEMS = [{"a": "1", "b": "2"}, {"a": "3"}]


async def test_feed_uri_and_feed_format_add_a_feed(tmp_path):
    settings = {"FEED_URI": tmp_path / "old.csv", "FEED_FORMAT": "csv", "FEED_EXPORT_FIELDS": "a"}
    with pytest.warns(ScrapyDeprecationWarning, match="FEEDS"):
        await export(tmp_path / "new.json", ITEMS, settings, fields="b,a")
    assert (read(tmp_path / "old.csv"), read(tmp_path / "new.json")) == ([{"a": "1"}, {"a": "3"}], ITEMS)


async def test_uri_params_name_each_batch_and_the_signal_tells_of_it(tmp_path):
    def uri_params(params, spider):
        return {**params, "shelf": f"{spider.name}{params['batch_id'] * 10}"}

    slots = []
    feeds = {f"{tmp_path}/%(shelf)s-%(batch_id)d.jsonl": {"uri_params": uri_params, "batch_item_count": "1"}}
    receivers = {signals.feed_slot_closed: lambda slot: slots.append((slot.uri, slot.itemcount))}
    await crawl(Yielder, {"FEEDS": feeds}, outputs=ITEMS, receivers=receivers)
    assert slots == [(f"{tmp_path}/test10-1.jsonl", 1), (f"{tmp_path}/test20-2.jsonl", 1)]
    assert read(tmp_path / "test20-2.jsonl") == ITEMS[1:]


async def test_a_batch_that_cannot_be_named_ends_the_crawl_and_spares_the_other_feed(tmp_path, caplog):
    def first_only(params, spider):
        return params if params["batch_id"] == 1 else {}

    batches = {"uri_params": first_only, "batch_item_count": 1}
    feeds = {tmp_path / "%(batch_id)d.json": batches, tmp_path / "all.json": {}}
    result = await crawl(Yielder, {"FEEDS": feeds}, outputs=ITEMS[:1])
    assert (read(tmp_path / "1.json"), read(tmp_path / "all.json")) == (ITEMS[:1], ITEMS[:1])
    assert (result.reason, result.crawler.failed) == ("feed_error", True)
    assert "uri_params gave no 'batch_id'" in caplog.text


async def test_a_filter_that_raises_costs_only_its_own_feed_the_item(tmp_path):
    class HasB:
        def __init__(self, feed_options):
            pass

        def accepts(self, item):
            return item["b"]

    feeds = {tmp_path / "b.json": {"item_filter": HasB}, tmp_path / "all.json": {}}
    result = await crawl(Yielder, {"FEEDS": feeds}, outputs=ITEMS)
    assert (read(tmp_path / "b.json"), read(tmp_path / "all.json")) == (ITEMS[:1], ITEMS)
    assert result.stats["feedexport/item_error_count"] == 1


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ("json", "must be a dict"),
        ({"batch_item_count": -1}, "whole number"),
        ({"batch_item_count": 5}, "needs %.batch_id.d"),
        ({"format": "yaml"}, "'yaml' is unknown"),
    ],
)
async def test_bad_options_stop_the_start(tmp_path, options, cause):
    with pytest.raises(ValueError, match=cause):
        await crawl(Yielder, {"FEEDS": {tmp_path / "a.json": options}}, outputs=ITEMS)


async def test_a_misspelt_option_is_warned_about(tmp_path, caplog):
    await export(tmp_path / "a.json", ITEMS, overwite=True, gzip_mtime=0)
    (warning,) = [message for message in caplog.messages if "unknown option" in message]
    assert warning.endswith("'overwite'. Did you mean overwrite?")


async def test_without_strict_components_an_unavailable_feed_fails_the_crawl_but_not_the_others(tmp_path, caplog):
    feeds = {"shelf://a.json": {}, tmp_path / "a.json": {}}
    result = await crawl(Yielder, {"FEEDS": feeds, "STRICT_COMPONENTS": False}, outputs=ITEMS)
    assert (read(tmp_path / "a.json"), result.reason, result.crawler.failed) == (ITEMS, "finished", True)
    assert "Cannot write the feed shelf://a.json: the scheme 'shelf' is unknown" in caplog.text
