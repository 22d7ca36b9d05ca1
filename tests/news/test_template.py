"""The template with no servers."""

import csv
import json
import os
import re
from xml.etree import ElementTree

import pytest

from crawlframe.demo import articles
from crawlframe.demo.pages import Page
from tests.news.truth import in_order, read_threads, true_articles, true_comments, true_threads
from tests.support.cli import refusal
from tests.support.ports import unused_port
from tests.support.servers import eventually

PLAIN = "crawl", "news", "-s", "USE_BROWSER=0"


@pytest.fixture
def unlimited(demo, monkeypatch):
    """The demo site without its rate limit, which costs a crawl seconds."""
    monkeypatch.setattr("crawlframe.demo.server.PAGES_AT_A_STRETCH", -1)
    return demo


def test_one_command_serves_the_site_and_scrapes_all_of_it(cli):
    assert cli("startproject", "paper", ".", "-t", "news").stdout.endswith("crawlframe crawl news\n")
    origin = f"http://127.0.0.1:{unused_port()}"
    spider = "paper/spiders/news.py"
    cli.write(spider, cli.read(spider).replace("http://127.0.0.1:8766", origin))
    done = cli("crawl", "news", timeout=120)
    assert done.returncode == 0
    assert not re.search(" (WARNING|ERROR): ", done.stderr)
    assert "'downloader/response_status_count/429'" in done.stderr
    assert in_order(cli.json("output/articles.json")) == true_articles(origin)
    assert in_order(cli.json("output/comments.json")) == true_comments(origin)
    assert read_threads(cli) == true_threads(origin)


def test_with_no_browser_it_names_what_is_missing_and_goes_depth_first(paper, unlimited):
    line = "crawl", "news", "-a", f"url={unlimited.url}", "-s", "CONCURRENT_REQUESTS=1"
    line += "-s", "SCRAPER_SLOT_MAX_ACTIVE_SIZE=1"  # no download begins before the last page's links are queued
    done = paper(*line, env=os.environ | {"PATH": ""})
    assert done.returncode == 0
    assert "With no browser, articles lack what their scripts add. There is no Chromium" in done.stderr
    assert done.stderr.count("WARNING: Found no likes") == 1
    assert "'news/missing/Article/likes': 12" in done.stderr
    assert in_order(paper.json("output/articles.json")) == true_articles(unlimited.origin, rendered=False)
    assert read_threads(paper) == true_threads(unlimited.origin)

    paths = [hit.path for hit in unlimited.log]
    assert sorted(paths) == sorted(path for path in unlimited.pages if "panel" not in path)
    for article in articles():
        pages = [path for path in unlimited.pages if path.startswith(article.comment_path)]
        assert paths[paths.index(article.path) + 1 :][: len(pages)] == pages
    last_index = max(place for place, path in enumerate(paths) if path.endswith("/index.html"))
    assert sum(each.path in paths[:last_index] for each in articles()) >= 6  # breadth first, it would be two at most


def test_with_no_browser_a_real_site_is_not_crawled(paper, other_site):
    done = paper("crawl", "news", "-a", f"url={other_site.url}", env=os.environ | {"PATH": ""})
    assert (done.returncode, other_site.hits) == (1, [])
    assert "The articles need a browser, unless USE_BROWSER is False. There is no Chromium" in done.stderr


def as_text(value, text_of_none):
    return ",".join(value) if isinstance(value, list) else text_of_none if value is None else str(value)


def test_csv_has_every_value_and_no_formula(paper, unlimited):
    assert paper(*PLAIN, "-a", f"url={unlimited.url}", "-s", "OUTPUT_FORMAT=csv").returncode == 0
    truth = {"articles": true_articles(unlimited.origin, rendered=False), "comments": true_comments(unlimited.origin)}
    for name, items in truth.items():
        with (paper.folder / f"output/{name}.csv").open(newline="", encoding="utf-8") as file:
            rows = in_order(csv.DictReader(file))
        assert rows == [
            {field: re.sub("^=", "'=", as_text(value, "")) for field, value in each.items()} for each in items
        ]


def test_with_no_selector_for_the_body_the_library_finds_the_same_text(paper, unlimited):
    spider, selector = "paper/spiders/news.py", ', body="article"'
    assert selector in paper.read(spider)
    paper.write(spider, paper.read(spider).replace(selector, ""))
    assert paper(*PLAIN, "-a", f"url={unlimited.url}").returncode == 0
    assert in_order(paper.json("output/articles.json")) == true_articles(unlimited.origin, rendered=False)


def test_xml_has_every_value_also_from_two_processes(paper, unlimited):
    assert paper(*PLAIN, "-a", f"url={unlimited.url}", "-s", "OUTPUT_FORMAT=xml", "--workers", "2").returncode == 0
    truth = {"articles": true_articles(unlimited.origin, rendered=False), "comments": true_comments(unlimited.origin)}
    for name, items in truth.items():
        root = ElementTree.parse(paper.folder / f"output/{name}.xml").getroot()
        found = in_order({field.tag: ",".join(field.itertext()) for field in item} for item in root)
        assert found == [{field: as_text(value, "None") for field, value in each.items()} for each in items]
    assert read_threads(paper) == true_threads(unlimited.origin)


def test_a_job_that_is_killed_goes_on_to_the_same_files(paper, demo):
    line = *PLAIN, "-a", f"url={demo.url}", "-s", "JOBDIR=job", "-s", "JOBDIR_CHECKPOINT_PAGES=7", "--nolog"
    with paper.start(*line) as victim:
        eventually(lambda: any(hit.status == 429 for hit in demo.log))
        victim.kill()
    assert read_threads(paper, "*.json") not in ({}, true_threads(demo.origin))
    assert paper(*line).returncode == 0
    assert in_order(paper.json("output/articles.json")) == true_articles(demo.origin, rendered=False)
    assert in_order(paper.json("output/comments.json")) == true_comments(demo.origin)
    assert read_threads(paper) == true_threads(demo.origin)


def test_odd_comments_stay_in_their_folder_and_are_stored_once(paper, unlimited):
    def answer(article, query, thread, ids, following):
        comments = [{"id": each, "text": " so\u200b  so "} for each in ids]
        body = json.dumps({"thread": thread, "comments": comments, "next": following}).encode()
        unlimited.pages[articles()[article].comment_path + query] = Page("application/json", body)

    answer(0, "", "../../paper/settings", [1, 2], "?page=2")
    answer(0, "?page=2", "../../paper/settings", [2, 3], articles()[0].comment_path)
    assert paper(*PLAIN, "-a", f"url={unlimited.url}", "-o", "all.jsonl").returncode == 0
    odd = read_threads(paper)["%2E.%2F..%2Fpaper%2Fsettings.json"]
    assert [(each["id"], each["text"]) for each in odd] == [(1, "so so"), (2, "so so"), (3, "so so")]
    assert odd[0]["missing"] == ["nickname", "gender", "region", "time", "upvotes", "replies"]
    assert [each for line in paper.read("all.jsonl").splitlines() if (each := json.loads(line)) in odd] == odd
    assert [path.parent.name for path in paper.folder.rglob("*.json") if path.parent.name != "threads"] == []


def test_a_template_is_named_or_is_a_folder(cli):
    assert "Name one of basic, news" in refusal(cli("startproject", "paper", "--template", "new"))
    assert list(cli.folder.iterdir()) == []
    cli.write("mine/module/settings.py.tmpl", "BOT_NAME = '$project_name'")
    assert cli("startproject", "paper", "--template", "mine").returncode == 0
    assert cli.read("paper/paper/settings.py") == "BOT_NAME = 'paper'"
