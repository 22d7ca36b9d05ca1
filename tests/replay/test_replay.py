"""Recording a crawl, and replaying it against changed code."""

import asyncio
import json
import shutil
import sys
import threading
from dataclasses import dataclass, field
from datetime import datetime
from decimal import Decimal
from itertools import count
from pathlib import Path

import attrs
import pydantic
import pytest

from crawlframe import Field, FormRequest, Item, Request, Spider
from crawlframe.linkextractors import LinkExtractor
from crawlframe.loader import ItemLoader
from crawlframe.sessions import HttpSession
from crawlframe.spiders import CrawlSpider, Rule
from tests.support.site import Page, links, redirect


class Shop(Spider):
    name = "shop"

    def parse(self, response):
        yield from response.follow_all(css="a", callback=self.product, cb_kwargs={"shelf": "top"}, meta={"n": 1})

    def product(self, response, shelf):
        yield {"name": response.css("h1::text").get(), "shelf": shelf, "n": response.meta["n"], "tags": ["a", "b"]}


@pytest.fixture
def shop(site, tape):
    site["/"], site["/tea"], site["/old"], site["/mate"] = (
        links("tea", "old"),
        "<h1>Tea</h1>",
        redirect("/mate"),
        "<h1>Maté</h1>",
    )
    tape.record(Shop, start_urls=[site.url + "/"])
    site.hits.clear()
    return site


def test_unchanged_code_passes_with_no_request_and_no_write(shop, tape):
    before = tape.files
    report = tape.replay(Shop, accept=True)
    assert report.passed
    assert report.text() == "3 recorded pages: 3 unchanged"
    assert shop.hits == []
    assert tape.files == before


def test_a_page_is_readable_json_beside_its_body(shop, tape):
    assert '"name": "Maté"' in tape.path("mate").read_text()
    assert tape.page("mate")["format"] == 1
    assert tape.path("mate").with_suffix(".body.html").read_text() == "<h1>Maté</h1>"


def test_recording_again_gives_the_same_files(shop, tape):
    names = set(tape.files)
    tape.record(Shop, start_urls=[shop.url + "/"])
    assert set(tape.files) == names


class Edited(Shop):
    def product(self, response, shelf):
        if "tea" in response.url:
            yield {"name": "TEA", "n": 1.0, "tags": ["new", "a", "b"], "price": Decimal("2.5")}
            yield response.follow("/more")
        else:
            yield from super().product(response, shelf)


def test_each_field_that_differs_is_named(shop, tape):
    assert tape.differences(Edited) == [
        "~ item {'name': 'Tea', 'shelf': 'top', 'n': 1, 'tags': ['a', 'b']}",
        "~ name: 'Tea' -> 'TEA'",
        "- shelf: 'top'",
        "~ n: 1 -> 1.0",
        "+ tags.0: 'new'",
        "+ price: decimal('2.5')",
        f"+ request {shop.url}/more",
    ]
    assert not tape.replay(Edited).passed


def test_accepting_rewrites_only_the_page_that_changed(shop, tape):
    before = tape.files
    assert tape.replay(Edited, accept=True).passed
    assert [name for name, content in tape.files.items() if content != before[name]] == [tape.path("tea").name]
    assert tape.differences(Edited) == []
    assert "~ name: 'TEA' -> 'Tea'" in tape.differences(Shop)


class Renamed(Spider):
    name = "shop"

    def parse(self, response):
        yield from response.follow_all(css="a", callback=self.article, cb_kwargs={"aisle": 4}, meta={"n": 2})

    def article(self, response, aisle):
        yield {"name": response.css("h1::text").get(), "shelf": "top", "n": response.meta["n"], "tags": ["a", "b"]}


def test_a_new_callback_meta_and_cb_kwargs_reach_the_next_page_also_past_a_redirect(shop, tape):
    lines = tape.differences(Renamed)
    for line in ("~ callback: 'product' -> 'article'", "+ cb_kwargs.aisle: 4", "~ meta.n: 1 -> 2", "~ n: 1 -> 2"):
        assert lines.count(line) == 2
    tape.replay(Renamed, accept=True)
    assert tape.differences(Renamed) == []
    tape.path("index").unlink()
    assert tape.differences(Renamed) == []


def test_a_renamed_callback_with_no_recorded_parent_needs_its_new_name(shop, tape):
    class Moved(Spider):
        name = "shop"
        products = Shop.product

    tape.path("index").unlink()
    report = tape.replay(Moved, accept=True)
    assert not report.passed
    assert "the spider has no method product. Did you mean products?" in report.text()
    assert tape.replay(Moved, rename={"product": "products"}, accept=True).passed
    assert tape.replay(Moved).passed


def test_the_order_of_outputs_does_not_count_but_their_number_does(shop, tape):
    class Reversed(Shop):
        def parse(self, response):
            return list(super().parse(response))[::-1]

    class Fewer(Shop):
        def parse(self, response):
            return list(super().parse(response))[:1]

    assert tape.differences(Reversed) == []
    assert tape.differences(Fewer) == [f"- request {shop.url}/old"]


def test_fields_that_vary_can_be_ignored(site, tape):
    ticks = count()

    class Stamped(Spider):
        name = "stamped"

        def parse(self, response):
            yield {"seen_at": next(ticks), "offers": [{"price": 1, "checked": next(ticks)}]}
            yield Request(f"{site.url}/gone?page=2&_={next(ticks)}")
            yield FormRequest(f"{site.url}/gone", formdata={"q": "tea", "nonce": str(next(ticks))})

    site["/"] = "page"
    tape.record(Stamped, start_urls=[site.url])
    changed = [line.split(":")[0] for line in tape.differences(Stamped) if not line.startswith(("~ item", "~ request"))]
    assert changed == ["~ seen_at", "~ offers.0.checked", "~ url", "~ body.nonce"]
    settings = {"REPLAY_IGNORE_FIELDS": ["*_at", "offers.checked"]}
    assert tape.differences(Stamped, ignore=["url._", "nonce"], settings=settings) == []


def test_a_change_far_into_a_long_text_is_shown_and_stays_text(site, tape):
    class Long(Spider):
        name = "long"
        end = "old"

        def parse(self, response):
            yield {"text\x1b[2J": "word " * 500 + self.end}

    site["/"] = "page"
    tape.record(Long, start_urls=[site.url])
    line = tape.differences(Long, arguments={"end": "new\x1b[31m"})[1]
    assert line == r"~ text\x1b[2J: ...word word word word old' -> ...word word word word new\x1b[31m'"


class Product(Item):
    name = Field()
    price = Field()


@dataclass(frozen=True)
class Record:
    name: str
    seen: list = field(default_factory=list)


@attrs.define
class Defined:
    name: str


class Model(pydantic.BaseModel):
    name: str


class Basket:
    def __init__(self):
        self.total = Decimal("1.10")


class Carrier(Spider):
    name = "carrier"

    def parse(self, response):
        loader = ItemLoader(Product(), response=response)
        loader.add_value("name", "tea")
        items = [Product(name="a"), Record("b", [datetime(2026, 1, 2)]), Defined("c"), Model(name="d")]
        meta = {"items": items, "loader": loader, "basket": Basket(), "row": response.css("p")[0], "then": self.last}
        yield response.follow("/next", self.second, meta=meta)

    def second(self, response):
        meta = response.meta
        meta["items"][0]["price"] = meta["basket"].total
        meta["loader"].add_value("price", meta["row"].css("::text").get())
        yield from meta["items"]
        yield meta["loader"].load_item()
        yield meta["then"]()

    def last(self):
        return {"last": True}


def test_items_of_each_kind_and_other_objects_come_back_in_meta(site, tape):
    site["/"], site["/next"] = "<p>3</p>", "next"
    assert len(tape.record(Carrier, start_urls=[site.url]).items) == 6
    assert tape.differences(Carrier) == []
    tape.path("index").unlink()
    assert tape.replay(Carrier).text() == "1 recorded page: 1 unchanged"
    assert tape.page("next")["request"]["meta"]["items"][0]["$fields"] == {"name": "a"}


def test_a_change_of_item_class_is_a_difference(site, tape):
    class Typed(Spider):
        name = "typed"
        kind = Product

        def parse(self, response):
            yield self.kind(name="tea")

    site["/"] = "page"
    tape.record(Typed, start_urls=[site.url])
    assert tape.differences(Typed, arguments={"kind": Defined})[1:] == ["~ (class): 'Product' -> 'Defined'"]


def test_what_is_recorded_is_the_item_before_the_pipelines(site, tape):
    class Spoil:
        def process_item(self, item):
            item["name"] = "spoilt"
            return item

    site["/"], site["/tea"] = links("tea"), "<h1>Tea</h1>"
    assert tape.record(Shop, {"ITEM_PIPELINES": {Spoil: 1}}, start_urls=[site.url]).items[0]["name"] == "spoilt"
    assert tape.differences(Shop) == []


def test_a_lambda_and_an_object_with_no_stored_form_come_from_the_parent_page(site, tape):
    class Closure(Spider):
        name = "closure"

        def parse(self, response):
            yield response.follow("/a", lambda page: {"from": response.url})
            yield response.follow("/b", self.locked, meta={"lock": threading.Lock()})

        def locked(self, response):
            yield {"locked": response.meta["lock"].locked()}

    site["/"] = site["/a"] = site["/b"] = "page"
    tape.record(Closure, start_urls=[site.url])
    assert tape.differences(Closure) == []
    tape.path("index").unlink()
    text = tape.replay(Closure).text()
    assert "its callback <lambda> is no method of the spider" in text
    assert "A lock cannot be recorded, so the replay has no .locked" in text


class Waiting(Spider):
    name = "waiting"
    extra = "/price"

    async def parse(self, response):
        await asyncio.sleep(0)
        yield {"step": 1}
        yield response.follow("/next", self.second)

    async def second(self, response):
        price = await self.crawler.engine.download_async(response.follow(self.extra))
        return {"price": price.json()["price"]}


def test_async_callbacks_and_their_own_downloads_are_replayed(site, tape):
    site["/"] = site["/next"] = "page"
    site["/price"] = Page('{"price": 3}', headers={"Content-Type": "application/json"})
    tape.record(Waiting, start_urls=[site.url])
    site.hits.clear()
    assert tape.replay(Waiting).text() == "2 recorded pages: 2 unchanged"
    gone, raised = tape.differences(Waiting, arguments={"extra": "/cost"})
    assert gone == "- item {'price': 3}"
    assert raised.startswith("+ error 'NotSupported: A replay downloads nothing")
    assert site.hits == []


class Ruled(CrawlSpider):
    name = "ruled"
    rules = [Rule(LinkExtractor("tea"), "product", cb_kwargs={"shelf": "top"})]

    def product(self, response, shelf):
        yield {"shelf": shelf, "link": response.meta["link_text"]}


def test_a_rule_is_known_by_its_callback_when_another_is_put_before_it(site, tape):
    class More(Ruled):
        rules = [Rule(LinkExtractor("help")), *Ruled.rules]

    site["/"], site["/tea"] = links("tea", "help"), "tea"
    tape.record(Ruled, start_urls=[site.url])
    assert tape.differences(Ruled) == []
    assert tape.differences(More) == [f"+ request {site.url}/help"]
    tape.path("index").unlink()
    assert tape.differences(More) == []


def test_the_spider_has_its_arguments_and_its_state_and_is_not_closed(site, tape, tmp_path):
    closings = []

    class Counting(Spider):
        name = "counting"

        def __init__(self, colour, **kwargs):
            super().__init__(**kwargs)
            self.colour = colour

        async def start(self):
            self.pages = 0
            yield Request(site.url)

        def parse(self, response):
            self.pages += 1
            self.state["last"] = response.url
            yield {"colour": self.colour, "number": self.pages}
            yield from response.follow_all(css="a")

        def closed(self, reason):
            closings.append(reason)

    site["/"], site["/z"], site["/a"] = links("z"), links("a"), "end"
    for colour in ("red", "blue"):
        tape.record(Counting, {"JOBDIR": str(tmp_path / colour)}, colour=colour)
    assert tape.replay(Counting).text() == "6 recorded pages: 6 unchanged"
    assert tape.differences(Counting, arguments={"colour": "red"}).count("~ colour: 'blue' -> 'red'") == 3
    assert len(closings) == 2


@pytest.mark.parametrize(
    ("kind", "body", "seen"),
    [
        ("text/html; charset=gbk", "<p>茶叶</p>\r\n".encode("gbk"), "茶叶"),
        ("text/html", '<meta charset="big5"><p>茶葉</p>'.encode("big5"), "茶葉"),
        ("text/html", "<p>thé</p>".encode("utf-16"), "thé"),
        ("text/html; charset=utf-8", b"<p>a\xff</p>", "a\ufffd"),
        ("image/png", b"\x89PNG\r\n\x1a\n" + bytes(range(256)), "Response"),
        ("text/html", b"", None),
    ],
    ids=["gbk", "big5", "utf-16", "broken", "binary", "empty"],
)
def test_a_body_comes_back_byte_for_byte(site, tape, kind, body, seen):
    class Bytes(Spider):
        name = "bytes"

        def parse(self, response):
            is_text = hasattr(response, "text")
            yield {"body": response.body, "seen": response.css("p::text").get() if is_text else type(response).__name__}

    site["/"] = Page(body, headers={"Content-Type": kind, "X-Odd": "caf\xe9"})
    assert tape.record(Bytes, start_urls=[site.url]).items == [{"body": body, "seen": seen}]
    assert body in tape.files.values()
    assert tape.replay(Bytes).text() == "1 recorded page: 1 unchanged"


class Failing(Spider):
    name = "failing"
    divisor = 0

    def parse(self, response):
        yield {"first": 1}
        yield response.follow("/plain", self.plain)
        yield response.follow("/gone", errback=self.failed)
        yield {"second": 1 // self.divisor}

    def plain(self, response):
        return {"plain": 1 // self.divisor}

    def failed(self, failure):
        yield {"status": failure.value.response.status * (self.divisor + 1)}


def test_errors_and_errbacks_are_recorded_and_compared(site, tape):
    site["/"] = site["/plain"] = "page"
    tape.record(Failing, start_urls=[site.url])
    assert tape.replay(Failing).text().splitlines() == [
        "3 recorded pages: 3 unchanged",
        "On 2 of the unchanged, the callback raises as it did when recorded",
    ]
    lines = tape.differences(Failing, arguments={"divisor": 1})
    assert sum(line.startswith("- error 'ZeroDivisionError") for line in lines) == 2
    assert {"+ item {'second': 1}", "+ item {'plain': 1}", "~ status: 404 -> 808"} < set(lines)


@pytest.mark.parametrize("fault", [lambda: {}["price"], sys.exit], ids=["KeyError", "SystemExit"])
def test_a_new_error_is_shown_with_its_line(shop, tape, fault):
    class Broken(Shop):
        def product(self, response, shelf):
            return fault()

    report = tape.replay(Broken)
    assert len(report.changed) == 2
    assert "+ error " in report.text()
    assert f'File "{__file__}"' in report.text()


FOREIGN = {"$class": "subprocess:Popen", "$attributes": {}}


def edit(path, **members):
    path.write_text(json.dumps(json.loads(path.read_text()) | members))


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda path: path.write_bytes(path.read_bytes()[:90]), "it cannot be read (JSONDecodeError"),
        (lambda path: path.write_bytes(b""), "it cannot be read"),
        (lambda path: path.write_text("[1]"), "it is not a recorded page"),
        (lambda path: edit(path, format=2), "it has format 2, and this crawlframe reads 1"),
        (lambda path: edit(path, response={}), "its response is missing or malformed"),
        (lambda path: path.write_text(path.read_text().replace('"output"', '"out"')), "its output is missing"),
        (lambda path: edit(path, output=[3]), "its output is missing or malformed"),
        (lambda path: edit(path, request={"url": "http://a/", "meta": {"a": {"$date": "x"}}}), "or is damaged"),
        (lambda path: edit(path, request={"url": "http://a/", "meta": {"a": {"$class": "os:X"}}}), "the class os:X"),
        (lambda path: edit(path, output=[{"request": {"url": "http://a/", "headers": 3}}]), "malformed"),
        (lambda path: edit(path, request={"url": "http://a/", "meta": {"a": FOREIGN}}), "not the kind of class"),
        (lambda path: path.with_suffix(".body.html").unlink(), "cannot be read: No such file"),
        (lambda path: path.with_suffix(".body.html").write_text("<h1>T"), "is not as recorded"),
    ],
)
def test_a_damaged_page_is_named_and_the_others_are_replayed(shop, tape, damage, message):
    damage(path := tape.path("tea"))
    report = tape.replay(Shop)
    assert not report.passed
    assert f"Cannot replay {path}: " in report.text()
    assert message in report.text()
    assert report.text().endswith("3 recorded pages: 2 unchanged, 1 could not be replayed")


def test_a_body_that_was_edited_on_purpose_can_be_accepted(shop, tape):
    tape.path("tea").with_suffix(".body.html").write_text("<h1>Green</h1>")
    assert "~ name: 'Tea' -> 'Green'" in tape.differences(Shop, accept=True)
    assert tape.replay(Shop).passed


def test_a_missing_or_empty_recording_is_an_error(tape):
    with pytest.raises(ValueError, match="There is no recording at"):
        tape.replay(Shop)
    tape.record(Shop)
    with pytest.raises(ValueError, match="no pages of the spider shop"):
        tape.replay(Shop)
    with pytest.raises(ValueError, match="Fill it with"):
        tape.replay(None)


def test_a_replay_starts_no_session(site, tape):
    starts = []

    class Counted(HttpSession):
        async def open(self):
            starts.append(self.name)
            await super().open()

    class InSession(Shop):
        def configure_sessions(self, manager):
            manager.add("main", Counted())

    site["/"], site["/tea"] = links("tea"), "<h1>Tea</h1>"
    tape.record(InSession, start_urls=[site.url])
    assert tape.replay(InSession).text() == "2 recorded pages: 2 unchanged"
    assert starts == ["main"]


def test_a_resumed_job_adds_to_its_recording(site, tape, tmp_path):
    site["/"], site.default = links(*"abcd"), "<h1>Tea</h1>"
    job = {"JOBDIR": str(tmp_path / "job"), "CONCURRENT_REQUESTS": 1}
    assert len(tape.record(Shop, job | {"CLOSESPIDER_PAGECOUNT": 2}, start_urls=[site.url]).items) < 4
    tape.record(Shop, job, start_urls=[site.url])
    assert tape.replay(Shop).text() == "5 recorded pages: 5 unchanged"


def test_the_limit_counts_for_each_callback(site, tape):
    site["/"], site.default = links(*"abcd"), "<h1>Tea</h1>"
    result = tape.record(Shop, {"REPLAY_RECORD_LIMIT": 2}, start_urls=[site.url])
    assert (len(result.items), result.stats["record/page_count"]) == (4, 3)


def test_a_folder_that_cannot_be_made_stops_the_crawl_from_starting(site, tape):
    tape.folder.write_text("a file")
    with pytest.raises(OSError, match="Cannot record in"):
        tape.record(Shop, start_urls=[site.url])
    assert site.hits == []


def test_a_page_that_cannot_be_written_fails_the_crawl_and_keeps_its_items(site, tape, caplog):
    def block(hit):
        shutil.rmtree(tape.folder)
        tape.folder.touch()
        return "<h1>Tea</h1>"

    site["/"], site["/tea"] = links("tea"), block
    result = tape.record(Shop, start_urls=[site.url])
    assert (len(result.items), result.crawler.failed) == (1, True)
    assert "Cannot record <200" in caplog.text


def test_a_recording_of_format_1_still_replays(tape):
    tape.folder = Path(__file__).parent / "format1"
    assert tape.replay(Carrier).text() == "1 recorded page: 1 unchanged"
    assert tape.replay(Ruled).text() == "2 recorded pages: 2 unchanged"


def test_a_callback_may_read_the_latency_and_pass_the_whole_meta_on(site, tape):
    class Passing(Spider):
        name = "passing"

        def parse(self, response):
            yield {"is_timed": response.meta["download_latency"] >= 0}
            yield response.follow("/next", meta=response.meta)

    site.default = ""
    tape.record(Passing, start_urls=[site.url])
    assert tape.replay(Passing).text() == "2 recorded pages: 2 unchanged"
