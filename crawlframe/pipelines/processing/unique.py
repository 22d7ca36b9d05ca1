"""The pipeline that drops duplicates. A change to a key's form would let a resumed job repeat its items."""

from __future__ import annotations

from collections.abc import Mapping
from hashlib import blake2b
from typing import TYPE_CHECKING, Any

from crawlframe._internal.components import name_of
from crawlframe._internal.waiting import Latch, taskless
from crawlframe.pipelines.processing.base import Rejected, Rule, RulePipeline
from crawlframe.pipelines.processing.fields import EVERY, is_blank, value_at
from crawlframe.pipelines.processing.options import Options, paths_in
from crawlframe.pipelines.storage.keys import content_key
from crawlframe.pipelines.storage.values import Unstorable, as_json, as_text, plain_fields

if TYPE_CHECKING:
    from crawlframe.crawler import Crawler

_KEY_PREFIX = b"item1:"  # with the format's version


class _Unique(Rule):
    def read(self, options: Options) -> None:
        self.paths = paths_in(options)
        self._scope = [sorted(self.paths), _canonical(self.only)]
        self.reason = "duplicate item" if EVERY in self.paths else f"duplicate {', '.join(self.paths)}"

    def apply(self, item: Any) -> bytes | None:
        """Return the item's key. One that lacks a part of it is like no other."""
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


def _canonical(only: Any) -> Any:
    """Return the option `only` in a form that is alike in every process, so that each rule has keys of its own."""
    if isinstance(only, Mapping):
        return {str(name): _canonical(each) for name, each in only.items()}
    if isinstance(only, list | tuple | set | frozenset):
        return sorted(map(_canonical, only), key=as_json)
    if isinstance(only, type):
        return only.__name__
    return name_of(only).rpartition(".")[2] if callable(only) else str(only)


class UniquePipeline(RulePipeline):
    """Keeps the first item of each key. The keys are in `engine.claims`, so they hold for a whole job or fleet."""

    setting = "ITEMPROCESS_UNIQUE"
    rule_class = _Unique

    def __init__(self, crawler: Crawler) -> None:
        super().__init__(crawler)
        self._undecided: dict[bytes, Latch] = {}  # the keys of the items that may yet give them back

    @taskless
    async def process_item(self, item: Any, spider: Any = None) -> Any:
        keys = {key: rule for rule in self.rules_for(item) if (key := rule.apply(item)) is not None}
        if len(self.rules) == 1:
            await self._take_all(keys)
            return item
        while earlier := next((self._undecided[key] for key in keys if key in self._undecided), None):
            await earlier.wait()
        self._undecided |= dict.fromkeys(keys, decided := Latch())
        try:
            await self._take_all(keys)
        finally:
            for key in keys:
                del self._undecided[key]
            decided.set()
        return item

    async def _take_all(self, keys: dict[bytes, _Unique]) -> None:
        claims = self.crawler.engine.claims
        for place, (key, rule) in enumerate(keys.items()):
            if not await claims.take(key):
                for taken in list(keys)[:place]:
                    claims.give_back(taken)
                self.tally.count("dropped")
                raise Rejected(rule.reason)
