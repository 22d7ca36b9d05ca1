"""Comparing stored values field by field, and putting the differences in words."""

from __future__ import annotations

import json
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from difflib import SequenceMatcher
from fnmatch import fnmatchcase
from typing import Any
from urllib.parse import parse_qsl

from crawlframe._internal.wording import printable

_WIDEST = 100
_LEAD = 20  # the letters shown before the first that differs
_MOST_CANDIDATES = 200

Output = dict[str, Any]


class _Absent:
    def __repr__(self) -> str:
        return "ABSENT"


ABSENT: Any = _Absent()


@dataclass(frozen=True)
class Change:
    field: str  # a dotted path, such as offers.0.price
    old: Any
    new: Any

    def __str__(self) -> str:
        field = printable(self.field or "value")
        if self.old is ABSENT:
            return f"+ {field}: {shown(self.new)}"
        if self.new is ABSENT:
            return f"- {field}: {shown(self.old)}"
        old, new = _literal(self.old), _literal(self.new)
        alike = next((at for at, letter in enumerate(old) if letter != new[at : at + 1]), len(old))
        skip = alike - _LEAD if max(len(old), len(new)) > _WIDEST else 0
        return f"~ {field}: {_cut(old, skip)} -> {_cut(new, skip)}"


@dataclass(frozen=True)
class Difference:
    """One item, request or error that is new, gone or changed. `old` and `new` are as stored, or None."""

    old: Output | None
    new: Output | None
    changes: tuple[Change, ...] = ()

    def lines(self) -> Iterator[str]:
        [(kind, value)] = (self.old or self.new or {}).items()
        title = f"request {printable(value['url'])}" if kind == "request" else f"{kind} {shown(value)}"
        yield f"{'+' if self.old is None else '-' if self.new is None else '~'} {title}"
        yield from (f"    {change}" for change in self.changes)


def changes(old: Any, new: Any, path: tuple[str, ...] = ()) -> Iterator[Change]:
    if _key(old) == _key(new):
        return
    old_fields, new_fields = fields_of(old), fields_of(new)
    if old_fields is not None and new_fields is not None:
        for name in old_fields | new_fields:
            yield from changes(old_fields.get(name, ABSENT), new_fields.get(name, ABSENT), (*path, name))
    elif isinstance(old, list) and isinstance(new, list):
        yield from _list_changes(old, new, path)
    else:
        yield Change(".".join(path), old, new)


def _list_changes(old: list[Any], new: list[Any], path: tuple[str, ...]) -> Iterator[Change]:
    """Yield the changes of a list. An element that is put in or taken out does not change all those after it."""
    matcher = SequenceMatcher(None, list(map(_key, old)), list(map(_key, new)))
    for _, old_from, old_to, new_from, new_to in matcher.get_opcodes():
        for step in range(max(old_to - old_from, new_to - new_from)):
            was = old[old_from + step] if old_from + step < old_to else ABSENT
            now = new[new_from + step] if new_from + step < new_to else ABSENT
            yield from changes(was, now, (*path, str((old_from if now is ABSENT else new_from) + step)))


def fields_of(value: Any) -> dict[str, Any] | None:
    """Return the fields of a dict, an item or another object. Its class is one of them, without its module."""
    if not isinstance(value, dict):
        return None
    if not any(name.startswith("$") for name in value):
        return value
    inner = next((value[tag] for tag in ("$fields", "$attributes", "$values", "$request") if tag in value), None)
    if (fields := fields_of(inner)) is None:
        return None
    return {"(class)": value["$class"].rpartition(":")[2], **fields} if "$class" in value else fields


def _key(value: Any) -> str:
    """Unlike ==, this tells 1 from 1.0 and from True."""
    return json.dumps(value, sort_keys=True, default=repr)


class Comparison:
    """Compares what a callback gave then and now. The order of its items and requests does not count."""

    def __init__(self, ignored: Iterable[str] = ()) -> None:
        self._ignored = [pattern for name in ignored for pattern in (name, f"*.{name}")]

    def pairs(self, old: list[Output], new: list[Output]) -> list[tuple[int | None, int | None]]:
        """Return each output's index with that of its counterpart: an equal one, or else the most alike."""
        views = [self._view(each) for each in old], [self._view(each) for each in new]
        equals: dict[str, list[int]] = {}
        for index, view in enumerate(views[1]):
            equals.setdefault(_key(view), []).append(index)
        partners = {at: same.pop(0) for at, view in enumerate(views[0]) if (same := equals.get(_key(view)))}
        spare = dict.fromkeys(sorted(index for indexes in equals.values() for index in indexes))
        left = [at for at in range(len(old)) if at not in partners]
        facts = [Counter(_facts(views[0][at])) for at in left], {at: Counter(_facts(views[1][at])) for at in spare}
        for must_be_alike in (True, False):
            for at, own in zip(left, facts[0], strict=True):
                kin = [] if at in partners else [each for each in spare if new[each].keys() == old[at].keys()]
                scores = {each: (own & facts[1][each]).total() for each in kin[:_MOST_CANDIDATES]}
                best = max(scores, key=scores.__getitem__, default=None)
                if best is not None and _may_pair(old[at], new[best], scores[best] / (own.total() or 1), must_be_alike):
                    partners[at] = best
                    del spare[best]
        return [*((at, partners.get(at)) for at in range(len(old))), *((None, index) for index in spare)]

    def difference(self, old: Output | None, new: Output | None) -> Difference | None:
        if old is None or new is None:
            return Difference(old, new)
        found = tuple(changes(*self._view(old).values(), *self._view(new).values()))
        return Difference(old, new, found) if found else None

    def _view(self, output: Output) -> Output:
        if "request" not in output:
            return dict(output) if "error" in output else {"item": self._without_ignored(output["item"], "")}
        request = {name: {} for name in ("headers", "meta", "cb_kwargs")} | output["request"]
        if "rule" in request:
            request["meta"] = {key: value for key, value in request["meta"].items() if key != "rule"}
        address, mark, query = request["url"].partition("?")
        kept = [pair for pair in query.split("&") if not self._is_ignored(f"url.{pair.partition('=')[0]}")]
        request["url"] = address + mark * bool(kept) + "&".join(kept)
        if "body" in request:
            request["body"] = _parsed_body(request["body"], str(request["headers"].get("Content-Type")))
        return {"request": self._without_ignored(request, "")}

    def _without_ignored(self, value: Any, path: str) -> Any:
        if isinstance(value, list):
            return [self._without_ignored(each, path) for each in value]
        if (fields := fields_of(value)) is None:
            return value
        paths = {name: f"{path}.{name}" if path else name for name in fields}
        return {
            name: self._without_ignored(each, paths[name])
            for name, each in fields.items()
            if not self._is_ignored(paths[name])
        }

    def _is_ignored(self, path: str) -> bool:
        return any(fnmatchcase(path, pattern) for pattern in self._ignored)


def _may_pair(old: Output, new: Output, share: float, must_be_alike: bool) -> bool:
    """Return whether two outputs can be counterparts. The URLs of requests may differ only in their queries."""
    if "request" not in old:
        return share >= 0.5 or not must_be_alike
    old_url, new_url = old["request"]["url"], new["request"]["url"]
    return bool(old_url == new_url if must_be_alike else old_url.partition("?")[0] == new_url.partition("?")[0])


def _facts(view: Output) -> Iterator[str]:
    """Yield what two outputs can have in common. Of a request, the URL outweighs all the rest."""
    [(kind, value)] = view.items()
    if kind == "request" and "url" in value:
        yield from [value["url"], value["url"].partition("?")[0]] * 20
    yield from (_key(pair) for pair in (value.items() if isinstance(value, dict) else [value]))


def _parsed_body(body: str, content_type: str) -> Any:
    if "x-www-form-urlencoded" in content_type:
        pairs = parse_qsl(body, keep_blank_values=True, errors="surrogateescape")
        return dict(pairs) if len(dict(pairs)) == len(pairs) else body
    with suppress(ValueError):
        return json.loads(body)
    return body


def shown(value: Any) -> str:
    """Return a stored value in one short line, much as Python would."""
    return _cut(_literal(value), 0)


def _literal(value: Any) -> str:
    if isinstance(value, list):
        return f"[{', '.join(map(_literal, value))}]"
    if not isinstance(value, dict):
        return repr(value)
    if (fields := fields_of(value)) is not None:
        members = ", ".join(f"{name!r}: {_literal(each)}" for name, each in fields.items() if name != "(class)")
        return printable(fields.get("(class)", "")) + f"{{{members}}}"
    tag = next((name for name in value if name.startswith("$") and name != "$class"), "$class")
    return f"{printable(tag[1:])}({', '.join(_literal(each) for name, each in value.items() if name != '$class')})"


def _cut(text: str, skip: int) -> str:
    text = f"...{text[skip:]}" if skip > 0 else text
    return text if len(text) <= _WIDEST else f"{text[: _WIDEST - 3]}..."
