"""What the checks find, and where."""

from __future__ import annotations

import os
import re
import traceback
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

from crawlframe._internal.tracebacks import describe


class Place(NamedTuple):
    """A file, and a line in it unless that is 0."""

    file: Path
    line: int = 0

    def find(self, word: str) -> Place:
        """Return the first line from here on whose code has the word, or else this place."""
        pattern = re.compile(rf"[^#]*\b{re.escape(word)}\b")
        with suppress(OSError):
            for number, line in enumerate(self.file.read_text("utf-8", "replace").split("\n"), 1):
                if number >= self.line and pattern.match(line):
                    return Place(self.file, number)
        return self

    def __str__(self) -> str:
        return os.path.relpath(self.file) + (f":{self.line}" if self.line else "")


class Finding(NamedTuple):
    """One fault. An error keeps a crawl from running as meant, and a warning is about what may."""

    message: str
    is_error: bool = False
    setting: str = ""  # the one that it is about
    place: Place = Place(Path())  # known only in a `Report`

    def __str__(self) -> str:
        return f"{self.place}: {'error' if self.is_error else 'warning'}: {self.message}"


class Report:
    """The findings in a project's files, each at its place, and the number of things `checked`."""

    def __init__(self, files: Iterable[Path]) -> None:
        self.is_complete = True  # false if the settings did not load
        self._files = set(files)
        self.checked = {"file": len(self._files)}
        self._findings: dict[Finding, None] = {}
        self._import_failures: dict[Place, Finding] = {}

    def add(self, place: Place, message: str, *, is_error: bool = True) -> None:
        self._findings[Finding(message, is_error, place=place)] = None

    @contextmanager
    def guard(self, place: Place, doing: str) -> Iterator[None]:
        """Run the project's code. If it fails, note that at the project's own line, or else at `place`, and go on."""
        try:
            yield
        except (Exception, SystemExit) as error:
            origin = self._origin(error)
            is_refusal = origin is None and isinstance(error, ValueError | TypeError | RuntimeError)
            cause = str(error) if is_refusal else describe(error)
            finding = Finding(f"{doing}: {cause}" if doing else cause, True, place=origin or place)
            if origin is None:
                self._findings[finding] = None
            else:  # one broken line fails every module that imports it
                self._import_failures.setdefault(origin, finding)

    def _origin(self, error: BaseException) -> Place | None:
        lines = [(frame.filename, frame.lineno) for frame in traceback.extract_tb(error.__traceback__)]
        if isinstance(error, SyntaxError) and error.filename:
            lines.append((error.filename, error.lineno))
        places = [Place(Path(name).resolve(), line or 0) for name, line in reversed(lines)]
        return next((place for place in places if place.file in self._files), None)

    def findings(self) -> list[Finding]:
        """Return them by file and line. A failed import replaces a warning at its line, but not an error."""
        explained = {each.place for each in self._findings if each.is_error}
        failures = [each for place, each in self._import_failures.items() if place not in explained]
        failed = {each.place for each in failures}
        return sorted(
            [*(each for each in self._findings if each.place not in failed), *failures], key=lambda each: each.place
        )
