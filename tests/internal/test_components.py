"""Contracts are checked at load, and signals reach their receivers."""

import functools

import pytest
from zope.interface import implementer

from crawlframe import interfaces
from crawlframe.exceptions import ContractError, NotConfigured
from crawlframe.signalmanager import SignalManager
from crawlframe.utils.misc import load_object
from tests.support.crawling import fetch


class Empty:
    def __init__(self, *args, **kwargs):
        pass

    def process(self, anything):
        pass


async def test_a_stub_with_no_method_at_all_is_only_warned_about(site, caplog):
    await fetch(site.url, ITEM_PIPELINES={type("Stub", (), {}): 1})
    assert (len(site.hits), "has none of the methods" in caplog.text) == (1, True)


@pytest.mark.parametrize(
    ("settings", "method"),
    [
        ({"SCHEDULER": Empty}, "next_request"),
        ({"DUPEFILTER_CLASS": Empty}, "request_seen"),
        ({"DOWNLOADER": Empty}, "fetch"),
        ({"DOWNLOAD_HANDLERS": {"own": Empty}}, "download_request"),
        ({"DOWNLOADER_MIDDLEWARES": {Empty: 1}}, "process_request"),
        ({"SPIDER_MIDDLEWARES": {Empty: 1}}, "process_spider_output"),
        ({"ITEM_PIPELINES": {Empty: 1}}, "process_item"),
        ({"ITEM_PROCESSOR": Empty}, "process_item_async"),
        ({"ADDONS": {Empty: 1}}, "update_settings"),
        ({"STATS_CLASS": Empty}, "inc_value"),
        ({"LOG_FORMATTER": Empty}, "crawled"),
        ({"REQUEST_FINGERPRINTER_CLASS": Empty}, "fingerprint"),
        ({"REFERRER_POLICY": Empty}, "referrer"),
        ({"ROBOTSTXT_OBEY": True, "ROBOTSTXT_PARSER": Empty}, "allowed"),
        ({"FEEDS": {"x.own": {}}, "FEED_EXPORTERS": {"own": Empty}}, "export_item"),
        ({"FEEDS": {"own://x.json": {}}, "FEED_STORAGES": {"own": Empty}}, "store"),
        ({"FEEDS": {"x.json": {"item_filter": Empty}}}, "accepts"),
    ],
)
async def test_a_breach_names_the_class_and_the_missing_method(site, settings, method):
    with pytest.raises(
        ContractError, match=rf"tests\.internal\.test_components\.Empty does not keep the contract I\w+: .*{method}\(\)"
    ):
        await fetch(site.url, **settings)
    assert site.hits == []


async def test_a_misspelt_hook_is_caught_beside_a_right_one(caplog):
    class Typo:
        def open_spider(self):
            pass

        def proces_item(self, item):
            return item

    with pytest.raises(ContractError, match=r"proces_item\(\), which nothing calls\. Did you mean process_item\?"):
        await fetch(ITEM_PIPELINES={Typo: 1})
    await fetch(ITEM_PIPELINES={Typo: 1}, STRICT_COMPONENTS=False)
    assert "Did you mean process_item?" in caplog.text


async def test_a_class_that_declares_a_contract_must_have_its_main_hook():
    @implementer(interfaces.IItemPipeline)
    class Declared:
        def open_spider(self):
            pass

    with pytest.raises(ContractError, match=r"Declared does not keep the contract IItemPipeline: .*process_item"):
        await fetch(ITEM_PIPELINES={Declared: 1})


async def test_a_hook_with_the_wrong_parameters_is_caught():
    class Wrong:
        def process_response(self, response):
            return response

    with pytest.raises(ContractError, match=r"Wrong\.process_response\(response\) cannot be called: it must take 2"):
        await fetch(DOWNLOADER_MIDDLEWARES={Wrong: 1})


async def test_a_component_may_only_listen_have_helpers_or_switch_itself_off(caplog):
    class Listener:
        @classmethod
        def from_crawler(cls, crawler):
            return cls()

        def closed_spider(self):
            pass

    class Batcher:
        def close_spider(self):
            pass

        def process_items(self):
            pass

    class Off:
        def __init__(self):
            raise NotConfigured("no key")

    crawler = (await fetch(ITEM_PIPELINES={Listener: 1, Batcher: 2, Off: 3}, EXTENSIONS={Empty: 1})).crawler
    assert [type(each) for each in crawler.engine.scraper.itemproc.middlewares] == [Listener, Batcher]
    assert isinstance(crawler.get_extension(Empty), Empty)
    assert "Off: no key" in caplog.text


def test_a_decorated_receiver_is_called_with_keywords():
    @functools.wraps(lambda item, spider: None)
    def wrapper(**given):
        return given

    manager, signal = SignalManager(), object()
    manager.connect(wrapper, signal)
    assert manager.send_catch_log(signal, item=1, response=2, spider=3) == [(wrapper, {"item": 1, "spider": 3})]


def test_a_receiver_gets_the_arguments_that_it_names_and_its_error_stops_no_other(caplog):
    manager, signal = SignalManager("me"), object()
    receivers = [lambda a: a, lambda: 1 / 0, lambda b, sender, other=5: (b, sender, other), lambda **all: sorted(all)]
    for receiver in receivers * 2:
        manager.connect(receiver, signal)
    results = [result for _, result in manager.send_catch_log(signal, a=1, b=2)]
    assert results.pop(1).check(ZeroDivisionError)
    assert results == [1, (2, "me", 5), ["a", "b", "sender", "signal"]]
    assert "Error caught on signal handler" in caplog.text
    manager.disconnect(receivers[0], signal)
    assert len(manager.send_catch_log(signal, a=1, b=2)) == 3


def test_a_receivers_star_parameter_names_no_argument():
    manager, signal = SignalManager(), object()
    manager.connect(lambda *item: item, signal)
    assert manager.send_catch_log(signal, item=1)[0][1] == ()


def test_a_misspelt_class_gets_the_nearest_name():
    with pytest.raises(NameError, match=r"Did you mean RetryMiddleware\?"):
        load_object("crawlframe.downloadermiddlewares.retry.RetryMidleware")
