"""The low-profile mode: a driven, headless Chromium that describes itself as an ordinary one does."""

from __future__ import annotations

import platform
import re
import subprocess
import sys
from typing import Any

from crawlframe.sessions.browser.chromium import START_SECONDS, script
from crawlframe.sessions.browser.driver import Tab
from crawlframe.sessions.browser.errors import BrowserStartError

# Chromium names one fixed system for each platform, whatever it really runs on.
_PLATFORM, _SYSTEM = (
    ("macOS", "Macintosh; Intel Mac OS X 10_15_7") if sys.platform == "darwin" else ("Linux", "X11; Linux x86_64")
)


class Disguise:
    """Building one runs the browser, to ask for its version."""

    def __init__(self, executable: str) -> None:
        version = self._version = _version_of(executable)
        self.user_agent = (
            f"Mozilla/5.0 ({_SYSTEM}) AppleWebKit/537.36 (KHTML, like Gecko) "
            f"Chrome/{version.partition('.')[0]}.0.0.0 Safari/537.36"
        )
        # The user agent's flag reaches workers and the frames of other sites, but blanks the detailed client hints.
        self.client_hints: dict[str, Any] = {
            "fullVersion": version,
            "platform": _PLATFORM,
            "platformVersion": platform.mac_ver()[0],
            "architecture": "arm" if platform.machine() in ("arm64", "aarch64") else "x86",
            "bitness": "64",
            "model": "",
            "mobile": False,
        }
        self.flags = [
            f"--user-agent={self.user_agent}",
            "--disable-blink-features=AutomationControlled",
            "--screen-info={1920x1080 workAreaBottom=40}",
            "--window-size=1920,1040",
            "--window-position=0,0",
        ]
        self.script = script("stealth.js")

    async def learn_brands(self, tab: Tab) -> None:
        """Ask the browser for its brands.

        They differ with each build and version, and only a secure page can ask for them.
        """
        await tab.send("Page.navigate", url="chrome://version")
        reply = await tab.send("Runtime.evaluate", expression="navigator.userAgentData.brands", returnByValue=True)
        brands = [each for each in reply["result"].get("value", ()) if "Headless" not in each["brand"]]
        if not brands:  # a policy can forbid that page; the brief hints still go out
            return
        major = self._version.partition(".")[0]
        self.client_hints["brands"] = brands
        self.client_hints["fullVersionList"] = [
            {**each, "version": self._version if each["version"] == major else f"{each['version']}.0.0.0"}
            for each in brands
        ]


def _version_of(executable: str) -> str:
    try:
        command = [executable, "--version"]
        done = subprocess.run(command, capture_output=True, timeout=START_SECONDS, check=False, start_new_session=True)
    except (OSError, subprocess.TimeoutExpired) as error:
        raise BrowserStartError(f"{executable} did not start: {error}") from None
    if found := re.search(rb"\d+\.\d+\.\d+\.\d+", done.stdout):
        return found[0].decode()
    raise BrowserStartError(f"{executable} --version names no version. Is it Chromium or Chrome?")
