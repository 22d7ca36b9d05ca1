"""The built-in signals. Each comment lists the arguments; a receiver names those that it wants.

The crawl waits for receivers of the signals marked "awaited".
"""


class Signal:
    """A signal that knows its name. Any hashable object can serve as a user's own signal."""

    def __init__(self, name: str) -> None:
        self.name = name

    def __repr__(self) -> str:
        return f"<signal {self.name}>"


engine_started = Signal("engine_started")  # awaited
engine_stopped = Signal("engine_stopped")  # awaited
engine_aborted = Signal("engine_aborted")  # a forced stop: the last chance to save something, without waiting
# ending; awaited, but for a forced stop. The crawl has its verdict, and nothing changes it any more.
crawl_ended = Signal("crawl_ended")
# error, doing. A closing component, the scheduler, or a receiver of the signal `during` raised. The crawl goes on.
error_caught = Signal("error_caught")
scheduler_empty = Signal("scheduler_empty")

spider_opened = Signal("spider_opened")  # spider; awaited
spider_idle = Signal("spider_idle")  # spider
spider_closed = Signal("spider_closed")  # spider, reason; awaited
spider_error = Signal("spider_error")  # failure, response, spider

request_scheduled = Signal("request_scheduled")  # request, spider
request_dropped = Signal("request_dropped")  # request, spider
# request, error, spider; awaited. Its download failed for good, its status is unhandled, or its callback raised.
request_failed = Signal("request_failed")
# request, error, spider. A downloader middleware dropped it on purpose, with `IgnoreRequest`.
request_ignored = Signal("request_ignored")
request_reached_downloader = Signal("request_reached_downloader")  # request, spider
request_left_downloader = Signal("request_left_downloader")  # request, spider
headers_received = Signal("headers_received")  # headers, body_length, request, spider
bytes_received = Signal("bytes_received")  # data, request, spider
response_downloaded = Signal("response_downloaded")  # response, request, spider
response_received = Signal("response_received")  # response, request, spider
robots_parsed = Signal("robots_parsed")  # robotparser, request; awaited

item_scraped = Signal("item_scraped")  # item, response, spider; awaited
item_dropped = Signal("item_dropped")  # item, response, exception, spider; awaited
item_error = Signal("item_error")  # item, response, spider, failure; awaited
# item, spider. In a job, a copy of each scraped item is sent once its request is done, and so before the same
# checkpoint as that. Under `--workers` it is sent in the parent. In a plain crawl it is not sent.
item_settled = Signal("item_settled")

feed_slot_closed = Signal("feed_slot_closed")  # slot; awaited
feed_exporter_closed = Signal("feed_exporter_closed")  # awaited
# added: the stats that other processes of the crawl have just raised, each with its increase.
# Under `--workers` also worker, change: the number of the one that did, and its whole `StatsChange`.
stats_merged = Signal("stats_merged")
memusage_warning_reached = Signal("memusage_warning_reached")
