"""The changes that the alias makes to modules, each once, when the module has been imported."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial, wraps
from typing import Any

from crawlframe.compat import dispatcher, dupefilters, members


def _add_members(donors: list[type], module: Any) -> None:
    """Give the class X of a module the members of `OldX`, except those that it defines itself.

    `OldX.adapt_subclass` is not copied, but called with each subclass of X when that is defined.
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
        adapt(cls)

    base.__init_subclass__ = classmethod(__init_subclass__)


def _accept_settings_first(http11: Any) -> None:
    """The handler's constructor was `(settings, crawler)`, and older subclasses have it and call it so."""
    initialize = http11.HTTP11DownloadHandler.__init__

    @wraps(initialize)
    def initialize_either_way(self: Any, settings: Any = None, crawler: Any = None) -> None:
        initialize(self, settings if crawler is None else crawler)

    http11.HTTP11DownloadHandler.__init__ = initialize_either_way
    _add_members([members.OldHTTP11DownloadHandler], http11)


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


PATCHES: dict[str, Callable[[Any], None]] = {
    "crawlframe.core.downloader": partial(_add_members, [members.OldDownloader]),
    "crawlframe.core.downloader.handlers.http11": _accept_settings_first,
    "crawlframe.core.engine": partial(_add_members, [members.OldExecutionEngine]),
    "crawlframe.downloadermiddlewares.retry": partial(_add_members, [members.OldRetryMiddleware]),
    "crawlframe.dupefilters": partial(_add_members, [dupefilters.OldBaseDupeFilter, dupefilters.OldRFPDupeFilter]),
    "crawlframe.exporters.base": partial(_add_members, [members.OldBaseItemExporter]),
    "crawlframe.http.cookies.jar": _iterate_standard_cookies,
    "crawlframe.http.request": _store_scrapy_class_names,
    "crawlframe.http.response.text": partial(_add_members, [members.OldTextResponse]),
    "crawlframe.pipelines": partial(_add_members, [members.OldItemPipelineManager]),
    "crawlframe.signalmanager": dispatcher.track_managers,
    "crawlframe.spiders.base": partial(_add_members, [members.OldSpider]),
    "crawlframe.utils.log": _rename_default_logger,
    "pydispatch.dispatcher": dispatcher.repeat_connections,
}
