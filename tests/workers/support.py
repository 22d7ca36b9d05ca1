"""Running a spider with `--workers`."""

import re
import subprocess

import pytest

from tests.support.cli import COMMAND
from tests.support.jobs import grow_tree, read_items, read_paths
from tests.support.site import Page

FOLLOW = """
    def parse(self, response):
        yield {"path": "/" + response.url.split("/", 3)[3], "worker": self.crawler.worker}
        yield from response.follow_all(css="a")
"""
# One worker can be through a small site before the other is up. A worker's stats reach the parent only once it takes
# requests, and the key is new in each run of a job.
BOTH_UP = """
    @classmethod
    def from_crawler(cls, crawler):
        if crawler.worker:
            cls.announce = staticmethod(lambda: crawler.stats.inc_value(f"up/{cls.os.getppid()}"))
            crawler.signals.connect(cls.announce, __import__("crawlframe").signals.spider_opened)
        return super().from_crawler(crawler)

    async def start(self):
        while self.crawler.stats.get_value(f"up/{self.os.getpid()}", 0) < 2:
            await __import__("asyncio").sleep(0.02)
        yield Request(self.start_urls[0], dont_filter=True)
"""
SHARED = BOTH_UP + FOLLOW


@pytest.fixture
def crawl(cli, site):
    """Runs a spider with this class body on two workers. It starts at /0."""

    class Crawl:
        def arguments(self, body, *flags, **settings):
            cli.spider(f"    import os, signal\n    start_urls = [{site / '0'!r}]{body}", "tea.py")
            options = [f"--set={name}={value}" for name, value in {"RETRY_FIRST_WAIT": 0, **settings}.items()]
            return ["runspider", "tea.py", "--workers", "2", "-L", "INFO", "-O", "items.json", *flags, *options]

        def __call__(self, body=FOLLOW, *flags, status=0, **settings):
            done = cli(*self.arguments(body, *flags, **settings))
            assert done.returncode == status, done.stderr
            return done.stderr

        def start(self, body=FOLLOW, **settings):
            command = [*COMMAND, *self.arguments(body, **settings)]
            return subprocess.Popen(command, cwd=cli.folder, stderr=subprocess.PIPE, text=True, start_new_session=True)

        items = property(lambda self: read_items(cli.folder / "items.json"))
        paths = property(lambda self: read_paths(cli.folder / "items.json"))

    return Crawl()


def stat(log, name):
    (value,) = re.findall(rf"'{name}': '?(\w+)", log)
    return int(value) if value.isdigit() else value


def slow_tree(site, pages, seconds=0.02):
    paths = grow_tree(site, pages)
    for path in paths:
        site[path] = Page(site.pages[path], seconds=seconds)
    return paths
