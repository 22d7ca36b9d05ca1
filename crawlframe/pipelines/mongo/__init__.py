"""Stores each item as a MongoDB document whose `_id` is the item's key. Needs the extra `mongo`."""

from __future__ import annotations

import datetime
from collections import defaultdict
from decimal import Decimal
from typing import Any

from crawlframe.extras import require
from crawlframe.pipelines.mongo.server import PASSING_CODES, MongoServer, pymongo
from crawlframe.pipelines.storage.batches import Record, StoragePipeline
from crawlframe.pipelines.storage.values import Unstorable, as_text

bson = require("bson", "mongo")
RawDocument = require("bson.raw_bson", "mongo").RawBSONDocument

MAX_DOCUMENT_BYTES = 16 * 1024 * 1024

_INT64 = range(-(2**63), 2**63)
# The server can refuse a whole write for one document: too deep (Overflow), InvalidBSON, BSONObjectTooLarge.
_DOCUMENT_CODES = frozenset({15, 22, 10334})


def _bson_value(value: Any) -> Any:
    """Called for what BSON has no type for, and for integers of over 64 bits."""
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
        """A write that fails as a whole for a document's sake is halved until that document is found."""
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
