"""Steps, which say what a component did to a request, a response or an item, and how they are printed."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from hashlib import sha256
from typing import Any

from crawlframe._internal.components import is_built_in, name_of
from crawlframe._internal.tracebacks import frames_of
from crawlframe._internal.wording import printable
from crawlframe.http import Request, Response
from crawlframe.redaction import redact
from crawlframe.redaction.redactor import Redactor
from crawlframe.replay import pages
from crawlframe.replay.differences import changes, shown
from crawlframe.replay.values import Values
from crawlframe.spiders import Spider

Snapshot = dict[str, Any]

_NAME_WIDTH = 28
_MOST_CHANGES = 12


@dataclass
class Step:
    """What one component did.

    `before` and `after` are snapshots. `stop` says why it went no further, and `note` what else happened.
    """

    component: str
    before: Snapshot | None = None
    after: Snapshot | None = None
    note: str = ""
    stop: str = ""
    error: BaseException | None = field(default=None, repr=False)


def label(component: Any) -> str:
    """Return the class name of a built-in component, and the dotted path of any other."""
    cls = component if isinstance(component, type) else type(component)
    return cls.__name__ if is_built_in(cls) else name_of(cls)


class Narrator:
    """All that `explain` prints goes through here, to lose its credentials and its control characters."""

    def __init__(self, spider: Spider, redactor: Redactor, write: Callable[[str], None], verbose: bool) -> None:
        self.values = Values(spider)
        self.redactor = redactor
        self.verbose = verbose
        self._spider = spider
        self._write = write

    def snapshot(self, subject: Any, response: Response | None = None) -> Snapshot:
        """Return a request or an item as it is now, and with it the response to that request."""
        if isinstance(subject, Request):
            empty = {"headers": {}, "meta": {}, "cb_kwargs": {}, "priority": 0}
            snapshot = {"request": empty | self.values.store_request(subject)}
        else:
            snapshot = {"item": self.values.store(subject)}
        if response is not None:
            body = f"{len(response.body)} bytes, checksum {sha256(response.body).hexdigest()[:8]}"
            stored = pages.stored_response(response)
            snapshot["response"] = {"flags": []} | stored | {"body": body}
        self._hidden(snapshot)  # so that the credentials are known before anything repeats them
        return snapshot

    def say(self, text: str = "", indent: int = 0) -> None:
        self.redactor.learn_attributes(self._spider)
        self._write(" " * indent + printable(redact(self.redactor.text(text))))

    def heading(self, text: str) -> None:
        self.say()
        self.say(text)

    def shown(self, item: Snapshot) -> str:
        return shown(self._hidden(item)["item"])

    def steps(self, steps: Iterable[Step], indent: int = 2) -> None:
        idle = []
        for step in steps:
            lines = [*self._changes(step), *filter(None, [step.note, step.stop and f"STOPS HERE: {step.stop}"])]
            if not lines and not self.verbose:
                idle.append(step.component)
                continue
            first, *others = lines or ["no change"]
            name = step.component.rpartition(".")[2] if len(step.component) > _NAME_WIDTH else step.component
            self.say(f"{name:<{_NAME_WIDTH}}  {first}", indent)
            for line in others:
                self.say(line, indent + _NAME_WIDTH + 2)
            self.traceback(step.error, indent + 2)
        if idle:
            self.say(f"No change: {', '.join(name.rpartition('.')[2] for name in dict.fromkeys(idle))}", indent)

    def traceback(self, error: BaseException | None, indent: int) -> None:
        for frame in frames_of(error) if error is not None else ():
            self.say(frame, indent)

    def _changes(self, step: Step) -> list[str]:
        if step.before is None or step.after is None:
            return []
        before, after = self._hidden(step.before), self._hidden(step.after)
        found = [
            str(change)
            for part in after
            if part in before
            for change in changes(before[part], after[part], ("response",) if part == "response" else ())
            if not change.field.startswith("meta._") or self.verbose
        ]
        if before == after and step.before != step.after:
            return ["changes a credential"]
        if len(found) > _MOST_CHANGES and not self.verbose:
            return [*found[:_MOST_CHANGES], f"and {len(found) - _MOST_CHANGES} more changes. -v shows them"]
        return found

    def _hidden(self, snapshot: Snapshot) -> Snapshot:
        if "item" in snapshot:
            return pages.hidden_output(snapshot, self.redactor)
        return {part: pages.hidden_message(stored, self.redactor) for part, stored in snapshot.items()}
