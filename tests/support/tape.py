"""Recording and replaying crawls inside the test process."""

import json

from pytest_twisted import blockon
from twisted.internet.defer import ensureDeferred

from tests.support.crawling import crawl


class Tape:
    """A recording, with the ways to make it, read it and replay it."""

    def __init__(self, folder, replay):
        self.folder = folder
        self._replay = replay

    def record(self, spidercls, settings=None, **arguments):
        settings = {"REPLAY_RECORD_DIR": str(self.folder), **(settings or {})}
        return blockon(ensureDeferred(crawl(spidercls, settings, name=spidercls.name, **arguments)))

    def replay(self, spidercls, **options):
        return self._replay.report(self.folder, spidercls, **options)

    def differences(self, spidercls, **options):
        """Give the lines of the report that start with a sign."""
        report = self.replay(spidercls, **options)
        assert not report.broken, report.text()
        return [line for line in map(str.strip, report.text().splitlines()) if line.startswith(("~", "+", "-"))]

    def path(self, start):
        (path,) = self.folder.glob(f"*/{start}-??????????.json")
        return path

    def page(self, start):
        return json.loads(self.path(start).read_bytes())

    @property
    def files(self):
        return {path.name: path.read_bytes() for path in self.folder.rglob("*") if path.is_file()}
