"""`crawlframe crawl`: run a spider of the project."""

from argparse import Namespace

from crawlframe.commands import CrawlCommand
from crawlframe.exceptions import UsageError


class Command(CrawlCommand):
    requires_project = True

    def syntax(self) -> str:
        return "[options] <spider>"

    def short_desc(self) -> str:
        return "Run a spider of the project"

    def run(self, args: list[str], opts: Namespace) -> None:
        if len(args) != 1:
            raise UsageError("name one spider. `crawlframe list` shows them")
        self.run_spider(args[0], opts)
