"""Resuming a job with other spider arguments."""

import pytest

from crawlframe.exceptions import JobError
from tests.support.crawling import Follower
from tests.support.jobs import grow_tree, read_paths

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

    await jobs.run(shop, BRIEFLY, **arguments("swordfish"), pages=5)
    assert not any(b"swordfish" in data for data in jobs.bytes().values())
    await jobs.run(shop, {"RESUME_IGNORE_ARGUMENTS": "pin"}, **arguments("marlinspike"), pages="5")
    assert read_paths() == shop.paths
