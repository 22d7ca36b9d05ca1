"""A program that runs chromedriver, and ends it and its browser when the crawl lets go of it or dies.

Run as `guard.py FOLDER COMMAND...`, with a pipe from the crawl as its input. It removes FOLDER at the end.
"""

from __future__ import annotations

import os
import select
import shutil
import signal
import subprocess
import sys
import time
from contextlib import suppress


def guard(folder: str, command: list[str]) -> None:
    signal.signal(signal.SIGTERM, lambda *_: sys.exit())
    try:
        _run(command)
    finally:
        for _ in range(20):  # a process that is still dying may write one more file
            shutil.rmtree(folder, ignore_errors=True)
            if not os.path.exists(folder):
                break
            time.sleep(0.05)


def _run(command: list[str]) -> None:
    crawl = os.getppid()
    driver = subprocess.Popen(command, stdin=subprocess.DEVNULL, start_new_session=True)
    try:
        # A process that the crawl forked holds the pipe open too, hence the look at the parent.
        while driver.poll() is None and os.getppid() == crawl and not select.select([sys.stdin], [], [], 0.1)[0]:
            pass
    finally:
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(driver.pid, signal.SIGKILL)
        driver.wait()


if __name__ == "__main__":
    guard(sys.argv[1], sys.argv[2:])
