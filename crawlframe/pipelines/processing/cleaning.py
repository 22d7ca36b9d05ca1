"""The pipelines for markup, white space and required fields."""

from __future__ import annotations

import re
from typing import Any

from crawlframe.pipelines.processing.base import Rejected, Rule, RulePipeline
from crawlframe.pipelines.processing.fields import is_blank, value_at
from crawlframe.pipelines.processing.markup import text_of
from crawlframe.pipelines.processing.options import Options, flag, named_paths, paths_in

# A soft hyphen, a zero-width space, a word joiner, a byte order mark, and control codes that are not white space.
# The zero-width joiners stay: emoji and Persian need them.
_INVISIBLE = re.compile(r"[\x00-\x08\x0e-\x1b\x7f\xad\u200b\u2060\ufeff]")


class _Markup(Rule):
    def read(self, options: Options) -> None:
        self.paths = paths_in(options)

    def apply(self, item: Any) -> Any:
        return self.change_values(item, lambda value: text_of(value) if isinstance(value, str) else value)


class MarkupPipeline(RulePipeline):
    """Turns HTML into its text."""

    runs_in_workers = True
    setting = "ITEMPROCESS_MARKUP"
    rule_class = _Markup


class _Whitespace(Rule):
    option_names = ("fields", "keep_lines")

    def read(self, options: Options) -> None:
        self.paths = paths_in(options, default="*")
        self._keeps_lines = flag(options, "keep_lines", default=True)

    def apply(self, item: Any) -> Any:
        return self.change_values(item, self._tidy)

    def _tidy(self, value: Any) -> Any:
        if not isinstance(value, str):
            return value
        text = _INVISIBLE.sub("", value)
        lines = text.splitlines() if self._keeps_lines else [text]
        return "\n".join(" ".join(words) for line in lines if (words := line.split()))


class WhitespacePipeline(RulePipeline):
    """Trims text, collapses its white space and removes what is invisible."""

    runs_in_workers = True
    setting = "ITEMPROCESS_WHITESPACE"
    rule_class = _Whitespace


class _Required(Rule):
    def read(self, options: Options) -> None:
        self.paths = named_paths(paths_in(options))

    def apply(self, item: Any) -> Any:
        for path in self.paths:
            if is_blank(value_at(item, path)):
                self.tally.count("dropped")
                self.tally.count(f"missing/{path}")
                raise Rejected(f"no value for {path}")
        return item


class RequiredPipeline(RulePipeline):
    """Drops the items that lack a value."""

    setting = "ITEMPROCESS_REQUIRED"
    rule_class = _Required
