"""Whom the dashboard admits, and what each of its addresses answers.

Any page in the user's browser can send requests to loopback, and any user of the machine can. The token keeps both
out. The checks of Host and Origin stop a page even if it has the token, or has pointed a name of its own here.
"""

from __future__ import annotations

import hmac
import re
from pathlib import Path
from urllib.parse import parse_qsl

from crawlframe.monitor.dashboard.board import Board
from crawlframe.monitor.dashboard.server import LOOPBACK, Reply, refusal
from crawlframe.monitor.view import OutOfReach
from crawlframe.waiting import wait_for

_PAGE = Path(__file__).with_name("page")
_TYPES = {".css": "text/css", ".html": "text/html", ".js": "text/javascript"}
_COMMANDS = ("/pause", "/resume", "/stop")
# Any port will do, since a tunnel may give the dashboard another.
_LOCAL_HOST = re.compile(r"(127\.0\.0\.1|localhost|\[::1\])(:\d+)?", re.IGNORECASE)


class Routes:
    def __init__(self, board: Board, token: str) -> None:
        self._board = board
        self._token = token.encode()
        # The page's scripts and styles. They are the same for every crawl, so they need no token.
        self._assets = {f"/{file.name}": file for file in _PAGE.iterdir() if file.suffix in (".css", ".js")}

    async def answer(self, method: str, target: str, headers: dict[str, str]) -> Reply:
        path, _, query_text = target.partition("?")
        query = dict(parse_qsl(query_text))
        if why := self._objection(path, query, headers):
            return refusal(403, why)
        if path not in ("/", "/state", "/metrics", *_COMMANDS, *self._assets):
            return refusal(404, "The dashboard has no such page")
        allowed = ("POST",) if path in _COMMANDS else ("GET", "HEAD")
        if method not in allowed:
            return refusal(405, f"{path} takes {' or '.join(allowed)}", ", ".join(allowed))
        try:
            return await self._serve(path, query)
        except OutOfReach as error:
            return refusal(503, str(error))

    def _objection(self, path: str, query: dict[str, str], headers: dict[str, str]) -> str | None:
        host = headers.get("host", "")
        if not _LOCAL_HOST.fullmatch(host):
            return f"The dashboard answers only to the names {LOOPBACK} and localhost"
        if headers.get("origin", f"http://{host}") != f"http://{host}":
            return "The dashboard does not answer the pages of other sites"
        scheme, _, credentials = headers.get("authorization", "").partition(" ")
        given = credentials if scheme.lower() == "bearer" else query.get("token", "")
        if path not in self._assets and not hmac.compare_digest(given.encode(), self._token):
            return "The token is missing or wrong. Use the whole address that the crawl printed"
        return None

    async def _serve(self, path: str, query: dict[str, str]) -> Reply:
        if path in _COMMANDS:
            await wait_for(self._board.command(path[1:]))
            return Reply(200, b"Done\n")
        if path == "/metrics":
            from crawlframe.monitor import prometheus

            view = self._board.view
            return Reply(200, prometheus.exposition(view.name, await wait_for(view.read())), prometheus.CONTENT_TYPE)
        if path == "/state":
            if not re.fullmatch(r"\d+(\.\d+)?", since := query.get("since", "0")):
                return refusal(400, "since must be a number of seconds")
            state = await self._board.state(query.get("page", ""), query.get("after", ""), float(since))
            return Reply(200, state.encode(), "application/json")
        file = self._assets.get(path, _PAGE / "index.html")
        return Reply(200, file.read_bytes(), f"{_TYPES[file.suffix]}; charset=utf-8")
