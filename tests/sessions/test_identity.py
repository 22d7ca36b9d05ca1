"""Each session has its own cookies, headers, proxy and connections."""

from crawlframe import Request
from crawlframe.sessions import HttpSession
from tests.sessions.support import fetch_in
from tests.support.site import Page


def sent(site, header):
    return [hit.headers.get(header) for hit in site.hits]


async def test_sessions_keep_their_cookies_headers_and_connections_apart(site):
    site.default = lambda hit: Page(headers={"Set-Cookie": f"user={hit.headers['X-User']}"})
    sessions = {name: HttpSession(headers={"X-User": name}) for name in ("ann", "bob")}
    await fetch_in(sessions, *(Request(site / page, sid=sid) for page in "ab" for sid in (None, "bob")))
    assert sent(site, "X-User") == ["ann", "bob", "ann", "bob"]
    assert sent(site, "Cookie") == [None, None, "user=ann", "user=bob"]
    ann, bob, ann_again, bob_again = (hit.client for hit in site.hits)
    assert ann == ann_again != bob == bob_again
