"""Show that a long crawl with JOBDIR stays flat: its memory, open files and pages per second, for each tenth.

Each page gives an item, and links to one new page and to twenty that were seen, from all over the crawl. It goes
breadth first, with a twentieth of the pages waiting in the queue. So every tenth has the same work, and only the job
grows. The exit status is 1 if a page is missing, or if a tenth is worse than the first by more than is allowed.
"""

import argparse
import asyncio
import json
import os
import subprocess
import sys
import tempfile
import time
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple

import psutil
from server import Server, reply

from crawlframe import Request, Spider

TEXT = "<p>A few words about this page, as most pages have.</p>" * 40


class Pages:
    """Makes each reply when it is asked for, so that the site stays as fast as it began."""

    def __init__(self, count):
        self.count, self.waiting = count, count // 20

    def __getitem__(self, path):
        number = int(path[1:])
        first_ones = [each for each in (2 * number + 1, 2 * number + 2) if each < self.waiting]
        seen = [number * step // 20 for step in range(20)]
        targets = [each for each in (*first_ones, number + self.waiting, *seen) if each < self.count]
        links = "".join(f'<a href="/{each}">Page {each}</a>' for each in targets)
        return reply(f"<h1>{number}</h1>{TEXT}{links}", number, ())


async def serve(count):
    server = await asyncio.get_running_loop().create_server(lambda: Server(Pages(count)), "127.0.0.1", 0)
    print(server.sockets[0].getsockname()[1], flush=True)
    await server.serve_forever()


class Long(Spider):
    """Prints a sample of its own process at its first page, and at the end of each tenth."""

    name = "long"
    custom_settings = {"JOBDIR": "job", "SCHEDULER_DISK_QUEUE": "crawlframe.squeues.PickleFifoDiskQueue"}
    done = 0

    def start_requests(self):
        yield Request(f"{self.site}/0")

    def parse(self, response):
        self.done += 1
        if self.done == 1 or self.done % (int(self.pages) // 10) == 0:
            process = psutil.Process()
            sample = [self.done, time.monotonic(), time.process_time(), process.memory_info().rss, process.num_fds()]
            print(json.dumps(sample), flush=True)
        yield {"number": int(response.css("h1::text").get()), "url": response.url}
        yield from response.follow_all(css="a")


class Tenth(NamedTuple):
    pages: int
    megabytes: float
    files: int
    rate: float
    cpu_rate: float


def crawl(site, folder, options):
    """Give each tenth as it ends."""
    command = [sys.executable, "-m", "crawlframe", "runspider", Path(__file__).resolve(), "-O", "items.jsonl"]
    command += ["-L", "WARNING", "-a", f"site={site}", "-a", f"pages={options.pages}"]
    command += [f"--set={setting}" for setting in options.set]
    environment = {**os.environ, "no_proxy": "*"}
    with subprocess.Popen(command, cwd=folder, env=environment, stdout=subprocess.PIPE) as process:
        for before, (pages, wall, cpu, memory, files) in pairwise(map(json.loads, process.stdout)):
            count = pages - before[0]
            yield Tenth(pages, memory / 2**20, files, count / (wall - before[1]), count / (cpu - before[2]))
    if process.returncode:
        sys.exit(f"The crawl ended with status {process.returncode}")


def faults_in(tenths, options):
    first = tenths[0]
    for number, tenth in enumerate(tenths, 1):
        if tenth.megabytes > first.megabytes * (1 + options.memory / 100):
            yield f"Tenth {number} has {tenth.megabytes / first.megabytes - 1:.0%} more memory than the first"
        if tenth.files > first.files + options.files:
            yield f"Tenth {number} has {tenth.files - first.files} more open files than the first"
        if tenth.rate < first.rate * (1 - options.speed / 100):
            yield f"Tenth {number} is {1 - tenth.rate / first.rate:.0%} slower than the first"


def measure(site, options):
    """Print the table, and give what is wrong with it."""
    tenths = []
    print(f"{'pages':>8}{'MB':>8}{'files':>7}{'pages/s':>9}{'pages/CPU s':>13}")
    with tempfile.TemporaryDirectory() as folder:
        for tenth in crawl(site, folder, options):
            print("{:8}{:8.1f}{:7}{:9.0f}{:13.0f}".format(*tenth), flush=True)
            tenths.append(tenth)
        with open(f"{folder}/items.jsonl") as items:
            numbers = sorted(json.loads(line)["number"] for line in items)
    if numbers != list(range(options.pages)):
        return [f"There are {len(numbers)} items, and not one for each of the {options.pages} pages"]
    return list(faults_in(tenths, options))


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    add = parser.add_argument
    add("--pages", type=int, default=200_000, help="a multiple of 20")
    add("--memory", type=float, default=20, metavar="PERCENT", help="the growth allowed (%(default)s)")
    add("--files", type=int, default=4, metavar="COUNT", help="the further open files allowed (%(default)s)")
    add("--speed", type=float, default=20, metavar="PERCENT", help="the slowing allowed (%(default)s)")
    add("-s", "--set", action="append", default=[], metavar="NAME=VALUE", help="a setting for the crawl")
    add("--serve", action="store_true", help="only serve the site, and print its port")
    options = parser.parse_args()
    if options.pages < 20 or options.pages % 20:
        parser.error("--pages is a multiple of 20")
    if options.serve:
        asyncio.run(serve(options.pages))
    command = [sys.executable, __file__, "--serve", "--pages", str(options.pages)]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as server:
        try:
            faults = measure(f"http://127.0.0.1:{int(server.stdout.readline())}", options)
        finally:
            server.terminate()
    if faults:
        sys.exit("\n".join(faults))
    print("Flat")


if __name__ == "__main__":
    main()
