"""The default of every setting. A comment explains those that Scrapy does not have."""

from pathlib import Path as _Path

from crawlframe.version import __version__

_package = _Path(__file__).parent.parent

# The project

ADDONS: dict[object, int | None] = {}
BOT_NAME = "crawlframebot"
COMMANDS_MODULE = ""
EDITOR = "vi"
NEWSPIDER_MODULE = ""
SPIDER_CONTRACTS: dict[object, int | None] = {}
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
SPIDER_LOADER_CLASS = "crawlframe.spiderloader.SpiderLoader"
SPIDER_LOADER_WARN_ONLY = False
SPIDER_MODULES: list[str] = []
# A middleware or pipeline with no hook, or a misspelt one, stops the crawl from starting. False: it is warned about.
STRICT_COMPONENTS = True
TEMPLATES_DIR = str(
    _package / "templates" if (_package / "templates").is_dir() else _package.parent / "project_template"
)

# The process

ASYNCIO_EVENT_LOOP = None
DNSCACHE_ENABLED = True
DNSCACHE_SIZE = 10000
DNS_TIMEOUT = 60
FORCE_CRAWLER_PROCESS = False
REACTOR_THREADPOOL_MAXSIZE = 10
TWISTED_DNS_RESOLVER = "crawlframe.resolver.CachingThreadedResolver"
TWISTED_REACTOR = "twisted.internet.asyncioreactor.AsyncioSelectorReactor"

# Scheduling

DUPEFILTER_CLASS = "crawlframe.dupefilters.RFPDupeFilter"
DUPEFILTER_DEBUG = False
REQUEST_FINGERPRINTER_CLASS = "crawlframe.utils.request.RequestFingerprinter"
SCHEDULER = "crawlframe.core.scheduler.Scheduler"
SCHEDULER_MEMORY_QUEUE = "crawlframe.squeues.LifoMemoryQueue"
SCHEDULER_START_MEMORY_QUEUE = "crawlframe.squeues.FifoMemoryQueue"
# The most start requests that may wait in the queue while `start()` is read in search of a ready host. 0: no limit.
START_REQUESTS_READ_AHEAD = 50_000

# Downloading

CONCURRENT_REQUESTS = 16
CONCURRENT_REQUESTS_PER_DOMAIN = 8
DOWNLOADER = "crawlframe.core.downloader.Downloader"
DOWNLOADER_CLIENT_TLS_CIPHERS = "DEFAULT"
DOWNLOADER_CLIENT_TLS_VERBOSE_LOGGING = False
DOWNLOAD_BIND_ADDRESS = None
DOWNLOAD_DELAY = 0
DOWNLOAD_DELAY_JITTER = 0.5
DOWNLOAD_FAIL_ON_DATALOSS = True
DOWNLOAD_HANDLERS: dict[str, object] = {}
DOWNLOAD_HANDLERS_BASE = {
    "data": "crawlframe.core.downloader.handlers.datauri.DataURIDownloadHandler",
    "file": "crawlframe.core.downloader.handlers.file.FileDownloadHandler",
    "http": "crawlframe.core.downloader.handlers.http11.HTTP11DownloadHandler",
    "https": "crawlframe.core.downloader.handlers.http11.HTTP11DownloadHandler",
}
DOWNLOAD_MAXSIZE = 1024 * 1024 * 1024
DOWNLOAD_SLOTS: dict[str, dict[str, float]] = {}
DOWNLOAD_TIMEOUT = 180
DOWNLOAD_TLS_MAX_VERSION = None
DOWNLOAD_TLS_MIN_VERSION = None
DOWNLOAD_VERIFY_CERTIFICATES = False
DOWNLOAD_WARNSIZE = 32 * 1024 * 1024
FTP_PASSIVE_MODE = True
FTP_PASSWORD = "guest"
FTP_USER = "anonymous"
HTTP2_MAX_FRAME_SIZE = 16384
# The client for http and https, unless DOWNLOAD_HANDLERS names a handler: "httptools" or "treq".
HTTP_CLIENT = "httptools"
RANDOMIZE_DOWNLOAD_DELAY = True

# Downloader middlewares

DOWNLOADER_MIDDLEWARES: dict[object, int | None] = {}
DOWNLOADER_MIDDLEWARES_BASE = {
    "crawlframe.downloadermiddlewares.offsite.OffsiteMiddleware": 50,
    "crawlframe.downloadermiddlewares.robotstxt.RobotsTxtMiddleware": 100,
    "crawlframe.downloadermiddlewares.httpauth.HttpAuthMiddleware": 300,
    "crawlframe.downloadermiddlewares.downloadtimeout.DownloadTimeoutMiddleware": 350,
    "crawlframe.downloadermiddlewares.defaultheaders.DefaultHeadersMiddleware": 400,
    "crawlframe.downloadermiddlewares.useragent.UserAgentMiddleware": 500,
    "crawlframe.downloadermiddlewares.retry.RetryMiddleware": 550,
    "crawlframe.downloadermiddlewares.redirect.MetaRefreshMiddleware": 580,
    "crawlframe.downloadermiddlewares.httpcompression.HttpCompressionMiddleware": 590,
    "crawlframe.downloadermiddlewares.redirect.RedirectMiddleware": 600,
    "crawlframe.downloadermiddlewares.cookies.CookiesMiddleware": 700,
    "crawlframe.downloadermiddlewares.httpproxy.HttpProxyMiddleware": 750,
    "crawlframe.downloadermiddlewares.stats.DownloaderStats": 850,
}
COMPRESSION_ENABLED = True
COOKIES_DEBUG = False
COOKIES_ENABLED = True
DEFAULT_REQUEST_HEADERS = {
    "Accept": "text/html,application/xhtml+xml,application/xml;q=0.9,*/*;q=0.8",
    "Accept-Language": "en",
}
DOWNLOADER_STATS = True
HTTPAUTH_DOMAIN = None
HTTPAUTH_PASS = ""
HTTPAUTH_USER = ""
HTTPPROXY_AUTH_ENCODING = "latin-1"
HTTPPROXY_ENABLED = True
METAREFRESH_ENABLED = True
METAREFRESH_IGNORE_TAGS = ["noscript"]
METAREFRESH_MAXDELAY = 100
# A page whose meta refresh only reloads it goes to the callback. False: it is followed, and lost as a duplicate.
METAREFRESH_SKIP_RELOADS = True
REDIRECT_ENABLED = True
REDIRECT_MAX_TIMES = 20
REDIRECT_PRIORITY_ADJUST = 2
RETRY_ENABLED = True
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
RETRY_GIVE_UP_LOG_LEVEL = "ERROR"
RETRY_HTTP_CODES = [500, 502, 503, 504, 522, 524, 408, 429]
RETRY_PRIORITY_ADJUST = -1
RETRY_TIMES = 2
ROBOTSTXT_OBEY = False
ROBOTSTXT_PARSER = "crawlframe.robotstxt.ProtegoRobotParser"
ROBOTSTXT_USER_AGENT = None
USER_AGENT = f"crawlframe/{__version__}"

# Spiders and spider middlewares

SPIDER_MIDDLEWARES: dict[object, int | None] = {}
SPIDER_MIDDLEWARES_BASE = {
    "crawlframe.spidermiddlewares.start.StartSpiderMiddleware": 25,
    "crawlframe.spidermiddlewares.httperror.HttpErrorMiddleware": 50,
    "crawlframe.spidermiddlewares.referer.RefererMiddleware": 700,
    "crawlframe.spidermiddlewares.urllength.UrlLengthMiddleware": 800,
    "crawlframe.spidermiddlewares.depth.DepthMiddleware": 900,
}
CRAWLSPIDER_FOLLOW_LINKS = True
DEPTH_LIMIT = 0
DEPTH_PRIORITY = 0
DEPTH_STATS_VERBOSE = False
HTTPERROR_ALLOWED_CODES: list[int] = []
HTTPERROR_ALLOW_ALL = False
REFERER_ENABLED = True
REFERRER_POLICIES: dict[str, object] = {}
REFERRER_POLICY = "crawlframe.spidermiddlewares.referer.DefaultReferrerPolicy"
SCRAPER_SLOT_MAX_ACTIVE_SIZE = 5_000_000
URLLENGTH_LIMIT = 2083
WARN_ON_GENERATOR_RETURN_VALUE = True

# Items and feeds

CONCURRENT_ITEMS = 100
DEFAULT_DROPITEM_LOG_LEVEL = "WARNING"
DEFAULT_ITEM_CLASS = "crawlframe.item.Item"
ITEM_PIPELINES: dict[object, int | None] = {}
ITEM_PIPELINES_BASE: dict[object, int | None] = {}
ITEM_PROCESSOR = "crawlframe.pipelines.ItemPipelineManager"
FEEDS: dict[object, dict[str, object]] = {}
FEED_EXPORTERS: dict[str, object] = {}
FEED_EXPORTERS_BASE = {
    "csv": "crawlframe.exporters.CsvItemExporter",
    "jl": "crawlframe.exporters.JsonLinesItemExporter",
    "json": "crawlframe.exporters.JsonItemExporter",
    "jsonl": "crawlframe.exporters.JsonLinesItemExporter",
    "jsonlines": "crawlframe.exporters.JsonLinesItemExporter",
    "marshal": "crawlframe.exporters.MarshalItemExporter",
    "pickle": "crawlframe.exporters.PickleItemExporter",
    "xml": "crawlframe.exporters.XmlItemExporter",
}
FEED_EXPORT_BATCH_ITEM_COUNT = 0
FEED_EXPORT_ENCODING = None
# In CSV, put an apostrophe before text that a spreadsheet would run as a formula.
FEED_EXPORT_ESCAPE_FORMULAS = True
FEED_EXPORT_FIELDS = None
FEED_EXPORT_INDENT = 0
FEED_FORMAT = "jsonlines"
FEED_STORAGES: dict[str, object] = {}
FEED_STORAGES_BASE = {
    "": "crawlframe.extensions.feedexport.FileFeedStorage",
    "file": "crawlframe.extensions.feedexport.FileFeedStorage",
    "ftp": "crawlframe.extensions.feedexport.FTPFeedStorage",
    "ftps": "crawlframe.extensions.feedexport.FTPFeedStorage",
    "gs": "crawlframe.extensions.feedexport.GCSFeedStorage",
    "s3": "crawlframe.extensions.feedexport.S3FeedStorage",
    "stdout": "crawlframe.extensions.feedexport.StdoutFeedStorage",
}
FEED_STORAGE_FTP_ACTIVE = False
FEED_STORAGE_GCS_ACL = ""
FEED_STORAGE_S3_ACL = ""
FEED_STORE_EMPTY = True
FEED_TEMPDIR = None
FEED_URI = None
FEED_URI_PARAMS = None

# Files and images

FILES_STORE = None
FILES_STORE_GCS_ACL = ""
FILES_STORE_S3_ACL = "private"
IMAGES_STORE = None
IMAGES_STORE_GCS_ACL = ""
IMAGES_STORE_S3_ACL = "private"

# Cloud storage

AWS_ACCESS_KEY_ID = None
AWS_ENDPOINT_URL = None
AWS_MAX_POOL_CONNECTIONS = None
AWS_REGION_NAME = None
AWS_SECRET_ACCESS_KEY = None
AWS_SESSION_TOKEN = None
AWS_USE_SSL = None
AWS_VERIFY = None
GCS_PROJECT_ID = None

# Extensions

EXTENSIONS: dict[object, int | None] = {}
EXTENSIONS_BASE = {
    "crawlframe.extensions.corestats.CoreStats": 0,
    "crawlframe.extensions.logcount.LogCount": 0,
    "crawlframe.extensions.memusage.MemoryUsage": 0,
    "crawlframe.extensions.closespider.CloseSpider": 0,
    "crawlframe.extensions.feedexport.FeedExporter": 0,
    "crawlframe.extensions.logstats.LogStats": 0,
    "crawlframe.extensions.progress.Progress": 0,
}
CLOSESPIDER_ERRORCOUNT = 0
CLOSESPIDER_ITEMCOUNT = 0
CLOSESPIDER_PAGECOUNT = 0
CLOSESPIDER_PAGECOUNT_NO_ITEM = 0
CLOSESPIDER_TIMEOUT = 0.0
CLOSESPIDER_TIMEOUT_NO_ITEM = 0
LOGSTATS_INTERVAL = 60.0
MEMUSAGE_CHECK_INTERVAL_SECONDS = 60.0
MEMUSAGE_ENABLED = True
MEMUSAGE_LIMIT_MB = 0
MEMUSAGE_WARNING_MB = 0
STATS_CLASS = "crawlframe.statscollectors.MemoryStatsCollector"
STATS_DUMP = True

# The log

LOG_COLOR = True
LOG_DATEFORMAT = "%Y-%m-%d %H:%M:%S"
LOG_ENABLED = True
LOG_ENCODING = "utf-8"
LOG_FILE = None
LOG_FILE_APPEND = True
LOG_FORMAT = "%(asctime)s [%(name)s] %(levelname)s: %(message)s"
LOG_FORMATTER = "crawlframe.logformatter.LogFormatter"
LOG_INSTALL_ROOT_HANDLER = True
LOG_LEVEL = "DEBUG"
LOG_SHORT_NAMES = False
LOG_STDOUT = False
LOG_VERSIONS = ["Twisted", "httptools", "lxml", "parsel", "w3lib", "Python"]
# On a terminal, show a live progress line. Unless LOG_LEVEL is set, it replaces the framework's log below WARNING.
PROGRESS_ENABLED = True
