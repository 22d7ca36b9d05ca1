"""An earlier file stays whole until a run of the job passes."""

import shutil
from pathlib import Path

import pytest

from crawlframe import signals
from crawlframe.exceptions import JobError
from tests.jobs.test_tables import OLD, Varied, by_path, pages  # noqa: F401
from tests.support.crawling import Yielder
from tests.support.feeds import items_in, options_for

NAMES = ["items.json", "items.csv", "items.jsonl.gz"]
LIMIT = {"CLOSESPIDER_ITEMCOUNT": 4, "CONCURRENT_REQUESTS": 2}


@pytest.fixture
def job(jobs, site):
    class Job:
        async def begin(self, name):
            jobs.settings["FEEDS"] = {name: options_for(name) | {"overwrite": True}}
            await jobs.run(Yielder, {"JOBDIR": None}, outputs=[OLD])

        def run(self, settings=None, **options):
            return jobs.run(Varied, settings, start_urls=[site / "0"], **options)

        def kill(self, settings=None, **options):
            return jobs.kill(Varied, settings, start_urls=[site / "0"], **options)

        def pause(self):
            def pause(sender):
                sender.pause()

            return self.run({"CONCURRENT_REQUESTS": 2}, receivers={signals.item_scraped: pause})

    return Job()


def files():
    return sorted(path.name for path in Path().iterdir() if path.is_file())


@pytest.mark.parametrize("name", NAMES)
async def test_kills_and_pauses_leave_the_old_file(job, pages, name):  # noqa: F811
    await job.begin(name)
    await job.kill(after=8)
    assert items_in(name) == [OLD]
    (output,) = (await job.pause()).crawler.ending.outputs
    assert (items_in(name), len(items_in(output.kept_at))) == ([OLD], output.written)
    await job.kill(after=5)
    assert items_in(name) == [OLD]
    await job.run()
    assert (by_path(items_in(name)), files()) == (pages, [name])


@pytest.mark.parametrize("name", NAMES)
async def test_a_run_that_fails_after_the_replacement_is_taken_up(job, pages, name):  # noqa: F811
    def fail(sender):
        sender.verdict.fail()

    await job.begin(name)
    await job.run(LIMIT, receivers={signals.engine_stopped: fail})
    assert items_in(name) == [OLD]
    await job.pause()
    assert items_in(name) == [OLD]
    await job.run()
    assert (by_path(items_in(name)), files()) == (pages, [name])


@pytest.mark.parametrize("signal", [signals.feed_slot_closed, signals.engine_stopped])
@pytest.mark.parametrize("name", NAMES)
async def test_a_kill_just_after_the_replacement_doubles_nothing(job, pages, name, signal):  # noqa: F811
    await job.begin(name)
    await job.kill(LIMIT, after=1, signal=signal)
    Path(f"{name}.partial").unlink()
    Path(f"{name}.partial").hardlink_to(name)  # as it was before the folder was copied
    await job.run()
    assert (by_path(items_in(name)), Path(f"{name}.partial").exists()) == (pages, False)


async def test_a_job_whose_items_were_taken_away_does_not_replace_the_file_with_the_rest(job, pages):  # noqa: F811
    await job.begin("items.json")
    await job.pause()
    Path("items.json.partial").rename("away")
    with pytest.raises(JobError, match=r"items\.json\.partial is gone"):
        await job.run()
    assert items_in("items.json") == [OLD]


async def test_both_files_can_be_moved(jobs, job, pages):  # noqa: F811
    await job.begin("items.json")
    await job.pause()
    Path("moved").mkdir()
    for name in files():
        shutil.move(name, "moved")
    await job.run({"FEEDS": {"moved/items.json": {"overwrite": True}}})
    assert by_path(items_in("moved/items.json")) == pages


async def test_a_finished_job_keeps_one_copy_of_each_file_that_it_would_replace(jobs, job, pages):  # noqa: F811
    await job.begin("items.json")
    for _ in range(3):
        await job.run({"ENDING_MIN_ITEMS": 99})
    kept = sorted(path.name for path in Path("job/feeds").iterdir())
    assert kept == ["replaced-2-items.json.partial", "replaced-items.json", "replaced-items.json.partial"]
    assert (items_in("items.json"), by_path(items_in("job/feeds/replaced-items.json.partial"))) == ([OLD], pages)
