"""`crawlframe site`: write a site's pages as Markdown, with no project and no spider."""

from argparse import ArgumentParser, Namespace

from crawlframe._internal.wording import one_line
from crawlframe.commands import CrawlCommand
from crawlframe.exceptions import UsageError
from crawlframe.http import Request
from crawlframe.http.urls import origin_of
from crawlframe.site.chunks import SMALLEST_CHUNK


class Command(CrawlCommand):
    default_settings = {
        "SPIDER_LOADER_CLASS": "crawlframe.spiderloader.DummySpiderLoader",
        "ROBOTSTXT_OBEY": True,
        "CONCURRENT_REQUESTS_PER_DOMAIN": 1,
        "DOWNLOAD_DELAY": 1,
        "DEPTH_PRIORITY": 1,  # of a page's several URLs, the nearest to the start is the one to keep
        "ENDLESS_LIMIT": 50,
        "ENDING_MIN_ITEMS": 1,
        "LOG_LEVEL": "INFO",  # DEBUG would show every page in full
    }

    def syntax(self) -> str:
        return "[options] <url> ..."

    def short_desc(self) -> str:
        return "Give each page below a URL's folder as Markdown, with no need of a project"

    def add_options(self, parser: ArgumentParser) -> None:
        super().add_options(parser)
        parser.add_argument("--chunk", type=int, metavar="N", help="split pages at headings, to at most N characters")

    def process_options(self, args: list[str], opts: Namespace) -> None:
        super().process_options(args, opts)
        if opts.chunk is not None and opts.chunk < SMALLEST_CHUNK:
            raise UsageError(f"--chunk must be {SMALLEST_CHUNK} characters or more, not {opts.chunk}", print_help=False)
        self.settings.set("ITEMSTORE_KEY", "url,chunk" if opts.chunk else "url", "command")

    def run(self, args: list[str], opts: Namespace) -> None:
        from crawlframe.site.spider import SiteSpider

        if not args and not self.settings["URLLIST_FILE"]:
            raise UsageError("name the URL to start from")
        opts.spargs |= {"start_urls": list(map(_web_url, args)), "chunk": opts.chunk or 0}
        self.run_spider(SiteSpider, opts)


def _web_url(given: str) -> str:
    """Return a URL as it is typed in a browser, with `https://` if it has no scheme."""
    try:
        url = Request(given if "://" in given else f"https://{given.strip()}").url
        if not (url.startswith(("http://", "https://")) and origin_of(url).host):
            raise ValueError("it needs http:// or https://, and a host")
    except ValueError as error:
        raise UsageError(
            f"{one_line(given)} is not the URL of a site: {one_line(str(error))}", print_help=False
        ) from None
    return url
