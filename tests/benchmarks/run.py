"""Measure whole-process CPU time and peak memory of crawls of a loopback site, start-up included.

In a Scrapy project with middlewares, a pipeline, an item loader, robots.txt, cookies and gzip:
project     walk the listings over HTTPS, and load an item from each page
rules       the same as a CrawlSpider that follows every link, 50 a page
short       project, on 25 pages, beside as many other spider modules as --pages
broad       two pages from each of five times as many hosts as --pages, with JOBDIR

In one file, with no components:
extract     walk the listings, and take two fields from each page
download    fetch each page from start(), and parse nothing
"""

import argparse
import json
import os
import resource
import shutil
import subprocess
import sys
import tempfile
from contextlib import contextmanager
from pathlib import Path

HERE = Path(__file__).resolve().parent
SECURE = ["tls", "gzip", "cookies"]
# The conditions on the server, for each workload of the project.
PROJECT = {"project": SECURE, "rules": SECURE, "short": SECURE, "broad": ["gzip", "cookies"]}
WORKLOADS = [*PROJECT, "extract", "download"]
OTHER_APIS = ["scrapling", "crawlee"]  # these run only `extract`
OTHER_SPIDER = """\
from scrapy.linkextractors import LinkExtractor
from scrapy.spiders import CrawlSpider, Rule

from shop.items import load_product


class Shop{0}(CrawlSpider):
    name = "shop{0}"
    allowed_domains = ["shop{0}.test"]
    start_urls = ["https://shop{0}.test/"]
    rules = [Rule(LinkExtractor(allow=r"/shop{0}/[a-z-]+/[0-9]+$"), "item"), Rule()]

    def item(self, response):
        if response.css(".in-stock"):
            yield load_product(response)
"""


def measure(python, package, environment, settings, project=None):
    """Give the CPU seconds, the megabytes and the items of one crawl."""
    crawl = ["crawl", environment["BENCH_WORKLOAD"]] if project else ["runspider", HERE / "spiders.py", "-L", "INFO"]
    command = [python, "-m", f"{package}.cmdline", *crawl, "-O", "items.jsonl"]
    if package in OTHER_APIS:
        command = [python, HERE / "peers.py"]
    environment = {**os.environ, **environment, "BENCH_PACKAGE": package, "no_proxy": "*"}
    environment |= {"PYTHONDONTWRITEBYTECODE": "", "TLDEXTRACT_PUBLIC_SUFFIX_LIST_URLS": ""}  # Scrapy would fetch it
    with tempfile.TemporaryDirectory() as scratch, open(f"{scratch}/log", "w+") as log:
        folder = Path(project or scratch)
        shutil.rmtree(folder / "job", ignore_errors=True)
        command += [f"--set={setting}" for setting in settings]
        crawl = subprocess.Popen(command, cwd=folder, env=environment, stderr=log)
        _, status, usage = os.wait4(crawl.pid, 0)
        crawl.returncode = status
        if status:
            sys.exit(f"{Path(log.name).read_text()[-2000:]}\n{package} failed")
        items = sorted(json.dumps(json.loads(line), sort_keys=True) for line in (folder / "items.jsonl").open())
    # A child's peak starts at its parent's size, so the items are not kept.
    megabytes = usage.ru_maxrss / (2**20 if sys.platform == "darwin" else 2**10)
    return usage.ru_utime + usage.ru_stime, megabytes, (len(items), hash(tuple(items)))


@contextmanager
def project_for(workload, options):
    """Give the folder of a copy of the Scrapy project, or None for a workload that has none."""
    with tempfile.TemporaryDirectory() as folder:
        shutil.copytree(HERE / "project", folder, dirs_exist_ok=True)
        for number in range(options.pages if workload == "short" else 0):
            Path(folder, f"shop/spiders/shop{number}.py").write_text(OTHER_SPIDER.format(number))
        yield folder if workload in PROJECT else None


@contextmanager
def site_for(workload, pages):
    """Give the environment in which the spiders find the server."""
    conditions = PROJECT.get(workload, [])
    with tempfile.NamedTemporaryFile() as authority:
        command = [sys.executable, HERE / "server.py", str(25 if workload == "broad" else pages), *conditions]
        server = subprocess.Popen(command, stdout=subprocess.PIPE, env={**os.environ, "BENCH_CA_FILE": authority.name})
        try:
            site = f"{'https' if 'tls' in conditions else 'http'}://127.0.0.1:{int(server.stdout.readline())}"
            trust = {"SSL_CERT_FILE": authority.name} if "tls" in conditions else {}
            yield {"BENCH_WORKLOAD": workload, "BENCH_SITE": site, "BENCH_PAGES": str(pages), **trust}
        finally:
            server.terminate()
            server.communicate()


def compare(workload, options):
    pages = {"short": 25, "broad": options.pages * 10}.get(workload, options.pages)
    peers = ["scrapy", *OTHER_APIS] if workload == "extract" else ["scrapy"]
    runs = {"crawlframe": (sys.executable, options.set)}
    runs |= {peer: (python, []) for peer in peers if (python := getattr(options, peer))}
    with site_for(workload, pages) as environment, project_for(workload, options) as project:
        # The packages take turns, so that a slow spell of the machine falls on both.
        rounds = [
            {name: measure(python, name, environment, settings, project) for name, (python, settings) in runs.items()}
            for _ in range(options.rounds)
        ]
    best = {package: min(each[package] for each in rounds) for package in runs}
    for package, (seconds, megabytes, items) in best.items():
        if items[0] != pages or items != best["crawlframe"][2]:
            sys.exit(f"{workload}: {package} gave {items[0]} items, which are not the right ones")
        ratio = f"{seconds / best['crawlframe'][0]:6.1f}x" if package != "crawlframe" else ""
        print(f"{workload:12}{package:12}{seconds:7.2f} s CPU{megabytes:6.0f} MB{pages:7} items{ratio}", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--workload", action="append", choices=WORKLOADS, help="repeatable; all by default")
    parser.add_argument("--pages", type=int, default=2000, help="a multiple of 25")
    parser.add_argument("--rounds", type=int, default=3, help="the cheapest round counts")
    for peer in ("scrapy", *OTHER_APIS):
        parser.add_argument(f"--{peer}", metavar="PYTHON", help=f"compare with the {peer.title()} that this Python has")
    parser.add_argument("-s", "--set", action="append", default=[], metavar="NAME=VALUE", help="for crawlframe alone")
    options = parser.parse_args()
    most = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    resource.setrlimit(resource.RLIMIT_NOFILE, (most, most))  # Scrapy keeps a connection to each host
    for workload in options.workload or WORKLOADS:
        compare(workload, options)


if __name__ == "__main__":
    main()
