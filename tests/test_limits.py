"""docs/reference/limits.md has the code's figures, and leaves out none of its limits."""

import inspect
import re
from fnmatch import fnmatch
from functools import reduce
from importlib import import_module
from pathlib import Path

import pytest

from crawlframe.compat import SCRAPY_DEFAULTS
from crawlframe.settings import default_settings

ROOT = Path(__file__).parent.parent
PAGE = (ROOT / "docs/reference/limits.md").read_text(encoding="utf-8")
LIMITS = [line.split(" | ")[1] for line in PAGE.splitlines() if line.startswith("| ") and " | Limit | " not in line]

UNITS = {"KiB": 2**10, "MiB": 2**20, "GiB": 2**30, "h": 3600, "years": 365 * 24 * 3600}
FIGURE = r"(?P<number>none|\d(?:[\d,.]*\d)?)(?: (?P<unit>\w+))?"
OF_SETTING = re.compile(rf"`(?P<name>[A-Z\d_]+)`, {FIGURE}(?P<dagger> †)?")
OF_CONSTANT = re.compile(
    rf"{FIGURE}<!-- (?:(?P<factor>\d+) \* )?(?P<module>[\w.]+):(?P<name>[\w.]+)(?:\((?P<argument>\w+)\))? -->"
)

LIMITING_SETTING = re.compile(r"MAX|LIMIT|LONGEST|TIMEOUT|CONCURRENT|SIZE|_TIMES")
LIMITING_CONSTANT = re.compile(r"^(_?(?:MAX|MOST|LONGEST|DEEPEST)(?:_\w+)?) = \d", re.MULTILINE)
NO_LIMITS = (
    # Settings that are a version, or have no effect.
    *("DOWNLOAD_TLS_MAX_VERSION", "REMOTE_CONTROL_*"),
    # Caches, and steps of a calculation.
    *("*_REMEMBERED_*", "*:_MAX_RESOLVED", "*:_LONGEST_PAUSE_SECONDS", "*:_MOST_DOUBLINGS"),
    *("*:_MOST_SOCKETS_BETWEEN_REVIEWS", "*:_LONGEST_EMPTY", "http.shapes:*"),
    *("*:_MAX_LENGTH_DIGITS", "*:_MOST_NULS", "*:_LONGEST_WAY_SECONDS", "*:_LONGEST_TOKEN", "*:_MOST_PLACES"),
    # How long a message or a listing gets.
    *("explain.*", "*.report:*", "*_GLIMPSED", "replay.differences:*", "exporters.values:*"),
    *("summary.health:*", "summary.text:_MOST_EMPTY", "monitor.latest:*", "monitor.redis:*"),
)


def stated(found):
    return 0 if found["number"] == "none" else float(found["number"].replace(",", "")) * UNITS.get(found["unit"], 1)


def value_of(found):
    module = found["module"] if found["module"].startswith("PIL.") else f"crawlframe.{found['module']}"
    value = reduce(getattr, found["name"].split("."), import_module(module))
    if found["argument"]:
        value = inspect.signature(getattr(value, "fget", value)).parameters[found["argument"]].default
    return value * int(found["factor"] or 1)


@pytest.mark.parametrize("found", list(OF_SETTING.finditer(PAGE)), ids=lambda found: found["name"])
def test_a_settings_figure_is_its_default(found):
    assert stated(found) == (getattr(default_settings, found["name"]) or 0)
    assert bool(found["dagger"]) == (SCRAPY_DEFAULTS.get(found["name"], "the same") in (0, None))


@pytest.mark.parametrize(
    "found", list(OF_CONSTANT.finditer(PAGE)), ids=lambda found: f"{found['module']}:{found['name']}"
)
def test_a_fixed_figure_is_the_one_in_the_code(found):
    assert stated(found) == value_of(found)


def test_each_figure_has_a_source():
    assert len(LIMITS) > 100
    assert [each for each in LIMITS if re.search(r"\b\d", OF_SETTING.sub("", OF_CONSTANT.sub("", each)))] == []


def test_each_limit_in_the_code_is_on_the_page():
    names = set(filter(LIMITING_SETTING.search, default_settings.__all__))
    for path in (ROOT / "crawlframe").rglob("*.py"):
        module = ".".join(path.relative_to(ROOT / "crawlframe").with_suffix("").parts).removesuffix(".__init__")
        names |= {f"{module}:{name}" for name in LIMITING_CONSTANT.findall(path.read_text(encoding="utf-8"))}
    names -= {found["name"] for found in OF_SETTING.finditer(PAGE)}
    names -= {f"{found['module']}:{found['name']}" for found in OF_CONSTANT.finditer(PAGE)}
    missing = sorted(name for name in names if not any(fnmatch(name, pattern) for pattern in NO_LIMITS))
    assert missing == [], "Give each a row in docs/reference/limits.md, or if no user can meet it, a place in NO_LIMITS"
