"""The summary of a crawl as a JSON report. docs/reference/exit-status.md describes the format."""

from __future__ import annotations

import json
import math
import os
import sys
from collections.abc import Mapping
from datetime import datetime, timezone
from pathlib import Path
from typing import Any

from crawlframe._internal.files import replace_file
from crawlframe._internal.statkeys import PREFIX
from crawlframe._internal.tracebacks import blame
from crawlframe._internal.wording import one_line
from crawlframe.summary.record import Ending
from crawlframe.version import __version__

FORMAT = 1


class JsonReport:
    """The file of ENDING_REPORT, which is replaced atomically. Standard output ("-") or a pipe is only written."""

    def __init__(self, target: str | os.PathLike[str], spider: str | None, settings: Mapping[str, Any]) -> None:
        with blame("The setting ENDING_REPORT must be a path"):
            self._name = os.fspath(target).replace("%(name)s", (spider or "unknown").replace(os.sep, "_"))
        self.path = Path(self._name).expanduser().absolute()
        is_special = self.path.exists() and not (self.path.is_file() or self.path.is_dir())
        self.is_stream = self._name == "-" or is_special
        self._started = datetime.now(timezone.utc)
        others = [*settings.get("FEEDS", ()), settings.get("LOG_FILE"), settings.get("URLLIST_FILE")]
        is_taken = self.path.resolve() in [Path(str(other)).resolve() for other in others if other]
        if not self.is_stream and (is_taken or _holds_something_else(self.path)):
            raise ValueError(f"The report would replace {self.path.name}. Give it a file of its own")

    def write(self, ending: Ending, stats: Mapping[Any, Any]) -> None:
        text = report_text(ending, stats, self._started)
        with blame(f"Cannot write the report {self._name}"):
            if self._name == "-":
                print(text, end="", file=sys.__stdout__, flush=True)
            elif self.is_stream:
                self.path.write_text(text, "ascii")
            elif self.path.is_dir():
                raise IsADirectoryError("it is a folder")
            else:
                replace_file(self.path.resolve(), text.encode(), is_shared=True)


def _holds_something_else(path: Path) -> bool:
    """Return whether the file is no report, as when `runspider --report tea.py` takes the flag for a switch."""
    try:
        with path.open("rb") as file:
            return file.read(1) not in (b"", b"{")
    except OSError:  # if it cannot be written either, that is reported then
        return False


def report_text(ending: Ending, stats: Mapping[Any, Any], started: datetime) -> str:
    """Return the report as JSON in ASCII."""
    ended = None if ending.exit_status is None else datetime.now(timezone.utc).isoformat(timespec="seconds")
    times = {"started_at": started.isoformat(timespec="seconds"), "ended_at": ended}
    fields = {name: _plain(value) for name, value in ending._asdict().items()}
    content = {"format": FORMAT, "crawlframe": __version__, **times, **fields, "stats": _numbers(stats)}
    return json.dumps(content, indent=2) + "\n"


def _plain(value: Any) -> Any:
    if hasattr(value, "_asdict"):
        return value._asdict()
    return [_plain(each) for each in value] if isinstance(value, list | tuple) else value


def _numbers(stats: Mapping[Any, Any]) -> dict[str, float]:
    """Return the stats that are numbers. Any other may hold a password."""
    numbers = {
        one_line(str(name)): value
        for name, value in stats.items()
        if (type(value) is int or (type(value) is float and math.isfinite(value))) and not str(name).startswith(PREFIX)
    }
    return dict(sorted(numbers.items()))
