"""The policies and storages of the HTTP cache. `downloadermiddlewares.httpcache` drives them."""

from crawlframe.extensions.httpcache.database import DbmCacheStorage
from crawlframe.extensions.httpcache.filesystem import FilesystemCacheStorage
from crawlframe.extensions.httpcache.policies import DummyPolicy, RFC2616Policy, parse_cachecontrol, rfc1123_to_epoch

__all__ = [
    "DbmCacheStorage",
    "DummyPolicy",
    "FilesystemCacheStorage",
    "RFC2616Policy",
    "parse_cachecontrol",
    "rfc1123_to_epoch",
]
