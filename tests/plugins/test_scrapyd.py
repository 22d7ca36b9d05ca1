import json
import sys
from zipfile import ZipFile

import pytest
import requests

from tests.plugins.support import serving
from tests.support.ports import unused_port
from tests.support.servers import eventually
from tests.support.site import Page

SPIDER = """
import scrapy

class Tea(scrapy.Spider):
    name = "tea"

    def start_requests(self):
        yield scrapy.Request(self.url)

    def parse(self, response):
        yield {"text": response.text, "shop": self.settings["SHOP"], "by": type(response).__module__.split(".")[0]}
        if hasattr(self, "endless"):
            yield response.request.replace(dont_filter=True)
"""
EGG = {
    "EGG-INFO/PKG-INFO": "Metadata-Version: 1.0\nName: project\nVersion: 1.0\n",
    "EGG-INFO/entry_points.txt": "[scrapy]\nsettings = shop.settings\n",
    "shop/__init__.py": "",
    "shop/settings.py": "SPIDER_MODULES = ['shop.spiders']\nSHOP = 'from the egg'\n",
    "shop/spiders/__init__.py": "",
    "shop/spiders/tea.py": SPIDER,
}


class Scrapyd:
    def __init__(self, url):
        self.url = url

    def get(self, path, **parameters):
        return requests.get(f"{self.url}/{path}", {"project": "shop", **parameters}, timeout=60)

    def post(self, path, files=None, **fields):
        answer = requests.post(f"{self.url}/{path}", {"project": "shop", **fields}, files=files, timeout=60).json()
        assert answer["status"] == "ok", answer
        return answer

    def outcome(self, job):
        """Wait for a job to end, and give its items and its log."""
        eventually(lambda: self.get("status.json", job=job).json()["currstate"] == "finished")
        items = self.get(f"items/shop/tea/{job}.jl").text
        return [json.loads(line) for line in items.splitlines()], self.get(f"logs/shop/tea/{job}.log").text


@pytest.fixture
def scrapyd(cli):
    """A running Scrapyd, to which the project `shop` is deployed."""
    port = unused_port()
    cli.write(
        "scrapyd.conf",
        f"""
        [scrapyd]
        runner = crawlframe.compat.scrapyd
        bind_address = 127.0.0.1
        http_port = {port}
        items_dir = items
        poll_interval = 0.1
        """,
    )
    with ZipFile(cli.folder / "upload.zip", "w") as egg:
        for name, text in EGG.items():
            egg.writestr(name, text)
    with serving([sys.executable, "-m", "scrapyd", "--pidfile="], port, cli.folder):
        server = Scrapyd(f"http://127.0.0.1:{port}")
        server.post("addversion.json", {"egg": (cli.folder / "upload.zip").read_bytes()}, version="1")
        yield server


def test_a_deployed_project_s_job_runs_on_crawlframe(scrapyd, site):
    site["/"] = "assam"
    assert scrapyd.get("listspiders.json").json()["spiders"] == ["tea"]
    job = scrapyd.post("schedule.json", spider="tea", url=site.url, setting="USER_AGENT=kettle")["jobid"]
    items, log = scrapyd.outcome(job)
    assert items == [{"text": "assam", "shop": "from the egg", "by": "crawlframe"}]
    assert site.hit("/").headers["User-Agent"] == "kettle"
    assert "Spider closed (finished)" in log


def test_a_cancelled_job_closes_cleanly(scrapyd, site):
    site["/"] = Page("assam", seconds=0.05)
    job = scrapyd.post("schedule.json", spider="tea", url=site.url, endless=1)["jobid"]
    site.wait_for_hits(2)
    scrapyd.post("cancel.json", job=job)
    items, log = scrapyd.outcome(job)
    assert len(items) == len(site.hits)
    assert "Spider closed (shutdown)" in log
