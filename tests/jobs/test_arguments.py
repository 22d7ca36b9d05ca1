"""Resuming a job with other spider arguments."""

import pytest

from crawlframe.exceptions import JobError
from tests.support.crawling import Follower
from tests.support.jobs import grow_tree, read_paths
from tests.support.library import run

BRIEFLY = {"CONCURRENT_REQUESTS": 1, "CLOSESPIDER_ITEMCOUNT": 1}


@pytest.fixture
def shop(site):
    class Shop(Follower):
        start_urls = [f"{site.url}/0"]
        paths = grow_tree(site, 8)

    return Shop


@pytest.mark.parametrize(
    ("arguments", "named"),
    [
        ({"category": "b"}, "with another category"),
        ({}, "with category"),
        ({"category": "a", "sizes": ["s"]}, "without sizes"),
    ],
)
async def test_other_arguments_are_refused_and_the_job_stays_whole(jobs, shop, arguments, named):
    await jobs.run(shop, BRIEFLY, category="a")
    before = jobs.bytes()
    with pytest.raises(JobError, match=f"arguments: {named}\\. .* -s RESUME_IGNORE_ARGUMENTS={named.split()[-1]}$"):
        await jobs.run(shop, **arguments)
    assert jobs.bytes() == before
    await jobs.run(shop, category="a")
    assert read_paths() == shop.paths
    assert (await jobs.run(shop, **arguments)).reason == "finished"  # a finished job takes any


async def test_credentials_and_named_arguments_may_change_and_no_value_is_stored(jobs, shop):
    def arguments(word):
        secrets = {"password": word, "token": word, "login": {"user": "ann", "api_key": word}}
        return secrets | {"database": f"postgres://ann:{word}@db/shop", "_job": word, "pin": word, "sink": object()}

    await jobs.run(shop, BRIEFLY, **arguments("swordfish"), pages=5, download_timeout=9)
    assert not any(b"swordfish" in data for data in jobs.bytes().values())
    await jobs.run(shop, {"RESUME_IGNORE_ARGUMENTS": "pin"}, **arguments("marlinspike"), pages="5")
    assert read_paths() == shop.paths


async def test_a_spider_that_a_program_has_built_is_held_to_its_constructors_arguments(jobs, shop):
    class Named(shop):
        def __init__(self, category, **arguments):
            super().__init__("shop", **arguments)
            self.category, self.built_as = category, id(self)

    await run(Named("a", size="s", crawldir="job"), BRIEFLY)
    with pytest.raises(JobError, match="with another category, with another size"):
        await run(Named("b", size="m", crawldir="job"))
    assert len((await run(Named("a", size="s", crawldir="job"))).items) == len(shop.paths)
