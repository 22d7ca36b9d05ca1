"""Keeping the credentials that a crawl was given out of its ending, whichever message has quoted them."""

from __future__ import annotations

from typing import Any

from crawlframe.ending.record import Ending
from crawlframe.redaction import Redactor
from crawlframe.settings import BaseSettings


def without_secrets(ending: Ending, settings: BaseSettings, spider: object) -> Ending:
    try:
        redactor = Redactor(settings)
    except (RecursionError, ValueError):  # a setting holds itself, or is the very reason why the crawl did not start
        redactor = Redactor(BaseSettings())
    redactor.learn_attributes(spider)

    def hide(text: Any) -> Any:
        return text and redactor.without_known(text)

    return ending._replace(
        problem=hide(ending.problem),
        failures=[case._replace(example=hide(case.example)) for case in ending.failures],
        left_out=[case._replace(example=hide(case.example)) for case in ending.left_out],
        warnings=list(map(hide, ending.warnings)),
    )
