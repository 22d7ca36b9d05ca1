"""`spider.state`: a dict that a job keeps from one run to the next."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING, Any

from crawlframe import signals
from crawlframe.exceptions import JobError, NotConfigured

if TYPE_CHECKING:
    from crawlframe.crawler import Crawler
    from crawlframe.jobs.coordinator import Coordinator
    from crawlframe.spiders import Spider

_FILE_HEADER = b"crawlframe state 1\n"


class SpiderState:
    """Saves `spider.state` in each checkpoint, or in a file in `jobdir` if a third-party scheduler takes none."""

    runs_in_workers = True
    checkpoint_name = "spider.state"
    outlives_job = snapshots_when_closed = True

    def __init__(self, jobdir: str | None = None) -> None:
        self.jobdir = jobdir
        self._job: Coordinator | None = None
        self._spider: Any = None
        self._restored: Any = {}

    @classmethod
    def from_crawler(cls, crawler: Crawler) -> SpiderState:
        if not crawler.settings["JOBDIR"]:
            raise NotConfigured
        extension = cls(None if crawler.job else str(crawler.settings["JOBDIR"]))
        extension._job = crawler.job
        crawler.signals.connect(extension.spider_opened, signals.spider_opened)
        crawler.signals.connect(extension.spider_closed, signals.spider_closed)
        return extension

    @property
    def statefn(self) -> str:
        return str(Path(self.jobdir or "", "spider.state"))

    def spider_opened(self, spider: Spider) -> None:
        from crawlframe.frontier.codec import Codec

        if self.jobdir and Path(self.statefn).exists():
            content = Path(self.statefn).read_bytes()
            if not content.startswith(_FILE_HEADER):
                raise JobError(f"{self.statefn} was not written by this version of crawlframe")
            self._restored = Codec(spider).loads(content.removeprefix(_FILE_HEADER))
        self._spider = spider
        self._spider.state, self._restored = self._restored, None

    def spider_closed(self, spider: Spider) -> None:
        from crawlframe._internal.files.private import replace_privately
        from crawlframe.frontier.codec import Codec

        if self.jobdir and self._spider is not None:
            replace_privately(Path(self.statefn), _FILE_HEADER + Codec(spider).dumps(self.snapshot()))

    def snapshot(self) -> Any:
        return self._spider.state if self._job is None else self._job.committed_state(self._spider.state)

    def restore(self, snapshot: Any) -> None:
        self._restored = snapshot
