"""What counts as a collapse against the baseline, and what as ordinary variation."""

import math
import random
from itertools import pairwise

import pytest

from crawlframe import Spider, signals
from crawlframe.summary import FieldFill
from crawlframe.summary.health import Figures, collapse
from tests.summary.test_fields import Author, Book
from tests.support.crawling import Yielder, crawl


async def night(items, baseline=None, **settings):
    figures = baseline and Figures.from_json(Figures(baseline.items, baseline.fields).as_json())
    receivers = {signals.spider_opened: lambda sender: sender.verdict.compare_with(figures)}
    return (await crawl(Yielder, settings, receivers=receivers, outputs=items)).crawler.ending


def shop(size=60, **changes):
    item = {"sku": lambda n: n, "price": lambda n: f"{n}.50", "currency": lambda n: "EUR", "new": lambda n: n == 3}
    return [{name: value(n) for name, value in (item | changes).items() if value} for n in range(size)]


@pytest.mark.parametrize(
    ("items", "settings", "problem"),
    [
        (shop(price=lambda n: None), {}, "price is filled in 0 of 60 items (0%), down from 100%"),
        (shop(price=None), {}, "price is filled in 0 of 60 items (0%), down from 100%"),
        (shop(price=lambda n: n % 2 or ""), {}, "price is filled in 30 of 60 items (50%), down from 100%"),
        (shop(price=lambda n: "Sign in"), {}, "price used to vary, and is 'Sign in' in all 60 items"),
        (shop(price=lambda n: ["9.99"]), {}, "price used to vary, and is \"['9.99']\" in all 60 items"),
        (shop(20), {}, "20 items, down from 60"),
        (shop(0), {"ENDING_MIN_FILLED": {"price": 0}}, "0 items, down from 60"),
        (shop(6), {"ENDING_MIN_ITEMS": 1}, "6 items, down from 60"),
        (shop(6), {"ENDING_MIN_ITEMS": 0}, None),
        (shop(price=None), {"ENDING_MIN_FILLED": {"price": 0}}, None),
        (shop(40, price=lambda n: n % 9 or None, currency=lambda n: "USD", new=lambda n: False), {}, None),
        (shop(600, extra=lambda n: None), {}, None),
    ],
)
async def test_a_run_is_held_to_its_baseline(items, settings, problem):
    ending = await night(items, await night(shop()), **settings)
    wanted = f"Collapsed since the last good run: {problem}. If that is right, run again with --accept"
    assert (ending.exit_status, ending.problem) == ((7, wanted) if problem else (0, None))


async def test_a_crawl_of_one_page_is_watched_too():
    baseline = await night(shop(1))
    assert (await night(shop(1, price=lambda n: "2"), baseline)).exit_status == 0
    assert (await night(shop(1, price=None), baseline)).exit_status == 7


async def test_a_small_class_does_not_hide_behind_a_large_one_and_a_lone_class_can_be_renamed():
    books, authors = [Book(name=n) for n in range(200)], [Author(n) for n in range(20)]
    baseline = await night(books + authors)
    assert ": 0 Author items, down from 20." in (await night(books, baseline)).problem
    assert ": Author.name is filled in 0 of 20" in (await night(books + [Author("")] * 20, baseline)).problem
    assert (await night(books, await night([{"name": n} for n in range(200)]))).exit_status == 0


def sampled(rng, size, rates, weights):
    """Return the figures of a night on which the site shows other items, drawn from the same stock."""
    items = max(round(rng.gauss(size, math.sqrt(size))), 1)
    fields = []
    for name, rate in rates.items():
        values = rng.choices(range(len(weights[name])), weights[name], k=sum(rng.random() < rate for _ in range(items)))
        changes = sum(one != other for one, other in pairwise(values))
        constant = "one" if values and not changes else None
        fields.append(FieldFill("dict", name, len(values), items, len(values) / items, None, changes, constant))
    return Figures(items, fields)


def test_ordinary_variation_raises_no_alarm_and_a_broken_field_always_does():
    """Beside chance, the size drifts by up to a tenth between two nights, and each fill rate by up to ten points."""
    rng = random.Random(19)
    for _ in range(500):
        size = round(30 * 20 ** rng.random())
        rates = {f"f{n}": rng.choice([1, rng.random(), rng.random() / 20]) for n in range(5)} | {"price": 0.95}
        weights = {name: [rng.random() ** 4 for _ in range(rng.choice([1, 2, 5]))] for name in rates}
        weights["price"] = [1] * 50
        baseline = sampled(rng, size, rates, weights)
        drifted = {name: rate * rng.uniform(0.9, 1.1) for name, rate in rates.items()}
        assert collapse(sampled(rng, size * rng.uniform(0.9, 1.1), drifted, weights), baseline, {}, None) is None
        broken = rng.choice([({"price": 0}, weights), ({"price": 0.95}, {"price": [1]})])
        assert "price " in collapse(
            sampled(rng, size, *broken), baseline._replace(fields=baseline.fields[-1:]), {}, None
        )


class Prices(Spider):
    def parse(self, response):
        yield {"sku": response.url, "price": response.css(".price::text").get()}


@pytest.fixture
def nightly(site, tmp_path):
    async def run(page, **settings):
        for number in range(20):
            site[f"/{number}"] = page.format(number)
        feeds = {str(tmp_path / "all.jsonl"): {"overwrite": True}}
        settings |= {"HISTORY_DIR": tmp_path / "history", "ITEMSTORE_KEY": "sku", "FEEDS": feeds}
        urls = [site / number for number in range(20)]
        return (await crawl(Prices, settings | {"CONCURRENT_REQUESTS": 1}, start_urls=urls)).crawler.ending

    return run


PRICED, RENAMED, WALLED = '<b class="price">{}</b>', '<b class="cost">{}</b>', '<b class="price">Sign in</b>'


async def test_a_bad_night_spoils_nothing_and_stays_bad_until_it_is_accepted(nightly, site, tmp_path):
    await nightly(PRICED)
    good = (tmp_path / "all.jsonl").read_text()
    assert f"price is filled in 0 of 20 items (0%), down from 100%, see {site / 0}." in (await nightly(RENAMED)).problem
    assert "price used to vary, and is 'Sign in' in all 20 items" in (await nightly(WALLED)).problem
    assert (tmp_path / "all.jsonl").read_text() == good
    assert [(await nightly(RENAMED, HISTORY_ACCEPT=accept)).exit_status for accept in (False, True, False)] == [7, 0, 0]


async def test_a_job_is_compared_as_a_whole_and_can_then_be_accepted(nightly, tmp_path):
    await nightly(PRICED)
    job = {"JOBDIR": tmp_path / "job"}
    part = await nightly(WALLED, **job, CLOSESPIDER_ITEMCOUNT=2)
    whole = await nightly(WALLED, **job)
    assert (part.items < 10, part.exit_status, whole.exit_status, "in all 20 items" in whole.problem) == (
        True,
        0,
        7,
        True,
    )
    assert (await nightly(WALLED, **job)).exit_status == 7
    accepted = await nightly(WALLED, **job, HISTORY_ACCEPT=True)
    assert (accepted.exit_status, accepted.items, (tmp_path / "all.jsonl").read_text().count("Sign in")) == (0, 20, 20)
    assert (await nightly(RENAMED)).exit_status == 7


def test_workers_under_the_alias_raise_the_alarm(cli):
    cli.write(
        "tea.py",
        """
        import scrapy

        class Tea(scrapy.Spider):
            name = "tea"
            start_urls = [f"data:,{number}" for number in range(20)]

            def parse(self, response):
                yield {"sku": response.text, "price": getattr(self, "price", response.text)}
        """,
    )
    command = "runspider", "tea.py", "--history", "history", "--key", "sku"
    assert cli(*command).returncode == 0
    done = cli(*command, "--workers", "2", "-a", "price=0.00")
    assert (done.returncode, "price used to vary, and is '0.00' in all 20 items" in done.stderr) == (7, True)
