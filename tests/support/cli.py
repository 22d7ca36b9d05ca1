"""Running the command line in a folder, as a user does."""

import json
import subprocess
import sys
from textwrap import dedent, indent

from tests.support import forkserver

COMMAND = [sys.executable, "-m", "crawlframe"]
TIMEOUT = 120


class Cli:
    def __init__(self, folder):
        self.folder = folder

    def __call__(self, *args, cwd=".", **options):
        if not options and forkserver.can_run():
            return forkserver.run(args, self.folder / cwd, TIMEOUT)
        return self.python(*COMMAND[1:], *args, cwd=cwd, **options)

    def python(self, *args, cwd=".", **options):
        options = {"capture_output": True, "text": True, "timeout": TIMEOUT, **options}
        return subprocess.run([sys.executable, *args], cwd=self.folder / cwd, check=False, **options)

    def start(self, *args):
        return subprocess.Popen([*COMMAND, *args], cwd=self.folder, stderr=subprocess.PIPE, text=True)

    def write(self, name, text):
        (self.folder / name).parent.mkdir(parents=True, exist_ok=True)
        (self.folder / name).write_text(dedent(text), encoding="utf-8")

    def read(self, name):
        return (self.folder / name).read_text(encoding="utf-8")

    def json(self, name):
        return json.loads(self.read(name))

    def add_settings(self, **settings):
        lines = "".join(f"{name} = {value!r}\n" for name, value in settings.items())
        self.write("shop/settings.py", self.read("shop/settings.py") + lines)

    def add_scrapy_project(self):
        """Lay out a Scrapy project `shop` with no spiders."""
        self.write("scrapy.cfg", "[settings]\ndefault = shop.settings\n")
        self.write("shop/__init__.py", "")
        self.write("shop/spiders/__init__.py", "")
        self.write("shop/settings.py", "import scrapy\n")
        self.add_settings(BOT_NAME="shop", SPIDER_MODULES=["shop.spiders"], NEWSPIDER_MODULE="shop.spiders")

    def spider(self, body, path="shop/spiders/tea.py"):
        """Write the spider `tea` with this class body."""
        head = "from crawlframe import Request, Spider\n\nclass Tea(Spider):\n    name = 'tea'\n"
        self.write(path, head + indent(dedent(body), "    ") + "\n")


def refusal(done, status=1):
    """Check that a command stopped with one message and no traceback, and give the message."""
    assert done.returncode == status, done.stderr
    assert "Traceback" not in done.stderr
    assert done.stderr.count("crawlframe: error: ") == 1
    assert "Crawled (" not in done.stderr
    return done.stderr.partition("crawlframe: error: ")[2]
