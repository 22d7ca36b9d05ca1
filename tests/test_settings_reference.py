"""docs/reference/settings.md describes every setting, and the review of settings knows which have no effect."""

import re
import runpy
from pathlib import Path

import pytest

from crawlframe.checks.settings import WITHOUT_EFFECT, review
from crawlframe.settings import Settings, iter_default_settings

DOCS = Path(__file__).parent.parent / "docs"


@pytest.fixture
def sections():
    return runpy.run_path(str(DOCS / "make_settings.py"))["sections"]


def test_the_page_is_up_to_date(cli):
    cli.write("make_settings.py", (DOCS / "make_settings.py").read_text())
    cli.write("reference/settings.md", "")
    assert cli.python("make_settings.py").stderr == ""
    page = "reference/settings.md"
    assert cli.read(page) == (DOCS / page).read_text(), "Run python docs/make_settings.py"


def test_the_page_has_each_default_once_and_shows_those_of_the_alias():
    page = (DOCS / "reference/settings.md").read_text()
    listed = re.findall(r"^\| `(\w+)` \| .+ \| .+ \|$", page, re.MULTILINE)
    assert sorted(listed) == sorted(name for name, _ in iter_default_settings() if name not in WITHOUT_EFFECT)
    assert {*re.findall(r"`(\w+)`", page.partition("that have no effect")[2])} == {*WITHOUT_EFFECT}
    assert "| `SPIDER_SHORT_FORMS` | `True`<br>Alias: `False` |" in page


def test_titles_and_descriptions_are_told_apart(sections):
    source = "_x = 1\n\n# One\n\n# First.\nA = [\n    1,\n]\n# Second.\nB: int = 2\n\n# Two\n\n# Third.\nC = 3\n"
    assert sections(source) == {"One": {"A": "First.", "B": "Second."}, "Two": {"C": "Third."}}


@pytest.mark.parametrize("above", ["", "\n# A title\n\n", "# Two\n# lines.\n"])
def test_a_setting_with_no_one_line_description_is_refused(sections, above):
    with pytest.raises(ValueError, match="B needs a comment of one line"):
        sections(f"\n# One\n\n# First.\nA = 1\n{above}B = 2\n")


@pytest.mark.parametrize(
    ("name", "value", "warns"),
    [
        ("TELNETCONSOLE_ENABLED", "1", False),
        ("TELNETCONSOLE_ENABLED", "False", False),
        ("TELNETCONSOLE_PORT", [6023, 6073], False),
        ("TELNETCONSOLE_PORT", [7000], True),
        ("REMOTE_CONTROL_TIMEOUT_MAX", "600.0", False),
        ("CONCURRENT_REQUESTS_PER_IP", 0, False),
        ("CONCURRENT_REQUESTS_PER_IP", 2, True),
        ("TWISTED_REACTOR_ENABLED", True, False),
        ("TWISTED_REACTOR_ENABLED", "0", True),
    ],
)
def test_a_setting_without_effect_is_warned_about_when_it_asks_for_something(name, value, warns):
    settings = Settings({name: value}, "cmdline")
    warning = f"The setting {name} (from -s) has no effect: {WITHOUT_EFFECT[name]}."
    assert [each.message for each in review(settings)] == [warning] * warns
    switches_off = value in (0, "False", "0") if name != "TWISTED_REACTOR_ENABLED" else value is True
    assert [each.message for each in review(settings, thorough=True)] == [warning] * (not switches_off)


def test_the_defaults_pass_a_thorough_review():
    assert [each.message for each in review(Settings(), thorough=True)] == []


def test_a_pipelines_own_form_of_a_setting_is_no_misspelling():
    settings = Settings({"PDFS_FILES_RESULT_FIELD": "pdfs", "FILES_RESULTS_FIELD": "pdfs"}, "cmdline")
    assert [each.message for each in review(settings)] == [
        "Unknown setting FILES_RESULTS_FIELD (from -s). Did you mean FILES_RESULT_FIELD?"
    ]


@pytest.mark.parametrize(
    "name",
    [
        *("ITEMSTORE_SOLR_URL", "ENDING_STRICT", "FEED_EXPORT_LATE_COLUMNS", "FEED_KEEP_ON_FAILURE"),
        *("METAREFRESH_SKIP_RELOADS", "REDIRECT_DROPS_DEFAULT_SECRETS", "STOP_ON_TYPOS"),
    ],
)
def test_an_unknown_name_with_one_of_our_prefixes_is_warned_about_unless_something_reads_it(name):
    settings = Settings({name: False, "SHOP_URL": "", "REQUEST_FINGERPRINTER_IMPLEMENTATION": "2.7"}, "cmdline")
    (warning,) = (each.message for each in review(settings))
    assert warning.startswith(f"Unknown setting {name} (from -s).")
    assert [each.message for each in review(settings, is_read=lambda name: True)] == []
