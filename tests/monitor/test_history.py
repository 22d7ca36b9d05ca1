"""The dashboard's history, and Graphite's paths."""

import json
import re
from itertools import pairwise

from hypothesis import example, given
from hypothesis import strategies as st

from crawlframe.monitor.carbon import lines
from crawlframe.monitor.dashboard.history import History
from crawlframe.monitor.series import read_series

NAMES = st.lists(st.sampled_from([*map(chr, range(128)), *"\x85\u2028\ud800é新"]), max_size=30).map("".join)


def test_days_of_readings_take_no_more_room_than_an_hours():
    history, seconds = History(), 2 * 24 * 3600
    for second in range(seconds + 1):
        history.add(second, {"items": {"": 3 * second}})
    points = json.loads(history.as_json(-1))
    minutes, hour = range(seconds - 300, seconds + 1), range(seconds - 3600, seconds + 1, 12)
    assert [point["time"] for point in points] == sorted({*minutes, *hour, *range(0, seconds, 1024)})
    assert {(b["items"][""] - a["items"][""]) / (b["time"] - a["time"]) for a, b in pairwise(points)} == {3}
    assert json.loads(history.as_json(seconds - 2)) == points[-2:]


def test_ever_new_labels_share_one_and_the_sum_stays():
    history = History()
    for count in (10, 1000):
        history.add(count, {"spider_exceptions": {f"Error{number}": 2 for number in range(count)}})
    last = json.loads(history.as_json())[-1]["spider_exceptions"]
    assert last == {f"Error{number}": 2 for number in range(24)} | {"(other)": 2 * 976}


@example({300 * "a": 1, 301 * "a": 2})
@given(st.dictionaries(NAMES, st.integers(0, 10**15), max_size=5))
def test_any_host_name_makes_one_node_of_one_line(counts):
    readings = read_series({f"breakdown/domain/{host}/requests": count for host, count in counts.items()})
    text = "".join(lines("root", {"host_requests": readings["host_requests"]}, 7))
    found = [re.fullmatch(r"root\.host_requests\.[\w%-]{1,160} (\d+) 7", line, re.ASCII) for line in text.splitlines()]
    assert sum(int(each[1]) for each in found) == sum(counts.values())
