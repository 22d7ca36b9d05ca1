"""Chromium, driven by Playwright.

Playwright's driver process ends the browser when its input closes, so neither outlives a crawl that is killed.
"""

from __future__ import annotations

import asyncio
import inspect
import json
import os
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import Any
from urllib.parse import quote

from crawlframe._internal.extras import require
from crawlframe._internal.waiting import in_task
from crawlframe.sessions.browser.chromium import PROXY_EVERYTHING, START_SECONDS, Launch, start_error
from crawlframe.sessions.browser.driver import Message, is_xpath
from crawlframe.sessions.browser.errors import DevToolsError, PageActionError, first_line
from crawlframe.sessions.browser.workspace import Workspace

_CLOSE_SECONDS = 5
# The driver is a Node program in the crawl's process group. It ignores Ctrl+C by itself, and with this SIGTERM too.
# Its temporary files go where they are removed however it ends.
_DRIVER_SET_UP = "process.on('SIGTERM', () => {}); process.env.TMPDIR = %s"
_starting_a_driver = asyncio.Lock()


def library() -> Any:
    return require("playwright.async_api", "browser")


class PlaywrightBrowser:
    def __init__(self, playwright: Any, workspace: Workspace, browser: Any, devtools: Any) -> None:
        self._playwright, self._workspace, self._browser, self._devtools = playwright, workspace, browser, devtools

    @classmethod
    async def launch(cls, launch: Launch) -> PlaywrightBrowser:
        workspace, playwright = Workspace(), None
        try:
            playwright = await _start_driver(workspace)
            profile = workspace.folder / "profile"
            (profile / "Default").mkdir(parents=True)
            (profile / "Default" / "Preferences").write_text(json.dumps(launch.preferences))
            context = await playwright.chromium.launch_persistent_context(
                profile,
                env=workspace.environment,
                no_viewport=True,
                executable_path=launch.executable,
                headless=launch.headless,
                args=list(launch.flags),
                ignore_default_args=["--enable-automation", "--hide-scrollbars"],
                chromium_sandbox=True,
                timeout=START_SECONDS * 1000,
                # The crawl decides what a signal means: after the first, open pages are still finished.
                handle_sigint=False,
                handle_sigterm=False,
            )
            return cls(playwright, workspace, context.browser, await context.browser.new_browser_cdp_session())
        except BaseException as error:
            if playwright is not None:
                await playwright.stop()
            await workspace.close()
            if isinstance(error, Exception):
                complaints = re.findall(r"\[err\] (.+)", str(error))
                fatal = [line for line in complaints if "FATAL" in line]
                raise start_error(launch, (fatal or complaints or [first_line(error)])[-1]) from None
            raise

    async def open_context(self, proxy: str | None) -> Any:
        route = {"server": proxy, "bypass": PROXY_EVERYTHING} if proxy else None
        return await self._browser.new_context(proxy=route, no_viewport=True, accept_downloads=False)

    async def close_context(self, context: Any) -> None:
        await context.close()

    async def open_tab(self, context: Any) -> PlaywrightTab:
        page = await context.new_page()
        return PlaywrightTab(page, await context.new_cdp_session(page))

    async def ping(self) -> None:
        await self._devtools.send("Browser.getVersion")

    async def close(self) -> None:
        with suppress(Exception):  # it may be dead already
            await asyncio.wait_for(self._browser.close(), _CLOSE_SECONDS)
        with suppress(Exception):
            await self._playwright.stop()
        await self._workspace.close()


async def _start_driver(workspace: Workspace) -> Any:
    """Playwright gives its driver this process's environment, and takes no other."""
    start = library().async_playwright
    async with _starting_a_driver:
        given = os.environ.get("NODE_OPTIONS")
        set_up = quote(_DRIVER_SET_UP % json.dumps(str(workspace.folder)), safe="")
        os.environ["NODE_OPTIONS"] = f"{given or ''} --import=data:text/javascript,{set_up}"
        try:
            return await start().start()
        except Exception:  # it ignores signals only once it has loaded
            return await start().start()
        finally:
            del os.environ["NODE_OPTIONS"]
            os.environ.update({} if given is None else {"NODE_OPTIONS": given})


class PlaywrightTab:
    def __init__(self, page: Any, devtools: Any) -> None:
        self._page, self._devtools = page, devtools
        self._windows: list[Any] = []
        self._own(page)

    def _own(self, page: Any) -> None:
        self._windows.append(page)
        page.on("popup", self._own)

    async def send(self, method: str, /, **parameters: Any) -> Message:
        try:
            result: Message = await self._devtools.send(method, parameters)
        except Exception as error:  # the loss of the driver is a plain Exception
            raise DevToolsError(first_line(error)) from None
        return result

    def on(self, event: str, listener: Callable[[Message], None]) -> None:
        self._devtools.on(event, lambda message=None: listener(message or {}))

    async def cookies(self) -> list[Message]:
        return list(await self._page.context.cookies())

    async def wait_for(self, selector: str, state: str, seconds: float) -> None:
        with _in_our_terms():
            await self._first(selector).wait_for(state=state, timeout=seconds * 1000)

    async def act(self, name: str, selector: str, arguments: list[str], seconds: float) -> None:
        method = getattr(self._first(selector), "select_option" if name == "select" else name)
        with _in_our_terms():
            await method(*arguments, timeout=seconds * 1000)

    async def call(self, function: Callable[..., Any], arguments: list[Any], seconds: float) -> Any:
        self._page.set_default_timeout(seconds * 1000)
        with _in_our_terms():
            result = function(self._page, *arguments)
            if not inspect.isawaitable(result):
                raise TypeError("A BrowserSession's action must be an `async def`, which awaits the page's methods")
            return await in_task(result)

    async def close(self) -> None:
        while self._windows:
            await self._windows.pop().close()

    def _first(self, selector: str) -> Any:
        return self._page.locator(f"xpath={selector}" if is_xpath(selector) else selector).first


@contextmanager
def _in_our_terms() -> Iterator[None]:
    api = library()
    try:
        yield
    except api.TimeoutError:
        raise TimeoutError from None
    except api.Error as error:
        raise PageActionError(first_line(error)) from None
