"""Keeping a pipeline from storing anything while it is tried out.

Python announces each file that is opened, each connection and each new process to its audit hooks, and a hook can
refuse. What a C library or a connection that is already open does is not announced, so a pipeline's code is also read
for the usual calls. This is a precaution, and no sandbox.
"""

from __future__ import annotations

import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from types import CodeType
from typing import Any

from crawlframe.components import is_built_in
from crawlframe.pipelines.media import MediaPipeline
from crawlframe.pipelines.storage.batches import StoragePipeline

_WRITING = os.O_WRONLY | os.O_RDWR | os.O_APPEND | os.O_CREAT | os.O_TRUNC
_FILE_EVENTS = {"open", "os.link", "os.mkdir", "os.remove", "os.rename", "os.rmdir", "os.symlink", "os.truncate"}
_OTHER_EVENTS = {
    **dict.fromkeys(("os.exec", "os.fork", "os.posix_spawn", "os.system", "subprocess.Popen"), "starts a program"),
    **dict.fromkeys(("socket.connect", "socket.getaddrinfo", "socket.sendto"), "connects to a server"),
    "sqlite3.connect": "opens a database",
}
_STORING_CALLS = frozenset(
    """
    bulk_write commit create_all delete_many delete_one execute executemany executescript get_or_create hset insert_many
    insert_one lpush produce publish put_item put_object replace_one rpush runInteraction runOperation runQuery sadd
    save sendall to_csv to_excel to_parquet to_sql update_many update_one update_or_create upsert write writelines
    writerow writerows xadd zadd export_item
    """.split()  # noqa: SIM905
)

_attempts: list[list[str]] = []  # a list for each guard that is up


def why_it_stores(cls: Any) -> str:
    """Say what shows that a pipeline stores things, without running it. Give "" if nothing does."""
    if not isinstance(cls, type):
        return next((f"its code calls {name}()" for name in _storing_calls(getattr(cls, "__code__", None))), "")
    if issubclass(cls, MediaPipeline):
        return "it downloads and stores files"
    if issubclass(cls, StoragePipeline):
        return "it stores items"
    members = [
        getattr(member, "__func__", member)
        for base in cls.__mro__
        if not is_built_in(base)
        for name, member in vars(base).items()
        if name != "close_spider"  # it is not called
    ]
    return next(filter(None, (why_it_stores(each) for each in members if hasattr(each, "__code__"))), "")


def _storing_calls(code: CodeType | None) -> Iterator[str]:
    if code is not None:
        yield from (name for name in code.co_names if name in _STORING_CALLS)
        for inner in code.co_consts:
            yield from _storing_calls(inner if isinstance(inner, CodeType) else None)


@contextmanager
def guarded() -> Iterator[list[str]]:
    """Refuse all writing and connecting, in the whole process. The list gets each thing that was refused."""
    _install_hook()
    _attempts.append([])
    try:
        yield _attempts[-1]
    finally:
        _attempts.pop()


@cache
def _install_hook() -> None:
    """An audit hook cannot be taken out again."""
    sys.addaudithook(_audit)


def _audit(event: str, arguments: tuple[Any, ...]) -> None:
    if _attempts and (doing := _what_it_does(event, arguments)):
        _attempts[-1].append(doing)
        raise PermissionError(f"explain does not run a pipeline that {doing}")


def _what_it_does(event: str, arguments: tuple[Any, ...]) -> str:
    if event not in _FILE_EVENTS:
        is_harmless = event == "sqlite3.connect" and arguments[0] == ":memory:"
        return "" if is_harmless else _OTHER_EVENTS.get(event, "")
    if isinstance(arguments[0], int) or (event == "open" and not arguments[2] & _WRITING):
        return ""
    path = os.fsdecode(arguments[0])
    is_import = "__pycache__" in path or (sys.pycache_prefix and path.startswith(sys.pycache_prefix))
    return "" if is_import or path == os.devnull else f"writes to {path}"
