"""Remakes dashboard.png and dashboard-dark.png: two workers crawl a made-up, unreliable shop on loopback.

It needs Chromium and the extra `browser`. This file is also the spider's module.
"""

import argparse
import math
import os
import random
import subprocess
import sys
import tempfile
import threading
import time
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

from crawlframe import Spider
from crawlframe.exceptions import DropItem

HERE = Path(__file__).resolve()
HOSTS = ["shop", "shop", "shop", "outlet", "outlet", "trade"]  # names under .example, which the shop serves as a proxy
KINDS = ["Assam", "Darjeeling", "Sencha", "Oolong", "Gunpowder", "Rooibos", "Longjing", "Earl Grey", "Matcha"]


class Shop(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def handle(self):
        with suppress(ConnectionError):
            super().handle()

    def do_GET(self):
        time.sleep(0.16 + 0.06 * math.sin(time.time() / 5) + random.random() * 0.05)
        has_trouble = time.time() % 40 < 7 and "outlet" in self.path
        (status,) = random.choices([200, 301, 404, 503, None], [88, 5, 4, 70 if has_trouble else 1, 1.5])
        if status is None:
            self.close_connection = True
            return
        dice = random.Random(self.path)
        number = dice.randrange(10**5)
        targets = (f"http://{dice.choice(HOSTS)}.example/tea/{dice.randrange(9000)}" for _ in range(3))
        links = "".join(f'<a href="{target}">More</a>' for target in targets)
        price = "on request" if number % 150 == 0 else f"{dice.uniform(3, 40):.2f}"
        picture = f'<img src="http://images.example/{number}.png">' if number % 4 == 0 else ""
        page = f"<h1>{dice.choice(KINDS)} no. {number % 90}</h1><b>{price}</b>{picture}{links}"
        body = page.ljust(dice.randrange(20_000, 60_000)).encode()
        self.send_response_only(status)
        self.send_header("Content-Type", "text/html; charset=utf-8")
        self.send_header("Content-Length", str(len(body)))
        self.send_header("Location", f"/tea/{number}")
        self.end_headers()
        self.wfile.write(body)


class DropDear:
    def process_item(self, item):
        if item["price"] > 38:
            raise DropItem("Too dear")
        return item


class Teas(Spider):
    name = "teas"
    start_urls = [f"http://shop.example/tea/{number}" for number in range(8)]
    custom_settings = {
        "CONCURRENT_REQUESTS": 24,
        "CONCURRENT_REQUESTS_PER_DOMAIN": 8,
        "DEPTH_PRIORITY": 1,
        "DOWNLOAD_DELAY": 0,
        "FILES_STORE": "files",
        "ITEM_PIPELINES": {DropDear: 1, "crawlframe.pipelines.files.FilesPipeline": 2},
        "MEDIA_ALLOW_REDIRECTS": True,
    }

    def parse(self, response):
        yield from response.follow_all(css="a")
        tea = {
            "name": response.css("h1::text").get(),
            "price": float(response.css("b::text").get()),
            "url": response.url,
        }
        pictures = response.css("img::attr(src)").getall()
        yield tea | ({"file_urls": pictures} if pictures else {})


def photograph(url, seconds, folder):
    from playwright.sync_api import sync_playwright

    from crawlframe.sessions.browser.chromium import find_chromium, usual_flags

    time.sleep(seconds)
    with sync_playwright() as playwright:
        flags = usual_flags(headless=True, verify_certificates=True)
        browser = playwright.chromium.launch(executable_path=find_chromium(None), args=flags)
        page = browser.new_page(viewport={"width": 1360, "height": 900})
        page.goto(url)
        page.wait_for_selector("#items dl")
        for scheme, name in (("light", "dashboard.png"), ("dark", "dashboard-dark.png")):
            page.emulate_media(color_scheme=scheme)
            page.wait_for_selector(f"#theme[aria-pressed={'true' if scheme == 'dark' else 'false'}]")
            page.screenshot(path=folder / name, full_page=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=float, default=75, help="how long the crawl runs first")
    parser.add_argument("--folder", type=Path, default=HERE.parent)
    options = parser.parse_args()
    shop = ThreadingHTTPServer(("127.0.0.1", 0), Shop)
    threading.Thread(target=shop.serve_forever, daemon=True).start()
    command = [sys.executable, "-m", "crawlframe", "runspider", HERE, "--dashboard", "--workers", "2"]
    command += ["--logfile", "log", "-L", "INFO"]
    environment = os.environ | {"http_proxy": f"http://127.0.0.1:{shop.server_port}", "no_proxy": ""}
    with (
        tempfile.TemporaryDirectory() as folder,
        subprocess.Popen(command, cwd=folder, env=environment, stderr=subprocess.PIPE, text=True) as crawl,
    ):
        try:
            url = next(line for line in crawl.stderr if line.startswith("Dashboard: ")).split()[1]
            photograph(url, options.seconds, options.folder)
        finally:
            crawl.terminate()
            crawl.communicate()


if __name__ == "__main__":
    main()
