"""The pipeline that drops duplicates. A change to a key's form would let a resumed job repeat its items."""

from __future__ import annotations

from collections.abc import Mapping
from hashlib import blake2b
from typing import TYPE_CHECKING, Any
from weakref import WeakKeyDictionary

from crawlframe import signals
from crawlframe.components import name_of
from crawlframe.jobs.units import Step, current_step
from crawlframe.pipelines.processing.base import Rejected, Rule, RulePipeline
from crawlframe.pipelines.processing.fields import EVERY, is_blank, value_at
from crawlframe.pipelines.processing.options import Options, paths_in
from crawlframe.pipelines.storage.keys import content_key
from crawlframe.pipelines.storage.values import Unstorable, as_json, as_text, plain_fields
from crawlframe.waiting import taskless

if TYPE_CHECKING:
    from crawlframe.crawler import Crawler

_KEY_PREFIX = b"item1:"  # with the format's version


class _Unique(Rule):
    def read(self, options: Options) -> None:
        self.paths = paths_in(options)
        self._scope = [sorted(self.paths), _steady(self.only)]
        self.reason = "duplicate item" if EVERY in self.paths else f"duplicate {', '.join(self.paths)}"

    def apply(self, item: Any) -> bytes | None:
        """Give the item's key. One that lacks a part of it is like no other."""
        try:
            parts = [self._part(item, path) for path in sorted(self.paths)]
        except Unstorable as error:
            self.tally.warn("without_key", f"an item is kept without being compared, since {error}")
            return None
        text = as_json([*self._scope, type(item).__name__, parts])
        return _KEY_PREFIX + blake2b(text.encode(errors="backslashreplace"), digest_size=16).digest()

    def _part(self, item: Any, path: str) -> str:
        if path == EVERY:
            return content_key(plain_fields(item))
        if is_blank(value := value_at(item, path)):
            raise Unstorable(f"it has no value for {path}")
        return as_text(plain_fields({"value": value})["value"])


def _steady(only: Any) -> Any:
    """Describe the option `only` alike in every process, so that each rule has keys of its own."""
    if isinstance(only, Mapping):
        return {str(name): _steady(each) for name, each in only.items()}
    if isinstance(only, list | tuple | set | frozenset):
        return sorted(map(_steady, only), key=as_json)
    if isinstance(only, type):
        return only.__name__
    return name_of(only).rpartition(".")[2] if callable(only) else str(only)


class UniquePipeline(RulePipeline):
    """Keeps the first item of each key. The keys are in `engine.claims`, so they hold for a whole job or fleet."""

    setting = "ITEMPROCESS_UNIQUE"
    rule_class = _Unique

    def __init__(self, crawler: Crawler) -> None:
        super().__init__(crawler)
        # For each request of a job: its items that are in the later pipelines, by their `id`, each with its keys.
        self._under_way: WeakKeyDictionary[Step, dict[int, list[bytes]]] = WeakKeyDictionary()
        if crawler.job is not None:
            crawler.signals.connect(self._item_failed, signals.item_error)
            crawler.signals.connect(self._item_ended, signals.item_scraped)
            crawler.signals.connect(self._item_ended, signals.item_dropped)

    @taskless
    async def process_item(self, item: Any, spider: Any = None) -> Any:
        step, claims = current_step(), self.crawler.engine.claims
        taken: list[bytes] = []
        for rule in self.rules_for(item):
            if (key := rule.apply(item)) is None or key in taken:
                continue
            if not await claims.take(key):
                for each in taken:
                    claims.give_back(each)
                self.tally.count("dropped")
                raise Rejected(rule.reason)
            taken.append(key)
        if step is not None:
            self._under_way.setdefault(step, {}).setdefault(id(item), []).extend(taken)
        return item

    def _of_this_request(self) -> dict[int, list[bytes]]:
        step = current_step()
        return self._under_way.get(step, {}) if step else {}

    def _item_ended(self, item: Any) -> None:
        self._of_this_request().pop(id(item), None)

    def _item_failed(self, item: Any) -> None:
        """The job may try the item again, and it must not be its own duplicate then.

        If a pipeline has put another object in its place, any of those under way may be the one.
        """
        under_way = self._of_this_request()
        for each in [id(item)] if id(item) in under_way else list(under_way):
            for key in under_way.pop(each):
                self.crawler.engine.claims.give_back(key)
