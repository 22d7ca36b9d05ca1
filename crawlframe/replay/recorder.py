"""`--record`: the spider middleware next to the spider, which writes down what goes in and what comes out."""

from __future__ import annotations

import inspect
import logging
from collections import Counter
from collections.abc import AsyncIterator, Iterable, Iterator
from datetime import datetime, timezone
from pathlib import Path
from typing import TYPE_CHECKING, Any
from weakref import WeakKeyDictionary

from crawlframe import signals
from crawlframe._internal.tracebacks import blame, describe
from crawlframe._internal.waiting import taskless
from crawlframe.http import Request, Response, TextResponse
from crawlframe.http.request import NO_CALLBACK
from crawlframe.redaction.redactor import Redactor
from crawlframe.replay import pages
from crawlframe.replay.values import Values
from crawlframe.settings import SETTINGS_PRIORITIES, default_settings
from crawlframe.spidermiddlewares.httperror import HttpError

if TYPE_CHECKING:
    from crawlframe.crawler import Crawler

logger = logging.getLogger(__name__)


class Recorder:
    def __init__(self, crawler: Crawler) -> None:
        assert crawler.spider is not None
        self._crawler, self._spider = crawler, crawler.spider
        recording = Path(crawler.settings["REPLAY_RECORD_DIR"])
        with blame(f"Cannot record in {recording}"):
            self._folder = pages.prepare_folder(recording, self._spider.name)
        self._limit = crawler.settings.getint("REPLAY_RECORD_LIMIT")
        self._values = Values(self._spider)
        self._redactor = Redactor(crawler.settings)
        self._setup = self._redactor.hide(self._values.store(_setup_of(crawler)))
        self._open: WeakKeyDictionary[Response, dict[str, Any]] = WeakKeyDictionary()
        self._by_callback: Counter[str] = Counter()
        self._by_name: Counter[str] = Counter()
        self._has_failed = False
        crawler.signals.connect(self._watch_downloads, signals.spider_opened)
        crawler.signals.connect(self._request_failed, signals.request_failed)

    @classmethod
    def from_crawler(cls, crawler: Crawler) -> Recorder:
        return cls(crawler)

    def process_spider_input(self, response: Response) -> None:
        self._begin(response, {"output": []})

    def _request_failed(self, request: Request, error: Exception) -> None:
        if isinstance(error, HttpError) and request.errback is not None:
            self._begin(error.response, {"for_errback": True, "output": []})

    def process_spider_output(self, response: Response, result: Iterable[Any]) -> Iterator[Any]:
        for output in result:
            yield self._note(response, output)
        self._end(response)

    async def process_spider_output_async(self, response: Response, result: AsyncIterator[Any]) -> AsyncIterator[Any]:
        async for output in result:
            yield self._note(response, output)
        self._end(response)

    def process_spider_exception(self, response: Response, exception: Exception) -> None:
        if (data := self._open.get(response)) is None:
            return
        if "for_errback" in data and isinstance(exception, HttpError) and not data["output"]:
            del self._open[response]  # the errback only passed it on
        else:
            data["output"].append(pages.stored_error(exception))
            self._end(response)

    def _watch_downloads(self) -> None:
        """Record the downloads that a callback awaits, which pass no spider middleware."""
        download = self._crawler.engine.download_async

        @taskless
        async def download_async(request: Request) -> Response:
            if request.callback is NO_CALLBACK:  # a component's, such as robots.txt or an image
                return await download(request)
            stored = pages.stored_request(request, self._values)
            response = await download(request)
            self._open[response] = self._page_data(stored, response) | {"is_download": True}
            self._end(response)
            return response

        self._crawler.engine.download_async = download_async  # type: ignore[method-assign]

    def _begin(self, response: Response, more: dict[str, Any]) -> None:
        """Begin a page's record. The request is stored now, since the callback may change its meta."""
        assert response.request is not None
        request = pages.stored_request(response.request, self._values)
        callback = request.get("rule") or request.get("callback", "")
        self._by_callback[callback] += 1
        if not 0 < self._limit < self._by_callback[callback]:
            self._open[response] = self._page_data(request, response) | more

    def _page_data(self, request: dict[str, Any], response: Response) -> dict[str, Any]:
        return {
            "format": pages.FORMAT,
            "spider": self._spider.name,
            "setup": self._setup,
            "recorded": datetime.now(timezone.utc).isoformat(timespec="microseconds"),
            "request": request,
            "response": pages.stored_response(response),
        }

    def _note(self, response: Response, output: Any) -> Any:
        if (data := self._open.get(response)) is not None:
            data["output"].append(pages.stored_output(output, self._values))
        return output

    def _end(self, response: Response) -> None:
        if (data := self._open.pop(response, None)) is None:
            return
        try:
            body = self._hide_credentials(data, response)
            pages.Page(self._path_for(data), data).write(body)
        except (OSError, ValueError) as error:
            self._crawler.verdict.fail()
            self._crawler.stats.inc_value("record/failed_count")
            if not self._has_failed:
                self._has_failed = True
                message = "Cannot record %s in %s: %s. Further failures are only counted"
                logger.error(message, response, self._folder, describe(error), extra={"spider": self._spider})
        else:
            self._crawler.stats.inc_value("record/page_count")

    def _hide_credentials(self, data: dict[str, Any], response: Response) -> bytes:
        redactor = self._redactor
        redactor.learn_attributes(self._spider)
        if isinstance(response, TextResponse):
            redactor.learn_page(response.text)
        for _ in range(2):  # what the first round has found in one part, the second hides in the others
            for part in ("request", "response"):
                data[part] = pages.hidden_message(data[part], redactor)
            if "output" in data:
                data["output"] = [pages.hidden_output(output, redactor) for output in data["output"]]
        return redactor.body(response.body, getattr(response, "encoding", "latin-1"))

    def _path_for(self, data: dict[str, Any]) -> Path:
        """Return a page's file. One that is recorded again takes the place of its old files."""
        request = data["request"]
        identity = [self._setup.get("arguments"), "output" in data, *map(request.get, ("method", "url", "body", "sid"))]
        if request.get("dont_filter"):  # other processes may send it too, for other purposes
            identity += [request.get("callback"), request.get("cb_kwargs"), _own_meta(request)]
        stem = pages.file_stem(request["url"], identity)
        self._by_name[stem] += 1
        return self._folder / (f"{stem}.json" if self._by_name[stem] == 1 else f"{stem}-{self._by_name[stem]}.json")


def _own_meta(request: dict[str, Any]) -> dict[str, Any]:
    added = ("_", "depth", "download_", "is_start_request", "link_text", "proxy", "redirect_", "retry_")
    return {key: value for key, value in request.get("meta", {}).items() if not key.startswith(added)}


def _setup_of(crawler: Crawler) -> dict[str, Any]:
    """Return what the spider had from outside its project: arguments, its own settings from -s, and a job's state."""
    settings = crawler.settings
    given = [name for name in settings if (settings.getpriority(name) or 0) > SETTINGS_PRIORITIES["spider"]]
    setup = {
        "arguments": _arguments_in(crawler.given_spider) if crawler.given_spider else crawler.spider_arguments,
        "settings": {name: settings[name] for name in given if not hasattr(default_settings, name)},
        "has_state": bool(settings["JOBDIR"]),
    }
    return {name: value for name, value in setup.items() if value}


def _arguments_in(spider: Any) -> dict[str, Any]:
    """Return the arguments of a spider that the program has built, which shows them only as attributes."""
    parameters = inspect.signature(type(spider)).parameters
    takes_any = any(each.kind is each.VAR_KEYWORD for each in parameters.values())
    return {
        name: value
        for name, value in vars(spider).items()
        if (name in parameters or (takes_any and isinstance(value, str | int | float | list | tuple) and value != []))
        and not name.startswith("_")
        and name != "crawldir"
    }
