"""Spiders that exchange their assignments in any order."""

from hypothesis import given
from hypothesis import strategies as st

from crawlframe import Spider
from crawlframe.frontier.codec import Codec
from crawlframe.workers.attributes import SharedAttributes


class Process:
    def __init__(self, problems):
        self.spider = type("Counter", (Spider,), {"name": "counter", "count": 0, "__module__": "absent"})()
        self.sent, self.received = [], 0
        self.shared = SharedAttributes(
            self.spider, Codec(None), self.sent.append, problems.append, may_change_in_place=False, with_helpers=False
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
