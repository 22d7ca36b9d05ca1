"""The contract of every pluggable part: a map of the system.

A class is checked against its contract when it is loaded, by the methods that it has. It need not declare anything.
The methods in its "optional" tag can be left out.
A component with a `from_crawler(crawler)` class method is built through it. Where "may wait" stands, the method can
be a coroutine function or return a Deferred. A hook of a middleware or pipeline that names a further `spider`
parameter is given the spider.
"""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from zope.interface import Interface, taggedValue

if TYPE_CHECKING:
    from collections.abc import AsyncIterator, Callable
    from typing import IO

    from crawlframe.frontier import Lease
    from crawlframe.http import Request, Response
    from crawlframe.spiders import Spider

# As the "optional" tag: each method can be left out, though not all of them.
ALL = "all"


class ISpiderLoader(Interface):
    """SPIDER_LOADER_CLASS: finds spider classes. Built by its class method `from_settings(settings)`."""

    def load(spider_name: str) -> type[Spider]:
        """Return the spider of that name, or raise KeyError."""

    def list() -> Any:
        """Return all spider names."""

    def find_by_request(request: Request) -> Any:
        """Return the names of the spiders that would take this request."""


class ICommand(Interface):
    """The `Command` class of a module in COMMANDS_MODULE. `ScrapyCommand` supplies all but the first two."""

    def short_desc() -> str:
        """Say in one line what the command does."""

    def run(args: list[str], opts: Any) -> None:
        """Do it, and set `exitcode` if it failed."""

    def syntax() -> str:
        """Return the arguments as the usage line shows them."""

    def long_desc() -> str:
        """Return the text of `--help`."""

    def add_options(parser: Any) -> None:
        """Add flags to an argparse parser."""

    def process_options(args: list[str], opts: Any) -> None:
        """Turn flags into settings."""


class ISpiderContract(Interface):
    """SPIDER_CONTRACTS: an `@name` line in a callback's docstring. A subclass of `contracts.Contract` with a `name`."""

    taggedValue("optional", {"pre_process", "post_process"})

    def adjust_request_args(args: dict[str, Any]) -> dict[str, Any]:
        """Return the arguments of the sample request."""

    def pre_process(response: Response) -> None:
        """Raise ContractFail if the response is not as expected."""

    def post_process(output: list[Any]) -> None:
        """Raise ContractFail if the callback's output is not as expected."""


class IAddon(Interface):
    """ADDONS: sets up other components."""

    taggedValue("optional", ALL)

    def update_settings(settings: Any) -> None:
        """Change the settings of one crawl, or raise NotConfigured."""

    def update_pre_crawler_settings(settings: Any) -> None:
        """As a class method: change the settings that are read before any crawler exists."""


class IExtension(Interface):
    """EXTENSIONS: any object. It connects to signals when it is built."""


class IScheduler(Interface):
    """SCHEDULER: holds the requests that wait, and chooses the next."""

    taggedValue("optional", {"open", "close"})

    def enqueue_request(request: Request) -> bool:
        """Store a request. False means that it was refused."""

    def next_request() -> Request | None:
        """Take out the request to send now, if there is one."""

    def has_pending_requests() -> bool:
        """Return whether any request is stored."""

    def open(spider: Spider) -> Any:
        """Prepare for the crawl. May wait."""

    def close(reason: str) -> Any:
        """Release what is held. May wait."""


class IFrontier(Interface):
    """The store under the default scheduler: one queue for each host."""

    def add(request: Request, host: str) -> None:
        """Queue a request. One with `download_not_before` in its meta is counted, but kept back until admitted."""

    def admit_due(now: float) -> float | None:
        """Admit delayed requests whose time has come, not necessarily all. Give the time of the first that is left."""

    def lease(is_ready: Callable[[str], bool]) -> Lease | None:
        """Hand out the best request of a ready host. A host that `is_ready` turns down rests until `wake`."""

    def wake(host: str) -> None:
        """Consider a resting host again."""

    def ack(lease: Lease) -> None:
        """Record that the request is done, with its children and items."""

    def __len__() -> int:
        """Count the queued requests, without the leased ones."""


class IDupeFilter(Interface):
    """DUPEFILTER_CLASS: remembers requests."""

    taggedValue("optional", {"log", "open", "close"})

    def request_seen(request: Request) -> bool:
        """Return whether the request came by before, and remember it."""

    def log(request: Request, spider: Spider) -> None:
        """Report a request that was just filtered."""

    def open() -> Any:
        """Prepare for the crawl. May wait."""

    def close(reason: str) -> Any:
        """Release what is held. May wait."""


class IRequestFingerprinter(Interface):
    """REQUEST_FINGERPRINTER_CLASS: defines which requests are the same."""

    def fingerprint(request: Request) -> bytes:
        """Return the identity of a request."""


class IDownloader(Interface):
    """DOWNLOADER: turns requests into responses. Built with the crawler as its argument."""

    def fetch(request: Request) -> Any:
        """Return a response, or a request to schedule instead. May wait."""

    def needs_backout() -> bool:
        """Return whether it is full."""

    def close() -> Any:
        """Release what is held. May wait."""


class IDownloaderMiddleware(Interface):
    """DOWNLOADER_MIDDLEWARES: sees each request on its way out, and what comes back. Every hook may wait."""

    taggedValue("optional", ALL)

    def process_request(request: Request) -> Any:
        """Return None to go on, a response to skip the download, or a request to schedule instead."""

    def process_response(request: Request, response: Response) -> Any:
        """Return a response to go on, or a request to schedule instead."""

    def process_exception(request: Request, exception: Exception) -> Any:
        """Return None to pass the exception on, or a response or request to recover with."""


class ICachePolicy(Interface):
    """HTTPCACHE_POLICY: decides what the HTTP cache keeps and replays. Built with the settings."""

    def should_cache_request(request: Request) -> bool:
        """Return whether the cache concerns this request at all."""

    def should_cache_response(response: Response, request: Request) -> bool:
        """Return whether to keep this response."""

    def is_cached_response_fresh(cachedresponse: Response, request: Request) -> bool:
        """Return whether the kept response can be used without asking the site."""

    def is_cached_response_valid(cachedresponse: Response, response: Response, request: Request) -> bool:
        """Return whether the site's answer confirms the kept response."""


class ICacheStorage(Interface):
    """HTTPCACHE_STORAGE: where the HTTP cache keeps responses. Built with the settings."""

    def open_spider(spider: Spider) -> None:
        """Prepare for the crawl."""

    def close_spider(spider: Spider) -> None:
        """Release what is held."""

    def retrieve_response(spider: Spider, request: Request) -> Response | None:
        """Return the response that is kept for the request, if there is one."""

    def store_response(spider: Spider, request: Request, response: Response) -> None:
        """Keep a response, whole or not at all."""


class IDownloadHandler(Interface):
    """DOWNLOAD_HANDLERS: speaks one URL scheme. With `lazy = True` it is built on first use."""

    taggedValue("optional", {"close"})

    def download_request(request: Request) -> Any:
        """Return the response. May wait."""

    def close() -> Any:
        """Close connections. May wait."""


class ISession(Interface):
    """DOWNLOAD_SESSIONS, or a spider's `configure_sessions`: one client. A subclass of `sessions.Session`.

    Every method may wait.
    """

    taggedValue("optional", {"open", "close", "abort"})

    def open() -> Any:
        """Start, at most once: with the spider or, if the session is lazy, before its first request."""

    def fetch(request: Request) -> Any:
        """Return the response to an http or https request, which has the session's headers, cookies and proxy."""

    def close() -> Any:
        """Release what `open` started, even if that raised."""

    def abort() -> Any:
        """Stand in for `close` when the stop is forced. It is given one second."""


class IResolver(Interface):
    """TWISTED_DNS_RESOLVER: looks up host names. Built with the keyword argument `reactor`."""

    def install_on_reactor() -> None:
        """Become the reactor's resolver."""


class IRobotParser(Interface):
    """ROBOTSTXT_PARSER: one robots.txt. Built by `from_crawler(crawler, robotstxt_body)`."""

    def allowed(url: str | bytes, user_agent: str | bytes) -> bool:
        """Return whether that agent may fetch that URL."""


class ISpiderMiddleware(Interface):
    """SPIDER_MIDDLEWARES: sees what goes into a callback and what comes out. Every hook may wait."""

    taggedValue("optional", ALL)

    def process_start(start: AsyncIterator[Any]) -> Any:
        """Return the start requests and items to use."""

    def process_spider_input(response: Response) -> Any:
        """Return None, or raise to send the response to the errback."""

    def process_spider_output(response: Response, result: Any) -> Any:
        """Return the requests and items to use. An `async def` gets an async iterable, a `def` a plain one."""

    def process_spider_output_async(response: Response, result: Any) -> Any:
        """Stand in for a plain `process_spider_output` when the callback's output is asynchronous."""

    def process_spider_exception(response: Response, exception: Exception) -> Any:
        """Return None to pass the exception on, or requests and items to recover with."""


class IReferrerPolicy(Interface):
    """REFERRER_POLICY: decides the Referer header."""

    def referrer(response_url: str, request_url: str) -> str | None:
        """Return the header's value, or None to send none."""


class IItemProcessor(Interface):
    """ITEM_PROCESSOR: runs the pipelines. Every method may wait."""

    def open_spider_async() -> Any:
        """Open the pipelines."""

    def process_item_async(item: Any) -> Any:
        """Return the item as it leaves the last pipeline."""

    def close_spider_async() -> Any:
        """Close the pipelines."""


class IItemPipeline(Interface):
    """ITEM_PIPELINES: one step for each scraped item. Every hook may wait."""

    taggedValue("optional", ALL)
    # Pipelines that only open and close are common, so only a class that declares this contract is held to it.
    taggedValue("required_if_declared", {"process_item"})

    def process_item(item: Any) -> Any:
        """Return the item to pass on, or raise DropItem."""

    def open_spider() -> Any:
        """Prepare for the crawl."""

    def close_spider() -> Any:
        """Finish up, after the last item."""


class ICheckpointed(Interface):
    """An extension, middleware, pipeline or dupe filter whose state is saved with a job's.

    One with both `snapshot` and `restore` takes part. Any other class, a spider too, declares this contract.
    Its snapshot is kept under its `checkpoint_name`, or else its dotted path. The last one is taken before the
    pipelines close, and with `snapshots_when_closed` another after `spider_closed`. Only with `outlives_job` is a
    snapshot restored when a finished job runs again. With `snapshot_may_lag`, a worker's results do not wait
    for its snapshot.
    """

    taggedValue("optional", ALL)

    def flush() -> Any:
        """Make what is buffered safe. May wait. An exception stops the crawl, and the last checkpoint stands."""

    def snapshot() -> Any:
        """Return a value that can be pickled."""

    def committed() -> None:
        """The snapshot is now on disk."""

    def restore(snapshot: Any) -> None:
        """Go back to a snapshot. It is called only if there is one, before `open_spider` and `spider_opened`."""


class IItemExporter(Interface):
    """FEED_EXPORTERS: writes one format. Built with a binary file and the feed's options."""

    taggedValue("optional", {"adopt_settings", "continue_exporting"})

    def adopt_settings(settings: Any) -> None:
        """Take what the crawl's settings say about the format, before anything is written."""

    def start_exporting() -> None:
        """Write what comes before the first item."""

    def export_item(item: Any) -> None:
        """Write one item."""

    def finish_exporting() -> None:
        """Write what comes after the last item."""

    def continue_exporting(existing: IO[bytes]) -> int:
        """Stand in for `start_exporting` when the file has content, which `existing` reads.

        Writes nothing. Gives the number of bytes to keep, or raises ValueError if the content cannot be continued.
        A class whose `rewrites_file` is true writes the old content again, and is given a new file for that.
        """


class IFeedStorage(Interface):
    """FEED_STORAGES: one kind of destination. Built with the URI and the keyword argument `feed_options`."""

    taggedValue("optional", {"check", "existing", "supersede"})

    def open(spider: Spider) -> IO[bytes]:
        """Return the file to write to."""

    def store(file: IO[bytes]) -> Any:
        """Deliver the finished file. May wait."""

    def check() -> None:
        """Raise OSError if the destination cannot be written, and leave it as it is."""

    def existing() -> IO[bytes] | None:
        """Open for reading the content that `open` would append to, if there is any."""

    def supersede() -> None:
        """The existing content has been copied into the file from `open`, so `store` is to replace it."""


class IPostProcessor(Interface):
    """A feed's `postprocessing` option. Built with the binary file to write to and the feed's options."""

    def write(data: bytes) -> int:
        """Transform data, and write it to the file."""

    def close() -> None:
        """Write what is left. The file stays open."""


class IFilesStore(Interface):
    """Where the files and images pipelines keep what they download. Built with the URI. Every method may wait."""

    taggedValue("optional", {"open_store"})

    def open_store(crawler: Any) -> Any:
        """Connect, before the pipeline opens. An exception keeps the crawl from starting."""

    def persist_file(path: str, buf: IO[bytes], info: Any, meta: Any = None, headers: Any = None) -> Any:
        """Keep a file, whole or not at all."""

    def stat_file(path: str, info: Any) -> Any:
        """Return the `checksum` and `last_modified` of a kept file, or an empty dict."""


class IItemFilter(Interface):
    """A feed's `item_filter` option. Built with the feed's options."""

    def accepts(item: Any) -> bool:
        """Return whether the item belongs in the feed."""


class IStatsCollector(Interface):
    """STATS_CLASS: the crawl's counters. Built with the crawler as its argument."""

    def get_value(key: str, default: Any = None) -> Any:
        """Return one value."""

    def get_stats() -> dict[str, Any]:
        """Return all values."""

    def set_value(key: str, value: Any) -> None:
        """Replace a value."""

    def inc_value(key: str, count: int = 1, start: int = 0) -> None:
        """Add to a value."""

    def max_value(key: str, value: Any) -> None:
        """Keep the larger of the old value and this one."""

    def min_value(key: str, value: Any) -> None:
        """Keep the smaller of the old value and this one."""

    def open_spider() -> None:
        """Begin collecting."""

    def close_spider(reason: str | None = None) -> None:
        """End collecting."""


class ILogFormatter(Interface):
    """LOG_FORMATTER: words the crawl's events. Each method gives a dict of `level`, `msg` and `args`, or None."""

    def crawled(request: Request, response: Response, spider: Spider) -> Any:
        """A response arrived."""

    def scraped(item: Any, response: Any, spider: Spider) -> Any:
        """An item left the pipelines."""

    def dropped(item: Any, exception: BaseException, response: Any, spider: Spider) -> Any:
        """A pipeline dropped an item."""

    def item_error(item: Any, exception: BaseException, response: Any, spider: Spider) -> Any:
        """A pipeline raised."""

    def spider_error(failure: Any, request: Request, response: Any, spider: Spider) -> Any:
        """A callback raised."""

    def download_error(failure: Any, request: Request, spider: Spider, errmsg: str | None = None) -> Any:
        """A download failed for good."""
