"""Stores each item as JSON under a Redis key of its own, so that a cluster spreads them. Needs the extra `redis`."""

from __future__ import annotations

import uuid
from collections import Counter
from contextlib import suppress
from typing import Any
from urllib.parse import urlsplit

from crawlframe._internal.extras import require
from crawlframe.frontier.redis.link import drop_demoted, will_pass
from crawlframe.pipelines.storage.batches import Record, StoragePipeline
from crawlframe.pipelines.storage.keys import FORMAT
from crawlframe.pipelines.storage.server import CONNECT_SECONDS, REPLY_SECONDS, Server
from crawlframe.pipelines.storage.values import Unstorable, as_json

redis = require("redis.asyncio", "redis")
errors = require("redis.exceptions", "redis")
Retry, NoBackoff = require("redis.asyncio.retry", "redis").Retry, require("redis.backoff", "redis").NoBackoff

# The server hangs up on a value over one of these, so it must not be sent.
_SIZE_LIMITS = ("proto-max-bulk-len", "client-query-buffer-limit")
_DEFAULT_MAX_BYTES = 512 * 1024 * 1024
# A hosted server keeps those limits to itself. They are no lower than this, and it hangs up on each try.
_LEAST_SIZE_LIMIT = 1_000_000
_HANG_UPS = 3
# So many names all but surely hash to every node of a cluster.
_TALLY_NAMES = 2000


class RedisServer(Server):
    """Redis may forget what it has accepted, in a restart or a failover. So each write also adds to a counter on each
    node, its tally. One that is lower than it was tells of a loss, which is added to `lost`.
    """

    title = "Redis"
    schemes = ("redis", "rediss", "unix")
    max_bytes = _DEFAULT_MAX_BYTES
    lost = 0

    def _prepare(self, url: str) -> None:
        path = urlsplit(url).path.strip("/")
        if path and not path.isdigit() and not url.startswith("unix:"):  # the client would use database 0
            raise ValueError(f"a Redis database is a number, not {path!r}. Put a name in ITEMSTORE_COLLECTION")
        self._url = url
        self.client = self._client_of(redis.Redis)
        self.reply_seconds = self.client.get_connection_kwargs()["socket_timeout"] or REPLY_SECONDS
        self._tallies: dict[str, int] = {}

    def _client_of(self, kind: Any) -> Any:
        # One retry reopens a connection that was closed while idle. More would keep an outage from the log and Ctrl+C.
        retry = Retry(NoBackoff(), 1, supported_errors=(errors.ConnectionError,))
        return kind.from_url(self._url, socket_connect_timeout=CONNECT_SECONDS, socket_timeout=None, retry=retry)

    async def connect(self) -> None:
        """Ask the server for its limits, and whether it is a node of a cluster. A hosted one may refuse to say."""
        with suppress(errors.ResponseError):
            limits = [int(value) for name in _SIZE_LIMITS for value in (await self.client.config_get(name)).values()]
            self.max_bytes = min(filter(None, limits), default=_DEFAULT_MAX_BYTES)
        with suppress(errors.ResponseError):
            self._mind_memory(await self.client.info("memory"))
        tally = f"itemstore:{FORMAT}:tally:{uuid.uuid4().hex}"
        try:
            await self.client.execute_command("CLUSTER SLOTS")
        except errors.ResponseError:
            self._tallies = {tally: 0}
            return
        node, self.client = self.client, self._client_of(redis.RedisCluster)
        await node.aclose()
        await self.client.initialize()
        names = (f"{tally}:{number}" for number in range(_TALLY_NAMES))
        self._tallies = dict.fromkeys({self.client.get_node_from_key(name).name: name for name in names}.values(), 0)

    def _mind_memory(self, memory: dict[str, Any]) -> None:
        if not memory.get("maxmemory"):
            return
        if str(policy := memory.get("maxmemory_policy")).startswith("allkeys"):
            raise ValueError(f"it deletes items when it is full ({policy}). Set its maxmemory-policy to noeviction")
        # Beside a value it needs room for buffers. A larger one would be "out of memory" however long we wait.
        self.max_bytes = min(self.max_bytes, (memory["maxmemory"] - memory.get("used_memory_startup", 0)) // 2)

    def _will_pass(self, error: Exception) -> bool:
        return will_pass(error)

    async def set_all(self, values: dict[str, bytes]) -> list[Exception | None]:
        """Return for each key the reason why it is not set, if there is one. Raise an error that will pass."""
        pipeline = self.client.pipeline(transaction=False)
        for key, value in values.items():
            pipeline.execute_command("SET", key, value)
        for tally in self._tallies:
            pipeline.execute_command("INCRBY", tally, len(values))
        replies = await pipeline.execute(False)
        self._check_tallies(replies[len(values) :], len(values))
        faults = [each if isinstance(each, Exception) else None for each in replies]
        for error in filter(None, faults):
            if self._will_pass(error) or not isinstance(error, errors.ResponseError):
                await drop_demoted(self.client, error)
                raise error
        return faults[: len(values)]

    def _check_tallies(self, replies: list[Any], added: int) -> None:
        counts = {name: count for name, count in zip(self._tallies, replies, strict=True) if isinstance(count, int)}
        self.lost += max([0, *(self._tallies[name] + added - count for name, count in counts.items())])
        self._tallies |= counts

    async def _disconnect(self) -> None:
        if tallies := [name for name, count in self._tallies.items() if count]:
            with suppress(errors.RedisError):
                await self.client.delete(*tallies)
        await self.client.aclose()


class RedisPipeline(StoragePipeline[RedisServer]):
    url_setting = "ITEMSTORE_REDIS_URL"

    def _make_server(self, url: str) -> RedisServer:
        self._hang_ups = Counter[str]()
        return RedisServer(url, self.url_setting)

    async def _check(self, collection: str) -> None:
        await self.server.connect()
        await self._probe(collection)

    async def _probe(self, collection: str) -> None:
        try:
            await self.server.client.set(_redis_key(collection, ""), "", xx=True)  # no item has the empty key
        except errors.ResponseError as error:
            await drop_demoted(self.server.client, error)
            raise

    def _encode(self, collection: str, key: str, fields: dict[str, Any]) -> Record:
        data = as_json(fields, sort=False).encode()
        if len(data) + len(key) >= self.server.max_bytes:
            raise Unstorable(f"it has {len(data):,} bytes, and the server takes under {self.server.max_bytes:,}")
        return Record(collection, key, data)

    async def _write(self, records: list[Record]) -> list[tuple[Record, str]]:
        by_key = {_redis_key(record.collection, record.key): record for record in records}
        try:
            replies = await self.server.set_all({key: record.data for key, record in by_key.items()})
        except errors.ConnectionError:
            if len(records) == 1 and await self._is_too_large(records[0]):
                return [(records[0], f"it has {len(records[0].data):,} bytes, and the server hangs up on it")]
            raise
        if lost := self.server.lost:
            self.server.lost = 0
            message = (
                f"{self.server.name} has lost up to {lost} items that it had accepted. Crawl again from the start. "
                "To keep items through a restart, it needs appendonly yes"
            )
            self._report_loss("unstored", lost, message)
        refused = [(record, str(error)) for record, error in zip(by_key.values(), replies, strict=True) if error]
        if refused:
            await self._probe(refused[0][0].collection)  # it raises if the fault is not the item's
        return refused

    async def _is_too_large(self, record: Record) -> bool:
        """Return whether the server keeps hanging up on a large record, while it takes a small write."""
        if len(record.data) + len(record.key) < _LEAST_SIZE_LIMIT:
            return False
        await self._probe(record.collection)
        self._hang_ups[record.key] += 1
        return self._hang_ups[record.key] >= _HANG_UPS


def _redis_key(collection: str, key: str) -> str:
    return f"items:{FORMAT}:{collection}:{key}"
