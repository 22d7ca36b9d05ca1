"""The pipeline that gives items a class by rules."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from crawlframe.pipelines.processing.base import Rule, RulePipeline
from crawlframe.pipelines.processing.conditions import Test, contains, for_any, item_test
from crawlframe.pipelines.processing.fields import ABSENT, EVERY, put_at, value_at
from crawlframe.pipelines.processing.options import Options, checked_path, flag, named_paths, paths_in


class _Classify(Rule):
    option_names = ("rules", "fields", "into", "default", "many")

    def read(self, options: Options) -> None:
        rules = options.get("rules")
        if not isinstance(rules, Mapping) or not rules:
            raise ValueError(f'rules must be a dict such as {{"sport": ["football", "tennis"]}}, not {rules!r}')
        self.paths = paths_in(options, default=EVERY)
        (self._into,) = named_paths((checked_path(options.get("into", "category")),))
        self._default = options.get("default")
        self._takes_many = flag(options, "many")
        self._tests = {}
        for label, rule in rules.items():
            try:
                self._tests[label] = self._test(rule)
            except ValueError as error:
                raise ValueError(f"in the rule for {label!r}, {error}") from None

    def _test(self, rule: Any) -> Test:
        """Return the test for keywords in the rule's fields, conditions, a function, or a list of alternatives."""
        if isinstance(rule, Mapping) or callable(rule):
            return item_test(rule)
        if isinstance(rule, list | tuple) and not all(isinstance(each, str) for each in rule):
            tests = list(map(self._test, rule))
            return lambda item: any(test(item) for test in tests)
        has_keyword = for_any(contains(rule))
        return lambda item: any(has_keyword(self._searched(item, path)) for path in self.paths)

    def _searched(self, item: Any, path: str) -> Any:
        """Return the value to search, without the label of an earlier run."""
        if path == EVERY and value_at(item, self._into) is not ABSENT:
            return put_at(item, self._into, ABSENT, in_place=False)
        return value_at(item, path)

    def apply(self, item: Any) -> Any:
        labels = []
        for label, test in self._tests.items():
            if test(item):
                labels.append(label)
                self.tally.count(f"{self._into}/{label}")
                if not self._takes_many:
                    break
        if not labels:
            self.tally.count("unmatched")
            if self._default is not None:
                labels = [self._default]
            elif value_at(item, self._into) is not ABSENT:
                return item
        # Even with no class the field is set, so that every item has the same columns.
        return put_at(item, self._into, labels if self._takes_many else next(iter(labels), None))


class ClassifyPipeline(RulePipeline):
    """Puts in a field the label of the first rule that holds, or those of all."""

    runs_in_workers = True
    setting = "ITEMPROCESS_CLASSIFY"
    rule_class = _Classify
