"""Finding Chromium, and the flags that it is started with. Nothing is ever downloaded."""

from __future__ import annotations

import os
import shutil
from base64 import b64encode
from collections.abc import Sequence
from dataclasses import dataclass
from importlib.resources import files
from typing import Any

from crawlframe.sessions.browser.errors import BrowserStartError

START_SECONDS = 60

_BROWSERS = (
    "chromium",
    "chromium-browser",
    "google-chrome",
    "google-chrome-stable",
    "/Applications/Chromium.app/Contents/MacOS/Chromium",
    "/Applications/Google Chrome.app/Contents/MacOS/Google Chrome",
)
_NOWHERE = "http://127.0.0.1:1/"  # a port that Chromium refuses to connect to
_QUIET_FLAGS = (
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-quic",
    "--disable-sync",
    "--no-first-run",
    # With the flags above it still calls these services of Google's, and tells the first of each page's form fields.
    f"--autofill-server-url={_NOWHERE}",
    f"--component-updater=url-source={_NOWHERE}",
    f"--gaia-url={_NOWHERE}",
    "--no-proxy-server",  # the crawl chooses each request's proxy, not the browser's environment
    "--force-webrtc-ip-handling-policy=disable_non_proxied_udp",
    "--webrtc-ip-handling-policy=disable_non_proxied_udp",  # the same, as the full browser spells it
)
# Without this rule Chromium goes to loopback addresses directly, whatever the proxy.
PROXY_EVERYTHING = "<-loopback>"


@dataclass(frozen=True)
class Launch:
    executable: str
    headless: bool
    flags: tuple[str, ...]
    roots: tuple[bytes, ...]  # the certificates of the CAs to trust, in DER

    @property
    def preferences(self) -> dict[str, Any]:
        """Those of the profile. Chromium reads neither the system's CAs nor SSL_CERT_FILE, but takes CAs from here."""
        return {"certificates": {"ca_certificates": [b64encode(der).decode() for der in self.roots]}}


def find_chromium(given: str | os.PathLike[str] | None) -> str:
    return _find("Chromium or Chrome", _BROWSERS, given, "executable_path", "chromium")


def find_chromedriver(given: str | os.PathLike[str] | None) -> str:
    return _find("chromedriver", ["chromedriver"], given, "driver_path", "chromium-driver")


def _find(what: str, names: Sequence[str], given: str | os.PathLike[str] | None, option: str, package: str) -> str:
    for name in [os.path.expanduser(given)] if given else names:
        if path := shutil.which(name):
            return os.path.abspath(path)
    if given:
        raise BrowserStartError(f"{option}={os.fspath(given)!r} is not a program. Give the path of {what}")
    raise BrowserStartError(
        f"There is no {what} on PATH. Install it (on Debian: apt install {package}), or give the session {option}="
    )


def usual_flags(*, headless: bool, verify_certificates: bool) -> list[str]:
    flags = list(_QUIET_FLAGS)
    if headless:
        flags.append("--disable-gpu")
    if not verify_certificates:
        flags.append("--ignore-certificate-errors")
    if hasattr(os, "geteuid") and os.geteuid() == 0:
        flags.append("--no-sandbox")  # as root, Chromium does not start with its sandbox
    return flags


def start_error(launch: Launch, reason: str) -> BrowserStartError:
    hint = "" if launch.headless else " With headless=False it needs a screen."
    if "sandbox" in reason.lower():
        hint += " Where its sandbox cannot work, as in some containers, give the session args=['--no-sandbox']."
    return BrowserStartError(
        f"{launch.executable} did not start: {reason.rstrip('.')}. Check that it runs by itself.{hint}"
    )


def script(name: str) -> str:
    return files(__package__).joinpath(name).read_text(encoding="utf-8")
