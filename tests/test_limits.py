"""docs/reference/limits.md has the code's figures, and leaves out no limit that can change a result."""

import inspect
import re
from fnmatch import fnmatch
from functools import reduce
from importlib import import_module
from pathlib import Path

import pytest

from crawlframe.settings import default_settings

ROOT = Path(__file__).parent.parent
PAGE = (ROOT / "docs/reference/limits.md").read_text(encoding="utf-8")
LIMITS = [line.split(" | ")[1] for line in PAGE.splitlines() if line.startswith("| ") and " | Limit | " not in line]

UNITS = {"KiB": 2**10, "MiB": 2**20, "GiB": 2**30, "h": 3600, "years": 365 * 24 * 3600}
FIGURE = r"(?P<number>none|\d(?:[\d,.]*\d)?)(?: (?P<unit>\w+))?"
OF_SETTING = re.compile(rf"`(?P<name>[A-Z\d_]+)`, {FIGURE}")
OF_CONSTANT = re.compile(
    rf"{FIGURE}<!-- (?:(?P<factor>\d+) \* )?(?P<module>[\w.]+):(?P<name>[\w.]+)(?:\((?P<argument>\w+)\))? -->"
)

LIMITING_CONSTANT = re.compile(r"^(_?(?:MAX|MOST|LONGEST|DEEPEST)(?:_\w+)?) = \d", re.MULTILINE)
NO_LIMITS = (
    # The how-to guides state these.
    *("*:LONGEST_FUTILE_BACKOFF", "*:_LONGEST_BACKOFF_FACTOR", "*:MOST_DEATHS"),
    # They change only how the work is batched, or how often it is repeated.
    *("workers.redis.*", "*:_MOST_CALLS", "*:MOST_PARSED", "*:MAX_IDLE_CONTEXTS", "*:MAX_PORTS_TRIED"),
    *("sessions.auto:MAX_KINDS", "*:MAX_FEATURES", "sessions.auto.trial:_DEEPEST"),
    # Caches, and steps of a calculation.
    *("*_REMEMBERED_*", "*:_MAX_RESOLVED", "*:_LONGEST_PAUSE_SECONDS", "*:_MOST_DOUBLINGS"),
    *("*:_MOST_SOCKETS_BETWEEN_REVIEWS", "*:_LONGEST_EMPTY", "http.shapes:*"),
    *("*:_MAX_LENGTH_DIGITS", "*:_MOST_NULS", "*:_LONGEST_WAY_SECONDS", "*:_LONGEST_TOKEN", "*:_MOST_PLACES"),
    # How long a message or a listing gets.
    *("explain.*", "*.report:*", "*_GLIMPSED", "replay.differences:*", "exporters.values:*"),
    *("summary.health:*", "summary.text:*", "summary.collect:*", "monitor.latest:*", "monitor.redis:*", "_internal.*"),
    *("monitor.dashboard.panels:*", "monitor.dashboard.history:*", "*MOST_WARNINGS", "*:MOST_NAMED_FAULTS"),
    *("*:_MOST_HOSTS_OF_A_CAUSE", "*:_MAX_CAUSES", "*:_LONGEST_REASON"),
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


@pytest.mark.parametrize(
    "found", list(OF_CONSTANT.finditer(PAGE)), ids=lambda found: f"{found['module']}:{found['name']}"
)
def test_a_fixed_figure_is_the_one_in_the_code(found):
    assert stated(found) == value_of(found)


def test_each_figure_has_a_source():
    assert len(LIMITS) > 80
    assert [each for each in LIMITS if re.search(r"\b\d", OF_SETTING.sub("", OF_CONSTANT.sub("", each)))] == []


def test_each_limit_in_the_code_is_on_the_page():
    names = set()
    for path in (ROOT / "crawlframe").rglob("*.py"):
        module = ".".join(path.relative_to(ROOT / "crawlframe").with_suffix("").parts).removesuffix(".__init__")
        names |= {f"{module}:{name}" for name in LIMITING_CONSTANT.findall(path.read_text(encoding="utf-8"))}
    names -= {f"{found['module']}:{found['name']}" for found in OF_CONSTANT.finditer(PAGE)}
    missing = sorted(name for name in names if not any(fnmatch(name, pattern) for pattern in NO_LIMITS))
    assert missing == [], "Give each a row in docs/reference/limits.md, or if no user can meet it, a place in NO_LIMITS"
