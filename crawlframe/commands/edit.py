"""`crawlframe edit`: open a spider's file in your editor."""

import inspect
import os
import shlex
import subprocess
from argparse import Namespace
from pathlib import Path

from crawlframe._internal.tracebacks import blame
from crawlframe.addons import AddonManager
from crawlframe.commands import ScrapyCommand
from crawlframe.exceptions import UsageError
from crawlframe.settings import SETTINGS_PRIORITIES, BaseSettings
from crawlframe.spiderloader import get_spider_loader


class Command(ScrapyCommand):
    requires_project = True
    requires_crawler_process = False

    def syntax(self) -> str:
        return "[options] <spider>"

    def short_desc(self) -> str:
        return "Open a spider's file in your editor"

    def run(self, args: list[str], opts: Namespace) -> None:
        if len(args) != 1:
            raise UsageError("name one spider. `crawlframe list` shows them")
        AddonManager.load_pre_crawler_settings(self.settings)
        spidercls = get_spider_loader(self.settings).load(args[0])
        self.exitcode = open_in_editor(Path(inspect.getfile(spidercls)), self.settings)


def open_in_editor(path: Path, settings: BaseSettings) -> int:
    """Run the editor that `-s EDITOR`, the environment or the settings name, and return its exit status."""
    from_flag = settings.getpriority("EDITOR") == SETTINGS_PRIORITIES["cmdline"]
    editor = settings["EDITOR"] if from_flag else os.environ.get("EDITOR") or settings["EDITOR"]
    with blame(f"Cannot run the editor {editor!r} (from EDITOR)"):
        command = shlex.split(editor or "", posix=os.name == "posix")
        if not command:
            raise ValueError("it is empty")
        return subprocess.call([*command, path.resolve()])
