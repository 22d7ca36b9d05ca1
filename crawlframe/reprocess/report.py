"""What became of each record, and the summary of that."""

from __future__ import annotations

import re
from collections import Counter
from dataclasses import dataclass, field
from pathlib import Path
from typing import IO, Any

from itemadapter import ItemAdapter

from crawlframe._internal.tracebacks import blame, describe
from crawlframe._internal.wording import counted, printable
from crawlframe.pipelines.processing import Rejected
from crawlframe.reprocess.files import identity_of
from crawlframe.utils.serialize import ScrapyJSONEncoder

_MOST_REASONS = 20
_MOST_PLACES = 3
_OTHER_REASONS = "other reasons"
# A pipeline's message often ends in the item or one of its values, which would make each reason differ.
_PARTICULARS = re.compile(r"""\s*(?:[:{\[(<\n]|(?<=\s)['"\d]|https?://).*""", re.DOTALL)


@dataclass
class _Group:
    count: int = 0
    places: list[str] = field(default_factory=list)


class RecordLog:
    """Counts what became of each record. With a `path`, each one that is not kept is listed there as a line of JSON."""

    def __init__(self, path: str | None) -> None:
        self._file: IO[str] | None = None
        if path:
            with blame(f"Cannot write {path} (from --dropped)"):
                Path(path).parent.mkdir(parents=True, exist_ok=True)
                self._file = open(path, "a", encoding="utf-8", errors="backslashreplace")  # noqa: SIM115
        self.read = self.kept = 0
        self.fates: Counter[str] = Counter()
        self.unfinished: list[str] = []
        self._groups: dict[tuple[str, str], _Group] = {}

    def begin(self) -> None:
        """Empty the list of an earlier run. That waits until now, so that a run which cannot start leaves it."""
        if self._file is not None and identity_of(self._file.fileno()):
            self._file.truncate(0)

    def close(self) -> None:
        if self._file is not None:
            self._file.close()

    def dropped(self, place: str, item: Any, drop: BaseException) -> None:
        reason = str(drop) or "no reason given"
        self.lost("dropped", place, reason, reason if isinstance(drop, Rejected) else None, item)

    def failed(self, place: str, item: Any, error: BaseException) -> None:
        self.lost("failed", place, describe(error), f"{type(error).__name__} in a pipeline", item)

    def lost(self, fate: str, place: str, reason: str, kind: str | None = None, item: Any = None) -> None:
        self.fates[fate] += 1
        key = fate, (kind or _PARTICULARS.sub("", reason) or reason)[:100]
        if key not in self._groups and len(self._groups) >= _MOST_REASONS:
            key = fate, _OTHER_REASONS
        group = self._groups.setdefault(key, _Group())
        group.count += 1
        if group.count <= _MOST_PLACES:
            group.places.append(place)
        if self._file is not None:
            self._file.write(_line({"place": place, "fate": fate, "reason": reason}, item))

    def summary(self, stats: dict[str, Any]) -> str:
        fates = [f"{self.fates[fate]} {fate}" for fate in ("dropped", "failed", "unreadable") if self.fates[fate]]
        lines = [f"Read {counted(self.read, 'record')}: {', '.join([f'{self.kept} kept', *fates])}"]
        for (fate, reason), group in sorted(self._groups.items(), key=lambda entry: -entry[1].count):
            more = ", …" * (group.count > len(group.places))
            lines.append(f"  {group.count} {fate}: {reason} ({', '.join(group.places)}{more})")
        counts = sorted((key, value) for key, value in stats.items() if str(key).startswith("itemprocess/"))
        lines += (
            f"  {key}: {value}" for key, value in counts if not key.endswith("/dropped") and "/missing/" not in key
        )
        return "\n".join(map(printable, [*lines, *self.unfinished]))


def _line(about: dict[str, str], item: Any) -> str:
    encode = ScrapyJSONEncoder(ensure_ascii=False).encode
    try:
        return encode(about | {"item": None if item is None else ItemAdapter(item).asdict()}) + "\n"
    except (TypeError, ValueError, RecursionError):
        return encode(about | {"item": repr(item)}) + "\n"
