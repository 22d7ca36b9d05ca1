"""What has changed between the baseline and a run, and the file that says so."""

from __future__ import annotations

import json
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from crawlframe._internal.components import build_component
from crawlframe._internal.files import Draft
from crawlframe.feeds.feed import Feed
from crawlframe.feeds.postprocessing import PostProcessingManager
from crawlframe.history.runs import History, Run
from crawlframe.history.steps import UNKNOWN
from crawlframe.pipelines.storage.keys import content_key

if TYPE_CHECKING:
    from crawlframe.crawler import Crawler

_COLUMNS = ["change", "key", "item", "before"]
# Whether `old` is what the baseline ?2 knows of an item: it gave it, or could not call it removed.
_IS_KNOWN = "(?2 BETWEEN old.first AND old.last OR EXISTS (SELECT 1 FROM carried WHERE run = ?2 AND item = old.id))"
# The known items that the run ?1 lacks.
_LACKING = (
    f"FROM items AS old WHERE old.last < ?1 AND {_IS_KNOWN} "
    "AND NOT EXISTS (SELECT 1 FROM items WHERE key = old.key AND collection = old.collection AND last = ?1)"
)


class Change(NamedTuple):
    """One row of the changes. The two items are JSON."""

    change: str  # "new", "changed" or "removed"
    key: str
    item: str | None
    before: str | None


class Comparison:
    """Tells whether two items differ. `ignored` has names of fields, or paths with dots such as `offers.seen`."""

    def __init__(self, ignored: Iterable[str]) -> None:
        self._ignored = frozenset(name.strip() for name in ignored)

    def compared(self, value: Any, prefix: str = "") -> Any:
        """Return a value without the ignored fields."""
        if not self._ignored:
            return value
        if isinstance(value, list):
            return [self.compared(each, prefix) for each in value]
        if isinstance(value, dict):
            kept = (name for name in value if prefix + name not in self._ignored)
            return {name: self.compared(value[name], f"{prefix}{name}.") for name in kept}
        return value

    def differ(self, one: str, other: str) -> bool:
        """Compare two items in JSON. The order of their fields does not count."""
        return one != other and len({content_key(self.compared(json.loads(each))) for each in (one, other)}) > 1


def carry_over(history: History, run: Run, baseline: Run | None, *, is_complete: bool) -> int:
    """Note the items that the latest run lacks though they may still exist, and return how many they are.

    They are those with a failure on their way, or all if the crawl has not run to its end.
    """
    database = history.database
    database.write("DELETE FROM carried WHERE run = ?", run.number)
    if baseline is None:
        return 0
    below = "SELECT steps.step FROM steps JOIN doubted ON parent = doubted.step"
    doubted = f"SELECT step FROM failures WHERE run = ?1 UNION {below}"
    step = f"coalesce((SELECT step FROM steps WHERE step = old.step), {UNKNOWN})"
    return database.write(
        f"INSERT INTO carried WITH RECURSIVE doubted (step) AS ({doubted}) "
        f"SELECT ?1, id {_LACKING} AND (NOT ?3 OR old.step IN doubted OR {step} IN doubted)",
        *(run.number, baseline.number, is_complete),
    )


def changes(history: History, run: Run, baseline: Run | None, comparison: Comparison) -> Iterator[Change]:
    """Yield the changes of the latest run, once `carry_over` has been called."""
    numbers, rows = (run.number, baseline.number if baseline else 0), history.database.rows
    before = f"SELECT fields FROM items AS old WHERE key = new.key AND collection = new.collection AND {_IS_KNOWN}"
    for key, item, old in rows(
        f"SELECT key, fields, ({before}) FROM items AS new WHERE last = ?1 AND first > ?2", *numbers
    ):
        if old is None or comparison.differ(item, old):
            yield Change("new" if old is None else "changed", key, item, old)
    for key, old in rows(
        f"SELECT key, fields {_LACKING} AND id NOT IN (SELECT item FROM carried WHERE run = ?1)", *numbers
    ):
        yield Change("removed", key, None, old)


class ChangesFile:
    """The file of HISTORY_CHANGES. It is checked at once, and replaced whole by `write` and the draft's `commit`."""

    def __init__(self, crawler: Crawler) -> None:
        assert crawler.spider is not None
        given = crawler.settings["HISTORY_CHANGES"]
        uri, options = next(iter(given.items())) if isinstance(given, dict) else (given, {})
        self._feed = Feed(crawler, uri, {"fields": _COLUMNS, "batch_item_count": 0, **options, "overwrite": True})
        path = self._feed.checked_slot(crawler.spider).path
        if path is None:
            raise ValueError(f"The changes need a local file, which a failed run can leave as it was, not {uri}")
        self.path = Path(path).resolve()
        if any(Path(str(each)).resolve() == self.path for each in crawler.settings.getdict("FEEDS")):
            raise ValueError(f"{uri} cannot hold both the changes and the items. Give each a file of its own")

    def write(self, rows: Iterable[Change], draft: Draft) -> None:
        feed, settings = self._feed, self._feed.crawler.settings
        output: Any = PostProcessingManager(feed.plugins, draft.file, feed.options) if feed.plugins else draft.file
        arguments = {
            "fields_to_export": feed.options["fields"],
            **{each: feed.options[each] for each in ("encoding", "indent")},
        }
        exporter = build_component(feed.exporter_cls, feed.crawler, settings, output, **arguments)
        if hasattr(exporter, "adopt_settings"):
            exporter.adopt_settings(settings)
        exporter.start_exporting()
        for change, key, item, before in rows:
            exporter.export_item(
                {
                    "change": change,
                    "key": key,
                    "item": item and json.loads(item),
                    "before": before and json.loads(before),
                }
            )
        exporter.finish_exporting()
        if feed.plugins:
            output.close()
