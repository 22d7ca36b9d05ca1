"""Writes reference/settings.md from the defaults, and the comments above them, in default_settings.py."""

import ast
import json
from pathlib import Path

from crawlframe.checks.settings import WITHOUT_EFFECT
from crawlframe.compat import SCRAPY_DEFAULTS
from crawlframe.settings import default_settings

PAGE = Path(__file__).parent / "reference/settings.md"

INTRODUCTION = """\
# Settings

```console
$ crawlframe settings --get DOWNLOAD_TIMEOUT
180
$ crawlframe settings --get DOWNLOAD_TIMEOUT -s DOWNLOAD_TIMEOUT=30
30
```

A value comes from the first of these that has one: `-s NAME=VALUE`, the spider's `custom_settings`, the project's \
`settings.py`, an add-on, the command, the default below. A name that looks like a misspelling of one of these gets a \
warning. "Alias" marks another default that holds for [a Scrapy project](../howto/migrate-from-scrapy.md).

`python docs/make_settings.py` makes this page from \
[`default_settings.py`](../../crawlframe/settings/default_settings.py). Edit that file, not the page.
"""

# Defaults that depend on the machine or the release.
IN_WORDS = {"TEMPLATES_DIR": "The package's own", "USER_AGENT": "`crawlframe/` and the version"}


def sections(source):
    """Give {title: {name: description}}. A comment that stands alone is a title, one above a setting describes it."""
    lines, found, title, end = source.splitlines(), {}, None, 0
    for node in ast.parse(source).body:
        above, end = lines[end : node.lineno - 1], node.end_lineno
        target = node.targets[0] if isinstance(node, ast.Assign) else getattr(node, "target", None)
        if not (isinstance(target, ast.Name) and target.id.isupper()):
            continue
        heading, _, description = "\n".join(above).rpartition("\n\n")
        if not description.startswith("# ") or "\n" in description:
            raise ValueError(f"{target.id} needs a comment of one line above it, to describe it")
        title = heading.strip().removeprefix("# ") or title
        found.setdefault(title, {})[target.id] = description.removeprefix("# ")
    return found


def code(value):
    is_literal = value is None or isinstance(value, bool)
    return f"`{value if is_literal else json.dumps(value, default=lambda cls: cls.__name__)}`"


def shown(value):
    """Give a default as the text of a cell. A long table or list gets a line for each entry."""
    if len(code(value)) < 60 or not isinstance(value, dict | list):
        return code(value)
    if isinstance(value, list):
        return "<br>".join(map(code, value))
    return "<br>".join(f"{code(key)}: {code(entry)}" for key, entry in value.items())


def row(name, description):
    default = IN_WORDS.get(name) or shown(getattr(default_settings, name))
    if name in SCRAPY_DEFAULTS:
        default += f"<br>Alias: {shown(SCRAPY_DEFAULTS[name])}"
    return line(f"`{name}`", default, description)


def line(*cells):
    return "| " + " | ".join(cell.replace("|", r"\|") for cell in cells) + " |"


def render():
    parts = [INTRODUCTION]
    for title, settings in sections(Path(default_settings.__file__).read_text(encoding="utf-8")).items():
        if rows := [row(name, description) for name, description in settings.items() if name not in WITHOUT_EFFECT]:
            parts += [f"## {title}\n", "| Setting | Default | Meaning |", "|---|---|---|", *rows, ""]
    by_reason = {}
    for name, why in WITHOUT_EFFECT.items():
        by_reason.setdefault(why, []).append(f"`{name}`")
    rows = [line("<br>".join(names), why) for why, names in by_reason.items()]
    parts += ["## Scrapy's settings that have no effect\n", "| Setting | Why |", "|---|---|", *rows, ""]
    return "\n".join(parts)


if __name__ == "__main__":
    PAGE.write_text(render(), encoding="utf-8")
