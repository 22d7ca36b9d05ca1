"""Measure the wall time of a parse-heavy crawl of one host, in one process and with --workers, start-up included."""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from statistics import median

HERE = Path(__file__).resolve().parent


def measure(workers, site, pages):
    """Give the seconds and the items of one crawl."""
    environment = {"BENCH_PACKAGE": "crawlframe", "BENCH_WORKLOAD": "parse", "BENCH_SITE": site, "no_proxy": "*"}
    command = [sys.executable, "-m", "crawlframe", "runspider", HERE / "spiders.py", "-O", "items.jsonl", "-L", "ERROR"]
    with tempfile.TemporaryDirectory() as folder:
        began = time.perf_counter()
        subprocess.run(
            [*command, "--workers", str(workers)],
            cwd=folder,
            env={**os.environ, **environment, "BENCH_PAGES": str(pages)},
            check=True,
        )
        return time.perf_counter() - began, sorted(Path(folder, "items.jsonl").read_text().splitlines())


def measure_round(workers, site, pages):
    """Give one process, the workers, and the slowest of as many unrelated crawls side by side."""
    one, many = measure(1, site, pages), measure(workers, site, pages)
    with ThreadPoolExecutor(workers) as pool:
        return one, many, max(pool.map(lambda _: measure(1, site, pages), range(workers)))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--workers", type=int, default=2)
    parser.add_argument("--pages", type=int, default=4000, help="a multiple of 25")
    parser.add_argument("--rounds", type=int, default=3, help="the median counts")
    options = parser.parse_args()
    with subprocess.Popen([sys.executable, HERE / "server.py", str(options.pages)], stdout=subprocess.PIPE) as server:
        try:
            site = f"http://127.0.0.1:{int(server.stdout.readline())}"
            rounds = [measure_round(options.workers, site, options.pages) for _ in range(options.rounds)]
        finally:
            server.terminate()
    if any(len(items) != options.pages or items != rounds[0][0][1] for each in rounds for _, items in each):
        sys.exit("the crawls gave different items")
    # A machine's speed drifts, so each run is compared with its neighbour in time.
    ratios = [one / many for (one, _), (many, _), _ in rounds]
    for ((one, _), (many, _), (apart, _)), ratio in zip(rounds, ratios, strict=True):
        limit = options.workers * one / apart  # virtual cores may share a real one
        print(f"one process {one:.1f} s, {options.workers} workers {many:.1f} s: {ratio:.2f} of a possible {limit:.2f}")
    print(f"{options.workers} workers are {median(ratios):.2f} times as fast as one process")


if __name__ == "__main__":
    main()
