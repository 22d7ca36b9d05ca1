"""`crawlframe settings`: show the value of a setting, or all that differ from the defaults."""

import json
import sys
from argparse import ArgumentParser, Namespace

from crawlframe.checks.settings import review
from crawlframe.checks.sources import project_sources
from crawlframe.commands import ScrapyCommand
from crawlframe.settings import BaseSettings
from crawlframe.settings.spelling import did_you_mean

_GETTERS = {
    "get": "as it is",
    "getbool": "as True or False",
    "getint": "as a whole number",
    "getfloat": "as a number",
    "getlist": "as a list",
}


class Command(ScrapyCommand):
    requires_crawler_process = False

    def short_desc(self) -> str:
        return "Show the value of a setting, or all that differ from the defaults"

    def add_options(self, parser: ArgumentParser) -> None:
        super().add_options(parser)
        for getter, how in _GETTERS.items():
            parser.add_argument(f"--{getter}", metavar="SETTING", help=f"print a setting {how}")

    def run(self, args: list[str], opts: Namespace) -> None:
        settings = self.settings
        for warning in review(settings, is_read=lambda name: project_sources(settings).read_setting(name)):
            print(warning.message, file=sys.stderr)
        asked = [(getter, name) for getter in _GETTERS if (name := getattr(opts, getter))]
        for getter, name in asked:
            if name not in settings and (hint := did_you_mean(name, settings)):
                print(f"{name} is not set.{hint}", file=sys.stderr)
            print(_shown(getattr(settings, getter)(name)))
        if not asked:
            for name in sorted(filter(settings.getpriority, settings)):
                print(f"{name} = {_shown(settings[name])}")


def _shown(value: object) -> object:
    return json.dumps(value.copy_to_dict(), default=str) if isinstance(value, BaseSettings) else value
