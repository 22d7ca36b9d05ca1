"""`--on-failure`: running the user's command with the report of a crawl that has failed."""

from __future__ import annotations

import subprocess
import sys
from collections.abc import Mapping
from datetime import datetime
from typing import Any

from crawlframe.summary import Ending, Outcome
from crawlframe.summary.json import report_text

_STDERR = 2


def run_on_failure(command: str, ending: Ending, stats: Mapping[Any, Any], started: datetime) -> None:
    """Run a shell command with the report on its standard input, unless the crawl passed or its stop was forced.

    Nothing that was scraped gets into the command line. Its output goes to standard error, since a feed may have ours.
    """
    if not ending.exit_status or (ending.outcome is Outcome.INTERRUPTED and ending.exit_status > 128):
        return
    report = report_text(ending, stats, started).encode()
    sys.stderr.flush()
    if status := subprocess.run(command, shell=True, input=report, stdout=_STDERR, check=False).returncode:
        print(f"crawlframe: the command of --on-failure ended with status {status}", file=sys.stderr)
