"""`crawlframe site` and its spider."""

import gzip
import json
from random import Random

import pytest

from crawlframe.site.spider import SiteSpider
from tests.support.cli import refusal
from tests.support.crawling import crawl
from tests.support.site import Page, links, redirect

PAGES = 20


def prose(n):
    return " ".join("".join(Random(f"{n} {each}").choices("abcdefgh", k=6)) for each in range(20))


def chapter(n, note="Written by the members of the tea club.", text=None):
    """Nothing in the markup says which parts are menus."""
    return f"""<title>Part {n} - Club</title>
    <div class="a"><a href="/">Club</a> <a href="./">Manual</a> <a href="/shop">Shop</a></div>
    <div class="b"><div class="c"><h3>Next</h3><a href="{(n + 1) % PAGES}.html">Part {(n + 1) % PAGES}</a></div>
    <div class="d"><h1>Part {n}</h1><p>{text or prose(n)}</p><h2>Example</h2><pre>brew()</pre></div></div>
    <div class="e">{note}</div>"""


def expected(n, text=None):
    return f"# Part {n}\n\n{text or prose(n)}\n\n## Example\n\n```\nbrew()\n```"


@pytest.fixture
def manual(site):
    for n in range(PAGES):
        site[f"/docs/{n}.html"] = chapter(n)
    site["/docs/"] = chapter(0)
    return site


def by_name(items):
    pages = {item["url"].rpartition("/")[2]: item["markdown"] for item in items}
    assert len(pages) == len(items)
    return pages


ALL = {f"{n}.html" if n else "": expected(n) for n in range(PAGES)}


async def test_each_distinct_page_below_the_folder_comes_once_without_its_menus(manual):
    manual["/docs"] = redirect("/docs/")
    result = await crawl(SiteSpider, start_urls=[manual / "docs"])
    assert by_name(result.items) == ALL
    assert result.items[0] == {"url": manual / "docs/", "title": "Part 0 - Club", "markdown": expected(0)}
    assert not {"/", "/shop"} & set(manual.paths)
    assert result.crawler.ending.errors == 0


async def test_what_a_page_has_of_its_own_stays_even_in_the_place_of_a_menu(manual):
    manual["/docs/17.html"] = chapter(17, note="This part is out of date.")
    pages = by_name((await crawl(SiteSpider, start_urls=[manual / "docs/"])).items)
    assert pages == ALL | {"17.html": f"{expected(17)}\n\nThis part is out of date."}


async def test_near_copies_do_not_make_their_content_a_menu(site):
    site.default = lambda hit: f"<div><p>{prose(1)}</p></div><p>{len(site.hits)}</p>" + links(*"abcd")
    result = await crawl(SiteSpider, start_urls=[site / "a"])
    assert [prose(1) in item["markdown"] for item in result.items] == [True] * 4


async def test_a_lone_page_loses_only_what_it_declares_to_be_no_content(site):
    site["/"] = f"<nav>Menu</nav><header>Club</header><main><nav>Contents</nav><p>{prose(1)}</p></main>"
    assert by_name((await crawl(SiteSpider, start_urls=[site / ""])).items) == {"": f"Contents\n\n{prose(1)}"}


async def test_sitemaps_add_the_pages_that_no_link_leads_to(manual):
    urls = "".join(f"<url><loc>{manual / each}</loc></url>" for each in ("docs/lone.html", "shop"))
    manual["/robots.txt"] = Page("Sitemap: /all.xml", headers={"Content-Type": "text/plain"})
    manual["/all.xml"] = f"<sitemapindex><sitemap><loc>{manual / 'one.xml.gz'}</loc></sitemap></sitemapindex>"
    manual["/one.xml.gz"] = Page(gzip.compress(f"<urlset>{urls}</urlset>".encode()))
    manual["/docs/sitemap.xml"] = Page("no", 403)
    manual["/docs/lone.html"] = chapter(77)
    result = await crawl(SiteSpider, start_urls=[manual / "docs/"])
    assert by_name(result.items) == ALL | {"lone.html": expected(77)}
    assert "/shop" not in manual.paths
    assert result.crawler.ending.errors == 0


@pytest.mark.parametrize("is_in_file", [False, True])
@pytest.mark.parametrize("lure", ["sitemap", "redirect"])
async def test_credentials_go_to_no_other_site_that_the_first_pages_name(
    manual, other_site, tmp_path, lure, is_in_file
):
    if lure == "sitemap":
        manual["/robots.txt"] = Page(f"Sitemap: {other_site / 'all.xml'}", headers={"Content-Type": "text/plain"})
    else:
        manual["/docs/"], other_site["/docs/"] = redirect(other_site / "docs/"), chapter(0)
    settings = {"DEFAULT_REQUEST_HEADERS": {"Authorization": "Bearer tea"}, "ROBOTSTXT_OBEY": True}
    if is_in_file:
        (path := tmp_path / "urls.txt").write_text(manual / "docs/")
        settings["URLLIST_FILE"] = str(path)
    await crawl(SiteSpider, settings, start_urls=[] if is_in_file else [manual / "docs/"])
    sent = [{hit.headers.get("Authorization") for hit in each.hits} for each in (manual, other_site)]
    assert sent == [{"Bearer tea"}, {None}]


async def test_a_job_that_is_stopped_gives_each_page_once_and_the_sample_counts_towards_no_limit(manual, tmp_path):
    settings = {"JOBDIR": str(tmp_path / "job"), "FEEDS": {str(tmp_path / "pages.jsonl"): {"format": "jsonl"}}}
    first = await crawl(SiteSpider, settings | {"CLOSESPIDER_PAGECOUNT": 8}, start_urls=[manual / "docs/"])
    assert 4 < len(first.items) < PAGES
    await crawl(SiteSpider, settings, start_urls=[manual / "docs/"])
    assert by_name(list(map(json.loads, (tmp_path / "pages.jsonl").read_text().splitlines()))) == ALL


def run(cli, *arguments):
    done = cli("site", *arguments, "-O", "pages.jsonl", "-s", "DOWNLOAD_DELAY=0")
    assert done.returncode == 0, done.stderr
    return list(map(json.loads, cli.read("pages.jsonl").splitlines()))


def test_workers_obey_robots_txt_and_leave_an_endless_space(cli, manual):
    manual["/robots.txt"] = Page("User-agent: *\nDisallow: /docs/staff", headers={"Content-Type": "text/plain"})
    manual["/docs/3.html"] = chapter(3) + '<a href="staff"></a><a href="loop/"></a>'
    manual.default = lambda hit: '<a href="loop/">On</a>' if "loop" in hit.path else Page("", 404)
    pages = run(cli, manual / "docs/", "--workers", "2", "-s", "ENDLESS_LIMIT=5")
    assert sorted(page["title"] for page in pages) == sorted(["", *(f"Part {n} - Club" for n in range(PAGES))])
    assert expected(7) in [page["markdown"] for page in pages]
    assert "/docs/staff" not in manual.paths
    assert manual.most_at_once == 1


def test_a_history_names_just_the_chunk_that_has_changed_and_can_be_replayed(cli, manual):
    arguments = manual / "docs/", "--chunk", "500", "--history", "history", "--changes", "changes.jsonl"
    assert len(run(cli, *arguments)) == 2 * PAGES
    manual["/docs/5.html"] = chapter(5, text="Steep for a minute.")
    chunks = run(cli, *arguments)
    [change] = map(json.loads, cli.read("changes.jsonl").splitlines())
    assert change["item"] == {
        "url": manual / "docs/5.html",
        "title": "Part 5 - Club",
        "chunk": 1,
        "headings": ["Part 5"],
        "markdown": "# Part 5\n\nSteep for a minute.",
    }
    manual.hits.clear()
    assert run(cli, *arguments[:3], "--offline", "history") == chunks
    assert not manual.hits


def test_a_list_of_urls_takes_the_place_of_the_argument(cli, manual):
    cli.write("urls.txt", f"{manual / 'docs/'}\n{manual / 'docs/4.html'}\n")
    assert by_name(run(cli, "--urls", "urls.txt")) == ALL


def test_a_site_with_no_text_fails(cli, site):
    site["/"] = "<title>App</title><script>start()</script>"
    done = cli("site", site.url, "-s", "DOWNLOAD_DELAY=0")
    assert done.returncode == 3
    assert "left out: 1 page with no text" in done.stderr


@pytest.mark.parametrize(
    ("arguments", "message"),
    [(["file:///docs"], "is not the URL of a site"), (["http://127.0.0.1/", "--chunk", "0"], "--chunk must be 50")],
)
def test_bad_arguments_are_refused(cli, arguments, message):
    assert message in refusal(cli("site", *arguments), 2)
