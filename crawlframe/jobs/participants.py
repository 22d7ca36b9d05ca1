"""The components that keep something in a job's checkpoints. Their contract is `interfaces.ICheckpointed`."""

from __future__ import annotations

import inspect
from collections.abc import Iterable
from typing import Any

from crawlframe._internal.components import accepts, check_contract, name_of
from crawlframe._internal.tracebacks import blame
from crawlframe._internal.waiting import taskless, wait_for
from crawlframe.frontier.codec import Codec
from crawlframe.frontier.database import Database
from crawlframe.interfaces import ICheckpointed


def is_checkpointed(component: Any) -> bool:
    """A lone `flush` or `snapshot` may mean anything, so it counts only in a class that declares the contract."""
    return ICheckpointed.providedBy(component) or (_has(component, "snapshot") and _has(component, "restore", 1))


def _has(component: Any, method: str, arguments: int = 0) -> bool:
    return callable(found := getattr(component, method, None)) and accepts(
        inspect.signature(found), *[None] * arguments
    )


class Constant:
    """A value that the checkpoints of a run hold unchanged. The next run reads it before any component is built."""

    def __init__(self, name: str, value: Any) -> None:
        self.checkpoint_name = name
        self._value = value

    def snapshot(self) -> Any:
        return self._value

    def restore(self, snapshot: Any) -> None:
        """This run's value takes its place."""


class Participants:
    """With no database, they only flush."""

    def __init__(self, database: Database | None, codec: Codec) -> None:
        self._database = database
        self._codec = codec
        self._members: dict[str, Any] = {}
        self._having: dict[str, list[tuple[str, Any]]] = {"flush": [], "snapshot": [], "committed": []}
        self._written: dict[str, int] = {}  # the hash of each one's last snapshot

    def enrol(self, components: Iterable[Any], *, resuming: bool) -> None:
        """Take in those that keep the contract, and give each its last snapshot."""
        for component in filter(is_checkpointed, components):
            if ICheckpointed.providedBy(component):
                check_contract(component, ICheckpointed)
            name = getattr(component, "checkpoint_name", None) or name_of(type(component))
            while name in self._members:
                name += "+"
            self._members[name] = component
            for method, members in self._having.items():
                if _has(component, method):
                    members.append((name, component))
        if self._database is None:
            self._having["snapshot"].clear()
            return
        kept = [name for name, each in self._members.items() if getattr(each, "outlives_job", False)]
        for name, data in self._database.rows("SELECT name, data FROM snapshots"):
            if not resuming and name not in kept:
                self._database.run("DELETE FROM snapshots WHERE name = ?", (name,))
            elif hasattr(self._members.get(name), "restore"):
                with blame(f"Cannot restore {name} from the job directory"):
                    self._members[name].restore(self._codec.loads(data))

    def takes_part_besides(self, name: str) -> bool:
        """Return whether another member has to be saved in step with the items."""
        members = (pair for pairs in self._having.values() for pair in pairs)
        return any(each != name and not getattr(member, "snapshot_may_lag", False) for each, member in members)

    @taskless
    async def flush(self) -> None:
        for name, member in self._having["flush"]:
            with blame(f"Cannot flush {name}"):
                await wait_for(member.flush())

    def snapshot(self, *, closed: bool = False) -> int:
        """Store each member's snapshot, and return their size in bytes."""
        size = 0
        for name, member in self._having["snapshot"]:
            if closed and not getattr(member, "snapshots_when_closed", False):
                continue
            with blame(f"Cannot store {name}"):
                data = self._codec.dumps(member.snapshot())
            size += len(data)
            if self._database and self._written.get(name) != (digest := hash(data)):
                self._written[name] = digest
                self._database.run("REPLACE INTO snapshots VALUES (?, ?)", (name, data))
        return size

    def committed(self) -> None:
        for name, member in self._having["committed"]:
            with blame(f"Error in {name}.committed"):
                member.committed()
