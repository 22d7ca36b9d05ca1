"""Filling in the templates of projects and spiders."""

from __future__ import annotations

import os
import re
from pathlib import Path
from string import Template


def render(template: Path, target: Path, /, **values: str) -> None:
    try:
        text = Template(template.read_text(encoding="utf-8")).substitute(values)
    except KeyError as error:
        raise ValueError(f"{template} uses ${error.args[0]}, which is none of {', '.join(values)}") from None
    target.write_text(text, encoding="utf-8")


def render_templatefile(path: str | os.PathLike[str], /, **values: str) -> None:
    """Fill in a file where it lies, and take `.tmpl` off its name."""
    file = Path(path)
    render(file, file, **values)
    if file.suffix == ".tmpl":
        file.replace(file.with_suffix(""))


def string_camelcase(string: str) -> str:
    """Turn `my-shop_2` into `MyShop2`."""
    return "".join(word.capitalize() for word in re.split(r"[\W_]+", string))
