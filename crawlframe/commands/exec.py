"""`crawlframe exec`: run a program that uses Scrapy, with crawlframe in Scrapy's place."""

from __future__ import annotations

import os
import signal
import subprocess
import sys
from argparse import Namespace

from crawlframe.commands import ScrapyCommand
from crawlframe.exceptions import UsageError

# As in a shell.
_NOT_EXECUTABLE = 126
_NOT_FOUND = 127


class Command(ScrapyCommand):
    """Only the help. `cmdline` passes all that follows `exec --` to `run_program`, and loads no project."""

    requires_crawler_process = False

    def syntax(self) -> str:
        return "-- COMMAND [ARGUMENT ...]"

    def short_desc(self) -> str:
        return "Run a program that uses Scrapy, with crawlframe in Scrapy's place"

    def add_options(self, parser: object) -> None:
        """Add no options: all flags are the program's."""

    def process_options(self, args: list[str], opts: Namespace) -> None:
        raise UsageError("put -- before the command, as in: crawlframe exec -- scrapyrt")


def run_program(command: list[str]) -> int:
    """Become the program, under the alias. Return an exit status if it cannot start, or on Windows when it ends."""
    from crawlframe.compat.children import pass_alias_to_children

    if not command or not command[0]:
        raise UsageError("name a command, as in: crawlframe exec -- scrapyrt")
    pass_alias_to_children()
    try:
        if sys.platform == "win32":
            return subprocess.call(command)
        for ignored_by_python in (signal.SIGPIPE, signal.SIGXFSZ):
            signal.signal(ignored_by_python, signal.SIG_DFL)
        os.execvp(command[0], command)
    except OSError as error:
        print(f"crawlframe: error: Cannot run {command[0]}: {error.strerror}", file=sys.stderr)
        return _NOT_FOUND if isinstance(error, FileNotFoundError) else _NOT_EXECUTABLE
