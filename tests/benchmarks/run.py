"""Measure whole-process CPU time and peak memory of crawls of a loopback site, start-up included.

download    fetch each page from start(), and parse nothing
extract     walk the listings, and take two fields from each page
follow      a CrawlSpider that takes the same fields and follows every link, 50 a page
tls         extract, over HTTPS
gzip        extract, from compressed pages
cookies     extract, with two cookies set by each page and six sent back
components  extract, through a project's own two middlewares and two pipelines
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

HERE = Path(__file__).resolve().parent
SPIDERS = ["download", "extract", "follow"]
SERVER_CONDITIONS = ["tls", "gzip", "cookies"]
WORKLOADS = [*SPIDERS, *SERVER_CONDITIONS, "components"]
OTHER_APIS = ["scrapling", "crawlee"]  # these run only `extract`


def measure(python, package, environment, settings):
    """Give the CPU seconds, the megabytes and the items of one crawl."""
    command = [python, "-m", f"{package}.cmdline", "runspider", HERE / "spiders.py", "-O", "items.jsonl", "-L", "INFO"]
    if package in OTHER_APIS:
        command = [python, HERE / "peers.py"]
    with tempfile.TemporaryDirectory() as folder, open(f"{folder}/log", "w+") as log:
        crawl = subprocess.Popen(
            [*command, *(f"--set={setting}" for setting in settings)],
            cwd=folder,
            env={**os.environ, **environment, "BENCH_PACKAGE": package, "no_proxy": "*"},
            stderr=log,
        )
        _, status, usage = os.wait4(crawl.pid, 0)
        crawl.returncode = status
        if status:
            sys.exit(f"{Path(log.name).read_text()[-2000:]}\n{package} failed")
        items = sorted(
            map(json.loads, Path(folder, "items.jsonl").read_text().splitlines()), key=lambda item: item["url"]
        )
    return usage.ru_utime + usage.ru_stime, usage.ru_maxrss / (2**20 if sys.platform == "darwin" else 2**10), items


def compare(workload, site, authority, options):
    environment = {"BENCH_WORKLOAD": workload, "BENCH_SITE": site, "BENCH_PAGES": str(options.pages)}
    if workload == "tls":
        environment["SSL_CERT_FILE"] = authority
    peers = ["scrapy", *OTHER_APIS] if workload == "extract" else ["scrapy"]
    runs = {"crawlframe": (sys.executable, options.set)}
    runs |= {peer: (python, []) for peer in peers if (python := getattr(options, peer))}
    # The packages take turns, so that a slow spell of the machine falls on both.
    rounds = [
        {package: measure(python, package, environment, settings) for package, (python, settings) in runs.items()}
        for _ in range(options.rounds)
    ]
    best = {package: min((each[package] for each in rounds), key=lambda result: result[0]) for package in runs}
    for package, (seconds, megabytes, items) in best.items():
        if len(items) != options.pages or items != best["crawlframe"][2]:
            sys.exit(f"{workload}: {package} gave {len(items)} items, which are not the right ones")
        ratio = f"{seconds / best['crawlframe'][0]:6.1f}x" if package != "crawlframe" else ""
        print(
            f"{workload:12}{package:12}{seconds:7.2f} s CPU{megabytes:6.0f} MB{len(items):7} items{ratio}", flush=True
        )


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--workload", action="append", choices=WORKLOADS, help="repeatable; all by default")
    parser.add_argument("--pages", type=int, default=2000, help="a multiple of 25")
    parser.add_argument("--rounds", type=int, default=3, help="the cheapest round counts")
    for peer in ("scrapy", *OTHER_APIS):
        parser.add_argument(f"--{peer}", metavar="PYTHON", help=f"compare with the {peer.title()} that this Python has")
    parser.add_argument("-s", "--set", action="append", default=[], metavar="NAME=VALUE", help="for crawlframe alone")
    options = parser.parse_args()
    for workload in options.workload or WORKLOADS:
        command = [sys.executable, HERE / "server.py", str(options.pages), *{workload}.intersection(SERVER_CONDITIONS)]
        with tempfile.NamedTemporaryFile() as authority:
            server = subprocess.Popen(
                command, stdout=subprocess.PIPE, env={**os.environ, "BENCH_CA_FILE": authority.name}
            )
            try:
                scheme = "https" if workload == "tls" else "http"
                compare(workload, f"{scheme}://127.0.0.1:{int(server.stdout.readline())}", authority.name, options)
            finally:
                server.terminate()
                server.communicate()


if __name__ == "__main__":
    main()
