from crawlframe.extensions.logstats import LogStats
from tests.support.crawling import Yielder, crawl


def test_the_memory_debugger_counts_what_a_spider_holds_on_to(cli):
    cli.spider(
        """
        start_urls = ["data:,a", "data:,b", "data:,c"]
        kept = []

        def parse(self, response):
            if response.text != "a":
                self.kept.append(response)
        """,
        "tea.py",
    )
    log = cli("runspider", "tea.py", "-s", "MEMDEBUG_ENABLED=1").stderr
    for expected in ("gc_garbage_count': 0", "live_refs/Tea': 1", "live_refs/TextResponse': 2"):
        assert f"'memdebug/{expected}," in log


async def test_a_subclass_words_the_progress_line_itself():
    lines = []

    class Terse(LogStats):
        def log(self, spider):
            self.calculate_stats()
            lines.append((spider.name, self.pages, self.irate))

    await crawl(Yielder, {"EXTENSIONS": {LogStats: None, Terse: 0}}, outputs=[])
    assert lines == [("test", 0, 0)]
