"""`crawlframe view`: download a URL as a spider would, and open that in a browser."""

from argparse import Namespace

from crawlframe.commands.fetch import DownloadCommand
from crawlframe.utils.response import open_in_browser


class Command(DownloadCommand):
    def short_desc(self) -> str:
        return "Download a URL as a spider would, and open that in a browser"

    def run(self, args: list[str], opts: Namespace) -> None:
        response = self.download(args, opts)
        try:
            opened = open_in_browser(response)
        except TypeError as error:
            raise ValueError(f"{error}. Save it with `crawlframe fetch URL > FILE`") from None
        if not opened:
            raise RuntimeError("No browser could be started. Name one in the environment variable BROWSER")
