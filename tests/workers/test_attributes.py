"""Spiders that exchange their assignments in any order."""

from types import SimpleNamespace

from hypothesis import given
from hypothesis import strategies as st

from crawlframe import Spider
from crawlframe.frontier.codec import Codec
from crawlframe.workers.attributes import SharedAttributes


class Middleware:
    count = 0


class Process:
    def __init__(self, problems):
        self.spider = type("Counter", (Spider,), {"name": "counter", "count": 0, "__module__": "absent"})()
        self.middleware = Middleware()
        scraper = SimpleNamespace(spidermw=SimpleNamespace(middlewares=[self.middleware]))
        self.spider.crawler = SimpleNamespace(engine=SimpleNamespace(scraper=scraper))
        self.sent, self.received = [], 0
        self.shared = SharedAttributes(
            self.spider, Codec(None), self.sent.append, problems.append, may_change_in_place=False
        )

    def hear(self, other):
        for change in other.sent[self.received :]:
            self.shared.merge(change)
        self.received = len(other.sent)


@given(st.lists(st.tuples(st.integers(0, 1), st.booleans())))
def test_a_count_is_right_in_both_or_refused_just_if_they_counted_at_once(steps):
    problems, was_behind = [], False
    both = [Process(problems), Process(problems)]
    for who, counts in [*steps, (0, False), (1, False)]:
        process, other = both[who], both[1 - who]
        if counts:
            was_behind |= process.received < len(other.sent)
            process.spider.count += 1
            process.shared.collect_assignments()
        else:
            process.hear(other)
    assert bool(problems) == was_behind
    assert problems or [each.spider.count for each in both] == [sum(counts for _, counts in steps)] * 2


def test_a_middlewares_attribute_of_the_same_name_does_not_hide_a_count_in_two_processes():
    problems = []
    one, other = Process(problems), Process(problems)
    other.middleware.count = 7
    other.shared.collect_assignments()
    other.spider.count = 1
    other.shared.collect_assignments()
    before = one.spider.count
    one.shared.merge(other.sent[0])
    one.spider.count = before + 1
    one.shared.merge(other.sent[1])
    assert one.middleware.count == 7
    assert [problem.partition(",")[0] for problem in problems] == [
        "The spider's count is changed by several processes at once"
    ]
