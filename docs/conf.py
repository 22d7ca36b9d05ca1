"""How Sphinx builds these pages as a site."""

import re
from pathlib import Path

from crawlframe import __version__

project = html_title = "crawlframe"
release = __version__
extensions = ["myst_parser", "sphinx.ext.autodoc"]
html_theme = "furo"
html_show_copyright = False
myst_heading_anchors = 3
default_role = "code"  # docstrings mark names with single backticks
autodoc_member_order = "bysource"
autodoc_typehints = "none"


def add_contents(app, name, source):
    """The README's table is the one list of pages. A page that it lacks gets a warning."""
    if name == "index":
        table = Path(app.srcdir).with_name("README.md").read_text(encoding="utf-8").partition("## Manual")[2]
        pages = dict.fromkeys(re.findall(r"\]\(docs/(\w+)\.md\)", table))
        source[0] += "\n".join(["", "```{toctree}", ":hidden:", "", *pages, "```", ""])


def setup(app):
    app.connect("source-read", add_contents)
