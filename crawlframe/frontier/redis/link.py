"""The connection to a Redis server or cluster. Its coroutines need an asyncio task."""

from __future__ import annotations

import asyncio
import json
import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cache
from hashlib import sha1
from pathlib import Path
from time import monotonic
from typing import Any
from urllib.parse import parse_qs, urlsplit

from crawlframe._internal.extras import require
from crawlframe.exceptions import JobError
from crawlframe.frontier.redis.messages import Batch, Reply
from crawlframe.redaction import learn_value, redact

SCHEMES = ("redis://", "rediss://", "unix://")

# The client's timeouts, unless the URL has its own. They bound how long Ctrl+C goes unanswered.
_CONNECT_SECONDS = 5
_REPLY_SECONDS = 10
_GOODBYE_SECONDS = 1.0
_REPLICA_SECONDS = 2  # how long one call waits for the replicas
_RECOUNT_SECONDS = 1.0
_MOST_CALLS = 16  # at once. Each takes a connection, and the client raises an error when its pool has none left
_SCRIPT_PARTS = ("keys", "hosts", "tasks", "workers", "control", "exchange")
_PASSING_ERRORS = (
    *("AskError", "ClusterError", "ConnectionError", "OutOfMemoryError", "ReadOnlyError", "RedisClusterException"),
    *("TimeoutError", "TryAgainError"),
)
# A long script, a full disk, too few replicas, what a script meets on a full server or a replica, and a failover.
_PASSING_REPLY = re.compile(r"\b(BUSY|MISCONF|NOREPLICAS|OOM|READONLY|MASTERDOWN|UNBLOCKED)\b")

_write = json.JSONEncoder(separators=(",", ":"), check_circular=False).encode


@cache
def _script() -> tuple[str, str]:
    text = "".join(Path(__file__).with_name(f"{part}.lua").read_text(encoding="utf-8") for part in _SCRIPT_PARTS)
    return text, sha1(text.encode(), usedforsecurity=False).hexdigest()


def will_pass(error: BaseException) -> bool:
    """Return whether an error of the client is worth waiting out."""
    errors = require("redis.exceptions", "redis")
    if isinstance(error, errors.AuthenticationError):
        return False
    if isinstance(error, (OSError, asyncio.TimeoutError, *(getattr(errors, name) for name in _PASSING_ERRORS))):
        return True
    return isinstance(error, errors.ResponseError) and bool(_PASSING_REPLY.search(str(error)))


def cause_of(error: BaseException) -> str:
    return (str(error) or type(error).__name__).rstrip(".")


async def drop_demoted(client: Any, error: BaseException) -> None:
    """Close a client's idle connections if the error is from a replica: its address may lead to a new primary now."""
    is_replica = isinstance(error, require("redis.exceptions", "redis").ReadOnlyError) or "READONLY" in str(error)
    if is_replica and hasattr(client, "connection_pool"):  # a cluster's client is redirected instead
        await client.connection_pool.disconnect(inuse_connections=False)


class _Primary:
    """A server that takes writes, and how many replicas it has."""

    def __init__(self, client: Any) -> None:
        self.client = client
        self._errors = require("redis.exceptions", "redis")
        self._replicas = 0
        self._count_at = 0.0

    async def write(self, *command: object) -> Any:
        """Run a command, and return its reply once every replica has it, so that no failover can take it back."""
        if not (wanted := await self._count_replicas()):
            return await self.client.execute_command(*command)
        pipeline = self.client.pipeline(transaction=False)  # WAIT is about the writes of its own connection
        pipeline.execute_command(*command).execute_command("WAIT", wanted, _REPLICA_SECONDS * 1000)
        reply, confirmed = await pipeline.execute(False)
        if isinstance(reply, Exception):
            raise reply
        if isinstance(confirmed, self._errors.NoPermissionError) or "unknown command" in str(confirmed):
            self._replicas, self._count_at = 0, float("inf")
        elif isinstance(confirmed, Exception):
            raise self._errors.TryAgainError(str(confirmed))
        elif confirmed < wanted:
            raise self._errors.TryAgainError(f"{wanted - confirmed} of its {wanted} replicas lag behind")
        return reply

    async def _count_replicas(self) -> int:
        if monotonic() >= self._count_at:
            with suppress(self._errors.ResponseError):  # a hosted server may refuse to say
                info = await self.client.info("replication")
                self._replicas = sum(isinstance(each, dict) and each.get("state") == "online" for each in info.values())
            self._count_at = monotonic() + _RECOUNT_SECONDS
        return self._replicas


class Link:
    """A connection to a server or a cluster. `client` is redis-py's, and returns text."""

    client: Any = None
    is_cluster = False

    def __init__(self, url: str) -> None:
        self.url = url
        learn_value("FRONTIER_URL", url)  # `crawlframe job` has it from its command line
        self.name = f"Redis at {redact(url)}"
        self._redis = require("redis.asyncio", "redis")
        self._errors = require("redis.exceptions", "redis")
        self._primaries: dict[str, _Primary] = {}  # by address

    @contextmanager
    def explained(self) -> Iterator[None]:
        try:
            yield
        except JobError:
            raise
        except Exception as error:
            raise JobError(f"Cannot use {self.name}: {cause_of(error)}") from None

    async def connect(self) -> None:
        """Try the server, and find out whether it is a node of a cluster."""
        _check(self.url)
        await self.close()
        self.client = self._client_of(self._redis.Redis, self.url)
        pool = int(parse_qs(urlsplit(self.url).query).get("max_connections", [_MOST_CALLS])[0])
        self._calls = asyncio.Semaphore(min(pool, _MOST_CALLS))
        await self.client.ping()
        with suppress(self._errors.ResponseError):
            await self.client.execute_command("CLUSTER SLOTS")
            self.is_cluster = True
        if self.is_cluster:
            await self.close()
            self.client = self._client_of(self._redis.RedisCluster, self.url)

    def _client_of(self, kind: Any, url: str) -> Any:
        # The client's own retries would only keep an outage from the log.
        backoff = require("redis.backoff", "redis").NoBackoff()
        retry = require("redis.asyncio.retry", "redis").Retry(backoff, 1, (self._errors.ConnectionError,))
        timeouts = {"socket_connect_timeout": _CONNECT_SECONDS, "socket_timeout": _REPLY_SECONDS}
        return kind.from_url(url, retry=retry, decode_responses=True, protocol=2, **timeouts)

    async def evicts(self) -> bool:
        """Return whether the server drops keys when it is full. A hosted one may refuse to say."""
        with suppress(self._errors.ResponseError):
            memory = await self.client.info("memory")
            return bool(memory.get("maxmemory")) and str(memory.get("maxmemory_policy")).startswith("allkeys")
        return False

    async def run_script(self, keys: list[str], batch: Batch, *, replicated: bool = False) -> Reply:
        """Run the script on a shard's keys. After an error, the next call looks for the primary anew."""
        (text, digest), arguments = _script(), (len(keys), *keys, _write(batch))
        async with self._calls:
            try:
                run = (await self._primary_of(keys[0])).write if replicated else self.client.execute_command
                try:
                    answer = await run("EVALSHA", digest, *arguments)
                except self._errors.NoScriptError:
                    answer = await run("EVAL", text, *arguments)
            except Exception as error:
                await drop_demoted(self.client, error)
                if replicated and self.is_cluster:
                    with suppress(Exception):
                        await self.client.exists(keys[0])  # from which the client learns where the slot is now
                raise
        reply: Reply = json.loads(answer)
        return reply

    async def _primary_of(self, key: str) -> _Primary:
        """Return the server that has a key. A cluster's own client cannot keep two commands on one connection."""
        if not self.is_cluster:
            return self._primaries.get("") or self._primaries.setdefault("", _Primary(self.client))
        node = (await self.client.initialize()).get_node_from_key(key)
        address = f"[{node.host}]:{node.port}" if ":" in node.host else f"{node.host}:{node.port}"
        if address not in self._primaries:
            parts = urlsplit(self.url)
            url = parts._replace(netloc="".join(parts.netloc.rpartition("@")[:2]) + address).geturl()
            self._primaries[address] = _Primary(self._client_of(self._redis.Redis, url))
        return self._primaries[address]

    async def close(self) -> None:
        clients = {self.client, *(each.client for each in self._primaries.values())} - {None}
        self.client, self._primaries = None, {}
        for client in clients:
            with suppress(Exception):  # the server may be gone
                await asyncio.wait_for(client.aclose(), _GOODBYE_SECONDS)


def _check(url: str) -> None:
    login = url.partition("://")[2].rpartition("@")[0]
    if not url.startswith(SCHEMES):
        raise ValueError(f"the URL must start with {' or '.join(SCHEMES)}")
    # The client would take a part of such a password for the port or the path, and show it in its errors.
    if ":" in login and re.search(r"[/?#\[\]]", login):
        raise ValueError("write any of / ? # [ ] @ in its password or options as %2F %3F %23 %5B %5D %40")
    if not url.startswith("unix:") and not re.fullmatch(r"/?\d*/?", urlsplit(url).path):
        raise ValueError("its path must be the number of a database. FRONTIER_NAME names a crawl")
