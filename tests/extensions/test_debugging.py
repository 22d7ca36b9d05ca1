from crawlframe.extensions.logstats import LogStats
from tests.support.crawling import Yielder, crawl


def run_with(cli, extension, signal_name, **options):
    cli.spider(
        f"""
        start_urls = ["data:,"]
        custom_settings = {{"EXTENSIONS": {{"crawlframe.extensions.debug.{extension}": 0}}}}

        def parse(self, response):
            import signal
            cups = 7
            signal.raise_signal(signal.{signal_name})
            yield {{"cups": cups}}
        """,
        "tea.py",
    )
    done = cli("runspider", "tea.py", "-O", "items.json", **options)
    assert (done.returncode, cli.json("items.json")) == (0, [{"cups": 7}])
    return done


def test_a_signal_dumps_the_state_and_the_crawl_goes_on(cli):
    dump = run_with(cli, "StackTraceDump", "SIGQUIT").stderr.partition("The state of the crawl:")[2]
    for expected in (
        "engine.spider.name",
        "\nTextResponse ",
        "Thread MainThread:",
        "signal.raise_signal(signal.SIGQUIT)",
    ):
        assert expected in dump


def test_a_signal_opens_the_debugger_in_the_running_callback(cli):
    assert "(Pdb) 42\n" in run_with(cli, "Debugger", "SIGUSR2", input="p cups * 6\ncontinue\n").stdout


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
