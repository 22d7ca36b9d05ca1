"""`SeleniumSession`: pages as Chromium renders them, driven by Selenium WebDriver."""

from __future__ import annotations

import os
from typing import Any

from crawlframe.sessions.browser.base import ChromiumSession
from crawlframe.sessions.browser.chromium import Launch, find_chromedriver, find_chromium
from crawlframe.sessions.browser.driver import Browser
from crawlframe.sessions.selenium.browser import SeleniumBrowser, library

__all__ = ["SeleniumSession"]


class SeleniumSession(ChromiumSession):
    """A browser session that Selenium drives.

    Each open page has a browser of its own. A function among the actions gets the `WebDriver`, in a thread.
    """

    _pages_per_browser = 1

    def __init__(
        self, *, max_pages: int = 2, driver_path: str | os.PathLike[str] | None = None, **options: Any
    ) -> None:
        super().__init__(max_pages=max_pages, **options)
        self.driver_path = driver_path

    @staticmethod
    def _require_library() -> None:
        library()

    @staticmethod
    def _find_programs(
        executable_path: str | os.PathLike[str] | None = None, driver_path: str | os.PathLike[str] | None = None
    ) -> None:
        find_chromium(executable_path)
        find_chromedriver(driver_path)

    async def _launch(self, launch: Launch) -> Browser:
        return await SeleniumBrowser.launch(launch, find_chromedriver(self.driver_path))
