"""Measure what --history costs: the CPU time of a first run, the disk of a quiet night, and memory with many items."""

import argparse
import os
import subprocess
import sys
import tempfile
from pathlib import Path
from statistics import median

HERE = Path(__file__).resolve().parent
HISTORY = ["--history", "history", "--key", "url", "--changes", "changes.jsonl"]
MANY_ITEMS = """
import crawlframe

class Many(crawlframe.Spider):
    name = "many"
    start_urls = ["data:,0"]

    def parse(self, response):
        first = int(response.text)
        for number in range(first, min(first + 1000, int(self.items))):
            yield {"url": f"/item/{number}", "name": f"Item {number}", "price": number / 4}
        if first + 1000 < int(self.items):
            yield crawlframe.Request(f"data:,{first + 1000}")
"""


def crawl(folder, spider, items, *flags, environment=None):
    """Return the CPU seconds and the peak megabytes of a crawl, which must give that many items."""
    command = [sys.executable, "-m", "crawlframe", "runspider", spider, "-O", "items.jsonl", "-L", "ERROR", *flags]
    process = subprocess.Popen(command, cwd=folder, env={**os.environ, "no_proxy": "*", **(environment or {})})
    _, process.returncode, usage = os.wait4(process.pid, 0)
    if process.returncode or lines_in(Path(folder, "items.jsonl")) != items:
        sys.exit(f"a crawl failed, or did not give {items} items")
    return usage.ru_utime + usage.ru_stime, usage.ru_maxrss / (2**20 if sys.platform == "darwin" else 2**10)


def lines_in(path):
    with path.open("rb") as file:
        return sum(1 for _ in file)


def disk(folder):
    return sum(path.stat().st_size for path in Path(folder, "history").rglob("*") if path.is_file())


def nights(site, pages):
    """Return the CPU seconds with no history, of a first night and of a quiet one, and the bytes after each night."""
    environment = {"BENCH_PACKAGE": "crawlframe", "BENCH_WORKLOAD": "extract", "BENCH_SITE": site}
    with tempfile.TemporaryDirectory() as folder:

        def seconds(*flags):
            spider = HERE / "spiders.py"
            return crawl(folder, spider, pages, *flags, environment=environment | {"BENCH_PAGES": str(pages)})[0]

        plain, first, size = seconds(), seconds(*HISTORY), disk(folder)
        if lines_in(Path(folder, "changes.jsonl")) != pages:
            sys.exit("the first night did not find every item new")
        quiet = seconds(*HISTORY)
        if lines_in(Path(folder, "changes.jsonl")):
            sys.exit("the quiet night found changes")
        return plain, first, quiet, size, disk(folder)


def many_items(count):
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "many.py").write_text(MANY_ITEMS)
        return crawl(folder, "many.py", count, "-a", f"items={count}", *HISTORY)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--pages", type=int, default=4000, help="a multiple of 25")
    parser.add_argument("--rounds", type=int, default=3, help="the median counts")
    parser.add_argument("--items", type=int, default=1_000_000, help="for memory. 0: none")
    parser.add_argument("--no-etag", action="store_true", help="the site answers no request with 304")
    options = parser.parse_args()
    command = [sys.executable, HERE / "server.py", str(options.pages), *([] if options.no_etag else ["etag"])]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as server:
        try:
            site = f"http://127.0.0.1:{int(server.stdout.readline())}"
            rounds = [nights(site, options.pages) for _ in range(options.rounds)]
        finally:
            server.terminate()
    for plain, first, quiet, size, _ in rounds:
        print(
            f"CPU: no history {plain:.2f} s, first night {first:.2f} s ({size / 1e6:.1f} MB), quiet night {quiet:.2f} s"
        )
    # A machine's speed drifts, so each run is compared with its neighbour in time.
    print(f"A first night takes {median(each[1] / each[0] for each in rounds):.2f} times the CPU")
    print(f"A quiet night adds {median(each[4] / each[3] - 1 for each in rounds):.1%} to the disk")
    for count in (options.items // 10, options.items) if options.items else ():
        seconds, megabytes = many_items(count)
        print(f"{count:,} items: {megabytes:.0f} MB at most, {seconds:.1f} s of CPU")


if __name__ == "__main__":
    main()
