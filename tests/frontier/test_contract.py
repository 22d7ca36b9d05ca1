"""What every frontier must do, held to a model that scans a list."""

import sqlite3
from importlib.resources import files

import pytest
from hypothesis import given
from hypothesis import strategies as st
from zope.interface.verify import verifyObject

from crawlframe import Request
from crawlframe.frontier import Ordering
from crawlframe.frontier.codec import Codec
from crawlframe.frontier.database import Database
from crawlframe.frontier.memory import MemoryFrontier
from crawlframe.frontier.sqlite import SqliteFrontier
from crawlframe.interfaces import IFrontier

SCHEMA = (files("crawlframe.jobs") / "schema.sql").read_text()


def new_database():
    connection = sqlite3.connect(":memory:", isolation_level=None)
    connection.executescript(SCHEMA)
    return Database(connection)


def sqlite_frontier(ordering, database=None):
    return SqliteFrontier(database or new_database(), Codec(None), ordering)


@pytest.fixture(autouse=True, scope="module")
def _few_hosts_in_memory():
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("crawlframe.frontier.sqlite.HOSTS_IN_MEMORY", 2)
        yield


FRONTIERS = [MemoryFrontier, sqlite_frontier]
every_frontier = pytest.mark.parametrize("build", FRONTIERS)

HOSTS = st.sampled_from("abcde")
STEPS = st.one_of(
    st.tuples(st.just("add"), HOSTS, st.integers(-1, 1), st.booleans()),
    st.tuples(st.just("add"), HOSTS, st.just(0), st.just(False)),
    st.tuples(st.just("lease")),
    st.tuples(st.just("ack"), st.integers(0, 5)),
    st.tuples(st.sampled_from(["block", "unblock"]), HOSTS),
)


@every_frontier
def test_it_keeps_the_interface(build):
    assert verifyObject(IFrontier, build(Ordering()))


@given(build=st.sampled_from(FRONTIERS), newest_first=st.booleans(), steps=st.lists(STEPS, min_size=20, max_size=120))
def test_each_lease_is_the_best_request_of_a_ready_host(build, newest_first, steps):
    frontier = build(Ordering(newest_first, start_newest_first=False))
    queued, leases, blocked = [], [], set()

    def rank(entry):
        number, host, request = entry
        is_start = request.meta["is_start_request"]
        open_leases = sum(lease.host == host for lease in leases)
        return -request.priority, open_leases, is_start, -number if newest_first and not is_start else number

    for number, step in enumerate(steps):
        match step:
            case "add", host, priority, is_start:
                request = Request(f"http://{host}/{number}", priority=priority, meta={"is_start_request": is_start})
                frontier.add(request, host)
                queued.append((number, host, request))
            case ("lease",):
                best = min((entry for entry in queued if entry[1] not in blocked), key=rank, default=None)
                lease = frontier.lease(lambda host: host not in blocked)
                assert (lease and (lease.host, lease.request.url)) == (best and (best[1], best[2].url))
                if best:
                    queued.remove(best)
                    leases.append(lease)
            case "ack", index if leases:
                frontier.ack(leases.pop(index % len(leases)))
            case "block", host:
                blocked.add(host)
            case "unblock", host:
                blocked.discard(host)
                frontier.wake(host)
        assert len(frontier) == len(queued)


@every_frontier
def test_resting_hosts_are_asked_about_once_however_many_leases_follow(build):
    frontier, asked = build(Ordering(newest_first=False)), []
    for host in [*map(str, range(500)), *["free"] * 500]:
        frontier.add(Request("http://shop.test/"), host)
    while lease := frontier.lease(lambda host: asked.append(host) or host == "free"):
        frontier.ack(lease)
    assert (len(asked), len(frontier)) == (1000, 500)


@given(added=st.lists(st.tuples(HOSTS, st.integers()), max_size=30), acks=st.lists(st.booleans(), max_size=10))
def test_a_stored_frontier_opens_with_all_that_was_not_acked_in_order(added, acks):
    database = new_database()
    frontier, left = sqlite_frontier(Ordering(), database), {}
    for number, (host, priority) in enumerate(added):
        frontier.add(Request(f"data:,{number}", priority=priority), host)
        left[f"data:,{number}"] = max(1 - 2**63, min(priority, 2**63 - 1)), number
    for is_acked in acks:
        if (lease := frontier.lease(lambda host: True)) and is_acked:
            frontier.ack(lease)
            del left[lease.request.url]
    frontier, order = sqlite_frontier(Ordering(), database), []
    assert len(frontier) == len(left)
    while lease := frontier.lease(lambda host: True):
        order.append(lease.request.url)
        frontier.ack(lease)
    assert order == sorted(left, key=left.get, reverse=True)


@given(
    build=st.sampled_from(FRONTIERS),
    added=st.lists(st.tuples(HOSTS, st.none() | st.integers(0, 9), st.booleans()), max_size=30),
)
def test_a_delayed_request_is_counted_at_once_and_leased_from_its_time_on(build, added):
    frontier, dues = build(Ordering()), {}
    for number, (host, due, is_storable) in enumerate(added):
        meta = {} if due is None else {"download_not_before": due}
        frontier.add(Request(f"data:,{number}", None if is_storable else print, meta=meta), host)
        dues[f"data:,{number}"] = due or 0
    for now in range(10):
        assert len(frontier) == len(dues)
        assert frontier.admit_due(now) == min((due for due in dues.values() if due > now), default=None)
        while lease := frontier.lease(lambda host: True):
            assert dues.pop(lease.request.url) == now
            frontier.ack(lease)
    assert not dues


def test_stored_requests_keep_no_host_in_memory_while_they_are_delayed():
    frontier = sqlite_frontier(Ordering())
    for number in range(2500):
        frontier.add(Request("data:,", meta={"download_not_before": 5}), str(number))
    assert not frontier._ready_hosts.hosts
    assert [frontier.admit_due(5) for _ in range(3)] == [5, 5, None]
