"""ENDLESS_LIMIT, and the shapes that a summary names."""

import calendar
from itertools import count
from random import Random

import pytest

from crawlframe.summary.text import summary_text
from tests.support.crawling import Follower, crawl, paths
from tests.support.site import links

LIMIT = {"ENDLESS_LIMIT": 5, "CONCURRENT_REQUESTS": 1, "CLOSESPIDER_PAGECOUNT": 400}


def word(seed):
    return "".join(Random(seed).choices("abcdefghij", k=12))


def number_in(hit):
    return int(hit.path.rpartition("=")[2])


def on(*targets):
    return "".join(f'<a href="{target}">on</a>' for target in targets)


def left_out(result):
    return {(case.kind, case.cause.partition("/")[2]) for case in result.crawler.ending.left_out if case.cause}


def month(hit):
    year, month = divmod(2026 * 12 + (n := number_in(hit)), 12)
    return calendar.HTMLCalendar().formatmonth(year, month + 1) + on(f"?m={n + 1}") + f"<footer>{word(n)}</footer>"


async def test_a_calendar_is_left_and_the_summary_says_so(site):
    site.default = month
    result = await crawl(Follower, LIMIT, start_urls=[site / "events?m=0"])
    assert result.reason == "finished"
    assert 12 < len(site.hits) < 40
    text = summary_text(result.crawler.ending)
    assert f"left out: 1 request to 127.0.0.1:{site.port}/events?m, which has stopped giving new content" in text
    assert f"most requests: {len(site.hits)} to 127.0.0.1:{site.port}/events?m" in text


async def test_without_the_setting_nothing_is_cut(site):
    site.default = lambda hit: on(f"?m={min(number_in(hit) + 1, 70)}")
    assert len((await crawl(Follower, start_urls=[site / "events?m=0"])).items) == 71


@pytest.mark.parametrize(
    "content",
    [word, lambda n: f"Price: {n * 7 + 100}.50", lambda n: f'<img src="/{word(n)}.png">'],
    ids=["text", "figure", "image"],
)
async def test_a_chain_of_real_pages_is_never_cut_however_little_each_says(site, content):
    site.default = lambda hit: f"<p>{content(n := number_in(hit))}</p>" + on(f"?month={min(n + 1, 40)}")
    assert len((await crawl(Follower, LIMIT, start_urls=[site / "calendar?month=0"])).items) == 41


async def test_lists_that_say_nothing_new_go_on_while_they_lead_to_new_pages(site):
    def answer(hit):
        n = number_in(hit)
        return word(n) if hit.path.startswith("/tea") else on(f"/tea?id={n}", f"/list?page={min(n + 1, 30)}")

    site.default = answer
    assert len((await crawl(Follower, LIMIT, start_urls=[site / "list?page=0"])).items) == 62


async def test_a_link_of_a_fresh_page_is_followed_even_if_it_was_cut_before(site):
    site.default = lambda hit: on(f"/p?id={number_in(hit) + 1}")
    site["/"] = on("/late", "/p?id=0")
    site["/late"] = "Found at last" + on("/p?id=6")
    site["/p?id=6"] = "A real page"

    class Late(Follower):
        def parse(self, response):
            for output in super().parse(response):
                if getattr(output, "url", "").endswith("/late"):
                    output.priority = -100
                yield output

    result = await crawl(Late, LIMIT, start_urls=[site / ""])
    assert left_out(result) == {("endless", "p?id")}
    assert paths(result)[-2:] == ["/late", "/p?id=6"]


async def test_a_relative_link_that_loops_ends(site):
    site.default = "Help" + on("more/")
    assert (await crawl(Follower, LIMIT, start_urls=[site / "help/"])).reason == "finished"
    assert len(site.hits) < 20


async def test_a_parameter_that_changes_nothing_is_ignored(site):
    visits = count()
    site["/"] = links(*(f"/tea/{n}" for n in range(40)))
    site.default = lambda hit: word(hit.path) + on(f"/about?v={next(visits)}") if "tea" in hit.path else "About us"
    result = await crawl(Follower, LIMIT, start_urls=[site / ""])
    assert sum("tea" in path for path in site.paths) == 40
    assert sum("about" in path for path in site.paths) < 12
    assert left_out(result) == {("parameter", "about?v")}


async def test_a_parameter_that_turns_out_to_matter_costs_no_page(site):
    site["/"] = on(*(f"/tea?id={n}" for n in range(30)))
    site.default = lambda hit: word(hit.path) if number_in(hit) >= 8 else "No such tea"
    in_order = {"SCHEDULER_MEMORY_QUEUE": "crawlframe.squeues.FifoMemoryQueue"}
    result = await crawl(Follower, LIMIT | in_order, start_urls=[site / ""])
    assert ("parameter", "tea?id") in left_out(result)
    assert sorted(paths(result)) == sorted(["/", *(f"/tea?id={n}" for n in range(30))])


async def test_a_job_keeps_the_evidence(site, tmp_path):
    site.default = lambda hit: on(f"?m={number_in(hit) + 1}")
    settings = LIMIT | {"JOBDIR": str(tmp_path), "CLOSESPIDER_PAGECOUNT": 4}
    await crawl(Follower, settings, start_urls=[site / "?m=0"])
    result = await crawl(Follower, settings | {"CLOSESPIDER_PAGECOUNT": 50}, start_urls=[site / "?m=0"])
    assert (result.reason, len(site.hits)) == ("finished", 6)


async def test_the_shapes_of_a_long_crawl_are_estimated(site):
    site["/"] = on(*(f"/{'jam' if n % 4 else 'tea'}/{n}" for n in range(1200)))
    site.default = ""
    ending = (await crawl(Follower, start_urls=[site / ""])).crawler.ending
    assert [(each.shape.partition("/")[2], each.requests) for each in ending.shapes] == [
        ("jam/{n}", pytest.approx(900, abs=50)),
        ("tea/{n}", pytest.approx(300, abs=50)),
    ]
    assert "most requests: about " in summary_text(ending)
