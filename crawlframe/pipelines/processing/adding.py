"""The pipeline that adds fields and nested objects."""

from __future__ import annotations

import copy
from collections.abc import Callable, Iterator, Mapping
from datetime import datetime, timezone
from string import Formatter
from typing import Any

from crawlframe.pipelines.processing.base import Rule, RulePipeline
from crawlframe.pipelines.processing.fields import ABSENT, Refused, is_blank, put_at, value_at
from crawlframe.pipelines.processing.options import Options, check_names, checked_path, flag, named_paths, paths_in

# Returns a value for an item, or ABSENT.
Maker = Callable[[Any], Any]


class _Add(Rule):
    option_names = ("fields", "overwrite", "remove")

    def __init__(self, options: Options, *others: Any) -> None:
        is_short = "fields" not in options and not options.keys() <= {"remove", "only"}
        if is_short and (option := next((name for name in (*self.option_names, "only") if name in options), None)):
            raise ValueError(f'beside the option {option!r}, the fields to add go in a dict named "fields"')
        super().__init__({"fields": options} if is_short else options, *others)

    def read(self, options: Options) -> None:
        fields = options.get("fields", {})
        if not isinstance(fields, Mapping) or not (fields or "remove" in options):
            raise ValueError(f'give the fields as a dict such as {{"source.url": "{{url}}"}}, not {fields!r}')
        self._makers: dict[str, Maker] = {}
        self._sources: dict[str, tuple[str, ...]] = {}  # the fields that each value's templates name
        for path, value in _flattened(fields):
            before = len(self.paths)
            self._makers[path] = self._maker(value)
            self._sources[path] = self.paths[before:]
        self._overwrites = flag(options, "overwrite")
        self._removed = named_paths(paths_in(options, "remove")) if "remove" in options else ()

    def _maker(self, value: Any) -> Maker:
        if isinstance(value, str):
            return self._template(value)
        if isinstance(value, list | tuple):
            makers = list(map(self._maker, value))
            return lambda item: [made for make in makers if (made := make(item)) is not ABSENT]
        if isinstance(value, Mapping):
            named = {name: self._maker(each) for name, each in value.items()}
            return lambda item: {name: made for name, make in named.items() if (made := make(item)) is not ABSENT}
        return value if callable(value) else lambda item: copy.deepcopy(value)

    def _template(self, text: str) -> Maker:
        try:
            pieces = list(Formatter().parse(text))
            if any(name == "" or conversion for _, name, _, conversion in pieces):
                raise ValueError("it must name a field in each {}")
        except ValueError as error:
            raise ValueError(f"the template {text!r} cannot be read: {error}. For a brace, write two") from None
        parts = [(literal, name and self._source(name), spec or "") for literal, name, spec, _ in pieces]
        if len(parts) == 1 and parts[0][0] == parts[0][2] == "" and (whole := parts[0][1]):
            return lambda item: _copied(whole(item))

        def fill(item: Any) -> Any:
            filled = ""
            for literal, source, spec in parts:
                if (value := source(item) if source else "") is ABSENT or value is None:
                    return ABSENT
                try:
                    filled += literal + format(value, spec)
                except (TypeError, ValueError) as error:
                    raise Refused(f"{value!r:.60} does not fit the template {text!r}: {error}") from None
            return filled

        return fill

    def _source(self, name: str) -> Maker:
        built_in: dict[str, Maker] = {
            "$now": lambda item: datetime.now(timezone.utc).isoformat(timespec="seconds"),
            "$spider": lambda item: getattr(self.crawler.spider, "name", None),
        }
        if name.startswith("$"):
            check_names({name: None}, built_in, "built-in value")
            return built_in[name]
        self.paths += named_paths((checked_path(name),))
        return lambda item: value_at(item, name)

    def apply(self, item: Any) -> Any:
        """Return the item with fields made from it as it came. The source of one that was not added is kept."""
        needed: list[str] = []
        for path, value in [(path, make(item)) for path, make in self._makers.items()]:
            old = value_at(item, path)
            if value is not ABSENT and (self._overwrites or is_blank(old)):
                item = put_at(item, path, value)
                self.tally.count("added")
                continue
            self.tally.count("without_source" if value is ABSENT else "kept")
            if value is ABSENT or value != old:
                needed += self._sources[path]
        for path in self._removed:
            if not any(f"{source}.".startswith(f"{path}.") for source in needed):
                item = put_at(item, path, ABSENT)
        return item


def _copied(value: Any) -> Any:
    return value if value is ABSENT else copy.deepcopy(value)


def _flattened(fields: Mapping[Any, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    """Yield the path and value of each leaf, so that a nested object joins one that is there."""
    for name, value in fields.items():
        (path,) = named_paths((checked_path(name),))
        if isinstance(value, Mapping) and value:
            yield from _flattened(value, f"{prefix}{path}.")
        else:
            yield prefix + path, value


class AddPipeline(RulePipeline):
    """Adds constants, copies of other fields, filled templates and the results of functions."""

    setting = "ITEMPROCESS_ADD"
    rule_class = _Add
