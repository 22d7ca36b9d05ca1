"""What the processing pipelines share: rules from a setting, the kinds of item that each is for, and the counts."""

from __future__ import annotations

import logging
from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any, ClassVar

from crawlframe.exceptions import DropItem, NotConfigured
from crawlframe.pipelines.processing.conditions import kind_test
from crawlframe.pipelines.processing.fields import ABSENT, Change, Refused, change_at, fields_of, value_at
from crawlframe.pipelines.processing.options import Options, check_names, rules_in
from crawlframe.settings.spelling import did_you_mean

if TYPE_CHECKING:
    from crawlframe.crawler import Crawler

logger = logging.getLogger("crawlframe.pipelines.processing")

_WARNINGS_OF_A_KIND = 3


class Rejected(DropItem):
    """A drop whose message names fields and no values, so that items can be counted by it."""


class Tally:
    """A pipeline's stats, and a log that says each thing only a few times."""

    def __init__(self, crawler: Crawler, setting: str) -> None:
        self._crawler = crawler
        self._setting = setting
        self._prefix = setting.lower().replace("_", "/", 1)
        self._said: defaultdict[str, set[str]] = defaultdict(set)

    def count(self, what: str) -> None:
        self._crawler.stats.inc_value(f"{self._prefix}/{what}")

    def warn(self, what: str, message: str, level: int = logging.WARNING) -> None:
        self.count(what)
        said = self._said[what]
        if len(said) < _WARNINGS_OF_A_KIND and message not in said:
            said.add(message)
            self.log(f"{message}. The stat {self._prefix}/{what} counts such cases", level)

    def log(self, message: str, level: int = logging.WARNING) -> None:
        logger.log(level, "%s: %s", self._setting, message, extra={"spider": self._crawler.spider})


class Rule(ABC):
    """One dict of options. Building it checks them, and raises ValueError."""

    option_names: ClassVar[tuple[str, ...]] = ("fields",)  # the first is what the setting's short form gives
    paths: tuple[str, ...] = ()  # the fields that it reads

    def __init__(self, options: Options, crawler: Crawler, tally: Tally) -> None:
        check_names(options, (*self.option_names, "only"))
        self.only = options.get("only")
        self.is_for = None if self.only is None else kind_test(self.only)
        self.crawler = crawler
        self.tally = tally
        self.read(options)

    @abstractmethod
    def read(self, options: Options) -> None: ...

    @abstractmethod
    def apply(self, item: Any) -> Any:
        """Return the item, or a changed copy of it."""

    def change_values(self, item: Any, change: Change) -> Any:
        """Return the item with `change` applied to each scalar in the rule's fields, and count the changes."""

        def counted(value: Any) -> Any:
            if (new := change(value)) is value or (type(new) is type(value) and new == value):
                return value
            self.tally.count("changed")
            return new

        for path in self.paths:
            item = change_at(item, path, counted)
        return item


class RulePipeline:
    """A pipeline that applies the rules in its `setting` to each item."""

    setting: ClassVar[str]
    rule_class: ClassVar[type[Rule]]

    def __init__(self, crawler: Crawler) -> None:
        self.crawler = crawler
        self.tally = Tally(crawler, self.setting)
        try:
            listed = rules_in(crawler.settings[self.setting], self.rule_class.option_names[0])
            self.rules = [self.rule_class(options, crawler, self.tally) for options in listed]
        except ValueError as error:
            raise ValueError(f"{self.setting} is wrong: {error}") from None
        if not self.rules:
            raise NotConfigured(f"{self.setting} is not set")
        self._unmet = {rule: set(rule.paths) for rule in self.rules}  # the fields that no item has had
        self._names: dict[Rule, list[str]] = {}  # the fields of the first item that a rule was for
        self._has_had_items = False

    @classmethod
    def from_crawler(cls, crawler: Crawler) -> RulePipeline:
        return cls(crawler)

    def rules_for(self, item: Any) -> Iterator[Any]:
        if (fields := fields_of(item)) is None:
            return
        self._has_had_items = True
        for rule in self.rules:
            if rule.is_for is None or rule.is_for(item):
                if rule not in self._names:
                    self._names[rule] = list(map(str, fields))
                if unmet := self._unmet[rule]:
                    unmet -= {path for path in unmet if value_at(item, path) is not ABSENT}
                yield rule

    def process_item(self, item: Any, spider: Any = None) -> Any:
        for rule in self.rules_for(item):
            try:
                item = rule.apply(item)
            except Refused as refusal:
                self.crawler.verdict.fail()
                self.tally.warn("refused", f"{refusal}. The item goes on without that change", logging.ERROR)
        return item

    def close_spider(self, spider: Any = None) -> None:
        """Warn of fields and kinds that no item had, unless this run saw only a part of its crawl."""
        crawler = self.crawler
        is_part = crawler.resuming or crawler.settings["FRONTIER_URL"] or _is_one_of_several(crawler)
        for rule in self.rules if self._has_had_items and not is_part else ():
            if rule not in self._names:
                self.tally.log(f"no item was of the kind {rule.only!r}")
                continue
            for path in sorted(self._unmet[rule]):
                self.tally.log(f"no item had the field {path!r}.{did_you_mean(path, self._names[rule])}")


def _is_one_of_several(crawler: Crawler) -> bool:
    return bool(getattr(crawler, "worker", None) or getattr(crawler, "worker_count", 0))
