"""What a failed command owes: `--on-failure`, and the report of a crawl that fails before it has a crawler."""

from __future__ import annotations

import os
import sys
from datetime import datetime, timezone
from typing import Any

from crawlframe._internal.tracebacks import explain
from crawlframe.commands import CrawlCommand
from crawlframe.commands._flags import named_in
from crawlframe.redaction import learn_settings
from crawlframe.settings import BaseSettings
from crawlframe.summary import Ending


class StartReport:
    """A context for a whole command. `command` is set once it has been loaded."""

    command: Any = None

    def __init__(self, arguments: list[str]) -> None:
        self._arguments = arguments
        self._started = datetime.now(timezone.utc)
        self._is_worker = "CRAWLFRAME_WORKER" in os.environ

    def __enter__(self) -> StartReport:
        return self

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        for crawler in getattr(self.command, "_crawlers", ()):
            if crawler.ending is not None and crawler.ending.exit_status:
                self._run_on_failure(crawler.ending, crawler.verdict.final_stats)
        if error is None or (isinstance(error, SystemExit) and not error.code):
            return
        settings = getattr(self.command, "settings", BaseSettings())
        learn_settings(settings)  # the error may quote one, and is about to be shown
        if not self._is_owed():
            return
        from crawlframe.summary.json import JsonReport
        from crawlframe.summary.thresholds import unstarted

        ending = unstarted(self._spider(), error)
        if target := named_in(self._arguments, "--report", "ENDING_REPORT") or settings.get("ENDING_REPORT"):
            try:
                JsonReport(target, self._spider(), settings).write(ending, {})
            except Exception as failure:
                print(f"crawlframe: {explain(failure)}", file=sys.stderr)
        self._run_on_failure(ending, {})

    def _run_on_failure(self, ending: Ending, stats: dict[Any, Any]) -> None:
        command = getattr(self.command, "_failure_command", None)
        if command is None and (self.command is None or isinstance(self.command, CrawlCommand)):
            command = named_in(self._arguments, "--on-failure")
        if command and not self._is_worker:
            from crawlframe.commands._onfailure import run_on_failure

            run_on_failure(command, ending, stats, self._started)

    def _is_owed(self) -> bool:
        if self.command is None:
            return self._arguments[:1] in (["crawl"], ["runspider"], ["site"]) and not self._is_worker
        has_ending = any(crawler.ending for crawler in getattr(self.command, "_crawlers", ()))
        return isinstance(self.command, CrawlCommand) and not has_ending and not self._is_worker

    def _spider(self) -> str | None:
        match self._arguments:
            case ["crawl", name, *_] if not name.startswith("-"):
                return name
        return None
