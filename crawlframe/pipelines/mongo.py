"""Stores each item as a MongoDB document whose `_id` is the item's key. Needs the extra `mongo`."""

from __future__ import annotations

import datetime
import re
from collections import defaultdict
from decimal import Decimal
from typing import Any
from urllib.parse import unquote

from crawlframe._internal.extras import require
from crawlframe.pipelines.storage.batches import Record, StoragePipeline
from crawlframe.pipelines.storage.server import CONNECT_SECONDS, REPLY_SECONDS, Server
from crawlframe.pipelines.storage.values import Unstorable, as_text

pymongo, bson = require("pymongo", "mongo"), require("bson", "mongo")
RawDocument = require("bson.raw_bson", "mongo").RawBSONDocument

# A host that is unreachable, stopping, stepping down or short of time; a write conflict; a full disk; throttling.
PASSING_CODES = frozenset(
    {6, 7, 50, 63, 64, 89, 91, 112, 133, 134, 189, 262, 462, 9001, 10107, 11600, 11601, 11602, 13435, 13436, 14031}
)
_AUTHENTICATION_FAILED = 18
MAX_DOCUMENT_BYTES = 16 * 1024 * 1024
_INT64 = range(-(2**63), 2**63)
# The server can refuse a whole write for one document: too deep (Overflow), InvalidBSON, BSONObjectTooLarge.
_DOCUMENT_CODES = frozenset({15, 22, 10334})


class MongoServer(Server):
    """A MongoDB database. In `mongodb://host/shop.images`, `database` is shop and `suffix` is images."""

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
        """Raise unless the login may write. A ping would pass without one."""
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
        """Return an error's cause, without the timeouts, the view of the servers and the reply that pymongo adds."""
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


def _bson_value(value: Any) -> Any:
    """Return the stand-in for a value that BSON has no type for, or for an integer of over 64 bits."""
    if isinstance(value, Decimal | int):
        try:
            return bson.Decimal128(Decimal(value))
        except ArithmeticError:  # it would be rounded
            return str(value)
    if isinstance(value, datetime.date):
        return datetime.datetime(value.year, value.month, value.day)
    return as_text(value)


_CODEC = bson.CodecOptions(type_registry=bson.codec_options.TypeRegistry(fallback_encoder=_bson_value))


class _OperatorLike(bytes):
    """The BSON of a document with a field whose name begins with $."""


def as_bson(fields: dict[str, Any]) -> bytes:
    kind = _OperatorLike if any(name.startswith("$") for name in fields) else bytes
    return kind(bson.encode(fields, codec_options=_CODEC))


class MongoPipeline(StoragePipeline[MongoServer]):
    url_setting = "ITEMSTORE_MONGO_URL"

    def _make_server(self, url: str) -> MongoServer:
        server = MongoServer(url, self.url_setting)
        if server.suffix:
            raise ValueError("A database's name cannot hold a dot. Name the collection in ITEMSTORE_COLLECTION")
        return server

    async def _check(self, collection: str) -> None:
        await self.server.check_writable(collection)

    def _encode(self, collection: str, key: str, fields: dict[str, Any]) -> Record:
        identifier: Any = key
        if (own := fields.pop("_id", None)) is not None:
            if type(own) in (str, int, bson.ObjectId) and str(own) == key:
                identifier = own
            else:
                name = "_id_"
                while name in fields:
                    name += "_"
                fields[name] = own
        data = as_bson({"_id": identifier, **fields})
        if len(data) + len(key.encode()) > MAX_DOCUMENT_BYTES:  # the key is sent twice
            raise Unstorable(f"it has {len(data):,} bytes, and a document can have {MAX_DOCUMENT_BYTES:,}")
        return Record(collection, identifier, data)

    async def _write(self, records: list[Record]) -> list[tuple[Record, str]]:
        collections: defaultdict[str, list[Record]] = defaultdict(list)
        for record in records:
            collections[record.collection].append(record)
        refused = []
        for name, members in collections.items():
            refused += await self._write_to(self.server.database[name], members)
        return refused

    async def _write_to(self, collection: Any, records: list[Record]) -> list[tuple[Record, str]]:
        """Return the refused records. A write that fails as a whole for one document is halved to find it."""
        try:
            await collection.bulk_write([_upsert(each) for each in records], ordered=False)
        except pymongo.errors.BulkWriteError as error:
            faults = error.details["writeErrors"]
            if error.details["writeConcernErrors"] or any(fault["code"] in PASSING_CODES for fault in faults):
                raise
            return [(records[fault["index"]], _reason(fault)) for fault in faults]
        except Exception as error:
            if not (isinstance(error, bson.errors.BSONError) or getattr(error, "code", None) in _DOCUMENT_CODES):
                raise
            if len(records) == 1:
                return [(records[0], str(error))]
            half = len(records) // 2
            return await self._write_to(collection, records[:half]) + await self._write_to(collection, records[half:])
        return []


def _upsert(record: Record) -> Any:
    key = _bson_value(record.key) if type(record.key) is int and record.key not in _INT64 else record.key
    document, where = RawDocument(bytes(record.data)), {"_id": key}
    # A replacement cannot have a field whose name begins with $. Only the slower pipeline form can store one.
    if isinstance(record.data, _OperatorLike):
        return pymongo.UpdateOne(where, [{"$replaceWith": {"$literal": document}}], upsert=True)
    return pymongo.ReplaceOne(where, document, upsert=True)


def _reason(fault: dict[str, Any]) -> str:
    details = fault.get("errInfo", {}).get("details")
    return f"{fault['errmsg']}: {details}" if details else str(fault["errmsg"])
