import json
from collections import Counter

from crawlframe import CrawlStats, Request
from crawlframe.library import Traffic
from crawlframe.sessions import HttpSession
from tests.support.crawling import Yielder, crawl
from tests.support.library import Pages, run
from tests.support.site import Page, Raw, links


async def test_the_stats_count_what_happened(site, other_site, tmp_path):
    site["/robots.txt"] = "User-agent: *\nDisallow: /private"
    site["/"] = links("/flaky", "/private", "/raises", other_site / "", "http://127.0.0.3/")
    site["/flaky"], site["/raises"], other_site["/"] = [Page(status=503), "tea"], "tea", "tea"

    class Picky(Pages):
        allowed_domains = ["127.0.0.1", "127.0.0.2"]
        robots_txt_obey = development_mode = True

        def parse(self, response):
            assert "raises" not in response.url
            return super().parse(response)

        def on_scraped_item(self, item):
            return None if item["path"] == "/flaky" else item

    settings = {"HTTPCACHE_DIR": str(tmp_path)}
    stats = (await run(Picky(start_urls=[site / ""]), settings)).stats
    assert stats.requests_count == stats.responses_count == len(site.hits + other_site.hits) == 7
    assert stats.status_codes == {200: 5, 404: 1, 503: 1}
    assert {host: (share.requests_count, share.status_codes) for host, share in stats.domains.items()} == {
        "127.0.0.1": (5, {200: 4, 503: 1}),
        "127.0.0.2": (2, {200: 1, 404: 1}),
    }
    assert stats.sessions == {"default": Traffic(7, stats.response_bytes, 0, stats.status_codes)}
    assert (stats.items_scraped, stats.items_dropped, stats.retries, stats.callback_errors) == (2, 1, 1, 1)
    assert (stats.offsite_requests_count, stats.robots_disallowed_count, stats.cache_hits) == (1, 1, 0)
    assert stats.requests_per_second == 7 / stats.elapsed_seconds
    assert json.loads(json.dumps(stats.to_dict()))["domains"]["127.0.0.2"]["status_codes"] == {"200": 1, "404": 1}
    assert (await run(Picky(start_urls=[site / ""]), settings)).stats.cache_hits == 6


async def test_a_hosts_bytes_are_those_that_it_sent(site, other_site):
    replies = [b"HTTP/1.1 200 OK\r\nContent-Length: %d\r\n\r\n%s" % (size, b"x" * size) for size in (10, 5000)]
    site["/"], other_site["/"] = map(Raw, replies)
    stats = (await run(Pages(start_urls=[site / "", other_site / ""]))).stats
    assert [stats.domains[host].response_bytes for host in ("127.0.0.1", "127.0.0.2")] == list(map(len, replies))


async def test_hosts_beyond_the_limit_share_one_entry_through_all_runs_of_a_job(sites, tmp_path):
    hosts = [sites(host=f"127.0.0.{number}", default="tea") for number in range(1, 6)]

    class Hopping(Pages):
        def parse(self, response, at=0):
            if at == 2:
                self.pause()
            yield Request(hosts[(at + 1) % 5] / "next", cb_kwargs={"at": at + 1})

    for _ in range(2):
        result = await run(Hopping(start_urls=[hosts[0] / ""], crawldir=tmp_path), {"STATS_BREAKDOWN_LIMIT": 2})
    counts = {host: share.requests_count for host, share in result.stats.domains.items()}
    assert counts == {"127.0.0.1": 2, "127.0.0.2": 1, "(other)": 3}


async def test_the_counters_of_two_crawls_add_up_and_stay_out_of_the_dump(site, caplog):
    caplog.set_level("INFO")
    total = Counter()
    for _ in range(2):
        stats = (await crawl(Yielder, outputs=[Request(site / "")])).stats
        total.update({key: value for key, value in stats.items() if type(value) is int})
    assert CrawlStats.from_dict(total).domains["127.0.0.1"].status_codes == {404: 2}
    assert "downloader/request_count" in caplog.text
    assert "breakdown/" not in caplog.text


async def test_a_limit_of_zero_counts_no_hosts(site):
    stats = (await run(Pages(start_urls=[site / ""]), {"STATS_BREAKDOWN_LIMIT": 0})).stats
    assert (stats.requests_count, stats.domains, stats.sessions) == (1, {}, {})


async def test_each_session_has_its_share_under_its_name(site):
    site["/a"] = site["/b"] = site["/c"] = "tea"
    sids = {"a": None, "b": "main", "c": "default", "missing": "spare"}

    class Two(Yielder):
        def configure_sessions(self, manager):
            manager.add("main", HttpSession())
            manager.add("spare", HttpSession())

    stats = (await run(Two("test", outputs=[Request(site / path, sid=sid) for path, sid in sids.items()]))).stats
    shares = {name: (share.requests_count, share.status_codes) for name, share in stats.sessions.items()}
    assert shares == {"main": (3, {200: 3}), "spare": (1, {404: 1})}
    assert sum(share.response_bytes for share in stats.sessions.values()) == stats.response_bytes
