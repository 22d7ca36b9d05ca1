"""`spider.state` in a checkpoint has the changes of finished requests, and no others."""

import asyncio
import copy
import random
from collections import Counter, defaultdict, deque
from datetime import date
from decimal import Decimal

import pytest

from crawlframe import Request, Spider
from crawlframe.frontier.codec import Codec
from crawlframe.jobs.report import read_report
from crawlframe.jobs.statecopy import StateCopy, without
from tests.support.jobs import read_items, read_paths

PAGES = 40


@pytest.fixture(autouse=True)
def _no_calm(monkeypatch):
    monkeypatch.setattr("crawlframe.jobs.checkpoints.CALM_SECONDS", 0)


class Chain(Spider):
    """Page 0 leads to the others, which come one after the other. Until the job resumes, page 1 gets stuck."""

    start_urls = ["data:,0"]

    def parse(self, response):
        self.seen = self.state.setdefault("seen", set())
        yield Request("data:,1", self.page, priority=1)
        yield Request("data:,2", self.page)

    async def stall(self, number):
        while number == 1 and self.crawler.engine.running and not self.crawler.resuming:
            await asyncio.sleep(0.002)

    async def page(self, response):
        number, seen = int(response.text), vars(self).setdefault("seen", self.state["seen"])
        await asyncio.sleep(0.001)
        if number not in seen:
            seen.add(number)
            self.count(number)
            await self.stall(number * (self.stuck_in == "callback"))
            yield {"path": number}
        if 1 < number < PAGES:
            yield Request(f"data:,{number + 1}", self.page)

    def count(self, number):
        self.state.setdefault("log", []).append({"page": number})


class Slow:
    async def process_item(self, item, spider):
        await spider.stall(item["path"])
        return item


@pytest.mark.parametrize("stuck_in", ["callback", "pipeline"])
@pytest.mark.parametrize("is_large", [False, True])
async def test_a_seen_set_loses_no_item_of_a_stuck_request_and_the_rest_is_saved(jobs, monkeypatch, stuck_in, is_large):
    if is_large:  # so that several requests run between two comparisons
        monkeypatch.setattr("crawlframe.jobs.journal._ALLOWANCE", 0)
        monkeypatch.setattr("crawlframe.jobs.journal._SHARE", 1e-6)
    jobs.settings["ITEM_PIPELINES"] = {Slow: 1}
    await jobs.kill(Chain, after=30, stuck_in=stuck_in)
    assert read_report("job").hosts[""]["done"] > 15
    state = (await jobs.run(Chain, stuck_in=stuck_in)).crawler.spider.state
    assert read_paths() == sorted(state["seen"]) == sorted(row["page"] for row in state["log"]) == [*range(1, 41)]


class Numbering(Chain):
    def count(self, number):
        self.state["pages"] = self.state.get("pages", 0) + 1
        self.state["highest"] = max(self.state.get("highest", 0), number)


@pytest.mark.parametrize("patience", [0, 10])
async def test_a_counter_that_a_stuck_request_has_changed_counts_each_page_once(jobs, monkeypatch, patience):
    monkeypatch.setattr("crawlframe.jobs.journal.PATIENCE_SECONDS", patience)
    await jobs.kill(Numbering, after=30, stuck_in="callback")
    assert (read_report("job").hosts[""]["done"] > 15) == (not patience)
    state = (await jobs.run(Numbering, stuck_in="callback")).crawler.spider.state
    assert (state["pages"], state["highest"], read_paths()) == (PAGES, PAGES, [*range(1, 41)])


async def test_a_position_that_start_keeps_does_not_pass_an_item_in_the_pipelines(jobs, monkeypatch):
    monkeypatch.setattr("crawlframe.jobs.journal.PATIENCE_SECONDS", 0)

    class Cursor(Chain):
        async def start(self):
            for number in range(self.state.get("next", 0), PAGES):
                self.state["next"] = number + 1
                yield {"path": number} if number % 2 else Request(f"data:,{number}")
                await asyncio.sleep(0.001)

        def parse(self, response):
            yield {"path": int(response.text)}

    jobs.settings["ITEM_PIPELINES"] = {Slow: 1}
    await jobs.kill(Cursor, after=30)
    await jobs.run(Cursor)
    assert read_paths() == list(range(PAGES))


async def test_a_clean_stop_leaves_out_the_changes_of_a_page_whose_requests_cannot_be_stored(jobs):
    class Lambdas(Spider):
        start_urls = ["data:,"]

        def parse(self, response):
            self.state["pages"] = self.state.get("pages", 0) + 1
            if not self.crawler.resuming:
                self.crawler.pause()
            yield Request("data:,1", lambda response: {"pages": self.state["pages"]})

    for _ in range(2):
        await jobs.run(Lambdas)
    assert read_items() == [{"pages": 1}]


def change_at_random(state, dice):
    word = dice.choice("abcde")
    match dice.randrange(9):
        case 0:
            state.setdefault("set", set()).symmetric_difference_update({word})
        case 1:
            state.setdefault("counts", Counter())[word] += 1
        case 2:
            state.setdefault("rows", defaultdict(list))[word].append({"n": dice.random()})
        case 3:
            state.setdefault("queue", deque()).append((word, dice.random()))
        case 4 if state.get("queue"):
            state["queue"].popleft()
        case 5:
            state["sum"] = state.get("sum", 0) + Decimal("0.1")
        case 6:
            state[word] = dice.choice([None, "text", date(2020, 1, 2), {"inner": [1, 2]}, [3]])
        case 7 if state:
            del state[dice.choice(sorted(state))]


@pytest.mark.parametrize("seed", range(20))
def test_taking_changes_back_gives_the_earlier_state_and_leaves_the_present_one(seed):
    dice, state, history, changes = random.Random(seed), {}, [], []
    kept = StateCopy(state, Codec(None))
    for _ in range(40):
        history.append((copy.deepcopy(state), len(changes)))
        for _ in range(dice.randint(1, 3)):
            change_at_random(state, dice)
        changes += kept.changes_in(state)
    present = copy.deepcopy(state)
    for earlier, known in history:
        restored = without(state, changes[known:])
        assert restored == earlier
        assert {key: type(restored[key]) for key in restored} == {key: type(earlier[key]) for key in earlier}
    assert state == present
