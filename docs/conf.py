"""How Sphinx builds these pages as a site."""

import re
from pathlib import Path

from crawlframe import __version__

project = html_title = "crawlframe"
release = __version__
extensions = ["myst_parser", "sphinx.ext.autodoc"]
html_theme = "furo"
html_show_copyright = False
html_extra_path = [path.name for path in Path(__file__).parent.glob("*.png")]  # Sphinx does not look into <picture>
myst_heading_anchors = 3
default_role = "code"  # docstrings mark names with single backticks
autodoc_default_options = {"members": True, "member-order": "bysource"}
autodoc_inherit_docstrings = False
autodoc_typehints = "none"


def add_contents(readme, source):
    """The README's table is the one list of pages, and its bold rows head them. A page that it lacks gets a warning."""
    _, *parts = re.split(r"^\| \*\*(.+)\*\*", readme.partition("## Manual")[2], flags=re.MULTILINE)
    for caption, rows in zip(parts[::2], parts[1::2], strict=True):
        pages = re.findall(r"\]\(docs/([\w/-]+)\.md\)", rows)
        source += "\n".join(["", "```{toctree}", ":hidden:", f":caption: {caption}", "", *pages, "```", ""])
    return source


def show_file_names(source):
    """An example's `title` is the file that it belongs in, which the commands below it refer to."""

    def captioned(found):
        return f"```{{code-block}} python\n:caption: {'At the end of ' * bool(found[2])}`{found[1]}`\n"

    return re.sub(r'^```python title="(.+)"( append)?\n', captioned, source, flags=re.MULTILINE)


def prepare(app, name, source):
    source[0] = show_file_names(source[0])
    if name == "index":
        source[0] = add_contents(Path(app.srcdir).with_name("README.md").read_text(encoding="utf-8"), source[0])


def setup(app):
    app.connect("source-read", prepare)
