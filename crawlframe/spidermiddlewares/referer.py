"""Sets the Referer header by the policies of https://www.w3.org/TR/referrer-policy/."""

from __future__ import annotations

import logging
import warnings
from functools import lru_cache
from typing import TYPE_CHECKING, Any

from crawlframe._internal.capabilities import ignores_repeats
from crawlframe._internal.components import check_contract
from crawlframe.exceptions import NotConfigured
from crawlframe.http import Request, Response
from crawlframe.http.urls import origin_of, root_length
from crawlframe.interfaces import IReferrerPolicy
from crawlframe.redaction import redact
from crawlframe.settings import BaseSettings
from crawlframe.spidermiddlewares.base import BaseSpiderMiddleware
from crawlframe.utils.misc import load_object
from crawlframe.utils.url import strip_url

if TYPE_CHECKING:
    from crawlframe.crawler import Crawler

logger = logging.getLogger(__name__)

LOCAL_SCHEMES = ("about", "blob", "data", "filesystem")

POLICY_NO_REFERRER = "no-referrer"
POLICY_NO_REFERRER_WHEN_DOWNGRADE = "no-referrer-when-downgrade"
POLICY_SAME_ORIGIN = "same-origin"
POLICY_ORIGIN = "origin"
POLICY_STRICT_ORIGIN = "strict-origin"
POLICY_ORIGIN_WHEN_CROSS_ORIGIN = "origin-when-cross-origin"
POLICY_STRICT_ORIGIN_WHEN_CROSS_ORIGIN = "strict-origin-when-cross-origin"
POLICY_UNSAFE_URL = "unsafe-url"
POLICY_SCRAPY_DEFAULT = "scrapy-default"


@lru_cache(maxsize=64)  # all the links of a page ask about the same URL
def _full_referrer(url: str, secret_schemes: tuple[str, ...]) -> str | None:
    return None if url.partition(":")[0] in secret_schemes else strip_url(url)


class ReferrerPolicy:
    """Subclasses implement `referrer`."""

    name: str
    NOREFERRER_SCHEMES: tuple[str, ...] = LOCAL_SCHEMES

    def referrer(self, response_url: str, request_url: str) -> str | None:
        raise NotImplementedError

    def stripped_referrer(self, url: str) -> str | None:
        return _full_referrer(url, self.NOREFERRER_SCHEMES)

    def origin_referrer(self, url: str) -> str | None:
        return None if url.partition(":")[0] in self.NOREFERRER_SCHEMES else self.origin(url)

    def strip_url(self, url: str, origin_only: bool = False) -> str | None:
        """Return the URL without its login, its default port and its fragment."""
        return strip_url(url, origin_only=origin_only) if url else None

    def potentially_trustworthy(self, url: str) -> bool:
        return self.tls_protected(url)

    def origin(self, url: str) -> str:
        return strip_url(url, origin_only=True)

    def tls_protected(self, url: str) -> bool:
        return url.startswith(("https:", "ftps:"))

    def _downgrades(self, response_url: str, request_url: str) -> bool:
        return self.tls_protected(response_url) and not self.tls_protected(request_url)


def _same_origin(response_url: str, request_url: str) -> bool:
    return origin_of(response_url).key == origin_of(request_url).key


class NoReferrerPolicy(ReferrerPolicy):
    name = POLICY_NO_REFERRER

    def referrer(self, response_url: str, request_url: str) -> str | None:
        return None


class NoReferrerWhenDowngradePolicy(ReferrerPolicy):
    name = POLICY_NO_REFERRER_WHEN_DOWNGRADE

    def referrer(self, response_url: str, request_url: str) -> str | None:
        return None if self._downgrades(response_url, request_url) else self.stripped_referrer(response_url)


class SameOriginPolicy(ReferrerPolicy):
    name = POLICY_SAME_ORIGIN

    def referrer(self, response_url: str, request_url: str) -> str | None:
        return self.stripped_referrer(response_url) if _same_origin(response_url, request_url) else None


class OriginPolicy(ReferrerPolicy):
    name = POLICY_ORIGIN

    def referrer(self, response_url: str, request_url: str) -> str | None:
        return self.origin_referrer(response_url)


class StrictOriginPolicy(ReferrerPolicy):
    name = POLICY_STRICT_ORIGIN

    def referrer(self, response_url: str, request_url: str) -> str | None:
        return None if self._downgrades(response_url, request_url) else self.origin_referrer(response_url)


class OriginWhenCrossOriginPolicy(ReferrerPolicy):
    name = POLICY_ORIGIN_WHEN_CROSS_ORIGIN

    def referrer(self, response_url: str, request_url: str) -> str | None:
        reveal = self.stripped_referrer if _same_origin(response_url, request_url) else self.origin_referrer
        return reveal(response_url)


class StrictOriginWhenCrossOriginPolicy(OriginWhenCrossOriginPolicy):
    name = POLICY_STRICT_ORIGIN_WHEN_CROSS_ORIGIN

    def referrer(self, response_url: str, request_url: str) -> str | None:
        return None if self._downgrades(response_url, request_url) else super().referrer(response_url, request_url)


class UnsafeUrlPolicy(ReferrerPolicy):
    name = POLICY_UNSAFE_URL

    def referrer(self, response_url: str, request_url: str) -> str | None:
        return self.stripped_referrer(response_url)


class DefaultReferrerPolicy(NoReferrerWhenDowngradePolicy):
    """Like "no-referrer-when-downgrade", but it also keeps local and S3 paths to itself.

    Of a URL with a key in its query, another site is told only the origin.
    """

    name = POLICY_SCRAPY_DEFAULT
    NOREFERRER_SCHEMES = (*ReferrerPolicy.NOREFERRER_SCHEMES, "file", "s3")

    def referrer(self, response_url: str, request_url: str) -> str | None:
        found = super().referrer(response_url, request_url)
        if found and "=" in found and not _same_origin(response_url, request_url) and redact(found) != found:
            return self.origin(response_url)
        return found


_BUILT_IN = {
    cls.name: cls
    for cls in (
        *(NoReferrerPolicy, NoReferrerWhenDowngradePolicy, SameOriginPolicy, OriginPolicy, StrictOriginPolicy),
        *(OriginWhenCrossOriginPolicy, StrictOriginWhenCrossOriginPolicy, UnsafeUrlPolicy, DefaultReferrerPolicy),
    )
} | {"": NoReferrerWhenDowngradePolicy}
for _policy in _BUILT_IN.values():
    ignores_repeats("referrer")(_policy)


@ignores_repeats("get_processed_request", "process_spider_output", "policy")
class RefererMiddleware(BaseSpiderMiddleware):
    """The policy is the request's `referrer_policy`, else the response's Referrer-Policy, else REFERRER_POLICY."""

    # The URL and headers stand for the response, whose body is not to be kept alive.
    _last: tuple[str, object, str, bytes | None] = "", None, "", None
    _by_origin: frozenset[Any] = frozenset()  # the policies that look at no more of a link than its origin

    def __init__(self, settings: BaseSettings | None = None) -> None:
        settings = settings or BaseSettings()
        named: dict[str, Any] = _BUILT_IN | settings.getdict("REFERRER_POLICIES")
        self.policies = {name.lower(): load_object(path) for name, path in named.items() if path is not None}
        chosen = settings.get("REFERRER_POLICY", DefaultReferrerPolicy)
        self.default_policy = self._find(chosen, may_import=True)
        if self.default_policy is None:
            raise RuntimeError(f"REFERRER_POLICY is {chosen!r}, which is neither a policy's name nor a class")
        check_contract(self.default_policy, IReferrerPolicy)
        self._warned_of_header = False
        if ignores_repeats.holds_for(self):
            self._by_origin = frozenset(filter(ignores_repeats.holds_for, _BUILT_IN.values()))

    @classmethod
    def from_crawler(cls, crawler: Crawler) -> RefererMiddleware:
        if not crawler.settings.getbool("REFERER_ENABLED"):
            raise NotConfigured
        middleware = cls(crawler.settings)
        middleware.crawler = crawler
        return middleware

    def _find(self, policy: Any, *, may_import: bool) -> Any:
        """Of several names, the last known one counts."""
        for name in reversed(policy.split(",")) if isinstance(policy, str) else ():
            if found := self.policies.get(name.strip().lower()):
                return found
        try:
            return load_object(policy) if may_import else None
        except (ValueError, ImportError, NameError):
            return None

    def policy(self, response: Response, request: Request) -> ReferrerPolicy:
        found = None
        if (asked := request.meta.get("referrer_policy")) is not None:
            found = self._find(asked, may_import=True)
            if found is None:
                logger.warning("%s has the unknown referrer_policy %r. REFERRER_POLICY is used", request, asked)
        elif (header := response.headers.get(b"Referrer-Policy")) is not None:
            found = self._find(header.decode("latin-1"), may_import=False)  # a site must not name code to run
            if found is None and not self._warned_of_header:
                self._warned_of_header = True
                message = f"{response} names no known policy in its Referrer-Policy, {header!r}"
                warnings.warn(f"{message}. On such pages REFERRER_POLICY is used", RuntimeWarning, stacklevel=1)
        policy: ReferrerPolicy = (found or self.default_policy)()
        return policy

    def get_processed_request(self, request: Request, response: Response | None) -> Request | None:
        if response is None:
            return request
        # Most links of a page share their origin, and so their referrer, with the one before.
        url, headers, root, stored = self._last
        is_alike = headers is response.headers and url is response.url and request.url.startswith(root)
        if is_alike and "referrer_policy" not in request.meta:
            if stored is not None:
                dict.setdefault(request.headers, b"Referer", [stored])
        elif (referrer := self._referrer(response, request)) is not None:
            request.headers.setdefault(b"Referer", referrer)
        return request

    def _referrer(self, response: Response, request: Request) -> str | None:
        """Return the referrer, and remember it if it holds for all the page's links to that origin."""
        policy = self.policy(response, request)
        found = policy.referrer(response.url, request.url)
        goes_by_origin = "referrer_policy" not in request.meta and type(policy) in self._by_origin
        if goes_by_origin and (length := root_length(request.url)) and (found or "").isascii():
            stored = None if found is None else found.encode()
            self._last = response.url, response.headers, request.url[: length + 1], stored
        return found
