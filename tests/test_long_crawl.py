"""The benchmark of a long crawl runs, and can tell a crawl that grows."""

import re
from pathlib import Path

SCRIPT = Path(__file__).parent / "benchmarks/long_crawl.py"
LEAK = """
import os

class Leak:
    kept = []

    def process_item(self, item):
        self.kept += [b"x" * 500_000, open(os.devnull)]
        return item
"""


def test_a_crawl_that_leaks_is_not_flat(cli, monkeypatch):
    cli.write("leak.py", LEAK)
    monkeypatch.setenv("PYTHONPATH", str(cli.folder), prepend=":")
    done = cli.python(SCRIPT, "--pages", "100", "--speed", "100", "-s", 'ITEM_PIPELINES={"leak.Leak": 1}')
    assert re.findall(r"^ +(\d+) ", done.stdout, re.MULTILINE) == [str(10 * tenth) for tenth in range(1, 11)]
    assert done.returncode == 1
    assert re.search(r"Tenth 10 has \d+% more memory.*\nTenth 10 has \d+ more open files", done.stderr), done.stderr
