import json

import pytest

from tests.support.cli import refusal
from tests.support.jobs import read_items

FEED = """\
{"url": "/a", "title": "<b>新闻</b>", "at": "2024年2月1日"}
{"url": "/a", "title": "Again"}
{"url": "/b"}
{"url":
{"url": "/c", "title": "C", "at": "3小时前"}
"""


def settings(**rules):
    return [part for name, value in rules.items() for part in ("-s", f"ITEMPROCESS_{name.upper()}={value}")]


def test_a_feed_is_processed_with_no_project_and_the_summary_says_what_was_left_out(cli):
    cli.write("in.jsonl", FEED)
    cli.write("dropped.jsonl", "old")
    rules = settings(markup="title", dates="at", required="title", unique="url")
    done = cli("process", "in.jsonl", "-O", "out.csv", "--dropped", "dropped.jsonl", *rules)
    assert done.returncode == 1
    assert cli.read("out.csv") == "url,title,at\n/a,新闻,2024-02-01\n/c,C,3小时前\n"
    assert cli.read("in.jsonl") == FEED
    assert "Line 4 of in.jsonl is left out: it is not JSON" in done.stderr
    assert "it depends on when it was scraped" in done.stderr
    assert done.stderr.partition("Read ")[2].splitlines()[:4] == [
        "5 records: 2 kept, 2 dropped, 1 unreadable",
        "  1 dropped: duplicate url (line 2)",
        "  1 dropped: no value for title (line 3)",
        "  1 unreadable: it is not JSON (line 4)",
    ]
    dropped = read_items(cli.folder / "dropped.jsonl")
    assert [each["place"] for each in dropped] == ["line 2", "line 3", "line 4"]
    assert dropped[1] == {"place": "line 3", "fate": "dropped", "reason": "no value for title", "item": {"url": "/b"}}


def test_files_and_standard_input_are_joined_and_converted(cli):
    (cli.folder / "a.csv").write_bytes("name\n新闻\nx\n".encode("gbk"))
    done = cli(
        "process", "a.csv", "-", "--encoding", "gb2312", "-o", "-:csv", *settings(unique="*"), input='{"name": "x"}'
    )
    assert (done.returncode, done.stdout) == (0, "name\n新闻\nx\n")
    assert "1 dropped: duplicate item (standard input line 1)" in done.stderr


def test_a_project_s_pipelines_get_its_spider_and_item_classes_and_nothing_is_crawled(project, site):
    project.write(
        "shop/parts.py",
        """
        import asyncio, dataclasses
        from crawlframe.exceptions import DropItem

        Tea = dataclasses.make_dataclass("Tea", ["name", "price"])
        Note = dataclasses.make_dataclass("Note", ["text"])

        class Prices:
            async def process_item(self, item, spider):
                await asyncio.sleep(0)
                if isinstance(item, Tea):
                    if item.price > 100:
                        raise DropItem(f"Too dear: {item}")
                    item.price = f"{spider.name} {spider.currency} {int(spider.rate) / item.price}"
                return item
        """,
    )
    project.spider(
        f"""
        start_urls, currency = ["{site.url}"], "EUR"
        custom_settings = {{"ITEM_PIPELINES": {{"shop.parts.Prices": 1}}, "FEEDS": {{"own.csv": {{}}}}}}

        @classmethod
        def from_crawler(cls, crawler, **kwargs):
            from crawlframe import signals
            crawler.signals.connect(lambda: crawler.engine.crawl(Request("{site.url}")), signals.spider_idle)
            return super().from_crawler(crawler, **kwargs)
        """
    )
    project.add_settings(JOBDIR="job", CLOSESPIDER_ITEMCOUNT=1)
    project.write("in.csv", "name,price,text\na,4,\nb,0,\nc,200,\nd,300,\n,,hot\ne,1,cold\n")
    classes = ["--item-class", "shop.parts.Tea", "--item-class", "shop.parts.Note", "--type", "price=number"]
    done = project("process", "in.csv", "--spider", "tea", "-a", "rate=2", "-O", "out.json", *classes)
    assert done.returncode == 1
    assert project.json("out.json") == [{"name": "a", "price": "tea EUR 0.5"}, {"text": "hot"}]
    assert "2 dropped: Too dear (line 4, line 5)" in done.stderr
    assert "1 failed: ZeroDivisionError in a pipeline (line 3)" in done.stderr
    assert "1 unreadable: Tea has no field 'text', and Note has no field 'name' (line 7)" in done.stderr
    assert not site.hits
    assert not {"job", "own.csv"} & {each.name for each in project.folder.iterdir()}


@pytest.mark.parametrize(
    ("arguments", "status"),
    [
        (["-O", "link.jsonl"], 2),
        (["-O", "%(name)s.jsonl"], 1),
        (["--text", "-O", "./process.jsonl"], 2),
        (["-O", "out.json", "-s", 'ITEM_PIPELINES={"writer.Writer": 1}'], 1),
    ],
)
def test_nothing_can_write_to_the_input(cli, arguments, status):
    cli.write("process.jsonl", FEED)
    cli.write("writer.py", "class Writer:\n    def open_spider(self):\n        open('process.jsonl', 'w')\n")
    (cli.folder / "link.jsonl").symlink_to("process.jsonl")
    message = refusal(cli("process", "process.jsonl", *arguments), status)
    assert ("is the input" if status == 2 else "It is being processed") in message
    assert cli.read("process.jsonl") == FEED


@pytest.mark.parametrize(
    ("arguments", "status", "message"),
    [
        (["in.jsonl", "absent.csv"], 1, "Cannot read absent.csv: No such file or directory"),
        (["in.jsonl", "--encoding", "gbq"], 2, "'gbq' is not an encoding"),
        (["in.jsonl", "--dropped", "in.jsonl/x"], 1, "Cannot write in.jsonl/x (from --dropped)"),
        (["in.jsonl", "-s", "JOBDIR=job"], 2, "process does not go with JOBDIR"),
        (["in.jsonl", *settings(required="*")], 1, "ITEMPROCESS_REQUIRED is wrong"),
    ],
)
def test_a_wrong_command_leaves_the_outputs_as_they_were(cli, arguments, status, message):
    cli.write("in.jsonl", FEED)
    cli.write("out.json", "[1]")
    cli.write("dropped.jsonl", "2")
    assert message in refusal(cli("process", "-O", "out.json", "--dropped", "dropped.jsonl", *arguments), status)
    assert (cli.json("out.json"), cli.json("dropped.jsonl")) == ([1], 2)


def test_a_torn_feed_is_saved_as_far_as_it_goes(cli):
    cli.write("in.json", '[\n{"a": 1},\n{"a": ')
    done = cli("process", "in.json", "-o", "-:json")
    assert (done.returncode, json.loads(done.stdout)) == (1, [{"a": 1}])
    assert "The rest of in.json was not read: line 3 is not JSON" in done.stderr


def test_a_whole_file_is_converted_or_not_at_all(cli):
    page = '<meta charset="{}">\r\n<p>許功蓋</p>'
    (cli.folder / "a.html").write_bytes(page.format("big5").encode("cp950"))
    assert cli("process", "a.html", "--text", "-O", "b.html").returncode == 0
    assert "line 2 is not utf-8" in refusal(cli("process", "a.html", "--text", "--encoding", "utf-8", "-O", "b.html"))
    assert (cli.folder / "b.html").read_bytes() == page.format("utf-8").encode()


def test_a_scrapy_project_s_pipelines_and_older_spider_work(cli):
    cli.add_scrapy_project()
    cli.write(
        "shop/spiders/old.py",
        """
        import scrapy

        class Named:
            def process_item(self, item, spider):
                return {**item, "by": spider.name}

        class Old(scrapy.Spider):
            name = "old"
            custom_settings = {"ITEM_PIPELINES": {Named: 1}}

            def start_requests(self):
                yield {"crawled": True}
        """,
    )
    done = cli("process", "-", "--spider", "old", "-o", "-", input='{"a": 1}')
    assert (done.returncode, done.stdout) == (0, '{"a": 1, "by": "old"}\n')
