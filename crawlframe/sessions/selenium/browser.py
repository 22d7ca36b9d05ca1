"""Chromium, driven by Selenium. chromedriver is started here, so Selenium Manager never runs."""

from __future__ import annotations

import asyncio
import logging
import re
from contextlib import suppress
from typing import Any

from crawlframe._internal.extras import require
from crawlframe.sessions.browser.chromium import PROXY_EVERYTHING, START_SECONDS, Launch, start_error
from crawlframe.sessions.browser.errors import BrowserStartError
from crawlframe.sessions.browser.threads import THREAD_NAME, in_thread
from crawlframe.sessions.browser.workspace import Workspace
from crawlframe.sessions.selenium.devtools import DevTools
from crawlframe.sessions.selenium.tab import SeleniumTab

MAX_PORTS_TRIED = 10

# The first two would try https in place of the http that was asked for. The others call Google.
_FEATURES_OFF = "--disable-features=" + ",".join(
    [
        "HttpsUpgrades",
        "HttpsFirstBalancedModeAutoEnable",
        "NetworkTimeServiceQuerying",
        "OptimizationHints",
        "AimEnabled",
        "PreconnectToSearch",
    ]
)


class _PortTaken(BrowserStartError):
    """chromedriver takes a port that is free in IPv6, and exits if that one is not free in IPv4."""


def library() -> Any:
    return require("selenium.webdriver", "selenium")


class SeleniumBrowser:
    """A WebDriver is on one tab at a time, so this has one page open at most."""

    _port: int
    _driver: Any
    _devtools: DevTools

    def __init__(self, driver_path: str) -> None:
        self._workspace = Workspace(driver_path, "--port=0")

    @classmethod
    async def launch(cls, launch: Launch, driver_path: str) -> SeleniumBrowser:
        _keep_commands_out_of_the_log()
        for _ in range(MAX_PORTS_TRIED - 1):
            with suppress(_PortTaken):
                return await cls._launch_once(launch, driver_path)
        return await cls._launch_once(launch, driver_path)

    @classmethod
    async def _launch_once(cls, launch: Launch, driver_path: str) -> SeleniumBrowser:
        browser = cls(driver_path)
        try:
            await asyncio.wait_for(browser._connect(launch, driver_path), START_SECONDS)
        except BaseException as error:
            await browser.close()
            if isinstance(error, Exception) and not isinstance(error, BrowserStartError):
                reason = getattr(error, "msg", None) or str(error) or "it does not answer"
                raise start_error(launch, " ".join(reason.partition("; For documentation")[0].split())) from None
            raise
        return browser

    async def _connect(self, launch: Launch, driver_path: str) -> None:
        self._port = await self._read_port(driver_path)
        self._driver = await in_thread(_open_webdriver, self._port, launch)
        self._devtools = await DevTools.connect(self._driver.capabilities["goog:chromeOptions"]["debuggerAddress"])

    async def _read_port(self, driver_path: str) -> int:
        with self._workspace.output as log:
            said = b""
            while not (found := re.search(rb"successfully on port (\d+)\D", said := said + log.read())):
                if self._workspace.has_ended:
                    last_words = (said + log.read()).decode(errors="replace").strip().rpartition("\n")[2]
                    if "port not available" in last_words:
                        raise _PortTaken(f"{driver_path} found no free port: {last_words}")
                    raise BrowserStartError(
                        f"{driver_path} did not start: {last_words or 'it said nothing'}. Is it chromedriver?"
                    )
                await asyncio.sleep(0.01)
        return int(found[1])

    async def open_context(self, proxy: str | None) -> str:
        route = {"proxyServer": proxy, "proxyBypassList": PROXY_EVERYTHING} if proxy else {}
        context = await self._devtools.send("Target.createBrowserContext", route)
        await self._devtools.send("Browser.setDownloadBehavior", {"behavior": "deny", **context})
        return str(context["browserContextId"])

    async def close_context(self, context: str) -> None:
        await self._devtools.send("Target.disposeBrowserContext", {"browserContextId": context})

    async def open_tab(self, context: str) -> SeleniumTab:
        return await SeleniumTab.open(self._driver, self._devtools, context)

    async def ping(self) -> None:
        _, to_driver = await asyncio.open_connection("127.0.0.1", self._port)
        to_driver.close()
        await self._devtools.send("Browser.getVersion")

    async def close(self) -> None:
        await self._workspace.close()
        if hasattr(self, "_driver"):
            self._driver.command_executor.close()


def _keep_commands_out_of_the_log() -> None:
    """At DEBUG, Selenium logs each command and its answer, with typed passwords and cookies."""
    selenium = logging.getLogger("selenium")
    selenium.setLevel(selenium.level or logging.INFO)
    logging.getLogger("urllib3.connectionpool").addFilter(_is_not_ours)


def _is_not_ours(record: logging.LogRecord) -> bool:
    return record.threadName != THREAD_NAME


def _open_webdriver(port: int, launch: Launch) -> Any:
    webdriver = library()
    options = webdriver.ChromeOptions()
    options.binary_location = launch.executable
    for flag in [*launch.flags, _FEATURES_OFF, *(["--headless=new"] if launch.headless else [])]:
        options.add_argument(flag)
    options.add_experimental_option("excludeSwitches", ["enable-automation"])
    options.add_experimental_option("prefs", launch.preferences)
    options.page_load_strategy = "eager"
    options.unhandled_prompt_behavior = "dismiss"
    remote = require("selenium.webdriver.chrome.remote_connection", "selenium")
    connection = remote.ChromeRemoteConnection(f"http://127.0.0.1:{port}", ignore_proxy=True)
    # The usual detector tries to upload any typed text that names a file, which chromedriver refuses.
    detector = require("selenium.webdriver.remote.file_detector", "selenium").UselessFileDetector()
    return webdriver.Remote(connection, options=options, file_detector=detector)
