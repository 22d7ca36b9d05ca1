"""Keeping the passwords among a crawl's settings out of its ending, whichever message has quoted them."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping
from typing import Any

from crawlframe.ending.record import Ending
from crawlframe.settings import BaseSettings
from crawlframe.settings.passwords import shown_value, split_login

_SHORTEST = 6  # hiding a shorter word wherever it stands would garble the text


def without_secrets(ending: Ending, settings: BaseSettings, arguments: Mapping[str, Any]) -> Ending:
    """The arguments are the spider's."""
    if not (ending.problem or ending.failures or ending.left_out or ending.warnings):
        return ending
    given = {name: settings[name] for name in settings if settings.getpriority(name)} | dict(arguments)
    secrets = sorted({each for each in _secrets("", given) if len(each) >= _SHORTEST}, key=len, reverse=True)
    pattern = re.compile("|".join(map(re.escape, secrets)) or "(?!)")

    def hide(text: Any) -> Any:
        return text and pattern.sub("***", text)

    return ending._replace(
        problem=hide(ending.problem),
        failures=[case._replace(example=hide(case.example)) for case in ending.failures],
        left_out=[case._replace(example=hide(case.example)) for case in ending.left_out],
        warnings=list(map(hide, ending.warnings)),
    )


def _secrets(name: str, value: Any) -> Iterator[str]:
    if isinstance(value, Mapping):
        for key, each in value.items():
            yield from _secrets(str(key), each)
    elif isinstance(value, list | tuple):
        for each in value:
            yield from _secrets(name, each)
    elif isinstance(value, str) and (shown := shown_value(name, value)) != value:
        yield value if shown == "***" else split_login(value)[1].partition(":")[2]
