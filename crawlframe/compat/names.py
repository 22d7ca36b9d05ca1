"""The names that exist only under the alias: those that Scrapy has dropped since 2.8, or that we leave out."""

from __future__ import annotations

_COMPONENTS = "crawlframe.compat.dropped.components"
_FUNCTIONS = "crawlframe.compat.dropped.functions"
_LEFT_OUT = "crawlframe.compat.dropped.left_out"
_ANNOTATIONS = "crawlframe.compat.annotations"
_PROTOCOL = f"{_ANNOTATIONS}:Component"
_HTTP11 = "crawlframe.core.downloader.handlers.http11:HTTP11DownloadHandler"


def _from(module: str, names: str) -> dict[str, str]:
    return {name: f"{module}:{name}" for name in names.split()}


# For each module below `scrapy`: the names that it gains, and where each is defined. A module that we lack is created.
NAMES: dict[str, dict[str, str]] = {
    "core.downloader.handlers._aiohttp": _from(_LEFT_OUT, "AiohttpDownloadHandler"),
    "core.downloader.handlers._httpx": _from(_LEFT_OUT, "HttpxDownloadHandler"),
    "core.downloader.handlers.http10": {"HTTP10DownloadHandler": _HTTP11},
    "downloadermiddlewares.ajaxcrawl": _from(_LEFT_OUT, "AjaxCrawlMiddleware"),
    "extensions.feedexport": {"FeedStorageProtocol": _PROTOCOL, "UriParamsCallableT": "collections.abc:Callable"},
    "extensions.remote_control": _from(_LEFT_OUT, "RemoteControl"),
    "extensions.telnet": _from(_LEFT_OUT, "TelnetConsole update_telnet_vars"),
    "http": {"JSONRequest": "crawlframe.http:JsonRequest"},
    "http.request": _from(_ANNOTATIONS, "VerboseCookie"),
    "item": {"BaseItem": "crawlframe.item:Item"},
    "loader.processors": _from("itemloaders.processors", "Compose Identity Join MapCompose SelectJmes TakeFirst"),
    "pipelines": {"ItemProcessorProtocol": _PROTOCOL},
    "pipelines.files": _from(_ANNOTATIONS, "StatInfo") | {"FilesStoreProtocol": _PROTOCOL},
    "pipelines.images": _from(_COMPONENTS, "NoimagesDrop"),
    "pqueues": {"QueueProtocol": _PROTOCOL},
    "signalmanager": {"dispatcher": "pydispatch.dispatcher"},
    "signals": {
        "item_passed": "crawlframe.signals:item_scraped",
        "request_received": "crawlframe.signals:request_scheduled",
    },
    "spidermiddlewares.offsite": _from(_COMPONENTS, "OffsiteMiddleware"),
    "spiders.init": _from(_COMPONENTS, "InitSpider"),
    "utils.datatypes": {"CaselessDict": "crawlframe.utils.datatypes:CaseInsensitiveDict"},
    "utils.iterators": {"xmliter": "crawlframe.utils.iterators:xmliter_lxml"},
    "utils.misc": _from(_FUNCTIONS, "create_instance md5sum") | _from("parsel.utils", "extract_regex"),
    "utils.python": _from("parsel.utils", "flatten iflatten"),
    "utils.reqser": _from(_FUNCTIONS, "request_from_dict request_to_dict"),
    "utils.request": _from(_FUNCTIONS, "request_fingerprint"),
    "utils.response": _from(_FUNCTIONS, "response_httprepr"),
    "utils.serialize": {"ScrapyJSONDecoder": "json:JSONDecoder"},
    "utils.test": _from(_COMPONENTS, "TestSpider"),
    "utils.url": _from(
        "w3lib.url",
        "add_or_replace_parameter add_or_replace_parameters any_to_uri canonicalize_url file_uri_to_path is_url "
        "parse_data_uri parse_url path_to_file_uri safe_download_url safe_url_string url_query_cleaner "
        "url_query_parameter",
    ),
}

# The modules that have a `logger` in Scrapy, and log through another or not at all here.
WITH_LOGGER = (
    *("commands", "core.downloader.handlers.http11", "core.scheduler", "crawler", "exporters"),
    *("extensions.closespider", "extensions.httpcache", "extensions.logcount", "linkextractors.lxmlhtml"),
    *("pqueues", "robotstxt", "utils.iterators", "utils.request"),
)
