"""Why a middleware stopped a request, with the setting that decides it."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from crawlframe.downloadermiddlewares.httpcache import HttpCacheMiddleware
from crawlframe.downloadermiddlewares.offsite import OffsiteMiddleware
from crawlframe.downloadermiddlewares.redirect import BaseRedirectMiddleware
from crawlframe.downloadermiddlewares.retry import RetryMiddleware
from crawlframe.downloadermiddlewares.robotstxt import RobotsTxtMiddleware
from crawlframe.exceptions import IgnoreRequest
from crawlframe.http import Request, Response
from crawlframe.http.urls import origin_of
from crawlframe.spidermiddlewares.depth import DepthMiddleware
from crawlframe.spidermiddlewares.httperror import HttpError
from crawlframe.spidermiddlewares.urllength import UrlLengthMiddleware
from crawlframe.tracebacks import describe, user_traceback

if TYPE_CHECKING:
    from crawlframe.crawler import Crawler


def why_dropped(middleware: Any, output: Any) -> str:
    """For a spider middleware that did not pass an output on."""
    if isinstance(output, Request):
        depth = output.meta.get("depth", 0)
        if isinstance(middleware, DepthMiddleware) and 0 < middleware.maxdepth < depth:
            return f"its depth {depth} is over DEPTH_LIMIT, which is {middleware.maxdepth}"
        if isinstance(middleware, UrlLengthMiddleware) and len(output.url) > middleware.maxlength:
            return f"its URL has {len(output.url)} characters, and URLLENGTH_LIMIT is {middleware.maxlength}"
    return "it did not pass it on"


def why_raised(component: Any, error: BaseException, request: Request, crawler: Crawler) -> str:
    if isinstance(error, HttpError):
        status = error.response.status
        return f"the status {status} is not in the spider's handle_httpstatus_list or in HTTPERROR_ALLOWED_CODES"
    if not isinstance(error, IgnoreRequest):
        return f"it raised {describe(error)}"
    if user_traceback(error) is None:  # not a subclass's own reason
        origin, settings = origin_of(request.url), crawler.settings
        if isinstance(component, OffsiteMiddleware):
            allowed = getattr(crawler.spider, "allowed_domains", [])
            return f"it is offsite: {origin.host} is not in allowed_domains, {allowed}"
        if isinstance(component, RobotsTxtMiddleware):
            return f"{origin.scheme}://{origin.authority}/robots.txt forbids it, and ROBOTSTXT_OBEY is on"
        if isinstance(component, BaseRedirectMiddleware):
            return f"too many redirects in a row: REDIRECT_MAX_TIMES is {settings['REDIRECT_MAX_TIMES']}"
        if isinstance(component, HttpCacheMiddleware):
            return "it is not in the HTTP cache, and HTTPCACHE_IGNORE_MISSING is on"
    return f"it raised {describe(error)}"


def why_replaced(request: Request, new: Request, response: Response | None) -> str:
    """For a downloader middleware that gave a new request."""
    if len(reasons := new.meta.get("redirect_reasons", ())) > len(request.meta.get("redirect_reasons", ())):
        return f"follows the redirect ({reasons[-1]}) to {new.url}"
    if new.meta.get("retry_times", 0) > request.meta.get("retry_times", 0):
        after = "the error" if response is None else f"the status {response.status}"
        return f"tries again after {after}: retry {new.meta['retry_times']}"
    return "puts it back in the queue" if new.url == request.url else f"asks for {new.url} in its place"


def why_not_retried(middleware: Any, request: Request, result: Response | Exception) -> str:
    if not isinstance(middleware, RetryMiddleware):
        return ""
    if isinstance(result, Response):
        is_due = result.status in middleware.retry_http_codes
    else:
        is_due = isinstance(result, middleware.exceptions_to_retry)
    if not is_due:
        return ""
    if request.meta.get("dont_retry"):
        return "does not try again, as meta has dont_retry"
    limit = "max_retry_times" if "max_retry_times" in request.meta else "RETRY_TIMES"
    return f"gives up: {limit} is {request.meta.get('max_retry_times', middleware.max_retry_times)}"
