"""A program that cleans up after a browser, when the crawl lets go of it or dies.

Run as `guard.py FOLDER [COMMAND...]`, with a pipe from the crawl as its input. It runs COMMAND, which is chromedriver,
and ends that with its browser. Playwright's driver ends its browser itself. Then it removes FOLDER.
"""

from __future__ import annotations

import os
import select
import shutil
import signal
import subprocess
import sys
import time
from collections.abc import Callable
from contextlib import suppress

_BROWSER_END_SECONDS = 5


def guard(folder: str, command: list[str]) -> None:
    signal.signal(signal.SIGTERM, lambda *_: sys.exit())
    try:
        if command:
            _run(command)
        else:
            _wait_for_crawl(lambda: False)
    finally:
        _wait_for_browser(os.path.join(folder, "profile"))
        for _ in range(20):  # a process that is still dying may write one more file
            shutil.rmtree(folder, ignore_errors=True)
            if not os.path.exists(folder):
                break
            time.sleep(0.05)


def _wait_for_crawl(is_over: Callable[[], bool]) -> None:
    crawl = os.getppid()
    # A process that the crawl forked holds the pipe open too, hence the look at the parent.
    while not is_over() and os.getppid() == crawl and not select.select([sys.stdin], [], [], 0.1)[0]:
        pass


def _wait_for_browser(profile: str) -> None:
    """Chromium writes to its profile as it ends. Its lock there is a link to HOST-PID."""
    with suppress(OSError, ValueError):
        pid = int(os.readlink(os.path.join(profile, "SingletonLock")).rpartition("-")[2])
        deadline = time.monotonic() + _BROWSER_END_SECONDS
        while time.monotonic() < deadline:
            os.kill(pid, 0)
            time.sleep(0.02)


def _run(command: list[str]) -> None:
    driver = subprocess.Popen(command, stdin=subprocess.DEVNULL, start_new_session=True)
    try:
        _wait_for_crawl(lambda: driver.poll() is not None)
    finally:
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(driver.pid, signal.SIGKILL)
        driver.wait()


if __name__ == "__main__":
    guard(sys.argv[1], sys.argv[2:])
