"""What subclasses of the built-in middlewares call and override."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

from crawlframe.compat.subclasses import keep_crawler, keep_older_form
from crawlframe.http import Request, Response
from crawlframe.settings import default_settings
from crawlframe.utils.misc import load_object
from crawlframe.utils.url import strip_url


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
    def _redirect_request_using_get(self: Any, request: Request, *response_and_url: Any) -> Any:
        """Older callers give no response."""
        *given, url = response_and_url
        response = given[0] if given else Response(request.url, request=request)
        return self._build_redirect_request(request, response, url=url, as_get=True)

    @staticmethod
    def adapt_subclass(cls: Any) -> None:
        keep_crawler(cls)
        keep_older_form(cls, "_redirect", "redirected request spider reason")


class OldRobotsTxtMiddleware:
    @staticmethod
    def adapt_subclass(cls: Any) -> None:
        keep_older_form(cls, "process_request_2", "rp request spider")
        keep_older_form(cls, "robot_parser", "request spider")


class OldCookiesMiddleware:
    def _get_request_cookies(self, jar: Any, request: Request) -> list[Any]:
        """Give the request's own cookies as those of `http.cookiejar`."""
        from crawlframe.downloadermiddlewares.cookies import own_cookies

        scratch = type(jar)()
        for cookie in own_cookies(request):
            scratch.store(cookie, request.url)
        return list(scratch.jar)

    def _process_cookies(self, cookies: Iterable[Any], *, jar: Any, request: Request) -> None:
        for cookie in cookies:
            jar.set_cookie_if_ok(cookie, request)

    @staticmethod
    def adapt_subclass(cls: Any) -> None:
        keep_crawler(cls)
        keep_older_form(cls, "_debug_cookie", "request spider")
        keep_older_form(cls, "_debug_set_cookie", "response spider")


class OldHttpProxyMiddleware:
    """Both give credentials without the word "Basic"."""

    def _basic_auth_header(self: Any, username: str, password: str) -> Any:
        return self._get_proxy(f"{username}:{password}@", "http")[0]

    def _get_proxy(self: Any, url: str, orig_type: str) -> tuple[bytes | None, str]:
        header, proxy = self._split(url if "://" in url else f"{orig_type or 'http'}://{url}")
        return header and header.removeprefix(b"Basic "), proxy


class OldReferrerPolicy:
    def strip_url(self, url: str, origin_only: bool = False) -> str | None:
        return strip_url(url, origin_only=origin_only) if url else None
