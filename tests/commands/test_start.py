"""What a command does, and spares itself, around a crawl."""

import asyncio
from importlib import metadata
from types import SimpleNamespace

import pytest

from crawlframe.commands import ScrapyCommand
from crawlframe.settings import default_settings
from crawlframe.utils.log import get_versions

UNUSED = ("configparser", "difflib", "summary.json", "redaction.redactor", "checks.sources", "checks.places")


def test_a_crawl_with_no_typo_and_no_flag_imports_nothing_for_them(cli, site):
    site["/"] = ""
    body = "size = 3\nallowed_domains = ['127.0.0.1']\ndef parse(self, response): yield {}\ndef product(self): pass"
    cli.spider(f"start_urls = [{site.url!r}]\n{body}", "tea.py")
    script = "import atexit, sys, crawlframe.cmdline as c; atexit.register(lambda: print(*sys.modules)); c.execute()"
    done = cli.python("-c", script, "runspider", "tea.py", "-o", "a.json")
    assert (cli.json("a.json"), "crawlframe.summary.verdict" in done.stdout) == ([{}], True)
    assert [name for name in done.stdout.split() if name.endswith(UNUSED)] == []


def test_the_versions_in_the_log_are_those_that_are_installed():
    packages = [name for name in default_settings.LOG_VERSIONS if name != "Python"] + ["pyOpenSSL", "zope.interface"]
    assert get_versions(packages) == [(name, metadata.version(name)) for name in packages]
    assert get_versions(["json"]) == [("json", "not installed")]


def test_a_crawl_that_fails_in_the_loops_last_turn_still_gives_its_error(monkeypatch):
    monkeypatch.setattr("gc.freeze", lambda: None)
    loop = asyncio.new_event_loop()

    async def crawl():
        loop.stop()  # so the task's callbacks never run
        raise ValueError("no such page")

    def start():
        running = asyncio._get_running_loop()  # the tests' reactor
        asyncio._set_running_loop(None)
        try:
            loop.run_forever()
        finally:
            asyncio._set_running_loop(running)
            loop.close()

    command = ScrapyCommand()
    command.crawler_process = SimpleNamespace(crawl=lambda _: loop.create_task(crawl()), start=start, forced_by=None)
    with pytest.raises(ValueError, match="no such page"):
        command.run_crawlers([SimpleNamespace(ending=None, failed=True, verdict=SimpleNamespace())], {})
