"""One request in one tab: load the page, act on it, wait, and read what it has become."""

from __future__ import annotations

import asyncio
from base64 import b64decode
from collections.abc import Awaitable, Callable
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

from crawlframe.exceptions import DownloadError, DownloadTimeoutError
from crawlframe.http.response.captured import CapturedResponse
from crawlframe.sessions.browser.chromium import script
from crawlframe.sessions.browser.driver import Message, Tab
from crawlframe.sessions.browser.errors import ABORTED, DevToolsError, PageActionError, network_error
from crawlframe.sessions.browser.options import Action, PageOptions
from crawlframe.sessions.browser.pool import ANSWER_SECONDS, Page
from crawlframe.sessions.browser.stealth import Disguise
from crawlframe.sessions.browser.traffic import Document, Outgoing, Traffic

# A dead browser sends no event to say so.
_PING_SECONDS = 0.5
_READ_PAGE = script("read.js")
# The network counts as idle when the page has had no request under way for this long.
IDLE_SECONDS = 0.5
# A navigation that a page has asked for may never begin, as with a `mailto:` link.
_BEGIN_SECONDS = 2


@dataclass
class Findings:
    document: Document
    url: str
    html: str | None = None
    encoding: str = "UTF-8"  # that in which the page came
    screenshot: bytes | None = None
    action_results: list[Any] = field(default_factory=list)
    captured: list[CapturedResponse] | None = None
    set_cookies: list[bytes] = field(default_factory=list)


class Visit:
    _loading: Loading
    _main_frame: str

    def __init__(self, page: Page, outgoing: Outgoing, options: PageOptions, traffic: Traffic, spider: object) -> None:
        self._page, self._tab = page, page.tab
        self._outgoing, self._options, self._spider = outgoing, options, spider
        self._url = outgoing.request.url
        self._traffic = traffic
        self._results: list[Any] = []
        self._step = "loading the page"

    async def run(self, disguise: Disguise | None, seconds: float) -> Findings:
        work, watch = asyncio.create_task(self._work(disguise)), asyncio.create_task(self._watch())
        ended = self._traffic.ended
        try:
            outcomes: list[asyncio.Future[Any]] = [ended, work, watch]
            done, _ = await asyncio.wait(outcomes, timeout=seconds or None, return_when=asyncio.FIRST_COMPLETED)
            work.cancel()
            if not done:
                raise DownloadTimeoutError(
                    f"Getting {self._url} took longer than {seconds:g} s (DOWNLOAD_TIMEOUT), while {self._step}"
                )
            if ended.done():
                findings = Findings(ended.result(), ended.result().url)
            else:
                findings = (work if work in done else watch).result()
            await self._take_cookies()
        except Exception:
            # A crash first shows as some other error.
            await self._page.check()
            if self._traffic.crash is not None:
                raise self._traffic.crash from None
            raise
        finally:
            self._traffic.stop()
            await _end(work, watch)
        findings.action_results = self._results
        findings.captured = self._traffic.capture.responses if self._options.capture else None
        findings.set_cookies = self._traffic.set_cookie_headers(findings.document)
        return findings

    async def _take_cookies(self) -> None:
        try:
            await asyncio.wait_for(self._page.cookies.exchange(self._tab), ANSWER_SECONDS)
        except TimeoutError:
            raise DownloadTimeoutError(f"The browser did not give its cookies after {self._url}") from None

    async def _watch(self) -> Findings:
        while True:
            await asyncio.sleep(_PING_SECONDS)
            await self._page.check()

    async def _work(self, disguise: Disguise | None) -> Findings:
        options = self._options
        await self._prepare(disguise)
        await self._page.cookies.exchange(self._tab)
        await self._navigate()
        await self._settle()
        # An error page lacks what the waits and actions are about. The retry and blocked-page rules get it as it is.
        if self._document.status < 400 or options.wait_on_errors:
            for action in options.actions:
                self._results.append(await self._bounded(f"running the action {action}", self._perform(action)))
                await self._loading.catch_up()
                await self._settle(until_idle=False)
            if selector := options.wait_selector:
                state = options.wait_selector_state
                waiting = self._tab.wait_for(selector, state, options.wait_timeout)
                await self._bounded(f"waiting for {selector!r} to be {state}", waiting)
            if options.actions or selector:
                await self._settle()
            if options.capture:
                answers = asyncio.wait_for(self._traffic.capture.finished(), options.wait_timeout)
                await self._bounded("waiting for the responses to capture", answers)
        return await self._read()

    @property
    def _document(self) -> Document:
        assert self._traffic.document is not None
        return self._traffic.document

    async def _prepare(self, disguise: Disguise | None) -> None:
        tab, outgoing = self._tab, self._outgoing
        self._main_frame = main_frame = (await tab.send("Page.getFrameTree"))["frameTree"]["frame"]["id"]
        self._loading = Loading(tab, main_frame)
        await self._traffic.start(main_frame)
        agent: Message = {"userAgent": outgoing.user_agent or ""}
        if disguise and not outgoing.user_agent:
            agent = {"userAgent": disguise.user_agent, "userAgentMetadata": disguise.client_hints}
        if outgoing.languages:
            agent["acceptLanguage"] = outgoing.languages
        steps = [tab.send("Page.enable"), tab.send("Emulation.setUserAgentOverride", **agent)]
        if disguise:
            steps.append(tab.send("Page.addScriptToEvaluateOnNewDocument", source=disguise.script))
        await asyncio.gather(*steps)

    async def _navigate(self) -> None:
        referrer = self._outgoing.referrer  # the crawl's referrer policy has had its say
        source = {"referrer": referrer, "referrerPolicy": "unsafeUrl"} if referrer else {}
        code = (await self._tab.send("Page.navigate", url=self._url, **source)).get("errorText")
        if code == ABORTED or (code and self._traffic.document is None):
            raise network_error(code, self._url, self._outgoing.proxy)

    async def _settle(self, *, until_idle: bool = True) -> None:
        state = self._options.wait_until
        self._step = "loading the page"
        await self._loading.reached("load" if state == "networkidle" else state)
        if state == "networkidle" and until_idle:
            idle = asyncio.wait_for(self._loading.reached(state), self._options.wait_timeout)
            await self._bounded("waiting for an idle network", idle)

    async def _bounded(self, step: str, work: Awaitable[Any]) -> Any:
        self._step = step
        try:
            return await work
        except TimeoutError:
            seconds = self._options.wait_timeout
            raise DownloadTimeoutError(f"Gave up {step} on {self._url} after {seconds:g} s (wait_timeout)") from None
        except PageActionError as error:
            raise PageActionError(f"Failed {step} on {self._url}: {error}") from None

    async def _perform(self, action: Action) -> Any:
        tab, seconds = self._tab, self._options.wait_timeout
        match action.name, *action.arguments:
            case "wait", length:
                await asyncio.sleep(length)
            case "wait_for", selector:
                await tab.wait_for(selector, "attached", seconds)
            case ("scroll",):
                await asyncio.wait_for(self._evaluate(script("scroll.js")), seconds)
            case "evaluate", source:
                return await asyncio.wait_for(self._evaluate(source), seconds)
            case "call", function, *arguments:
                return await tab.call(function if callable(function) else self._method(function), arguments, seconds)
            case name, selector, *arguments:
                await tab.act(name, selector, arguments, seconds)
        return None

    def _method(self, name: str) -> Any:
        if not callable(method := getattr(self._spider, name, None)):
            raise PageActionError(f"the spider has no method {name!r}")
        return method

    async def _evaluate(self, source: str) -> Any:
        try:
            reply = await self._tab.send("Runtime.evaluate", expression=source, awaitPromise=True, returnByValue=True)
        except DevToolsError as error:
            raise PageActionError(str(error)) from None
        if details := reply.get("exceptionDetails"):
            thrown = details.get("exception", {})
            raise PageActionError(str(thrown.get("description") or thrown.get("value")).partition("\n")[0])
        return reply["result"].get("value")

    async def _read(self) -> Findings:
        """Read again if the page moves on meanwhile, so that the status, the URL and the HTML are of one page."""
        while True:
            self._step = "reading the page"
            before = self._loading.navigations, self._document
            try:
                findings = await self._read_once()
            except DevToolsError:
                with suppress(DevToolsError):
                    await self._tab.send("Page.getFrameTree")  # events come before a later command's answer
                if before == (self._loading.navigations, self._document):
                    raise
            else:
                if before == (self._loading.navigations, self._document):
                    return findings
            await self._settle()

    async def _read_once(self) -> Findings:
        document = self._document
        # In a world of its own, the script is hidden from the page's, and safe from what they have redefined.
        world = await self._tab.send("Page.createIsolatedWorld", frameId=self._main_frame)
        reply = await self._tab.send(
            "Runtime.evaluate", expression=_READ_PAGE, contextId=world["executionContextId"], returnByValue=True
        )
        if "exceptionDetails" in reply:
            raise DevToolsError(f"The browser could not read {self._url}: {reply['result'].get('description')}")
        page = reply["result"]["value"]
        if not (url := page["url"]).startswith(("http://", "https://")):
            raise DownloadError(f"The page {self._url} led to {url[:100]}, which is not an http or https address")
        screenshot = await self._screenshot() if self._options.screenshot else None
        return Findings(document, url, page["html"], page["encoding"], screenshot)

    async def _screenshot(self) -> bytes:
        area: Message = {}
        if self._options.screenshot == "full":
            size = (await self._tab.send("Page.getLayoutMetrics"))["cssContentSize"]
            area = {"clip": {**size, "scale": 1}, "captureBeyondViewport": True}
        return b64decode((await self._tab.send("Page.captureScreenshot", format="png", **area))["data"])


async def _end(*tasks: asyncio.Task[Any]) -> None:
    """Cancel them until they end. Before Python 3.12, `wait_for` loses a cancellation that comes with its result."""
    ended = asyncio.gather(*tasks, return_exceptions=True)
    while not ended.done():
        for task in tasks:
            task.cancel()
        await asyncio.wait([ended], timeout=_PING_SECONDS)


class Loading:
    def __init__(self, tab: Tab, main_frame: str) -> None:
        self.navigations = 0
        self._tab, self._main_frame = tab, main_frame
        self._committed = self._parsed = self._loaded = self._is_asked_for = False
        self._requests: set[str] = set()
        self._changed = asyncio.Event()
        self._listen(tab, "Page.frameRequestedNavigation", self._asked_for)
        self._listen(tab, "Page.frameStartedLoading", self._started)
        self._listen(tab, "Page.frameStartedNavigating", self._started)
        self._listen(tab, "Page.frameNavigated", self._navigated)
        self._listen(tab, "Page.domContentEventFired", self._got_dom)
        self._listen(tab, "Page.frameStoppedLoading", self._stopped)
        self._listen(tab, "Network.requestWillBeSent", self._requested)
        self._listen(tab, "Network.loadingFinished", self._answered)
        self._listen(tab, "Network.loadingFailed", self._answered)

    async def catch_up(self) -> None:
        """Wait until a navigation that an action has set off has begun. A form is sent some time after its click."""
        with suppress(DevToolsError):
            await self._tab.send("Page.getFrameTree")  # events come before a later command's answer
        with suppress(TimeoutError):
            async with asyncio.timeout(_BEGIN_SECONDS):
                while self._is_asked_for:
                    self._changed.clear()
                    await self._changed.wait()
        self._is_asked_for = False

    async def reached(self, state: str) -> None:
        while True:
            self._changed.clear()
            if state != "networkidle" and (self._loaded or (self._parsed and state == "domcontentloaded")):
                return
            may_be_idle = self._loaded and not self._requests
            with suppress(asyncio.TimeoutError):
                await asyncio.wait_for(self._changed.wait(), IDLE_SECONDS if may_be_idle else None)
            if not self._changed.is_set():
                return

    def _listen(self, tab: Tab, event: str, note: Callable[[Message], None]) -> None:
        def listener(message: Message) -> None:
            note(message)
            self._changed.set()

        tab.on(event, listener)

    def _asked_for(self, event: Message) -> None:
        if event["frameId"] == self._main_frame and event.get("disposition") == "currentTab":
            self._is_asked_for = self._loaded  # otherwise it has begun

    def _started(self, event: Message) -> None:
        self._is_asked_for &= event["frameId"] != self._main_frame
        if event["frameId"] == self._main_frame and "samedocument" not in event.get("navigationType", "").lower():
            self._loaded = False
            if "navigationType" in event:
                self._committed = self._parsed = False

    def _navigated(self, event: Message) -> None:
        if event["frame"]["id"] == self._main_frame:
            self.navigations += 1
            self._committed, self._parsed = True, False
            self._requests.clear()

    def _got_dom(self, event: Message) -> None:
        self._parsed = self._committed

    def _stopped(self, event: Message) -> None:
        if event["frameId"] == self._main_frame and self.navigations:
            self._loaded = True

    def _requested(self, event: Message) -> None:
        # A frame's or a worker's own request may end in another process, unseen. An event stream never ends.
        if event.get("loaderId") and event.get("type") not in ("Document", "EventSource"):
            self._requests.add(event["requestId"])

    def _answered(self, event: Message) -> None:
        self._requests.discard(event["requestId"])
