"""Stores each item as JSON under a Redis key of its own, so that a cluster spreads them. Needs the extra `redis`."""

from __future__ import annotations

from contextlib import suppress
from typing import Any
from urllib.parse import urlsplit

from crawlframe.extras import require
from crawlframe.frontier.redis.link import will_pass
from crawlframe.pipelines.storage.batches import Record, StoragePipeline
from crawlframe.pipelines.storage.keys import FORMAT
from crawlframe.pipelines.storage.server import CONNECT_SECONDS, REPLY_SECONDS, Server
from crawlframe.pipelines.storage.values import Unstorable, as_json

redis = require("redis.asyncio", "redis")
errors = require("redis.exceptions", "redis")
Retry, NoBackoff = require("redis.asyncio.retry", "redis").Retry, require("redis.backoff", "redis").NoBackoff

# The server hangs up on a value over one of these, or is "out of memory" for ever, so it must not be sent.
_SIZE_LIMITS = ("proto-max-bulk-len", "client-query-buffer-limit", "maxmemory")
_DEFAULT_MAX_BYTES = 512 * 1024 * 1024


class RedisServer(Server):
    title = "Redis"
    schemes = ("redis", "rediss", "unix")
    max_bytes = _DEFAULT_MAX_BYTES

    def _prepare(self, url: str) -> None:
        path = urlsplit(url).path.strip("/")
        if path and not path.isdigit() and not url.startswith("unix:"):  # the client would use database 0
            raise ValueError(f"a Redis database is a number, not {path!r}. Put a name in ITEMSTORE_COLLECTION")
        self._url = url
        self.client = self._client_of(redis.Redis)

    def _client_of(self, kind: Any) -> Any:
        # One retry mends a connection that was closed while idle. More would keep an outage from the log and Ctrl+C.
        retry = Retry(NoBackoff(), 1, supported_errors=(errors.ConnectionError,))
        return kind.from_url(
            self._url, socket_connect_timeout=CONNECT_SECONDS, socket_timeout=REPLY_SECONDS, retry=retry
        )

    async def connect(self) -> None:
        """Ask the server for its limits, and whether it is a node of a cluster. A hosted one may refuse to say."""
        with suppress(errors.ResponseError):
            limits = [int(value) for name in _SIZE_LIMITS for value in (await self.client.config_get(name)).values()]
            self.max_bytes = min(filter(None, limits), default=_DEFAULT_MAX_BYTES)
        with suppress(errors.ResponseError):
            await self.client.execute_command("CLUSTER SLOTS")
            node, self.client = self.client, self._client_of(redis.RedisCluster)
            await node.aclose()

    def _will_pass(self, error: Exception) -> bool:
        return will_pass(error)

    async def set_all(self, values: dict[str, bytes]) -> list[Exception | None]:
        """Give for each key the reason why it is not set, if there is one. Raise an error that will pass."""
        pipeline = self.client.pipeline(transaction=False)
        for key, value in values.items():
            pipeline.execute_command("SET", key, value)
        replies = [each if isinstance(each, Exception) else None for each in await pipeline.execute(False)]
        for error in filter(None, replies):
            if self._will_pass(error) or not isinstance(error, errors.ResponseError):
                raise error
        return replies

    async def _disconnect(self) -> None:
        await self.client.aclose()


class RedisPipeline(StoragePipeline[RedisServer]):
    url_setting = "ITEMSTORE_REDIS_URL"

    def _make_server(self, url: str) -> RedisServer:
        return RedisServer(url, self.url_setting)

    async def _check(self, collection: str) -> None:
        await self.server.connect()
        await self._probe(collection)

    async def _probe(self, collection: str) -> None:
        await self.server.client.set(_redis_key(collection, ""), "", xx=True)  # no item has the empty key

    def _encode(self, collection: str, key: str, fields: dict[str, Any]) -> Record:
        data = as_json(fields, sort=False).encode()
        if len(data) + len(key) >= self.server.max_bytes:
            raise Unstorable(f"it has {len(data):,} bytes, and the server takes under {self.server.max_bytes:,}")
        return Record(collection, key, data)

    async def _write(self, records: list[Record]) -> list[tuple[Record, str]]:
        by_key = {_redis_key(record.collection, record.key): record for record in records}
        replies = await self.server.set_all({key: record.data for key, record in by_key.items()})
        refused = [(record, str(error)) for record, error in zip(by_key.values(), replies, strict=True) if error]
        if refused:
            await self._probe(refused[0][0].collection)  # it raises if the fault is not the item's
        return refused


def _redis_key(collection: str, key: str) -> str:
    return f"items:{FORMAT}:{collection}:{key}"
