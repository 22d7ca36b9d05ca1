import dataclasses
import re
from typing import Any

import attrs
import pydantic
import pytest
from itemadapter import ItemAdapter

from crawlframe import Field, Item, Spider
from tests.support.crawling import crawl
from tests.support.library import run
from tests.support.processing import counts, process, processed, processing_settings


class Story(Item):
    title = Field()
    category = Field()
    source = Field()


class Feature(Story):
    pass


FIELDS = [("title", Any), ("category", Any, None), ("source", Any, None)]
Plain = dataclasses.make_dataclass("Plain", FIELDS)
Frozen = dataclasses.make_dataclass("Frozen", FIELDS, frozen=True, slots=True)


@attrs.frozen
class Attrs:
    title: Any
    category: Any = None
    source: Any = None


class Model(pydantic.BaseModel, frozen=True):
    title: Any
    category: Any = None
    source: Any = None


@pytest.mark.parametrize("kind", [dict, Story, Plain, Frozen, Attrs, Model])
async def test_every_type_of_item_goes_through_all_pipelines(kind):
    titles = ["<b> 足球</b>&nbsp; 赛 ".encode("gbk"), "足球 赛", " ", "2024年2月1日"]
    result = await process(
        *(kind(title=title) for title in titles),
        decode="gbk",
        markup="title",
        whitespace=True,
        dates="title",
        required="title",
        unique="title",
        classify={"rules": {"sport": "足球"}},
        add={"source.name": "{$spider}"},
    )
    assert [type(item) for item in result.items] == [kind, kind]
    assert [ItemAdapter(item).asdict() for item in result.items] == [
        {"title": "足球 赛", "category": "sport", "source": {"name": "test"}},
        {"title": "2024-02-01", "category": None, "source": {"name": "test"}},
    ]
    assert {"required/missing/title": 1, "unique/dropped": 1, "add/added": 2}.items() <= counts(result).items()
    assert not result.crawler.failed


async def test_markup_becomes_the_lines_that_a_browser_shows():
    cases = {
        "<p>One\n <b>t</b>wo</p><p>中<i>文</i><br>x</p>": "One two\n中文\nx",
        "<script>a<b</script><style>p{}</style><!-- no -->yes &amp; &#x4e2d;": "yes & 中",
        "<table><tr><td>a</td><td>b</td></tr><tr><td>c</td></tr></table>": "a b\nc",
        "<pre>\n  a\n  b</pre>": "  a\n  b",
        "&lt;b&gt; is <b>bold": "<b> is bold",
        "if a<b, AT&T, /?a=1&copy=2 &eacute;": "if a<b, AT&T, /?a=1&copy=2 é",
        "<meta charset='gbk'><p>中文</p></body></html>after": "中文\nafter",
        "<div>" * 3000 + "deep": "deep",
    }
    assert (await processed({"body": list(cases)}, markup="body"))["body"] == list(cases.values())


async def test_white_space_is_tidied_at_any_depth_without_touching_shared_values():
    shared = {"tags": (" a\u200b ", 3), "text": "\u3000\u3000一\xa0 二\r\n\r\n three \u200d"}
    item = await processed({"in": shared, "a.b": " c "}, whitespace="*")
    assert item == {"in": {"tags": ("a", 3), "text": "一 二\nthree \u200d"}, "a.b": "c"}
    assert shared["tags"] == (" a\u200b ", 3)
    item = {"notes": [{"text": "a\nb", "id": " 1"}], "a.b": " c "}
    item = await processed(item, whitespace={"fields": ["notes.text", "a.b"], "keep_lines": False})
    assert item == {"notes": [{"text": "a b", "id": " 1"}], "a.b": "c"}


async def test_zero_and_false_are_values_and_blanks_are_not():
    values = [0, False, ["x"], None, "", " \n", [], [""], {}]
    result = await process(*({"a": {"b": value}} for value in values), {"a": 1}, {}, required="a.b")
    assert [item["a"]["b"] for item in result.items] == [0, False, ["x"]]
    assert counts(result) == {"required/dropped": 8, "required/missing/a.b": 8}


@pytest.mark.parametrize(
    ("only", "dropped"),
    [
        (Story, ["story", "feature"]),
        ("Feature", ["feature"]),
        (["Plain", dict], ["plain", "dict"]),
        ({"title": ["dict", "story"]}, ["story", "dict"]),
        ({"title": {"matches": "^f", "present": True}, "source": {"present": False}}, ["feature"]),
        (lambda item: isinstance(item, Plain), ["plain"]),
    ],
)
async def test_a_rule_can_be_limited_to_kinds_of_item(only, dropped):
    items = {"story": Story, "feature": Feature, "plain": Plain, "dict": dict}
    result = await process(
        *(kind(title=name) for name, kind in items.items()), required=[{"fields": "source", "only": only}]
    )
    assert [ItemAdapter(item)["title"] for item in result.items] == [name for name in items if name not in dropped]


async def test_a_field_or_kind_that_never_came_is_pointed_out(caplog):
    await process({"title": "a"}, markup=[{"fields": "titel"}, {"fields": "title", "only": "Stroy"}])
    assert "ITEMPROCESS_MARKUP: no item had the field 'titel'. Did you mean title?" in caplog.text
    assert "ITEMPROCESS_MARKUP: no item was of the kind 'Stroy'" in caplog.text


async def test_the_first_rule_that_holds_gives_the_class():
    rules = {
        "art": ["ART", "c++"],
        "sport": ["足球", {"url": {"matches": "/sport/"}}],
        "cheap": {"price": {"min": 1, "max": 9.5}, "stock": 1},
    }
    items = [{"title": text} for text in ("Modern art, 足球", "中国足球队", "party", "学C++了", "看ａｒｔ展")]
    items += [{"url": "/sport/art"}, {"price": "9.50", "stock": "1"}, {"price": "n/a", "stock": 1}, {"price": 2}]
    result = await process(*items, classify={"rules": rules, "fields": "title", "default": "other", "into": "a.b"})
    assert [item["a"]["b"] for item in result.items] == "art sport other art art sport cheap other other".split()  # noqa: SIM905
    assert counts(result) == {
        "classify/a.b/art": 3,
        "classify/a.b/sport": 2,
        "classify/a.b/cheap": 1,
        "classify/unmatched": 3,
    }


async def test_many_classes_and_one_that_was_there():
    rules = {"tea": "tea", "green": "green"}
    items = [{"text": ["green tea"]}, {"text": "green", "category": ["tea"]}, {"category": "own"}, {"text": ""}]
    result = await process(*items, classify={"rules": rules, "many": True})
    assert [item["category"] for item in result.items] == [["tea", "green"], ["green"], "own", []]


async def test_fields_and_nested_objects_are_added():
    fields = {
        "source": {"site": "leaf {{1}}", "page": {"url": "{url}", "price": "{price}"}},
        "label": "{by.name}: {price:.2f}",
        "links": [{"href": "{url}"}, "{absent}"],
        "size": lambda item: len(item["url"]),
        "by.seen": True,
        "price": 0,
        "none": "{absent}!",
    }
    result = await process({"url": "/a", "price": 4.5, "by": {"name": "Li"}}, add=fields)
    assert result.items == [
        {
            "url": "/a",
            "price": 4.5,
            "by": {"name": "Li", "seen": True},
            "label": "Li: 4.50",
            "size": 2,
            "source": {"site": "leaf {1}", "page": {"url": "/a", "price": 4.5}},
            "links": [{"href": "/a"}],
        }
    ]
    assert counts(result) == {"add/added": 7, "add/kept": 1, "add/without_source": 1}


async def test_a_field_is_moved_only_if_its_new_place_is_free():
    move = {"fields": {"by.name": "{name}"}, "remove": "name"}
    result = await process({"name": "{url}"}, {"name": "Li", "by": {"name": "Wu"}}, add=move)
    assert result.items == [{"by": {"name": "{url}"}}, {"name": "Li", "by": {"name": "Wu"}}]
    assert await processed({"name": "Li", "by": {"name": "Wu"}}, add=move | {"overwrite": True}) == {
        "by": {"name": "Li"}
    }


async def test_the_sources_of_a_template_that_cannot_be_filled_are_not_removed():
    add = {"fields": {"name": "{first} {last}", "home.city": "{city}"}, "remove": "first,last,city"}
    assert await processed({"first": "Li", "city": "Xi'an"}, add=add) == {"first": "Li", "home": {"city": "Xi'an"}}


@pytest.mark.parametrize("kind", [Story, Plain, Frozen, Attrs, Model])
async def test_an_item_that_cannot_take_a_field_goes_on_and_fails_the_crawl(kind, caplog):
    result = await process(kind(title="a"), kind(title="b"), add={"extra": 1})
    assert result.items == [kind(title="a"), kind(title="b")]
    assert caplog.text.count(f"{kind.__name__} has no field 'extra'. Declare it") == 1
    assert counts(result) == {"add/refused": 2}
    assert result.crawler.failed


@pytest.mark.parametrize(
    ("name", "value", "message"),
    [
        ("markup", {"feilds": "a"}, "there is no option 'feilds'. Did you mean fields?"),
        ("markup", '{"fields": ', "it is not valid JSON"),
        ("markup", ["a", 3], "fields must be a name or a list of names"),
        ("markup", {"only": "A"}, "the option 'fields' is missing"),
        ("markup", {"fields": "a", "only": int}, "int is not an item class"),
        ("markup", {"fields": "a", "only": {"a": {"match": "b"}}}, "no condition 'match'. Did you mean matches?"),
        ("whitespace", {"keep_lines": "no"}, "keep_lines must be true or false"),
        ("required", "a..b", "'a..b' is not a field's name"),
        ("required", "*", "name the fields"),
        ("decode", "gbq", "'gbq' is not an encoding"),
        ("decode", "base64", "'base64' is not an encoding"),
        ("dates", {"fields": "a", "order": "DYM"}, "order must be one of"),
        ("dates", {"fields": "a", "timezone": "Asia/Peking"}, "timezone must be a name"),
        ("dates", {"fields": "a", "languages": "cn"}, "'cn' is not a language"),
        ("dates", {"fields": "a", "formats": "%d/%m"}, "must have a year, month and day"),
        ("dates", {"fields": "a", "output": "unix"}, "output must be iso"),
        ("classify", {"sport": ["ball"]}, "there is no option 'sport'"),
        ("classify", {"rules": {"a": {"b": {"matches": "("}}}}, "in the rule for 'a', '(' is not a regular expression"),
        ("classify", {"rules": {"a": []}}, "keywords must be"),
        ("classify", {"rules": {"a": {"b": {"min": "low"}}}}, "must be numbers"),
        ("add", {"a": "{b"}, "the template '{b' cannot be read"),
        ("add", {"a": "{$nwo}"}, "Did you mean $now?"),
        ("add", {"a": 1, "only": "Story"}, 'go in a dict named "fields"'),
    ],
)
async def test_a_wrong_setting_keeps_the_crawl_from_starting(site, name, value, message):
    with pytest.raises(ValueError, match=f"ITEMPROCESS_{name.upper()} is wrong: .*{re.escape(message)}"):
        await crawl(Spider, processing_settings(**{name: value}), start_urls=[site.url])
    assert not site.hits


async def test_the_pipelines_work_under_spider_run():
    class Twice(Spider):
        name = "twice"
        start_urls = ["data:,a", "data:,a%20"]

        def parse(self, response):
            yield {"text": response.text}

    assert list((await run(Twice(), processing_settings(whitespace="text", unique="text"))).items) == [{"text": "a"}]
