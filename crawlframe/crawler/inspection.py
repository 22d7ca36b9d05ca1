"""Looking at a spider without running its code."""

from __future__ import annotations

import sys
from inspect import getattr_static
from typing import Any

from crawlframe._internal.capabilities import predictable
from crawlframe.spiders import CrawlSpider


def starts_from_urls(spider: Any) -> bool:
    """Return whether the spider's start requests are those that `Spider` makes of `start_urls`."""
    return predictable.holds_for(spider, "start", "start_requests")


def plain_value(spider: Any, name: str) -> Any:
    """Return an attribute, or None. A property is not run: it may be slow, or work only once the spider is open."""
    return getattr_static(spider, name, None)


def is_sitemap_spider(spider: Any) -> bool:
    module = sys.modules.get("crawlframe.spiders.sitemap")  # other crawls do not import it
    return module is not None and isinstance(spider, module.SitemapSpider)


def rules_of(spider: Any) -> list[Any]:
    """Return the rules that a CrawlSpider has compiled. In any other spider, `_rules` is the user's own."""
    return list(getattr(spider, "_rules", None) or ()) if isinstance(spider, CrawlSpider) else []


def held_by_rules(spider: Any) -> list[Any]:
    """Return the callbacks and all else that the spider's rules or sitemap rules hold."""
    if is_sitemap_spider(spider):
        return [callback for _, callback in getattr(spider, "_cbs", ())]
    return [value for rule in rules_of(spider) for value in getattr(rule, "__dict__", {}).values()]
