"""What every frontier must do, held to a model that scans a list."""

import pytest
from hypothesis import given
from hypothesis import strategies as st
from zope.interface.verify import verifyObject

from crawlframe import Request
from crawlframe.frontier import Ordering
from crawlframe.frontier.memory import MemoryFrontier
from crawlframe.interfaces import IFrontier

pytestmark = pytest.mark.parametrize("build", [MemoryFrontier])

HOSTS = st.sampled_from("abc")
STEPS = st.one_of(
    st.tuples(st.just("add"), HOSTS, st.integers(-1, 1), st.booleans()),
    st.tuples(st.just("add"), HOSTS, st.just(0), st.just(False)),
    st.tuples(st.just("lease")),
    st.tuples(st.just("ack"), st.integers(0, 5)),
    st.tuples(st.sampled_from(["block", "unblock"]), HOSTS),
)


def test_it_keeps_the_interface(build):
    assert verifyObject(IFrontier, build(Ordering()))


@given(newest_first=st.booleans(), steps=st.lists(STEPS, min_size=20, max_size=120))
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


def test_resting_hosts_are_asked_about_once_however_many_leases_follow(build):
    frontier, asked = build(Ordering(newest_first=False)), []
    for host in [*map(str, range(500)), *["free"] * 500]:
        frontier.add(Request("http://shop.test/"), host)
    while lease := frontier.lease(lambda host: asked.append(host) or host == "free"):
        frontier.ack(lease)
    assert (len(asked), len(frontier)) == (1000, 500)
