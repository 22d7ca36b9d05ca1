"""The changes that the alias makes to modules, each once, when the module has been imported."""

from __future__ import annotations

import re
from collections.abc import Callable
from functools import partial, wraps
from typing import Any

from crawlframe import exceptions
from crawlframe._internal.components import is_built_in
from crawlframe.compat import dispatcher, dupefilters, startup
from crawlframe.compat.members import crawl, exporters, media, middlewares
from crawlframe.utils.python import global_object_name


def _add_members(donors: list[type], module: Any) -> None:
    """Give the class X of a module the members of `OldX`, except those that it defines itself.

    `OldX.adapt_subclass` is not copied, but called with each of a project's subclasses of X when that is defined.
    """
    for donor in donors:
        cls = getattr(module, donor.__name__.removeprefix("Old"))
        for name, member in vars(donor).items():
            if name == "adapt_subclass":
                _watch_subclasses(cls, member)
            elif not name.startswith("__") and name not in vars(cls):
                setattr(cls, name, member)


def _watch_subclasses(base: Any, adapt: Callable[[type], None]) -> None:
    def __init_subclass__(cls: Any, /, **kwargs: Any) -> None:
        super(base, cls).__init_subclass__(**kwargs)
        if not is_built_in(cls):
            adapt(cls)

    base.__init_subclass__ = classmethod(__init_subclass__)


def _accept_settings_first(http11: Any) -> None:
    """The handler's constructor was `(settings, crawler)`, and older subclasses have it and call it so."""
    initialize = http11.HTTP11DownloadHandler.__init__

    @wraps(initialize)
    def initialize_either_way(self: Any, settings: Any = None, crawler: Any = None) -> None:
        initialize(self, settings if crawler is None else crawler)

    http11.HTTP11DownloadHandler.__init__ = initialize_either_way
    _add_members([crawl.OldHTTP11DownloadHandler], http11)


def _iterate_standard_cookies(cookies: Any) -> None:
    """Our own code reads a jar through `stored()`."""
    cookies.CookieJar.__iter__ = lambda self: iter(self.jar)


def _store_scrapy_class_names(request: Any) -> None:
    """Workers that still run on Scrapy may read the same queue."""
    to_dict = request.Request.to_dict

    @wraps(to_dict)
    def to_scrapy_dict(self: Any, **kwargs: Any) -> Any:
        fields = to_dict(self, **kwargs)
        if fields.get("_class", "").startswith("crawlframe."):
            fields["_class"] = fields["_class"].replace("crawlframe", "scrapy", 1)
        return fields

    request.Request.to_dict = to_scrapy_dict


def _rename_default_logger(log: Any) -> None:
    loggers = log.DEFAULT_LOGGING["loggers"]
    loggers["scrapy"] = loggers.pop("crawlframe")


def _read_text_as_html(selector: Any) -> None:
    """Projects count on it to query a sitemap or a feed without its namespaces."""
    selector._type_of_text = lambda text: "html"


def _count_under_scrapy_names(middleware: Any) -> None:
    """Monitors look up stats such as `retry/reason_count/scrapy.exceptions.DownloadTimeoutError`."""
    middleware.global_object_name = lambda obj: re.sub(r"^crawlframe\.", "scrapy.", global_object_name(obj))


def _adapt_retry(retry: Any) -> None:
    _count_under_scrapy_names(retry)
    _add_members([middlewares.OldRetryMiddleware], retry)


def _derive_from_client_errors(client: Any) -> None:
    """Only a project that imports Twisted's HTTP client can check for its errors, so no other has to load it."""
    exceptions.DownloadFailedError.__bases__ += (client.ResponseNeverReceived,)
    exceptions.ResponseDataLossError.__bases__ += (client.ResponseFailed,)


def _adding(*donors: type) -> Callable[[Any], None]:
    return partial(_add_members, list(donors))


PATCHES: dict[str, Callable[[Any], None]] = {
    "crawlframe.cmdline": startup.adapt_command_line,
    "crawlframe.core.downloader": _adding(crawl.OldDownloader),
    "crawlframe.core.downloader.handlers.http11": _accept_settings_first,
    "crawlframe.core.engine": _adding(crawl.OldExecutionEngine),
    "crawlframe.crawler.crawler": startup.adapt_crawler,
    "crawlframe.crawler.runner": _adding(crawl.OldCrawlerRunnerBase),
    "crawlframe.downloadermiddlewares.cookies": _adding(middlewares.OldCookiesMiddleware),
    "crawlframe.downloadermiddlewares.redirect": _adding(middlewares.OldBaseRedirectMiddleware),
    "crawlframe.downloadermiddlewares.retry": _adapt_retry,
    "crawlframe.downloadermiddlewares.robotstxt": _adding(middlewares.OldRobotsTxtMiddleware),
    "crawlframe.downloadermiddlewares.stats": _count_under_scrapy_names,
    "crawlframe.dupefilters": _adding(dupefilters.OldBaseDupeFilter, dupefilters.OldRFPDupeFilter),
    "crawlframe.exporters.base": _adding(exporters.OldBaseItemExporter),
    "crawlframe.http.cookies.jar": _iterate_standard_cookies,
    "crawlframe.http.request": _store_scrapy_class_names,
    "crawlframe.pipelines.media": _adding(media.OldMediaPipeline),
    "crawlframe.selector": _read_text_as_html,
    "crawlframe.signalmanager": dispatcher.track_managers,
    "crawlframe.utils.log": _rename_default_logger,
    "pydispatch.dispatcher": dispatcher.repeat_connections,
    "twisted.web._newclient": _derive_from_client_errors,
}
