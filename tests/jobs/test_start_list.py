"""Resuming a job that was started with `--urls`."""

import sqlite3
from contextlib import closing
from pathlib import Path

import pytest

from crawlframe.exceptions import JobError
from tests.support.crawling import Follower
from tests.support.jobs import read_paths
from tests.support.site import Page

PATHS = sorted(f"/{number}" for number in range(12))
SLOWLY = {"START_REQUESTS_READ_AHEAD": 1, "CONCURRENT_REQUESTS": 1}


@pytest.fixture
def listed(jobs, site):
    site.default = Page("")

    def write(paths=PATHS, name="urls.txt"):
        Path(name).write_text("".join(f"{site.url}{path}\n" for path in paths))
        return {"URLLIST_FILE": name}

    return write


def remarks(caplog):
    return [each.getMessage() for each in caplog.records if each.getMessage().startswith("The job had")]


async def test_without_the_rest_of_its_list_a_job_is_refused_and_loses_nothing(jobs, listed, caplog):
    await jobs.kill(Follower, listed() | SLOWLY, after=5)
    with pytest.raises(JobError, match=r"it had 12 start URLs from urls\.txt, .* Give --urls again"):
        await jobs.run(Follower)
    await jobs.run(Follower, listed(PATHS[::-1], "moved.txt"))
    assert (read_paths(), remarks(caplog)) == (PATHS, [])


async def test_a_job_can_be_told_to_go_on_without_its_list(jobs, listed):
    await jobs.run(Follower, listed() | SLOWLY | {"CLOSESPIDER_ITEMCOUNT": 2})
    assert (await jobs.run(Follower, {"URLLIST_FILE": ""})).reason == "finished"
    assert 2 <= len(read_paths()) < len(PATHS)


async def test_a_job_that_has_queued_its_whole_list_goes_on_with_a_warning(jobs, listed, caplog):
    await jobs.run(Follower, listed() | {"CONCURRENT_REQUESTS": 1, "CLOSESPIDER_ITEMCOUNT": 5})
    await jobs.run(Follower)
    (remark,) = remarks(caplog)
    assert (read_paths(), "This run has no --urls" in remark) == (PATHS, True)
    await jobs.run(Follower)  # it has finished, and begins anew
    assert remarks(caplog) == [remark]


async def test_another_list_is_warned_about_once(jobs, listed, caplog):
    briefly = SLOWLY | {"CLOSESPIDER_ITEMCOUNT": 2}
    await jobs.run(Follower, listed() | briefly)
    other = listed([*PATHS[:-1], "/new"])
    await jobs.run(Follower, other | briefly)
    await jobs.run(Follower, other)
    (remark,) = remarks(caplog)
    assert (read_paths(), "this run has another list" in remark) == ([*PATHS[:-1], "/new"], True)


async def test_a_job_with_no_record_of_its_list_opens_whole(jobs, listed, caplog):
    await jobs.run(Follower, listed() | SLOWLY | {"CLOSESPIDER_ITEMCOUNT": 2})
    with closing(sqlite3.connect("job/job.sqlite")) as database, database:
        assert database.execute("DELETE FROM snapshots WHERE name = 'start list'").rowcount == 1
    await jobs.run(Follower, listed())
    assert (read_paths(), remarks(caplog)) == (PATHS, [])
