"""A MongoDB database, through pymongo's asyncio client."""

from __future__ import annotations

import re
from typing import Any
from urllib.parse import unquote

from crawlframe.extras import require
from crawlframe.pipelines.storage.server import CONNECT_SECONDS, REPLY_SECONDS, Server

pymongo = require("pymongo", "mongo")

# A host that is unreachable, stopping, stepping down or short of time; a write conflict; a full disk; throttling.
PASSING_CODES = frozenset(
    {6, 7, 50, 63, 64, 89, 91, 112, 133, 134, 189, 262, 462, 9001, 10107, 11600, 11601, 11602, 13435, 13436, 14031}
)
_AUTHENTICATION_FAILED = 18


class MongoServer(Server):
    """In `mongodb://host/shop.images`, `database` is shop and `suffix` is images."""

    title = "MongoDB"
    schemes = ("mongodb", "mongodb+srv")

    def _prepare(self, url: str) -> None:
        address, _, query = url.partition("://")[2].partition("?")
        name, _, self.suffix = unquote(address.partition("/")[2]).partition(".")
        if not name:
            raise ValueError("the URL names no database. Write it as mongodb://host/database")
        self._given = {option.partition("=")[0].lower() for option in re.split("[&;]", query)}
        options: dict[str, Any] = {
            "connectTimeoutMS": CONNECT_SECONDS * 1000,
            "serverSelectionTimeoutMS": CONNECT_SECONDS * 1000,
        }
        if "w" not in self._given:
            options["journal"] = True  # or a lone server confirms what its crash would still lose
        options = {option: value for option, value in options.items() if option.lower() not in self._given}
        self.client = pymongo.AsyncMongoClient(url, **options)
        self.database = self.client[name]
        self.reply_seconds = (
            self.client.options.timeout or self.client.options.pool_options.socket_timeout or REPLY_SECONDS
        )

    async def check_writable(self, collection: str) -> None:
        """A ping would pass without a login."""
        await self.database[collection].replace_one({"_id": {"$in": []}}, {})

    def _will_pass(self, error: Exception) -> bool:
        errors = pymongo.errors
        if isinstance(error, errors.BulkWriteError):
            faults = error.details["writeErrors"] + error.details["writeConcernErrors"]
            return any(fault.get("code") in PASSING_CODES for fault in faults)
        if isinstance(error, errors.OperationFailure):
            return error.code in PASSING_CODES or bool(error.has_error_label("RetryableWriteError"))
        return isinstance(error, errors.ConnectionFailure)

    def _cause(self, error: Exception) -> str:
        """pymongo appends its timeouts, its view of the servers and the whole reply."""
        details = getattr(error, "details", None)
        if isinstance(error, pymongo.errors.BulkWriteError):
            return str((error.details["writeConcernErrors"] or error.details["writeErrors"])[0]["errmsg"])
        text = details.get("errmsg") if isinstance(details, dict) else None
        cause = re.split(r" \(configured timeouts|, Timeout: | to execute command", text or super()._cause(error))[0]
        if getattr(error, "code", None) == _AUTHENTICATION_FAILED and "authsource" not in self._given:
            return f"{cause} Check the password. If the user belongs to the database admin, add ?authSource=admin"
        return cause.rstrip(".")

    async def _disconnect(self) -> None:
        await self.client.close()
