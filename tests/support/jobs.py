"""Running a job inside the test process, and killing it."""

import csv
import io
import json
import shutil
from pathlib import Path
from xml.etree import ElementTree

from crawlframe import signals
from tests.support.crawling import crawl
from tests.support.site import links

FORMATS = ["json", "jsonl", "csv", "xml"]


class Jobs:
    """Runs crawls in the current folder, with JOBDIR=job."""

    def __init__(self, folder):
        self.folder = folder
        self.settings = {"JOBDIR": "job", "JOBDIR_CHECKPOINT_PAGES": 3, "FEEDS": {"items.jsonl": {}}}

    async def run(self, spidercls, settings=None, **arguments):
        return await crawl(spidercls, self.settings | (settings or {}), **arguments)

    async def kill(self, spidercls, settings=None, *, after, signal=signals.item_scraped, **arguments):
        """Leave the folder as a kill would have at the `after`th signal: with only what had reached its files."""
        image, count = self.folder.with_name("image"), 0

        def heard(sender):
            nonlocal count
            count += 1
            if count == after:
                shutil.copytree(self.folder, image)
                sender.stop()

        result = await self.run(spidercls, settings, receivers={signal: heard}, **arguments)
        assert count >= after, "the crawl ended before it was killed"
        for entry in self.folder.iterdir():
            shutil.rmtree(entry) if entry.is_dir() else entry.unlink()
        shutil.copytree(image, self.folder, dirs_exist_ok=True)
        shutil.rmtree(image)
        return result

    def bytes(self):
        files = {path: path.read_bytes() for path in self.folder.rglob("*") if path.is_file()}
        return {path: data for path, data in files.items() if data or path.suffix != ".journal"}  # empty, it is a lock


def read_items(path="items.jsonl", text=None):
    text = Path(path).read_bytes().decode() if text is None else text
    match Path(path).suffix:
        case ".json":
            return json.loads(text)
        case ".jsonl":
            return [json.loads(line) for line in text.splitlines()]
        case ".csv":
            return list(csv.DictReader(io.StringIO(text, newline="")))
    return [{field.tag: field.text for field in item} for item in ElementTree.fromstring(text)]


def read_paths(path="items.jsonl", text=None):
    return sorted(item["path"] for item in read_items(path, text))


def grow_tree(site, pages):
    """Give the site that many pages below /0, each linking to three more and back to /1. Give their paths."""
    for number in range(pages):
        site[f"/{number}"] = links(*range(3 * number + 1, min(3 * number + 4, pages)), 1)
    return sorted(f"/{number}" for number in range(pages))
