"""The catalogue of the stats that the framework reads back: for the summary, `CrawlStats` and the monitor.

The summary's own counts and examples are stats too, so they reach the parent of `--workers`, a job's next run and
Redis as all others do.
"""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, NamedTuple

from crawlframe._internal.wording import one_line


class Stat(NamedTuple):
    """A stat, and the name that each of its readers has for it. A key that ends in "/" stands for all below it."""

    key: str
    description: str
    field: str = ""  # of `CrawlStats`
    series: str = ""  # of the monitor
    label: str = ""  # of that series, for what follows the key
    is_gauge: bool = False  # otherwise it counts up
    failure: str = ""  # the kind of failure that the summary lists it as
    drop: str = ""  # or the kind of thing left out
    output: tuple[str, ...] = ()  # or the kind of output, and the settings that may name its place


STATUS = "downloader/response_status_count/"
UNWRITTEN = "feedexport/item_error_count"

CATALOGUE = (
    Stat("downloader/request_count", "Requests sent", "requests_count", "requests"),
    Stat("downloader/response_count", "Responses downloaded", "responses_count", "responses"),
    Stat(STATUS, "Responses by status", series="responses_by_status", label="status"),
    Stat("downloader/request_bytes", "Bytes sent", series="request_bytes"),
    Stat("downloader/response_bytes", "Bytes downloaded", "response_bytes", "response_bytes"),
    Stat("retry/count", "Requests queued again after a failure", "retries", "retries"),
    Stat("blocked/count", "Responses that were taken for a block", "blocked_requests_count"),
    Stat("httpcache/hit", "Requests that the cache answered", "cache_hits"),
    Stat("httpcache/miss", "Requests that the cache had no answer to", "cache_misses"),
    Stat("item_scraped_count", "Items that passed the pipelines", "items_scraped", "items"),
    Stat("item_dropped_count", "Items that a pipeline dropped", "items_dropped", "items_dropped"),
    Stat("itemstore/mongodb/stored", "Items stored in MongoDB", output=("database", "ITEMSTORE_MONGO_URL")),
    Stat("itemstore/redis/stored", "Items stored in Redis", output=("database", "ITEMSTORE_REDIS_URL")),
    Stat("itemstore/sql/stored", "Items stored in SQLite or PostgreSQL", output=("database", "ITEMSTORE_SQL_URL")),
    Stat(
        "file_count",
        "Files and images that a media pipeline downloaded or found up to date",
        series="files",
        output=("files", "FILES_STORE", "IMAGES_STORE"),
    ),
    Stat(UNWRITTEN, "Items that a feed could not hold", failure="unwritable"),
    Stat("file_error_count", "Files and images that could not be had", series="file_errors", failure="file"),
    *(
        Stat(f"itemstore/{store}/{loss}", "Items that did not reach their store", failure="unstored")
        for store in ("json", "mongodb", "redis", "sql")
        for loss in ("refused", "unstored")
    ),
    Stat("workers/requests_set_aside", "Requests that killed workers", failure="worker"),
    Stat("request_depth_max", "The greatest depth of a request", series="depth", is_gauge=True),
    Stat("downloader/exception_count", "Requests that got no response", "download_errors"),
    Stat("downloader/exception_type_count/", "Exceptions in downloads", series="download_exceptions", label="type"),
    Stat("spider_exceptions/count", "Callbacks that raised", "callback_errors"),
    Stat("spider_exceptions/", "Exceptions in callbacks", series="spider_exceptions", label="type"),
    Stat("log_count/", "Log messages by level", series="log_messages", label="level"),
    Stat("offsite/filtered", "Requests outside allowed_domains", "offsite_requests_count", drop="offsite"),
    Stat("robotstxt/forbidden", "Requests that robots.txt forbids", "robots_disallowed_count", drop="robots"),
    Stat("dupefilter/filtered", "Requests that were seen before", drop="duplicate"),
    Stat("depth/request_ignored_count", "Requests deeper than DEPTH_LIMIT", drop="depth"),
    Stat("urllength/request_ignored_count", "URLs longer than URLLENGTH_LIMIT", drop="url_length"),
    Stat("localurls/request_ignored_count", "Local URLs that a web page led to", drop="local_url"),
    Stat("login/logout_ignored_count", "Links that would have logged the spider out", drop="logout"),
    Stat("item_none_count", "Items for which a pipeline returned None", drop="none"),
)

# The beginnings of the keys that describe one run of a job, not the job.
OF_ONE_RUN = ("start_time", "finish_time", "finish_reason", "memusage/", "responses_per_minute", "items_per_minute")
# The counters of single hosts and sessions, as in `breakdown/domain/example.com/requests`.
BREAKDOWN = "breakdown/"

# What the summary is made from.
PREFIX = "ending/"
EXAMPLE = f"{PREFIX}example/"  # followed by the name of the stat that counts such cases
ERRORS = f"{PREFIX}errors"  # the requests, items and hooks that failed
FAILED = f"{PREFIX}failed/"  # followed by "KIND/CAUSE"
LEFT_OUT = f"{PREFIX}left_out/"  # the same
SHAPE = f"{PREFIX}shape/"  # followed by a shape of URL, whose requests it counts
# What to add to the count of responses to get that of the spider's requests that have ended: one for each that failed
# in the downloader, minus one for each response to `engine.download()` and for each request that was queued again.
REQUESTS_OVER_RESPONSES = f"{PREFIX}requests_over_responses"
# Scraped items on which a receiver of their signal raised, such as an exporter of the user's.
UNRECEIVED_ITEMS = f"{PREFIX}unreceived_items"
LAST_LOGGED_ERROR = f"{EXAMPLE}log_count/ERROR"


def all_stats(stats: Any) -> dict[Any, Any]:
    """Return a collector's values. That of scrapy-redis has None for them until it has one."""
    return stats.get_stats() or {}


def keep_example(stats: Any, counter: str, example: str) -> None:
    """Keep the first example of what the stat `counter` counts. On a hot path, call this only once."""
    if EXAMPLE + counter not in all_stats(stats):
        stats.set_value(EXAMPLE + counter, one_line(example))


def whole(value: Any) -> int:
    """Return a stat as a count. Some collectors give numbers back as text."""
    try:
        return int(value)
    except (OverflowError, TypeError, ValueError):
        return 0


def after_requeueing(stats: Mapping[Any, Any]) -> dict[str, int]:
    """Return the new values of the stats that count a job's failed requests, once all of those are queued again."""

    def counts(prefix: str, *kinds: str) -> dict[str, int]:
        beginnings = tuple(f"{prefix}{kind}/" for kind in kinds)
        return {key: whole(value) for key, value in stats.items() if str(key).startswith(beginnings)}

    failed = counts(FAILED, "download", "status", "response", "callback")
    absent, items = counts(LEFT_OUT, "status"), counts(FAILED, "pipeline")
    return {
        **dict.fromkeys(failed | absent | items, 0),
        ERRORS: whole(stats.get(ERRORS)) - sum((failed | items).values()),
        REQUESTS_OVER_RESPONSES: whole(stats.get(REQUESTS_OVER_RESPONSES)) - sum((failed | absent).values()),
    }
