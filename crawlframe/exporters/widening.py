"""Giving a CSV file the columns that its header lacks.

Rows are written as they come, each with a cell for every column that is known by then. Afterwards the file is copied
once, with the new titles in its header and empty cells at the end of the shorter rows. All else stays as it is.
"""

from __future__ import annotations

import csv
import os
import shutil
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, nullcontext
from io import BufferedWriter, FileIO, StringIO, TextIOWrapper
from itertools import islice
from typing import IO, Any, NamedTuple

from crawlframe.exporters.base import TextWriter
from crawlframe.exporters.table import TOP_ROWS

_DIALECT = ("delimiter", "quotechar", "escapechar", "doublequote", "skipinitialspace", "quoting")


def options_of(dialect: Any) -> dict[str, Any]:
    return {name: getattr(dialect, name) for name in _DIALECT}


def read_rows(lines: Iterable[str], options: dict[str, Any]) -> Iterator[list[str]]:
    """Read cells of any length, all as text."""
    csv.field_size_limit(max(csv.field_size_limit(), 2**31 - 1))
    quoting = csv.QUOTE_NONE if options["quoting"] == csv.QUOTE_NONE else csv.QUOTE_MINIMAL
    return csv.reader(lines, **options | {"quoting": quoting})


@contextmanager
def lines_of(file: IO[bytes], encoding: str, errors: str = "strict") -> Iterator[Iterator[str]]:
    text = TextIOWrapper(file, encoding, errors, newline="")
    try:
        yield text
    finally:
        text.detach()


class Widening(NamedTuple):
    """The titles that a CSV file lacks. It is plain data, so that a job can store it and apply it after a kill."""

    header: list[str]
    added: list[str]
    encoding: str
    dialect: dict[str, Any]

    def apply(self, source: IO[bytes], target: IO[bytes]) -> None:
        output = TextWriter(target, self.encoding, "surrogateescape")
        width, delimiter = len(self.header) + len(self.added), self.dialect["delimiter"]
        with lines_of(source, self.encoding, "surrogateescape") as lines:
            rows = self._rows(lines)
            for cells, text in rows:
                if _same(cells, self.header):
                    output.write(_extended(text, delimiter + self._added_titles()))
                    break
                output.write(text)
            else:
                raise ValueError("its header is no longer there")
            for cells, text in rows:
                output.write(_extended(text, delimiter * (width - len(cells))) if cells else text)

    @contextmanager
    def blame(self) -> Iterator[None]:
        """Name the columns in an error that keeps the file from getting them."""
        try:
            yield
        except (OSError, ValueError) as error:
            raise OSError(f"its header lacks the last columns, {', '.join(self.added)}: {error}") from error

    def is_done(self, source: IO[bytes]) -> bool:
        with lines_of(source, self.encoding, "replace") as lines:
            return any(_same(cells, self.header + self.added) for cells, _ in islice(self._rows(lines), TOP_ROWS))

    def _rows(self, lines: Iterable[str]) -> Iterator[tuple[list[str], str]]:
        """Yield the cells of each row, and its text as it stands in the file."""
        taken: list[str] = []

        def take(line: str) -> str:
            taken.append(line)
            return line.lstrip("\ufeff")

        for cells in read_rows(map(take, lines), self.dialect):
            yield cells, "".join(taken)
            taken.clear()

    def _added_titles(self) -> str:
        csv.writer(line := StringIO(), **self.dialect).writerow(self.added)
        return line.getvalue().removesuffix("\r\n")


def _same(cells: list[str], titles: list[str]) -> bool:
    def bare(texts: list[str]) -> list[str]:
        return [text.replace("\0", "").replace("\ufeff", "").strip() for text in texts]

    return bare(cells) == bare(titles)


def _extended(row: str, more: str) -> str:
    content = row.removesuffix("\n").removesuffix("\r")
    return content + more + row[len(content) :]


def can_rewrite(file: Any) -> bool:
    """Return whether what is written to an open file can be read again, through it or by its name."""
    if isinstance(file, BufferedWriter | FileIO) and isinstance(file.name, str) and os.path.isfile(file.name):
        return True
    try:
        return bool(file.readable() and file.seekable())
    except AttributeError:
        return False


def rewrite(file: IO[bytes], start: int, convert: Callable[[IO[bytes], IO[bytes]], None]) -> None:
    """Replace an open file's content from `start` on with what `convert(source, target)` makes of it."""
    from tempfile import TemporaryFile

    file.flush()
    with TemporaryFile() as converted:
        with nullcontext(file) if file.readable() else open(file.name, "rb") as source:
            source.seek(start)
            convert(source, converted)
        converted.seek(0)
        file.seek(start)
        file.truncate()
        shutil.copyfileobj(converted, file)
