"""Waits and actions in a tab, through WebDriver."""

from __future__ import annotations

import asyncio
import inspect
import re
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import suppress
from pathlib import Path
from typing import Any

from crawlframe._internal.extras import require
from crawlframe.sessions.browser.driver import Message, is_xpath
from crawlframe.sessions.browser.errors import DevToolsError, PageActionError, first_line
from crawlframe.sessions.browser.threads import begin_in_thread, in_thread
from crawlframe.sessions.selenium.devtools import DevTools

_POLL_SECONDS = 0.05
# A call that outlasts its tab by this long is stuck. Its driver cannot be lent again.
_STUCK_SECONDS = 2


class SeleniumTab:
    def __init__(self, driver: Any, devtools: DevTools, context: str, session: str) -> None:
        self._driver, self._devtools, self._context, self._session = driver, devtools, context, session
        self._errors = require("selenium.common.exceptions", "selenium")
        self._last_call: Future[Any] | None = None
        self._dismissals: set[asyncio.Task[None]] = set()
        devtools.listeners[session] = {}
        self.on("Page.javascriptDialogOpening", self._dialog_opened)

    @classmethod
    async def open(cls, driver: Any, devtools: DevTools, context: str) -> SeleniumTab:
        target = await devtools.send("Target.createTarget", {"url": "about:blank", "browserContextId": context})
        # chromedriver attaches first, so that its start-up script for each page runs before ours.
        await in_thread(driver.switch_to.window, target["targetId"])
        attached = await devtools.send("Target.attachToTarget", {**target, "flatten": True})
        return cls(driver, devtools, context, attached["sessionId"])

    async def send(self, method: str, /, **parameters: Any) -> Message:
        return await self._devtools.send(method, parameters, self._session)

    def on(self, event: str, listener: Callable[[Message], None]) -> None:
        self._devtools.listeners[self._session].setdefault(event, []).append(listener)

    async def cookies(self) -> list[Message]:
        return list((await self._devtools.send("Storage.getCookies", {"browserContextId": self._context}))["cookies"])

    async def wait_for(self, selector: str, state: str, seconds: float) -> None:
        def is_so() -> bool:
            element = self._first(selector)
            is_there = element is not None and (state in ("attached", "detached") or element.is_displayed())
            return is_there == (state in ("attached", "visible"))

        await self._run(self._until, is_so, seconds)

    async def act(self, name: str, selector: str, arguments: list[str], seconds: float) -> None:
        def is_done() -> bool:
            element = self._first(selector)
            if element is None or not element.is_displayed() or not (name == "hover" or element.is_enabled()):
                return False
            ACTIONS[name](element, *arguments)
            return True

        await self._run(self._until, is_done, seconds)

    async def call(self, function: Callable[..., Any], arguments: list[Any], seconds: float) -> Any:
        if inspect.iscoroutinefunction(function):
            raise TypeError("A SeleniumSession's action must be a plain `def`. It runs in a thread, and may block")
        return await self._run(function, self._driver, *arguments)

    async def close(self) -> None:
        self._devtools.listeners.pop(self._session)
        for target in (await self._devtools.send("Target.getTargets"))["targetInfos"]:
            if target["type"] == "page" and target.get("browserContextId") == self._context:
                with suppress(DevToolsError):  # a window can close itself
                    await self._devtools.send("Target.closeTarget", {"targetId": target["targetId"]})
        if self._last_call is not None:
            await in_thread(self._last_call.exception, _STUCK_SECONDS)

    async def _run(self, function: Callable[..., Any], *arguments: Any) -> Any:
        self._last_call = begin_in_thread(function, *arguments)
        try:
            return await asyncio.wrap_future(self._last_call)
        except self._errors.TimeoutException:
            raise TimeoutError from None
        except self._errors.WebDriverException as error:
            raise PageActionError(first_line(error).removeprefix("Message: ")) from None

    def _until(self, condition: Callable[[], bool], seconds: float) -> None:
        errors = self._errors
        may_pass = (
            errors.ElementClickInterceptedException,
            errors.ElementNotInteractableException,
            errors.StaleElementReferenceException,
        )
        wait = require("selenium.webdriver.support.wait", "selenium").WebDriverWait
        wait(self._driver, seconds, _POLL_SECONDS, may_pass).until(lambda _: condition())

    def _first(self, selector: str) -> Any:
        found = self._driver.find_elements("xpath" if is_xpath(selector) else "css selector", selector)
        return found[0] if found else None

    def _dialog_opened(self, event: Message) -> None:
        """An alert would hold up the page for good."""

        async def dismiss() -> None:
            with suppress(DevToolsError):
                await self.send("Page.handleJavaScriptDialog", accept=event["type"] == "beforeunload")

        self._dismissals.add(task := asyncio.create_task(dismiss()))
        task.add_done_callback(self._dismissals.discard)


_FILL = Path(__file__).with_name("fill.js").read_text(encoding="utf-8")


# The built-in actions on an element. They block, and run in a thread.


def _fill(element: Any, text: str) -> None:
    """WebDriver takes a tab, a line break and some private characters for keys, and a file's name for an upload."""
    if element.get_property("type") == "file":
        raise PageActionError("A field for files cannot be filled. Use a function as the action")
    element.clear()
    if not element.parent.execute_script(_FILL, element, text, not text.isprintable()):
        element.send_keys(text)


def _hover(element: Any) -> None:
    require("selenium.webdriver", "selenium").ActionChains(element.parent, 0).move_to_element(element).perform()


def _press(element: Any, combination: str) -> None:
    """Keys have their names in the DOM, such as "ArrowDown" or "Control+a"."""
    keys = require("selenium.webdriver", "selenium").Keys
    pressed = []
    for name in re.split(r"\+(?=.)", combination):
        key = name if len(name) == 1 else getattr(keys, re.sub(r"(?<=[a-z])(?=[A-Z])", "_", name).upper(), None)
        if key is None:
            raise PageActionError(f"Unknown key: {name!r}")
        pressed.append(key)
    element.send_keys(*pressed)


def _select(element: Any, value: str) -> None:
    """The option is named by its value or by its label."""
    menu = require("selenium.webdriver.support.select", "selenium").Select(element)
    errors = require("selenium.common.exceptions", "selenium")
    try:
        try:
            menu.select_by_value(value)
        except errors.NoSuchElementException:
            menu.select_by_visible_text(value)
    except NotImplementedError:  # the option is disabled, perhaps only for now
        raise errors.ElementNotInteractableException from None


ACTIONS: dict[str, Callable[..., None]] = {
    "click": lambda element: element.click(),
    "fill": _fill,
    "hover": _hover,
    "press": _press,
    "select": _select,
}
