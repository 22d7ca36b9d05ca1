"""`crawlframe version`: print the version."""

from argparse import ArgumentParser, Namespace

from crawlframe.commands import ScrapyCommand
from crawlframe.utils.versions import get_versions
from crawlframe.version import __version__


class Command(ScrapyCommand):
    requires_crawler_process = False

    def syntax(self) -> str:
        return "[-v]"

    def short_desc(self) -> str:
        return "Print the version"

    def add_options(self, parser: ArgumentParser) -> None:
        super().add_options(parser)
        parser.add_argument("-v", "--verbose", action="store_true", help="also those of Python and the libraries")

    def run(self, args: list[str], opts: Namespace) -> None:
        if not opts.verbose:
            print(f"crawlframe {__version__}")
            return
        software = [*self.settings.getlist("LOG_VERSIONS"), "libxml2", "pyOpenSSL", "Platform"]
        for name, version in [("crawlframe", __version__), *get_versions(software)]:
            print(f"{name:<12}: {version}")
