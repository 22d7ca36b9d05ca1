"""Measure what --dashboard adds to the CPU time of a crawl while Chromium shows its page, start-up included.

A profiler gives the share of the dashboard's own code. Pairs of runs with it and without it show the whole difference,
where the machine's speed is steady enough. The browser's own time is not counted.
It needs Chromium and the extra `browser`.
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from statistics import median

from playwright.sync_api import sync_playwright

from crawlframe.sessions.browser.chromium import find_chromium, usual_flags

HERE = Path(__file__).resolve().parent


def measure(site, pages, page=None):
    """Give one crawl's CPU seconds, wall seconds and share in the monitor. With a page, it has the dashboard."""
    environment = {"BENCH_PACKAGE": "crawlframe", "BENCH_WORKLOAD": "extract", "BENCH_SITE": site, "no_proxy": "*"}
    command = [sys.executable, HERE / "sampled.py", "runspider", HERE / "spiders.py", "-O", "items.jsonl", "-L", "INFO"]
    command += ["--logfile", "log", *(["--dashboard"] if page else [])]
    environment = {**os.environ, **environment, "BENCH_PAGES": str(pages)}
    began = time.perf_counter()
    with (
        tempfile.TemporaryDirectory() as folder,
        subprocess.Popen(command, cwd=folder, env=environment, stderr=subprocess.PIPE, text=True) as crawl,
    ):
        if page:
            page.goto(crawl.stderr.readline().removeprefix("Dashboard: "))
        _, crawl.returncode, usage = os.wait4(crawl.pid, 0)
        seconds = time.perf_counter() - began
        if crawl.returncode or len(Path(folder, "items.jsonl").read_text().splitlines()) != pages:
            sys.exit(f"{crawl.stderr.read()}\nthe crawl failed")
        share = float(Path(folder, "share").read_text())
    if page:  # it has followed the crawl to its end
        page.get_by_role("region", name="Items", exact=True).locator(f"strong:text-is('{pages:,}')").wait_for()
    return usage.ru_utime + usage.ru_stime, seconds, share


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--pages", type=int, default=10_000, help="a multiple of 25, and enough for two seconds")
    parser.add_argument("--rounds", type=int, default=7, help="the median counts")
    options = parser.parse_args()
    with (
        subprocess.Popen([sys.executable, HERE / "server.py", str(options.pages)], stdout=subprocess.PIPE) as server,
        sync_playwright() as playwright,
    ):
        try:
            flags = usual_flags(headless=True, verify_certificates=True)
            page = playwright.chromium.launch(executable_path=find_chromium(None), args=flags).new_page()
            site = f"http://127.0.0.1:{int(server.stdout.readline())}"
            rounds = [[measure(site, options.pages, each) for each in (None, page)] for _ in range(options.rounds)]
        finally:
            server.terminate()
    # A machine's speed drifts, so each run is compared with its neighbour in time.
    shares = [watched / plain - 1 for (plain, *_), (watched, *_) in rounds]
    for ((plain, seconds, _), (watched, *_)), share in zip(rounds, shares, strict=True):
        print(f"{options.pages / seconds:,.0f} pages/s: {plain:.2f} s CPU, watched {watched:.2f} s: {share:+.1%}")
    own = [share for _, (*_, share) in rounds]
    print(f"Watched crawls took {median(shares):.1%} more CPU time")
    print(f"The dashboard's code took {median(own):.1%} of it, from {min(own):.1%} to {max(own):.1%}")


if __name__ == "__main__":
    main()
