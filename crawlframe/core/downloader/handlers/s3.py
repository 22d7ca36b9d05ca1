"""The handler for `s3://bucket/key`: a signed request through the crawl's HTTP handler. It needs the extra `s3`."""

from __future__ import annotations

import re
from typing import TYPE_CHECKING
from urllib.parse import quote, unquote_to_bytes, urlsplit
from urllib.request import getproxies

from crawlframe._internal.extras import require
from crawlframe._internal.waiting import taskless
from crawlframe.core.client.route import goes_direct, split_proxy
from crawlframe.core.downloader.handlers import DownloadHandlers
from crawlframe.core.downloader.handlers.base import BaseDownloadHandler
from crawlframe.exceptions import NotConfigured
from crawlframe.http import Request, Response
from crawlframe.http.urls import origin_of

if TYPE_CHECKING:
    from crawlframe.crawler import Crawler
    from crawlframe.spiders import Spider

# Both become part of a host name, so they must not be able to end it.
_BUCKET = re.compile(r"[A-Za-z0-9][\w.-]*", re.ASCII)
_REGION = re.compile(r"[a-z0-9-]+")
# Other names, such as those with a dot, do not fit the certificate for *.s3.amazonaws.com.
_BUCKET_AS_HOST = re.compile(r"[a-z0-9-]+")
_GLOBAL_REGION = "us-east-1"
_STATUSES_OF_WRONG_REGION = (301, 307, 400)


class S3DownloadHandler(BaseDownloadHandler):
    """Signs with the AWS_* settings (Signature Version 4). Without keys there, `anon` is true and nothing is signed."""

    lazy = True

    def __init__(self, crawler: Crawler) -> None:
        super().__init__(crawler)
        try:
            credentials = require("botocore.credentials", "s3")
        except ModuleNotFoundError as error:
            raise NotConfigured(str(error)) from None
        self._settings = settings = crawler.settings
        key, secret = settings["AWS_ACCESS_KEY_ID"], settings["AWS_SECRET_ACCESS_KEY"]
        if bool(key) != bool(secret):
            raise NotConfigured("Set both AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, or neither for public buckets")
        self._endpoint = (settings["AWS_ENDPOINT_URL"] or "").rstrip("/")
        if self._endpoint and not self._endpoint.startswith(("http://", "https://")):
            raise NotConfigured(f"AWS_ENDPOINT_URL must start with http:// or https://, but is {self._endpoint!r}")
        self.anon = not key
        self._credentials = credentials.Credentials(key, secret, settings["AWS_SESSION_TOKEN"])
        self._regions: dict[str, str] = {}
        self._http = DownloadHandlers(crawler, schemes=("http", "https"))
        self._proxies = getproxies() if settings.getbool("HTTPPROXY_ENABLED") else {}

    @taskless
    async def download_request(self, request: Request, spider: Spider | None = None) -> Response:
        bucket = origin_of(request.url).authority
        if not _BUCKET.fullmatch(bucket):
            raise ValueError(f"{bucket!r} is not the name of an S3 bucket. For another server, set AWS_ENDPOINT_URL")
        region = self._regions.get(bucket) or self._settings["AWS_REGION_NAME"] or _GLOBAL_REGION
        response = await self._fetch(request, bucket, region)
        named = (response.headers.get(b"X-Amz-Bucket-Region") or b"").decode("latin-1")
        if response.status in _STATUSES_OF_WRONG_REGION and named != region and _REGION.fullmatch(named):
            self._regions[bucket] = named
            response = await self._fetch(request, bucket, named)
        return response

    async def _fetch(self, request: Request, bucket: str, region: str) -> Response:
        sent = request.replace(url=self._bucket_url(request, bucket, region) + _canonical_target(request.url))
        if not self.anon:
            self._sign(sent, region)
        self._choose_proxy(sent)
        response = await self._http.download_request_async(sent)
        if "download_latency" in sent.meta:
            request.meta["download_latency"] = sent.meta["download_latency"]
        return response

    def _choose_proxy(self, sent: Request) -> None:
        """The proxy middleware saw only the s3: URL, so `https_proxy` and `no_proxy` are applied here."""
        origin = origin_of(sent.url)
        if "proxy" not in sent.meta and origin.scheme in self._proxies and not goes_direct(origin):
            encoding = self._settings["HTTPPROXY_AUTH_ENCODING"] or "utf-8"
            login, sent.meta["proxy"] = split_proxy(self._proxies[origin.scheme], encoding)
            if login is not None:
                sent.headers[b"Proxy-Authorization"] = login

    def _bucket_url(self, request: Request, bucket: str, region: str) -> str:
        if self._endpoint:
            return f"{self._endpoint}/{bucket}"
        secure = request.meta.get("is_secure", self._settings.getbool("AWS_USE_SSL", True))
        scheme = "https" if secure else "http"
        domain = "amazonaws.com.cn" if region.startswith("cn-") else "amazonaws.com"
        host = f"s3.{domain}" if region == _GLOBAL_REGION else f"s3.{region}.{domain}"
        return f"{scheme}://{bucket}.{host}" if _BUCKET_AS_HOST.fullmatch(bucket) else f"{scheme}://{host}/{bucket}"

    def _sign(self, request: Request, region: str) -> None:
        from botocore.auth import S3SigV4Auth
        from botocore.awsrequest import AWSRequest

        request.headers.setdefault(b"Host", origin_of(request.url).authority)
        given = request.headers.to_unicode_dict()
        # S3 needs only these signed, which leaves a proxy free to change the others.
        headers = {name: value for name, value in given.items() if name.lower().startswith(("host", "x-amz-"))}
        signed = AWSRequest(request.method, request.url, headers, request.body)
        S3SigV4Auth(self._credentials, "s3", region).add_auth(signed)
        request.headers.update(signed.headers.items())

    @taskless
    async def close(self) -> None:
        await self._http.close()


def _canonical_target(url: str) -> str:
    """Return the path and query in the one spelling that S3 signs: all but letters, digits and `-._~` escaped."""
    parts = urlsplit(url)
    pairs = [pair.split("=", 1) for pair in parts.query.split("&") if pair]
    query = "&".join("=".join(_escape(each.replace("+", " "), "") for each in pair) for pair in pairs)
    return _escape(parts.path or "/", "/") + (f"?{query}" if query else "")


def _escape(text: str, safe: str) -> str:
    return quote(unquote_to_bytes(text), safe)
