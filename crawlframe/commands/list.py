"""`crawlframe list`: list the project's spiders."""

from __future__ import annotations

from argparse import Namespace

from crawlframe.addons import AddonManager
from crawlframe.commands import ScrapyCommand
from crawlframe.spiderloader import get_spider_loader


class Command(ScrapyCommand):
    requires_project = True
    requires_crawler_process = False

    def short_desc(self) -> str:
        return "List the project's spiders"

    def run(self, args: list[str], opts: Namespace) -> None:
        AddonManager.load_pre_crawler_settings(self.settings)
        for name in sorted(get_spider_loader(self.settings).list()):
            print(name)
