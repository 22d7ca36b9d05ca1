"""What each address of the dashboard answers."""

from __future__ import annotations

from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

from crawlframe.monitor.dashboard.board import Board
from crawlframe.monitor.dashboard.history import SPANS
from crawlframe.monitor.view import OutOfReach

_PAGE = Path(__file__).with_name("page")
_TYPES = {".css": "text/css", ".html": "text/html", ".js": "text/javascript"}
_COMMANDS = ("/pause", "/resume", "/stop")


class Reply(NamedTuple):
    status: int
    body: bytes
    content_type: str = "text/plain; charset=utf-8"
    allow: str = ""


def refusal(status: int, why: str, allow: str = "") -> Reply:
    return Reply(status, f"{why}\n".encode(errors="backslashreplace"), allow=allow)


class Routes:
    def __init__(self, board: Board) -> None:
        self._board = board
        # The page's scripts and styles. They are the same for every crawl, so they need no token.
        self.assets = {f"/{file.name}": file for file in _PAGE.iterdir() if file.suffix in (".css", ".js")}

    async def answer(self, method: str, path: str, query: Mapping[str, str]) -> Reply:
        if path not in ("/", "/state", "/metrics", *_COMMANDS, *self.assets):
            return refusal(404, "The dashboard has no such page")
        allowed = ("POST",) if path in _COMMANDS else ("GET", "HEAD")
        if method not in allowed:
            return refusal(405, f"{path} takes {' or '.join(allowed)}", ", ".join(allowed))
        try:
            if path in _COMMANDS:
                await self._board.command(path[1:])
                return Reply(200, b"Done\n")
            if path == "/metrics":
                return await self._metrics()
        except OutOfReach as error:
            return refusal(503, str(error))
        if path == "/state":
            return await self._state(query.get("span", SPANS[0]), query.get("after", ""))
        file = self.assets.get(path, _PAGE / "index.html")
        return Reply(200, file.read_bytes(), f"{_TYPES[file.suffix]}; charset=utf-8")

    async def _state(self, span: str, after: str) -> Reply:
        if span not in SPANS:
            return refusal(400, f"span must be one of {', '.join(SPANS)}")
        return Reply(200, (await self._board.state(span, after)).encode(), "application/json")

    async def _metrics(self) -> Reply:
        from crawlframe.monitor import prometheus

        view = self._board.view
        return Reply(200, prometheus.exposition(view.name, await view.read()), prometheus.CONTENT_TYPE)
