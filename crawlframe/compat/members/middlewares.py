"""What older subclasses of the built-in middlewares call and override."""

from __future__ import annotations

from typing import Any

from crawlframe.compat.subclasses import Method, keep_crawler, keep_older_form, wrap_inherited
from crawlframe.http import Request, Response
from crawlframe.settings import default_settings
from crawlframe.utils.misc import load_object


class _RetryExceptions:
    """Those of the settings on a middleware, and the default ones on its class."""

    def __get__(self, middleware: Any, cls: Any = None) -> Any:
        own = None if middleware is None else vars(middleware).get("exceptions_to_retry")
        return own or tuple(map(load_object, default_settings.RETRY_EXCEPTIONS))


class OldRetryMiddleware:
    EXCEPTIONS_TO_RETRY = _RetryExceptions()
    exceptions_to_retry = _RetryExceptions()  # for an `__init__` that does not call ours

    @staticmethod
    def adapt_subclass(cls: Any) -> None:
        keep_crawler(cls)
        keep_older_form(cls, "_retry", "request reason spider")
        if "EXCEPTIONS_TO_RETRY" in vars(cls):  # it takes the place of the setting
            cls.exceptions_to_retry = property(lambda self: tuple(self.EXCEPTIONS_TO_RETRY), lambda self, value: None)


class OldBaseRedirectMiddleware:
    @staticmethod
    def adapt_subclass(cls: Any) -> None:
        keep_crawler(cls)
        keep_older_form(cls, "_redirect", "redirected request spider reason")
        wrap_inherited(cls, "_redirect_request_using_get", _without_a_response)


def _without_a_response(using_get: Method) -> Method:
    def call(self: Any, request: Request, *args: Any, **kwargs: Any) -> Any:
        lacking = [Response(request.url, request=request)] if len(args) + len(kwargs) == 1 else []
        return using_get(self, request, *lacking, *args, **kwargs)

    return call


class OldRobotsTxtMiddleware:
    @staticmethod
    def adapt_subclass(cls: Any) -> None:
        keep_older_form(cls, "process_request_2", "rp request spider")
        keep_older_form(cls, "robot_parser", "request spider")


class OldCookiesMiddleware:
    @staticmethod
    def adapt_subclass(cls: Any) -> None:
        keep_crawler(cls)
        keep_older_form(cls, "_debug_cookie", "request spider")
        keep_older_form(cls, "_debug_set_cookie", "response spider")
