"""Cookies: `store` keeps them, and `jar` adds the ways of `http.cookiejar` that plugins use."""

from crawlframe.http.cookies.jar import CookieJar, WrappedRequest, WrappedResponse
from crawlframe.http.cookies.store import MAX_COOKIES_PER_DOMAIN, Cookie, parse_set_cookie

__all__ = ["MAX_COOKIES_PER_DOMAIN", "Cookie", "CookieJar", "WrappedRequest", "WrappedResponse", "parse_set_cookie"]
