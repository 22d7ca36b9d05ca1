"""Filling in the templates of projects and spiders."""

from __future__ import annotations

import re
from pathlib import Path
from string import Template


def render(template: Path, target: Path, **values: str) -> None:
    try:
        text = Template(template.read_text(encoding="utf-8")).substitute(values)
    except KeyError as error:
        raise ValueError(f"{template} uses ${error.args[0]}, which is none of {', '.join(values)}") from None
    target.write_text(text, encoding="utf-8")


def string_camelcase(string: str) -> str:
    """Turn `my-shop_2` into `MyShop2`."""
    return "".join(word.capitalize() for word in re.split(r"[\W_]+", string))
