"""Methods and attributes that Scrapy's classes once had, or never documented. `compat.patches` copies them onto ours.

A class `OldX` holds what our `X` gains. Its `adapt_subclass` is called with each of a project's subclasses of `X`.
"""

from crawlframe.compat.members.crawl import (
    OldDownloader,
    OldExecutionEngine,
    OldHTTP11DownloadHandler,
    OldItemPipelineManager,
    OldSpider,
    OldTextResponse,
)
from crawlframe.compat.members.exporters import OldBaseItemExporter
from crawlframe.compat.members.middlewares import OldRetryMiddleware

__all__ = [
    "OldBaseItemExporter",
    "OldDownloader",
    "OldExecutionEngine",
    "OldHTTP11DownloadHandler",
    "OldItemPipelineManager",
    "OldRetryMiddleware",
    "OldSpider",
    "OldTextResponse",
]
