"""The report of a crawl that fails before it has a crawler, as when the spider or the settings cannot be imported."""

from __future__ import annotations

import os
import sys
from typing import Any

from crawlframe.commands import CrawlCommand
from crawlframe.commands._flags import report_named_in
from crawlframe.redaction import learn_settings
from crawlframe.settings import BaseSettings
from crawlframe.tracebacks import explain


class StartReport:
    """A context for a whole command. `command` is set once it has been loaded."""

    command: Any = None

    def __init__(self, arguments: list[str]) -> None:
        self._arguments = arguments
        self._is_worker = "CRAWLFRAME_WORKER" in os.environ

    def __enter__(self) -> StartReport:
        return self

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        if error is None or (isinstance(error, SystemExit) and not error.code):
            return
        settings = getattr(self.command, "settings", BaseSettings())
        learn_settings(settings)  # the error may quote one, and is about to be shown
        if not self._is_owed():
            return
        from crawlframe.summary.json import JsonReport
        from crawlframe.summary.thresholds import unstarted

        if target := report_named_in(self._arguments) or settings.get("ENDING_REPORT"):
            ending = unstarted(self._spider(), error)
            try:
                JsonReport(target, self._spider(), settings).write(ending, {})
            except Exception as failure:
                print(f"crawlframe: {explain(failure)}", file=sys.stderr)

    def _is_owed(self) -> bool:
        if self.command is None:
            return self._arguments[:1] in (["crawl"], ["runspider"]) and not self._is_worker
        has_ending = any(crawler.ending for crawler in getattr(self.command, "_crawlers", ()))
        return isinstance(self.command, CrawlCommand) and not has_ending and not self._is_worker

    def _spider(self) -> str | None:
        match self._arguments:
            case ["crawl", name, *_] if not name.startswith("-"):
                return name
        return None
