"""The names that exist only under the alias: those that Scrapy has dropped, never documented, or that we leave out."""

from __future__ import annotations

_COMPONENTS = "crawlframe.compat.dropped.components"
_FUNCTIONS = "crawlframe.compat.dropped.functions"
_LEFT_OUT = "crawlframe.compat.dropped.left_out"
_MAIL = "crawlframe.compat.dropped.mail"
_UTILS = "crawlframe.compat.dropped.utils"
_HTTP11 = "crawlframe.core.downloader.handlers.http11:HTTP11DownloadHandler"


def _from(module: str, names: str) -> dict[str, str]:
    return {name: f"{module}:{name}" for name in names.split()}


# For each module below `scrapy`: the names that it gains, and where each is defined. A module that we lack is created.
NAMES: dict[str, dict[str, str]] = {
    "conf": _from("crawlframe.compat.dropped.conf", "settings"),
    "core.downloader.handlers._aiohttp": _from(_LEFT_OUT, "AiohttpDownloadHandler"),
    "core.downloader.handlers._httpx": _from(_LEFT_OUT, "HttpxDownloadHandler"),
    "core.downloader.handlers.http": {"HTTPDownloadHandler": _HTTP11},
    "core.downloader.handlers.http10": {"HTTP10DownloadHandler": _HTTP11},
    "downloadermiddlewares.ajaxcrawl": _from(_LEFT_OUT, "AjaxCrawlMiddleware"),
    "extensions.feedexport": _from("crawlframe.interfaces", "IFeedStorage"),
    "extensions.remote_control": _from(_LEFT_OUT, "RemoteControl"),
    "extensions.statsmailer": _from(_MAIL, "StatsMailer"),
    "extensions.telnet": _from(_LEFT_OUT, "TelnetConsole update_telnet_vars"),
    "http": {"JSONRequest": "crawlframe.http:JsonRequest"},
    "item": {"BaseItem": "crawlframe.item:Item", "DictItem": "crawlframe.item:Item"},
    "loader.processors": _from("itemloaders.processors", "Compose Identity Join MapCompose SelectJmes TakeFirst"),
    "log": _from("crawlframe.compat.dropped.log", "err msg") | _from("logging", "CRITICAL DEBUG ERROR INFO WARNING"),
    "mail": _from(_MAIL, "MailSender"),
    "pipelines.images": _from(_COMPONENTS, "NoimagesDrop"),
    "selector.unified": _from("crawlframe.selector", "Selector SelectorList"),
    "signalmanager": {"dispatcher": "pydispatch.dispatcher"},
    "signals": {
        "item_passed": "crawlframe.signals:item_scraped",
        "request_received": "crawlframe.signals:request_scheduled",
    },
    "spidermiddlewares.offsite": _from(_COMPONENTS, "OffsiteMiddleware"),
    "spiders": _from("crawlframe.http", "Request"),
    "spiders.init": _from(_COMPONENTS, "InitSpider"),
    "utils.asyncgen": _from(_UTILS, "collect_asyncgen") | {"as_async_generator": "crawlframe.outputs:iterate"},
    "utils.datatypes": _from(_UTILS, "LocalCache SequenceExclude")
    | {"CaselessDict": "crawlframe.utils.datatypes:CaseInsensitiveDict"},
    "utils.decorators": _from(_UTILS, "defers inthread"),
    "utils.defer": _from(_UTILS, "mustbe_deferred parallel")
    | {
        "defer_fail": "twisted.internet.defer:fail",
        "defer_succeed": "twisted.internet.defer:succeed",
        "maybeDeferred_coro": f"{_UTILS}:mustbe_deferred",
    },
    "utils.iterators": {"xmliter": "crawlframe.utils.iterators:xmliter_lxml"},
    "utils.log": {
        "get_scrapy_root_handler": "crawlframe.utils.log:get_root_log_handler",
        "install_scrapy_root_handler": "crawlframe.utils.log:install_root_log_handler",
    },
    "utils.markup": _from(
        "w3lib.html",
        "remove_comments remove_tags remove_tags_with_content replace_entities replace_escape_chars replace_tags",
    ),
    "utils.misc": _from(_FUNCTIONS, "create_instance")
    | _from(_UTILS, "md5sum")
    | _from("parsel.utils", "extract_regex"),
    "utils.python": _from(_UTILS, "garbage_collect is_listlike unique without_none_values")
    | _from("itemloaders.utils", "get_func_args")
    | _from("parsel.utils", "flatten iflatten")
    | {"to_native_str": "w3lib.util:to_unicode"},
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
    "xlib.pydispatch": {"dispatcher": "pydispatch.dispatcher"},
}
