"""Measure what a worker under FRONTIER_URL costs, and what it costs Redis. Needs redis-server on PATH.

A worker's CPU time is the whole process's, start-up included. With --scrapy, scrapy-redis runs the same spider.
"""

import argparse
import socket
import subprocess
import sys
import tempfile
import time
from contextlib import contextmanager

import redis
from run import HERE, measure

SCRAPY_REDIS = ["SCHEDULER=scrapy_redis.scheduler.Scheduler", "DUPEFILTER_CLASS=scrapy_redis.dupefilter.RFPDupeFilter"]

# Queues that many product pages of a hundred hosts, and stops before it has sent any.
FILLER = """
import crawlframe

class Filler(crawlframe.Spider):
    name = "filler"
    start_urls = ["data:,"]

    def parse(self, response):
        self.crawler.pause()
        for number in range(int(self.count)):
            url = f"https://www.shop{number % 100:02}.invalid/products/blue-teapot-{number:07}"
            yield crawlframe.Request(url, self.product, headers={"Referer": url.rpartition("/")[0]})

    def product(self, response):
        return None
"""


@contextmanager
def redis_server():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    command = ["redis-server", "--bind", "127.0.0.1", "--port", str(port), "--save", ""]
    with (
        tempfile.TemporaryDirectory() as folder,
        subprocess.Popen(command, cwd=folder, stdout=subprocess.PIPE) as server,
    ):
        try:
            if not any(b"Ready to accept" in line for line in server.stdout):
                sys.exit("redis-server did not start")
            yield redis.Redis("127.0.0.1", port), f"redis://127.0.0.1:{port}"
        finally:
            server.terminate()


def spent(client):
    """Give the server's CPU seconds and the bytes that it has read and written."""
    info = client.info()
    return info["used_cpu_sys"] + info["used_cpu_user"], info["total_net_input_bytes"] + info["total_net_output_bytes"]


def crawl(python, package, environment, settings, client):
    client.flushall()
    before = spent(client)
    seconds, _, items = measure(python, package, environment, settings)
    return seconds, *(after - earlier for after, earlier in zip(spent(client), before, strict=True)), items


def compare(workload, site, client, url, options):
    environment = {"BENCH_WORKLOAD": workload, "BENCH_SITE": site, "BENCH_PAGES": str(options.pages)}
    runs = {"crawlframe": (sys.executable, "crawlframe", [f"FRONTIER_URL={url}", *options.set])}
    if options.scrapy:
        runs["scrapy-redis"] = options.scrapy, "scrapy", [*SCRAPY_REDIS, f"REDIS_URL={url}", *options.set]
    rounds = [
        {
            name: crawl(python, package, environment, settings, client)
            for name, (python, package, settings) in runs.items()
        }
        for _ in range(options.rounds)
    ]
    best = {name: min((each[name] for each in rounds), key=lambda result: result[0]) for name in runs}
    for name, (seconds, redis_seconds, traffic, items) in best.items():
        if items[0] != options.pages or items != best["crawlframe"][3]:
            sys.exit(f"{workload}: {name} gave {items[0]} items, which are not the right ones")
        worker, server = (1000 * each / options.pages for each in (seconds, redis_seconds))
        ratio = f"{seconds / best['crawlframe'][0]:6.1f}x" if name != "crawlframe" else ""
        figures = f"worker{worker:6.2f} ms, Redis{server:6.3f} ms and{traffic / options.pages:6.0f} bytes a page"
        print(f"{workload:10}{name:14}{figures}{ratio}", flush=True)


def measure_memory(client, url, count):
    def settled_memory():
        time.sleep(0.5)  # the server frees buffers and moves hash tables in the background
        return client.info()["used_memory"]

    client.flushall()
    before = settled_memory()
    with tempfile.TemporaryDirectory() as folder:
        with open(f"{folder}/filler.py", "w") as file:
            file.write(FILLER)
        command = [sys.executable, "-m", "crawlframe", "runspider", "filler.py", "-a", f"count={count}", "-L", "ERROR"]
        subprocess.run([*command, "-s", f"FRONTIER_URL={url}"], cwd=folder, check=False)  # a pause gives status 6
    (queue,) = client.keys("*:queue")
    if client.zcard(queue) != count:
        sys.exit(f"{client.zcard(queue)} requests were queued, not {count}")
    queued = settled_memory() - before
    client.delete(queue)
    done = settled_memory() - before
    print(f"memory: {queued / count:.0f} bytes a queued request, {done / count:.0f} once it is done")


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument(
        "--workload", action="append", choices=["download", "extract"], help="repeatable; all by default"
    )
    parser.add_argument("--pages", type=int, default=4000, help="a multiple of 25")
    parser.add_argument("--queued", type=int, default=100_000, help="for the measure of memory; 0 leaves it out")
    parser.add_argument("--rounds", type=int, default=3, help="the cheapest round counts")
    parser.add_argument("--scrapy", metavar="PYTHON", help="compare with the scrapy-redis that this Python has")
    parser.add_argument("-s", "--set", action="append", default=[], metavar="NAME=VALUE", help="for both")
    options = parser.parse_args()
    command = [sys.executable, HERE / "server.py", str(options.pages)]
    with redis_server() as (client, url), subprocess.Popen(command, stdout=subprocess.PIPE) as server:
        try:
            site = f"http://127.0.0.1:{int(server.stdout.readline())}"
            for workload in options.workload or ["download", "extract"]:
                compare(workload, site, client, url, options)
        finally:
            server.terminate()
        if options.queued:
            measure_memory(client, url, options.queued)


if __name__ == "__main__":
    main()
