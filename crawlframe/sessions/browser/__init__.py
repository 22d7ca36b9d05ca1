"""`BrowserSession`: pages as Chromium renders them, driven by Playwright."""

from __future__ import annotations

from crawlframe.sessions.browser.base import ChromiumSession
from crawlframe.sessions.browser.chromium import Launch
from crawlframe.sessions.browser.driver import Browser
from crawlframe.sessions.browser.errors import BrowserCrashError, PageActionError
from crawlframe.sessions.browser.playwright import PlaywrightBrowser, library

__all__ = ["BrowserCrashError", "BrowserSession", "PageActionError"]


class BrowserSession(ChromiumSession):
    """One browser holds all its pages. A function among the actions is an `async def`, given Playwright's `Page`."""

    @staticmethod
    def _require_library() -> None:
        library()

    async def _launch(self, launch: Launch) -> Browser:
        return await PlaywrightBrowser.launch(launch)
