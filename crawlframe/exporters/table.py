"""What CSV and Excel share: which field goes in which column, and how a nested value fits in one cell."""

from __future__ import annotations

import json
from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property
from typing import Any

from crawlframe._internal.valuetypes import forms_of
from crawlframe.exporters.base import BaseItemExporter, is_listlike, nested_fields
from crawlframe.exporters.json import with_nulls
from crawlframe.exporters.values import require_data, slip_behind

# How many rows at the top of a file may be its header.
TOP_ROWS = 20


class Columns:
    """Begins with a file's header. A field is given its column once, when it is first met."""

    def __init__(self, header: Sequence[str] = ()) -> None:
        self.titles = list(header)
        # No field has such a name, so a column is empty until one claims it.
        self.fields: list[Any] = [f"\0{place}" for place in range(len(header))]
        self.met: set[Any] = set()
        self._exact: dict[str, int] = {}
        self._loose: dict[str, int] = {}
        for place, title in enumerate(header):
            self._exact.setdefault(title.removeprefix("'"), place)
            self._loose.setdefault(_loose(title), place)

    def claim(self, titles: Mapping[Any, str]) -> list[Any]:
        """Put new fields under their titles, whose case and spaces an editor may have changed. Return the others."""
        others = [
            name for name in titles if not self._take(name, self._exact.pop(titles[name].removeprefix("'"), None))
        ]
        for name in list(others):
            place = self._loose.pop(_loose(titles[name]), None)
            if place is not None and self.fields[place] not in self.met:
                self._take(name, place)
                others.remove(name)
        return others

    def _take(self, name: Any, place: int | None) -> bool:
        if place is not None:
            self.met.discard(self.fields[place])  # a loose match gives way to an exact one
            self.fields[place] = name
            self.met.add(name)
        return place is not None

    def add(self, name: Any, title: str) -> None:
        self.fields.append(name)
        self.titles.append(title)
        self.met.add(name)


def _loose(title: str) -> str:
    return title.strip().lstrip("'").casefold()


def header_among(rows: Sequence[Sequence[str]], titles: Iterable[str]) -> int | None:
    """Return the place of the row that has these titles. Below a row that may be a header, one is not proof enough."""
    wanted, needed = set(map(_loose, titles)), 1
    for place, row in enumerate(rows):
        filled = [_loose(cell) for cell in row if cell.strip()]
        if len(wanted.intersection(filled)) >= needed:
            return place
        if len(filled) > 1:
            needed = 2
    return None


def first_filled(rows: Sequence[Sequence[str]]) -> int | None:
    return next((place for place, row in enumerate(rows) if "".join(row).strip()), None)


class TableExporter(BaseItemExporter):
    """One row for each item, and one cell for each field."""

    _join_multivalued = ","

    def serialize_field(self, field: Mapping[str, Any], name: str, value: Any) -> Any:
        if "serializer" in field:
            return field["serializer"](value)
        return self._join_if_needed(value)

    _own_serialize_field = serialize_field

    @cached_property
    def _has_no_hooks(self) -> bool:
        return type(self)._join_if_needed is TableExporter._join_if_needed and super()._has_no_hooks

    def _join_if_needed(self, values: Any) -> Any:
        """Join a list of texts, unless the commas in them would hide where each ends. Other values stay as they are."""
        if not isinstance(values, list | tuple) or not all(isinstance(each, str) for each in values):
            return values
        text = self._join_multivalued.join(values)
        is_ambiguous = self._join_multivalued == "," and 1 < len(values) <= text.count(",")
        return values if is_ambiguous and self.strict_values else text

    def _chosen_titles(self) -> dict[Any, str]:
        return {name: str(title) for name, title in self._columns({})}

    def _text_of(self, value: Any) -> str:
        if isinstance(value, bytes):
            return value.decode(self.encoding or "utf-8")
        if isinstance(value, str):
            return "".join([value])  # the text itself, whatever `__str__` a subclass such as an enum has
        if not self.strict_values:
            return str(value)
        if not isinstance(plain := self._plain(value), str):
            return with_nulls(json.JSONEncoder(ensure_ascii=False, default=self._plain_inside), plain)
        return plain

    def _plain(self, value: Any) -> Any:
        """Return a dict, a list, or text."""
        if type(value) in (dict, list):
            return value
        if (fields := nested_fields(value)) is not None:
            return dict(fields)
        if is_listlike(value) and not slip_behind(type(value)):  # type: ignore[arg-type]
            return list(value)
        require_data(value)
        return str(value)

    def _plain_inside(self, value: Any) -> Any:
        """Return a value inside a cell's JSON as a JSON feed would have it, or else as text."""
        if plain := forms_of(value).plain:
            return plain(value)
        if hasattr(value, "isoformat"):
            return value.isoformat()
        return self._text_of(value) if isinstance(value, bytes) else self._plain(value)
