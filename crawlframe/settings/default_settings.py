"""The default of every setting, each under a one-line description.

A setting takes values of its default's type, and a number must be 0 or more, unless it is annotated from `kinds`.
docs/reference/settings.md is made from this file: after a change, run `python docs/make_settings.py`.
"""

from pathlib import Path as _Path

from crawlframe.settings import kinds
from crawlframe.version import __version__

_package = _Path(__file__).parent.parent

# The project

# Add-ons, each with its order number.
ADDONS: dict[object, int | None] = {}
# The project's name, as the log shows it.
BOT_NAME = "crawlframebot"
# The package that holds the project's own commands.
COMMANDS_MODULE = ""
# The program that `edit` starts, unless the environment variable EDITOR names one.
EDITOR = "vi"
# The package where `genspider` puts a new spider.
NEWSPIDER_MODULE = ""
# The project's own contracts for `check`, each with its order number.
SPIDER_CONTRACTS: dict[object, int | None] = {}
# The built-in contracts.
SPIDER_CONTRACTS_BASE = {
    "crawlframe.contracts.default.UrlContract": 1,
    "crawlframe.contracts.default.CallbackKeywordArgumentsContract": 1,
    "crawlframe.contracts.default.MetadataContract": 1,
    "crawlframe.contracts.default.MethodContract": 1,
    "crawlframe.contracts.default.BodyContract": 1,
    "crawlframe.contracts.default.HeaderContract": 1,
    "crawlframe.contracts.default.CookieContract": 1,
    "crawlframe.contracts.default.ReturnsContract": 2,
    "crawlframe.contracts.default.ScrapesContract": 3,
}
# The class that finds spiders by name.
SPIDER_LOADER_CLASS: kinds.Class = "crawlframe.spiderloader.SpiderLoader"
# A spider module that fails to import is warned about, and does not stop the command.
SPIDER_LOADER_WARN_ONLY = False
# The packages that are searched for spiders.
SPIDER_MODULES: kinds.Anything = []
# Act on a spider's hooks and short forms, such as `on_error` and `crawldir`.
SPIDER_SHORT_FORMS = True
# A typo or a broken component that would spoil the crawl stops it from starting. False: it is warned about.
STRICT_COMPONENTS = True
# The folder of the templates for `startproject` and `genspider`.
TEMPLATES_DIR = str(
    _package / "templates" if (_package / "templates").is_dir() else _package.parent / "project_template"
)

# The process

# The dotted path of an asyncio event loop class, such as `uvloop.Loop`. None: Python's own.
ASYNCIO_EVENT_LOOP: kinds.Class = None
# Remember the addresses of host names.
DNSCACHE_ENABLED = True
# The most host names to remember.
DNSCACHE_SIZE = 10000
# Seconds to wait for a host name's address.
DNS_TIMEOUT = 60
# Commands run on `CrawlerProcess` under any reactor, so that a spider's settings can choose the reactor.
FORCE_CRAWLER_PROCESS = False
# The most threads for blocking work, such as DNS lookups and uploads.
REACTOR_THREADPOOL_MAXSIZE: kinds.Count = 10
# The class that looks up host names.
TWISTED_DNS_RESOLVER: kinds.Class = "crawlframe.resolver.CachingThreadedResolver"
# The reactor to install. None: the one already installed, or else Twisted's default.
TWISTED_REACTOR: kinds.Class = "twisted.internet.asyncioreactor.AsyncioSelectorReactor"

# Scheduling

# The class that drops requests which were seen before.
DUPEFILTER_CLASS: kinds.Class = "crawlframe.dupefilters.RFPDupeFilter"
# Log every duplicate request, and not only the first.
DUPEFILTER_DEBUG = False
# How long a worker under FRONTIER_URL may be silent before its requests go to the others.
FRONTIER_LEASE_SECONDS = 15.0
# The name of the crawl in that Redis. None: the spider's name.
FRONTIER_NAME: kinds.Text = None
# Over how many shards a new crawl's hosts are spread. 0: one on a single server, 12 on a cluster.
FRONTIER_SHARDS = 0
# A Redis or Valkey URL. All processes that name it share one crawl.
FRONTIER_URL: kinds.Text = None
# Have a worker wait for more requests when none is left, so that the crawl does not finish.
FRONTIER_WAIT = False
# A folder in which the crawl is saved as it goes, so that it can be resumed after any stop.
JOBDIR: kinds.Text = None
# The most seconds between two checkpoints of a job. 0: no limit.
JOBDIR_CHECKPOINT_INTERVAL = 1.0
# Requests between two checkpoints, and so about what a kill costs. A state over 64 KiB adds more. 0: no limit.
JOBDIR_CHECKPOINT_PAGES = 64
# Remove the job from JOBDIR when it finishes, so that the next run starts afresh.
JOBDIR_CLEAR_ON_FINISH = False
# The class that defines which requests are the same, for the duplicate filter and the HTTP cache.
REQUEST_FINGERPRINTER_CLASS: kinds.Class = "crawlframe.utils.request.RequestFingerprinter"
# Spider arguments that may differ from those with which an unfinished job or Redis crawl was started.
RESUME_IGNORE_ARGUMENTS: list[str] = []
# The class that holds waiting requests and chooses the next.
SCHEDULER: kinds.Class = "crawlframe.core.scheduler.Scheduler"
# Log requests that a job cannot store.
SCHEDULER_DEBUG = False
# If it is set, this takes the place of SCHEDULER_MEMORY_QUEUE in a job.
SCHEDULER_DISK_QUEUE: kinds.Class = "crawlframe.squeues.PickleLifoDiskQueue"
# The order among requests of equal priority: a LIFO queue crawls depth first, a FIFO queue breadth first.
SCHEDULER_MEMORY_QUEUE: kinds.Class = "crawlframe.squeues.LifoMemoryQueue"
# The class that orders requests by priority.
SCHEDULER_PRIORITY_QUEUE = "crawlframe.pqueues.DownloaderAwarePriorityQueue"
# If it is set, this takes the place of SCHEDULER_START_MEMORY_QUEUE in a job.
SCHEDULER_START_DISK_QUEUE: kinds.Class = "crawlframe.squeues.PickleFifoDiskQueue"
# The order among start requests. None: they are queued like other requests.
SCHEDULER_START_MEMORY_QUEUE: kinds.Class = "crawlframe.squeues.FifoMemoryQueue"
# The most start requests that may wait in the queue while `start()` is read in search of a ready host. 0: no limit.
START_REQUESTS_READ_AHEAD = 50_000

# Downloading

# The most downloads at once. 0: no limit.
CONCURRENT_REQUESTS = 16
# The most downloads at once from one host.
CONCURRENT_REQUESTS_PER_DOMAIN: kinds.Count = 8
# The class that turns requests into responses.
DOWNLOADER: kinds.Class = "crawlframe.core.downloader.Downloader"
# The ciphers to offer, as an OpenSSL cipher list. None: the library's choice.
DOWNLOADER_CLIENT_TLS_CIPHERS = "DEFAULT"
# Log the details of each TLS connection, at DEBUG.
DOWNLOADER_CLIENT_TLS_VERBOSE_LOGGING = False
# The local address to connect from: a host, or a (host, port) pair.
DOWNLOAD_BIND_ADDRESS: kinds.Address = None
# Seconds between two requests to one host.
DOWNLOAD_DELAY = 0
# How far each delay strays at random, as a share of it. 0.5: from half to one and a half times as long.
DOWNLOAD_DELAY_JITTER = 0.5
# Seconds that a reply may take to trickle in one KiB, a few bytes at a time. 0: only DOWNLOAD_TIMEOUT ends it.
DOWNLOAD_DRIP_TIMEOUT = 30
# A body that ends early fails the download. False: the response goes on, with the flag `dataloss`.
DOWNLOAD_FAIL_ON_DATALOSS = True
# A handler class for each URL scheme. None switches a built-in one off.
DOWNLOAD_HANDLERS: dict[str, object] = {}
# The built-in download handlers.
DOWNLOAD_HANDLERS_BASE = {
    "data": "crawlframe.core.downloader.handlers.datauri.DataURIDownloadHandler",
    "file": "crawlframe.core.downloader.handlers.file.FileDownloadHandler",
    "ftp": "crawlframe.core.downloader.handlers.ftp.FTPDownloadHandler",
    "http": "crawlframe.core.downloader.handlers.http11.HTTP11DownloadHandler",
    "https": "crawlframe.core.downloader.handlers.http11.HTTP11DownloadHandler",
    "s3": "crawlframe.core.downloader.handlers.s3.S3DownloadHandler",
}
# Send the names of headers as they were written. False: in the form `Title-Case`.
DOWNLOAD_KEEP_HEADER_CASE = True
# The most bytes in a body, compressed or not. 0: no limit. Unless you set it, a body saved to a file may have 1 GiB.
DOWNLOAD_MAXSIZE = 64 * 1024 * 1024
# For single hosts or slots, a dict of their own `concurrency`, `delay` and `jitter`.
DOWNLOAD_SLOTS: dict[str, dict[str, float]] = {}
# Named sessions, as in `{"shop": {"kind": "impersonate", "proxy": "http://host:3128", "lazy": True}}`.
DOWNLOAD_SESSIONS: dict[str, dict[str, object] | None] = {}
# Seconds that a download may take.
DOWNLOAD_TIMEOUT = 180
# The newest TLS version to offer, from "TLSv1.0" to "TLSv1.3". None: the library's choice.
DOWNLOAD_TLS_MAX_VERSION = None
# The oldest TLS version to accept, from "TLSv1.0" to "TLSv1.3". None: the library's choice.
DOWNLOAD_TLS_MIN_VERSION = None
# Save a response's body in the file that `download_to` in its request's `meta` names.
DOWNLOAD_TO_ENABLED = True
# The hosts whose certificates are not verified, such as `["intranet.example"]`.
DOWNLOAD_UNVERIFIED_HOSTS: list[str] = []
# Fail a download whose site has no valid certificate. False: accept any certificate from any host.
DOWNLOAD_VERIFY_CERTIFICATES = True
# Warn of a body with more bytes than this. 0: never.
DOWNLOAD_WARNSIZE = 32 * 1024 * 1024
# Download from FTP servers in passive mode, unless a request's meta has `ftp_passive`.
FTP_PASSIVE_MODE = True
# The password for FTP downloads, unless a request's meta has `ftp_password`.
FTP_PASSWORD = "guest"
# The user for FTP downloads, unless a request's meta has `ftp_user`.
FTP_USER = "anonymous"
# The most bytes that an HTTP/2 server may put in one frame, from 16384 to 16777215.
HTTP2_MAX_FRAME_SIZE = 16384
# The client for http and https, unless DOWNLOAD_HANDLERS names a handler: "httptools" or "treq".
HTTP_CLIENT = "httptools"
# False: delays are exact, whatever DOWNLOAD_DELAY_JITTER says.
RANDOMIZE_DOWNLOAD_DELAY = True

# Downloader middlewares

# Downloader middlewares, each with its order number. None switches a built-in one off.
DOWNLOADER_MIDDLEWARES: dict[object, int | None] = {}
# The built-in downloader middlewares.
DOWNLOADER_MIDDLEWARES_BASE = {
    "crawlframe.downloadermiddlewares.downloadto.DownloadToMiddleware": 10,
    "crawlframe.downloadermiddlewares.offsite.OffsiteMiddleware": 50,
    "crawlframe.endless.middlewares.EndlessDownloaderMiddleware": 60,
    "crawlframe.downloadermiddlewares.sessions.SessionsMiddleware": 75,
    "crawlframe.downloadermiddlewares.agentpool.UserAgentPoolMiddleware": 80,
    "crawlframe.downloadermiddlewares.robotstxt.RobotsTxtMiddleware": 100,
    "crawlframe.downloadermiddlewares.httpauth.HttpAuthMiddleware": 300,
    "crawlframe.downloadermiddlewares.downloadtimeout.DownloadTimeoutMiddleware": 350,
    "crawlframe.downloadermiddlewares.defaultheaders.DefaultHeadersMiddleware": 400,
    "crawlframe.downloadermiddlewares.useragent.UserAgentMiddleware": 500,
    "crawlframe.downloadermiddlewares.retry.RetryMiddleware": 550,
    "crawlframe.downloadermiddlewares.redirect.MetaRefreshMiddleware": 580,
    "crawlframe.downloadermiddlewares.blocked.BlockedMiddleware": 585,
    "crawlframe.downloadermiddlewares.httpcompression.HttpCompressionMiddleware": 590,
    "crawlframe.downloadermiddlewares.redirect.RedirectMiddleware": 600,
    "crawlframe.downloadermiddlewares.cookies.CookiesMiddleware": 700,
    "crawlframe.downloadermiddlewares.proxypool.ProxyPoolMiddleware": 740,
    "crawlframe.downloadermiddlewares.httpproxy.HttpProxyMiddleware": 750,
    "crawlframe.downloadermiddlewares.stats.DownloaderStats": 850,
    "crawlframe.downloadermiddlewares.httpcache.HttpCacheMiddleware": 900,
}
# Recognise blocked pages and try them again. None: only for a spider with `is_blocked` or one of its companions.
BLOCKED_ENABLED: kinds.Switch = None
# Seconds of back-off for a host that begins to block. It doubles each further time. 0: no host is backed off.
BLOCKED_FIRST_REST = 1.0
# The statuses of a blocked page, unless the spider has `is_blocked`.
BLOCKED_HTTP_CODES: kinds.Statuses = [401, 403, 407, 429, 444, 503]
# The most seconds of back-off for a blocking host, unless it names a time itself.
BLOCKED_LONGEST_REST = 60.0
# The most tries of a blocked page after the first, unless the spider has `max_blocked_retries`.
BLOCKED_RETRY_TIMES = 3
# Ask for compressed responses, and decompress them.
COMPRESSION_ENABLED = True
# Log each cookie that is sent or received.
COOKIES_DEBUG = False
# Keep the cookies that sites set, and send them back.
COOKIES_ENABLED = True
# Headers for each request that does not set them itself.
DEFAULT_REQUEST_HEADERS = {
    "Accept": "text/html,application/xhtml+xml,application/xml;q=0.9,*/*;q=0.8",
    "Accept-Language": "en",
}
# Count requests, responses and bytes, as the stats `downloader/*`.
DOWNLOADER_STATS = True
# The domain that, with its subdomains, is sent the password. It must be set with one. None: every site.
HTTPAUTH_DOMAIN: kinds.Text = None
# The password for HTTP Basic authentication.
HTTPAUTH_PASS = ""
# The user for HTTP Basic authentication.
HTTPAUTH_USER = ""
# The encoding of a proxy's user and password.
HTTPPROXY_AUTH_ENCODING: kinds.Encoding = "latin-1"
# Take proxies from the environment, and their passwords from the proxy URL.
HTTPPROXY_ENABLED = True
# The URLs of HTTP or SOCKS5 proxies that requests go through in turn.
HTTPPROXY_POOL: kinds.Anything = []
# Seconds for which a failing proxy of the pool is not used. That doubles while it keeps failing, up to 16 times this.
HTTPPROXY_POOL_REST = 30.0
# Follow the meta refresh of HTML pages.
METAREFRESH_ENABLED = True
# Follow a `Refresh` header like a meta refresh.
METAREFRESH_HEADER = True
# Elements inside which a meta refresh does not count.
METAREFRESH_IGNORE_TAGS = ["noscript"]
# A meta refresh is followed only if it waits fewer seconds than this.
METAREFRESH_MAXDELAY = 100
# Follow HTTP redirects.
REDIRECT_ENABLED = True
# The most redirects in a row. After that the request is dropped.
REDIRECT_MAX_TIMES = 20
# What a redirect adds to the request's priority.
REDIRECT_PRIORITY_ADJUST: kinds.Number = 2
# The most seconds of a Retry-After header that are honoured. 0: the header is ignored.
RETRY_AFTER_LONGEST_WAIT = 600.0
# Try failed requests again.
RETRY_ENABLED = True
# The exceptions, as classes or dotted paths, that lead to a retry.
RETRY_EXCEPTIONS = [
    "crawlframe.exceptions.CannotResolveHostError",
    "crawlframe.exceptions.DownloadConnectionRefusedError",
    "crawlframe.exceptions.DownloadFailedError",
    "crawlframe.exceptions.DownloadTimeoutError",
    "crawlframe.exceptions.ResponseDataLossError",
    "crawlframe.exceptions.TunnelError",
    "twisted.internet.error.ConnectError",
    "twisted.internet.error.ConnectionDone",
    "twisted.internet.error.ConnectionLost",
    OSError,
]
# Seconds before a request's first retry. Each further one waits twice as long. 0: none waits.
RETRY_FIRST_WAIT = 0.5
# The log level of the message that a request has had its last try.
RETRY_GIVE_UP_LOG_LEVEL: kinds.LogLevel = "ERROR"
# The statuses that lead to a retry.
RETRY_HTTP_CODES: kinds.Statuses = [500, 502, 503, 504, 522, 524, 408, 429]
# The most seconds that a retry backs off.
RETRY_LONGEST_WAIT = 60.0
# What a retry adds to the request's priority.
RETRY_PRIORITY_ADJUST: kinds.Number = -1
# The most tries after the first.
RETRY_TIMES = 2
# The most seconds between requests that Crawl-delay or Request-rate in a robots.txt can set. 0: both are ignored.
ROBOTSTXT_LONGEST_DELAY = 60.0
# Fetch each site's robots.txt, and drop the requests that it forbids.
ROBOTSTXT_OBEY = False
# The class that reads a robots.txt.
ROBOTSTXT_PARSER: kinds.Class = "crawlframe.robotstxt.ProtegoRobotParser"
# A robots.txt with a 5xx or no answer forbids all, and one with a 4xx nothing. False: any body counts as its rules.
ROBOTSTXT_STRICT = True
# The name to look for in robots.txt. None: the request's User-Agent.
ROBOTSTXT_USER_AGENT: kinds.Line = None
# User-Agent headers that requests are given in turn, in place of USER_AGENT.
ROTATED_USER_AGENTS: list[str] = []
# The User-Agent header of requests that have none.
USER_AGENT: kinds.Line = f"crawlframe/{__version__}"

# The HTTP cache

# With `RFC2616Policy`, also keep responses that say nothing of their lifetime. `no-store` still holds.
HTTPCACHE_ALWAYS_STORE = False
# The module whose `open` gives `DbmCacheStorage` its database. "dbm": SQLite for a new one, any kind for an old one.
HTTPCACHE_DBM_MODULE = "dbm"
# The cache's folder. A relative path starts in the project's data folder. Empty: no cache.
HTTPCACHE_DIR = "httpcache"
# Record responses and replay them. Flag: `--dev`.
HTTPCACHE_ENABLED = False
# Seconds after which an entry is downloaded again. 0: never.
HTTPCACHE_EXPIRATION_SECS = 0
# `FilesystemCacheStorage` compresses the files of new entries.
HTTPCACHE_GZIP = False
# Statuses that are not recorded.
HTTPCACHE_IGNORE_HTTP_CODES: kinds.Statuses = []
# Drop a request that is not in the cache, and do not download it.
HTTPCACHE_IGNORE_MISSING = False
# Cache-Control directives of responses, such as "no-store", that `RFC2616Policy` disregards.
HTTPCACHE_IGNORE_RESPONSE_CACHE_CONTROLS: list[str] = []
# URL schemes that pass the cache by.
HTTPCACHE_IGNORE_SCHEMES = ["file"]
# The class that decides what is recorded, and for how long it is replayed.
HTTPCACHE_POLICY: kinds.Class = "crawlframe.extensions.httpcache.DummyPolicy"
# The class that keeps the entries.
HTTPCACHE_STORAGE: kinds.Class = "crawlframe.extensions.httpcache.FilesystemCacheStorage"

# Spiders and spider middlewares

# Whose tree of an HTML page selectors, link extractors and forms read: "browser" or "libxml2".
HTML_PARSER = "browser"
# Spider middlewares, each with its order number. None switches a built-in one off.
SPIDER_MIDDLEWARES: dict[object, int | None] = {}
# The built-in spider middlewares.
SPIDER_MIDDLEWARES_BASE = {
    "crawlframe.spidermiddlewares.start.StartSpiderMiddleware": 25,
    "crawlframe.spidermiddlewares.httperror.HttpErrorMiddleware": 50,
    "crawlframe.endless.middlewares.EndlessSpiderMiddleware": 650,
    "crawlframe.spidermiddlewares.referer.RefererMiddleware": 700,
    "crawlframe.spidermiddlewares.urllength.UrlLengthMiddleware": 800,
    "crawlframe.spidermiddlewares.depth.DepthMiddleware": 900,
    "crawlframe.spidermiddlewares.metacopy.MetaCopyDetectionMiddleware": 1000,
}
# The schemes that a web page cannot send the crawl to, by a link or as a file to store.
LOCAL_URL_SCHEMES = ["file", "s3"]
# False: a `CrawlSpider` follows no links.
CRAWLSPIDER_FOLLOW_LINKS = True
# `CSVFeedSpider` drops the spaces around column names, and after each delimiter if the header has them.
CSVFEED_TRIM_SPACES = True
# The most links between a start request and another request. 0: no limit.
DEPTH_LIMIT = 0
# What each level of depth takes from a request's priority. Above 0, shallow pages come first.
DEPTH_PRIORITY: kinds.Number = 0
# Count the requests of each depth, as the stats `request_depth_count/*`.
DEPTH_STATS_VERBOSE = False
# Leave a shape of URL after so many pages in a row with nothing new, as in a calendar. `site` has 50. 0: never.
ENDLESS_LIMIT = 0
# Statuses other than 2xx that go to the callback.
HTTPERROR_ALLOWED_CODES: kinds.Statuses = []
# Every status goes to the callback.
HTTPERROR_ALLOW_ALL = False
# Meta keys that a callback may copy into a new request without a warning.
META_COPY_WARN_SKIP_KEYS: list[str] = []
# Give each request that a callback yields a Referer header.
REFERER_ENABLED = True
# A policy class for each policy name, laid over the standard ones. None switches a name off.
REFERRER_POLICIES: dict[str, object] = {}
# What the Referer header reveals: a policy's name, such as "same-origin", or its class.
REFERRER_POLICY: kinds.Anything = "crawlframe.spidermiddlewares.referer.DefaultReferrerPolicy"
# No request is sent while the responses in callbacks and pipelines hold more bytes than this.
SCRAPER_SLOT_MAX_ACTIVE_SIZE = 5_000_000
# Requests with a longer URL are dropped. 0: no limit.
URLLENGTH_LIMIT = 2083
# The column of URLLIST_FILE, by name, number or letter. 0: whole lines. None: the one that holds URLs.
URLLIST_COLUMN = None
# A text, CSV or .xlsx file of URLs that take the place of the spider's own. "-": standard input. Flag: `--urls`.
URLLIST_FILE: kinds.Text = None
# The scheme, such as "https", for the lines of URLLIST_FILE that start with a host name. None: they are bad lines.
URLLIST_SCHEME = None
# The name of the sheet to read, if URLLIST_FILE is a workbook. None: the one that holds URLs.
URLLIST_SHEET = None
# Bad lines in URLLIST_FILE are named and left out. False: they stop the crawl from starting.
URLLIST_SKIP_BAD_LINES = False
# Warn of a callback that yields and also returns a value, which is lost.
WARN_ON_GENERATOR_RETURN_VALUE = True

# Items and feeds

# The most items of one response that are in the pipelines at once.
CONCURRENT_ITEMS = 100
# The log level of the message about a dropped item, unless its `DropItem` names one.
DEFAULT_DROPITEM_LOG_LEVEL: kinds.LogLevel = "WARNING"
# The class of the `item` that the shell offers.
DEFAULT_ITEM_CLASS: kinds.Class = "crawlframe.item.Item"
# Item pipelines, each with its order number. Items pass them from low to high.
ITEM_PIPELINES: dict[object, int | None] = {}
# The built-in item pipelines.
ITEM_PIPELINES_BASE: dict[object, int | None] = {}
# The class that runs the pipelines.
ITEM_PROCESSOR: kinds.Class = "crawlframe.pipelines.ItemPipelineManager"
# Where items are written: a dict of options for each path or URI.
FEEDS: dict[object, dict[str, object]] = {}
# An exporter class for each format. None switches a built-in one off.
FEED_EXPORTERS: dict[str, object] = {}
# The built-in formats.
FEED_EXPORTERS_BASE = {
    "csv": "crawlframe.exporters.CsvItemExporter",
    "jl": "crawlframe.exporters.JsonLinesItemExporter",
    "json": "crawlframe.exporters.JsonItemExporter",
    "jsonl": "crawlframe.exporters.JsonLinesItemExporter",
    "jsonlines": "crawlframe.exporters.JsonLinesItemExporter",
    "marshal": "crawlframe.exporters.MarshalItemExporter",
    "parquet": "crawlframe.exporters.ParquetItemExporter",
    "pickle": "crawlframe.exporters.PickleItemExporter",
    "xlsx": "crawlframe.exporters.XlsxItemExporter",
    "xml": "crawlframe.exporters.XmlItemExporter",
}
# Start a new file after this many items. 0: one file.
FEED_EXPORT_BATCH_ITEM_COUNT = 0
# The encoding of feeds. None: UTF-8, with escapes for all but ASCII in JSON.
FEED_EXPORT_ENCODING: kinds.Encoding = None
# In CSV, put an apostrophe before text that a spreadsheet would run as a formula.
FEED_EXPORT_ESCAPE_FORMULAS = True
# The fields to write, in order: a list, or a dict that gives each a new name. None: all.
FEED_EXPORT_FIELDS: kinds.Fields = None
# Spaces for each level in JSON and XML. 0: one item a line. None: no line breaks.
FEED_EXPORT_INDENT: kinds.Number = 0
# Write null for NaN in JSON and nested values as JSON in CSV, and refuse a value with no text, such as a Selector.
FEED_EXPORT_STRICT_VALUES = True
# The format of the feed at FEED_URI.
FEED_FORMAT = "jsonlines"
# A storage class for each URI scheme. None switches a built-in one off.
FEED_STORAGES: dict[str, object] = {}
# The built-in feed storages.
FEED_STORAGES_BASE = {
    "": "crawlframe.extensions.feedexport.FileFeedStorage",
    "file": "crawlframe.extensions.feedexport.FileFeedStorage",
    "ftp": "crawlframe.extensions.feedexport.FTPFeedStorage",
    "ftps": "crawlframe.extensions.feedexport.FTPFeedStorage",
    "gs": "crawlframe.extensions.feedexport.GCSFeedStorage",
    "s3": "crawlframe.extensions.feedexport.S3FeedStorage",
    "stdout": "crawlframe.extensions.feedexport.StdoutFeedStorage",
}
# Upload feeds to FTP servers in active mode.
FEED_STORAGE_FTP_ACTIVE = False
# The predefined ACL of feeds in Google Cloud Storage. Empty: the bucket's.
FEED_STORAGE_GCS_ACL = ""
# The canned ACL of feeds in S3. Empty: the bucket's.
FEED_STORAGE_S3_ACL = ""
# Write a feed even if it has no items.
FEED_STORE_EMPTY = True
# The folder where a feed waits for its upload. None: the system's temporary folder.
FEED_TEMPDIR: kinds.Text = None
# The path or URI of one feed: the older form of FEEDS.
FEED_URI: kinds.Text = None
# A function of `(params, spider)`, or its dotted path, that gives the values for `%(name)s` in feed URIs.
FEED_URI_PARAMS: kinds.Class = None

# Items in databases

# The most seconds that an item waits for its batch to fill.
ITEMSTORE_BATCH_SECONDS = 1.0
# A batch is sent once it has this many items.
ITEMSTORE_BATCH_SIZE = 500
# The collection or table, or a part of Redis keys. `%(name)s` is the spider's name, and `%(item)s` the item's class.
ITEMSTORE_COLLECTION = "%(name)s"
# The field or fields that identify an item, or a dict of them by item class. None: its `_id`, or else its content.
ITEMSTORE_KEY = None
# Store items in this MongoDB database, such as mongodb://localhost/shop.
ITEMSTORE_MONGO_URL: kinds.Text = None
# Seconds to wait for a server that has gone out of reach. Then the crawl stops. 0: no limit.
ITEMSTORE_OUTAGE_TIMEOUT = 3600.0
# Store items in this Redis or Redis Cluster, such as redis://localhost.
ITEMSTORE_REDIS_URL: kinds.Text = None
# Store items in this SQLite or PostgreSQL database, such as sqlite:///shop.db or postgresql://localhost/shop.
ITEMSTORE_SQL_URL: kinds.Text = None
# Each item's file for `JsonFilesPipeline`, such as `threads/%(thread)s.json`, or a dict of such paths by item class.
JSONFILES_PATH = None

# Processing items

# Fields and nested objects to add to items, such as {"source.url": "{url}"}.
ITEMPROCESS_ADD = None
# Rules that give items a class, such as {"rules": {"sport": ["football", "tennis"]}}.
ITEMPROCESS_CLASSIFY = None
# The fields whose dates are rewritten in ISO 8601.
ITEMPROCESS_DATES = None
# The encoding of items' bytes fields and wrongly decoded text, such as gbk.
ITEMPROCESS_DECODE = None
# The fields whose HTML is turned into text.
ITEMPROCESS_MARKUP = None
# The time that dates such as "3 hours ago" count from. None: the clock. "unknown": they are left as they are.
ITEMPROCESS_NOW = None
# The fields without which an item is dropped.
ITEMPROCESS_REQUIRED = None
# The fields that identify an item, so that its duplicates are dropped. "*": its whole content.
ITEMPROCESS_UNIQUE = None
# The fields whose white space is trimmed and collapsed.
ITEMPROCESS_WHITESPACE = None

# Files and images

# Days for which a kept file is not downloaded again. None: the pipeline's `EXPIRES` (90).
FILES_EXPIRES: kinds.Number = None
# The item field that gets the results. None: `files`.
FILES_RESULT_FIELD: kinds.Text = None
# The folder or URI where the files pipeline keeps files. None switches it off.
FILES_STORE: kinds.Text = None
# The predefined ACL of files in Google Cloud Storage. Empty: the bucket's.
FILES_STORE_GCS_ACL = ""
# The canned ACL of files in S3. Empty: the bucket's.
FILES_STORE_S3_ACL = ""
# The item field that lists the URLs of files. None: `file_urls`.
FILES_URLS_FIELD: kinds.Text = None
# Days for which a kept image is not downloaded again. None: the pipeline's `EXPIRES` (90).
IMAGES_EXPIRES: kinds.Number = None
# Images of fewer pixels in height are dropped. None: the pipeline's `MIN_HEIGHT` (0).
IMAGES_MIN_HEIGHT: kinds.Amount = None
# Images of fewer pixels in width are dropped. None: the pipeline's `MIN_WIDTH` (0).
IMAGES_MIN_WIDTH: kinds.Amount = None
# The item field that gets the results. None: `images`.
IMAGES_RESULT_FIELD: kinds.Text = None
# The folder or URI where the images pipeline keeps images. None switches it off.
IMAGES_STORE: kinds.Text = None
# The predefined ACL of images in Google Cloud Storage. Empty: the bucket's.
IMAGES_STORE_GCS_ACL = ""
# The canned ACL of images in S3. Empty: the bucket's.
IMAGES_STORE_S3_ACL = ""
# The thumbnails to make: a (width, height) for each name. None: the pipeline's `THUMBS` (empty).
IMAGES_THUMBS: kinds.Dict = None
# The item field that lists the URLs of images. None: `image_urls`.
IMAGES_URLS_FIELD: kinds.Text = None
# Follow redirects for files and images. False: a redirect fails the download.
MEDIA_ALLOW_REDIRECTS = True

# Cloud storage

# The access key for S3. None: the one that boto3 finds.
AWS_ACCESS_KEY_ID = None
# The URL of a service that stands in for S3, such as MinIO.
AWS_ENDPOINT_URL: kinds.Text = None
# The most connections that an S3 client keeps open. None: REACTOR_THREADPOOL_MAXSIZE.
AWS_MAX_POOL_CONNECTIONS: kinds.Amount = None
# The region of the S3 client.
AWS_REGION_NAME: kinds.Text = None
# The secret that goes with AWS_ACCESS_KEY_ID.
AWS_SECRET_ACCESS_KEY = None
# The token that goes with a temporary access key.
AWS_SESSION_TOKEN = None
# False: reach S3 without TLS.
AWS_USE_SSL: kinds.Switch = None
# False: accept any certificate from S3.
AWS_VERIFY = None
# The project for Google Cloud Storage.
GCS_PROJECT_ID = None

# History

# Take this run as the new normal, even if it has collapsed against the last good one. Flag: `--accept`.
HISTORY_ACCEPT = False
# Write the items that are new, changed or removed since the last good run to this file. Flag: `--changes`.
HISTORY_CHANGES: kinds.Anything = None
# Keep each run's responses and items in this folder. Flag: `--history`.
HISTORY_DIR: kinds.Text = None
# Names or dotted paths of fields that make no change, such as timestamps. Flag: `--ignore-fields`.
HISTORY_IGNORE_FIELDS: list[str] = []

# Recording and replay

# Answer every request from this history, recording or WARC file, with no network. Flag: `--offline`.
REPLAY_ARCHIVE: kinds.Text = None
# Names or dotted paths of fields that a replay does not compare, such as timestamps. `*` stands for any letters.
REPLAY_IGNORE_FIELDS: list[str] = []
# Keep each response in this folder, with what its callback gave. Flag: `--record`.
REPLAY_RECORD_DIR: kinds.Text = None
# The most pages that a process records for each callback. 0: no limit.
REPLAY_RECORD_LIMIT = 0
# The run of the history in REPLAY_ARCHIVE. None: the last that came to its end. Flag: `--run`.
REPLAY_RUN: kinds.Count = None
# More names of headers, parameters, arguments and settings whose values a recording and `explain` hide.
REPLAY_SECRET_NAMES: list[str] = []

# Extensions

# Extensions, each with its order number. None switches a built-in one off.
EXTENSIONS: dict[object, int | None] = {}
# The built-in extensions.
EXTENSIONS_BASE = {
    "crawlframe.extensions.corestats.CoreStats": 0,
    "crawlframe.extensions.logcount.LogCount": 0,
    "crawlframe.extensions.memusage.MemoryUsage": 0,
    "crawlframe.extensions.memdebug.MemoryDebugger": 0,
    "crawlframe.extensions.closespider.CloseSpider": 0,
    "crawlframe.extensions.feedexport.FeedExporter": 0,
    "crawlframe.extensions.logstats.LogStats": 0,
    "crawlframe.extensions.throttle.AutoThrottle": 0,
    "crawlframe.extensions.progress.Progress": 0,
    "crawlframe.extensions.spiderstate.SpiderState": 0,
    "crawlframe.monitor.dashboard.Dashboard": 0,
}
# Log each response's latency, and the delay that follows from it.
AUTOTHROTTLE_DEBUG = False
# Fit each host's delay to how fast it answers. DOWNLOAD_DELAY is then the shortest delay.
AUTOTHROTTLE_ENABLED = False
# The longest delay that AutoThrottle sets, in seconds.
AUTOTHROTTLE_MAX_DELAY = 60.0
# A host's delay before its first response, in seconds.
AUTOTHROTTLE_START_DELAY = 5.0
# The number of downloads at once from one host that AutoThrottle aims at, on average.
AUTOTHROTTLE_TARGET_CONCURRENCY = 1.0
# Close the spider after this many exceptions in callbacks. 0: never.
CLOSESPIDER_ERRORCOUNT = 0
# Close the spider after this many items. 0: never.
CLOSESPIDER_ITEMCOUNT = 0
# Close the spider after this many responses. 0: never.
CLOSESPIDER_PAGECOUNT = 0
# Close the spider after this many responses in a row with no item. 0: never.
CLOSESPIDER_PAGECOUNT_NO_ITEM = 0
# Close the spider after this many seconds. 0: never.
CLOSESPIDER_TIMEOUT = 0.0
# Close the spider after this many seconds with no item. 0: never.
CLOSESPIDER_TIMEOUT_NO_ITEM = 0
# Seconds between the log lines that count pages and items, and between those of `PeriodicLog`. 0: none.
LOGSTATS_INTERVAL = 60.0
# When the spider closes, count the objects that are still alive, as the stats `memdebug/*`.
MEMDEBUG_ENABLED = False
# Seconds between two checks of the process's memory.
MEMUSAGE_CHECK_INTERVAL_SECONDS = 60.0
# Record the peak memory in the stats, and apply the two limits on it.
MEMUSAGE_ENABLED = True
# Close the spider when the process has used more MiB than this. 0: never.
MEMUSAGE_LIMIT_MB = 0
# Warn, and send `memusage_warning_reached`, when the process has used more MiB than this. 0: never.
MEMUSAGE_WARNING_MB = 0
# The stats whose change `PeriodicLog` shows: True for all, or a dict with `include` and `exclude` lists of name parts.
PERIODIC_LOG_DELTA = None
# The stats whose value `PeriodicLog` shows, chosen as in PERIODIC_LOG_DELTA.
PERIODIC_LOG_STATS = None
# `PeriodicLog` shows the time, and how much of it has passed.
PERIODIC_LOG_TIMING_ENABLED = False
# The most hosts, and the most sessions, with stats of their own. Further ones share an entry. 0: no such stats.
STATS_BREAKDOWN_LIMIT = 200
# The class that holds the crawl's counters.
STATS_CLASS: kinds.Class = "crawlframe.statscollectors.MemoryStatsCollector"
# Log the stats when the spider closes.
STATS_DUMP = True

# Monitoring

# The machine on which carbon listens, for `GraphiteStatsCollector`.
GRAPHITE_HOST = "127.0.0.1"
# Seconds between two reports to carbon.
GRAPHITE_INTERVAL = 10.0
# The port of carbon's plaintext protocol.
GRAPHITE_PORT: kinds.Port = 2003
# What every path in Graphite begins with. The crawl's name follows.
GRAPHITE_PREFIX = "crawlframe"
# Serve the dashboard and Prometheus's `/metrics` on loopback while the crawl runs. Flag: `--dashboard`.
MONITOR_DASHBOARD = False
# The dashboard's port. 0: any that is free.
MONITOR_DASHBOARD_PORT: kinds.Port = 0
# The token that the dashboard and `/metrics` ask for. None: a random one for each run.
MONITOR_DASHBOARD_TOKEN = None
# Further stats for Graphite and Prometheus, such as a spider's own: those whose names begin with one of these.
MONITOR_STATS: list[str] = []
# This worker's name in the dashboard, Graphite and Prometheus, under FRONTIER_URL. None: its machine and process id.
MONITOR_WORKER_NAME: kinds.Text = None

# Exit status and reports

# A count of errors that stops the crawl, or a share of its requests such as "80%" that may fail. See `--max-errors`.
ENDING_MAX_ERRORS = None
# The least share of items in which a field must be filled, as in {"price": "95%"}. Flag: `--min-filled`.
ENDING_MIN_FILLED: kinds.Dict = {}
# A crawl that ends with fewer items than this has exit status 3. None: no minimum. Flag: `--min-items`.
ENDING_MIN_ITEMS = None
# The file that tells in JSON how the crawl ended. `%(name)s` is the spider's name. Flag: `--report`.
ENDING_REPORT = None
# Log a few lines at the end: the pages and items, where they went, what failed and what was left out.
ENDING_SUMMARY = True

# The log

# On a terminal, colour the log by level.
LOG_COLOR = True
# The `strftime` format of the time in LOG_FORMAT.
LOG_DATEFORMAT = "%Y-%m-%d %H:%M:%S"
# False: no log on standard error.
LOG_ENABLED = True
# The encoding of LOG_FILE.
LOG_ENCODING: kinds.Encoding = "utf-8"
# The file to log to. None: standard error.
LOG_FILE: kinds.Text = None
# Add to LOG_FILE. False: replace it.
LOG_FILE_APPEND = True
# The layout of a log line, in the placeholders of `logging`.
LOG_FORMAT: kinds.LogFormat = "%(asctime)s [%(name)s] %(levelname)s: %(message)s"
# The class that words the messages about pages, items and errors.
LOG_FORMATTER: kinds.Class = "crawlframe.logformatter.LogFormatter"
# Put a handler on the root logger. False: the program sets up logging itself.
LOG_INSTALL_ROOT_HANDLER = True
# The lowest level to log: DEBUG, INFO, WARNING, ERROR or CRITICAL.
LOG_LEVEL: kinds.LogLevel = "DEBUG"
# Log the traceback each time that the same exception comes from the same lines. False: once, and then count it.
LOG_REPEATED_TRACEBACKS = False
# Show only the top package of the framework's logger names.
LOG_SHORT_NAMES = False
# Send what the process prints to the log.
LOG_STDOUT = False
# The packages whose versions are logged at the start.
LOG_VERSIONS = ["Twisted", "httptools", "lxml", "parsel", "w3lib", "Python"]
# On a terminal, show a live progress line. Unless LOG_LEVEL is set, it replaces the framework's log below WARNING.
PROGRESS_ENABLED = True

# Accepted, with no effect

# In Scrapy, lets the httpx download handler speak HTTP/2.
HTTPX_HTTP2_ENABLED = False
# In Scrapy, lets other programs run code in the crawl.
REMOTE_CONTROL_ENABLED = True
# In Scrapy, the folder where remote control lists the running crawls.
REMOTE_CONTROL_JOBS_DIR = None
# In Scrapy, the most bytes of output in an answer of remote control.
REMOTE_CONTROL_OUTPUT_MAX_BYTES = 65536
# In Scrapy, the seconds that remote control gives a piece of code.
REMOTE_CONTROL_TIMEOUT_DEFAULT = 30.0
# In Scrapy, the most seconds that a client of remote control can ask for.
REMOTE_CONTROL_TIMEOUT_MAX = 600.0
# In Scrapy, the most bytes of traceback in an answer of remote control.
REMOTE_CONTROL_TRACEBACK_MAX_BYTES = 16384
# In Scrapy, opens a Python prompt on a telnet port.
TELNETCONSOLE_ENABLED = True
# In Scrapy, the address that the telnet console listens on.
TELNETCONSOLE_HOST = "127.0.0.1"
# In Scrapy, the password of the telnet console.
TELNETCONSOLE_PASSWORD = None
# In Scrapy, the first and last port that the telnet console tries.
TELNETCONSOLE_PORT = [6023, 6073]
# In Scrapy, the user of the telnet console.
TELNETCONSOLE_USERNAME = "scrapy"
# In Scrapy, False runs the crawl on asyncio alone.
TWISTED_REACTOR_ENABLED = True

__all__ = sorted(name for name in list(globals()) if name.isupper())
