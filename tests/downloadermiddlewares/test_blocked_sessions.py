"""Blocked pages, pools and rotated agents, together with named sessions."""

from crawlframe.library.stats import CrawlStats
from crawlframe.sessions import HttpSession
from tests.support.crawling import Follower, crawl, fetch
from tests.support.proxy import Proxy
from tests.support.site import Page, links

SESSIONS = {"DOWNLOAD_SESSIONS": {"member": {"headers": {"User-Agent": "member"}}}}


def become_a_member(request, response):
    request.sid = "member"
    return request


def blocks_by_session(result):
    return {name: share.blocked_requests_count for name, share in CrawlStats.from_dict(result.stats).sessions.items()}


def members_only(hit):
    return links("next") if hit.headers["User-Agent"] == "member" else Page(status=403)


async def test_a_site_that_blocks_one_session_and_admits_another_is_crawled_without_a_wait(site, clock):
    class Switcher(Follower):
        retry_blocked_request = staticmethod(become_a_member)

        def configure_sessions(self, manager):
            manager.add("default", HttpSession())
            manager.add("member", HttpSession(headers={"User-Agent": "member"}))

    site.default = members_only
    result = await crawl(Switcher, {"RETRY_FIRST_WAIT": 5}, start_urls=[site / n for n in range(20)])
    assert (len(result.items), clock.elapsed) == (21, 0)
    assert blocks_by_session(result) == {"default": 20, "member": 0}


async def test_a_host_that_blocks_both_sessions_is_backed_off(site, clock):
    site.default = Page(status=403)
    spider = {"retry_blocked_request": become_a_member, "max_blocked_retries": 1}
    result = await fetch(*(site / n for n in range(5)), spider=spider, **SESSIONS)
    assert (blocks_by_session(result), result.stats["blocked/backoff_count"]) == ({"default": 5, "member": 5}, 1)


async def test_the_new_sessions_agent_and_proxy_replace_those_from_the_pools(site, proxy):
    own, site.default = Proxy(), members_only
    sessions = {"member": {"headers": {"User-Agent": "member"}, "proxy": own.url}}
    pools = {"HTTPPROXY_POOL": [f"http://ann:pw@{proxy.address}"], "ROTATED_USER_AGENTS": ["a", "b"]}
    await fetch(site.url, spider={"retry_blocked_request": become_a_member}, DOWNLOAD_SESSIONS=sessions, **pools)
    own.stop()
    assert [hit.headers["User-Agent"] for hit in site.hits] == ["a", "member"]
    assert [["Proxy-Authorization" in head for head in each.heads] for each in (proxy, own)] == [[True], [False]]
