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
from typing import Any
from urllib.parse import urlsplit

from crawlframe.exceptions import JobError
from crawlframe.extras import require
from crawlframe.redaction import learn_value, redact

SCHEMES = ("redis://", "rediss://", "unix://")

# The client's timeouts, unless the URL has its own. They bound how long Ctrl+C goes unanswered.
_CONNECT_SECONDS = 5
_REPLY_SECONDS = 10
_GOODBYE_SECONDS = 1.0
_SCRIPT_PARTS = ("keys", "hosts", "tasks", "workers", "control", "exchange")
_PASSING_ERRORS = (
    *("AskError", "ClusterError", "ConnectionError", "OutOfMemoryError", "ReadOnlyError", "RedisClusterException"),
    *("TimeoutError", "TryAgainError"),
)
# A long script, a full disk, too few replicas, and what a script meets on a full server or a replica.
_PASSING_REPLY = re.compile(r"\b(BUSY|MISCONF|NOREPLICAS|OOM|READONLY|MASTERDOWN)\b|non local key")

_write = json.JSONEncoder(separators=(",", ":"), check_circular=False).encode


@cache
def _script() -> tuple[str, str]:
    text = "".join(Path(__file__).with_name(f"{part}.lua").read_text(encoding="utf-8") for part in _SCRIPT_PARTS)
    return text, sha1(text.encode(), usedforsecurity=False).hexdigest()


def will_pass(error: BaseException) -> bool:
    """Tell whether an error of the client is worth waiting out."""
    errors = require("redis.exceptions", "redis")
    if isinstance(error, errors.AuthenticationError):
        return False
    if isinstance(error, (OSError, asyncio.TimeoutError, *(getattr(errors, name) for name in _PASSING_ERRORS))):
        return True
    return isinstance(error, errors.ResponseError) and bool(_PASSING_REPLY.search(str(error)))


def cause_of(error: BaseException) -> str:
    return (str(error) or type(error).__name__).rstrip(".")


class Link:
    """`client` is redis-py's, and gives text."""

    client: Any = None
    is_cluster = False

    def __init__(self, url: str) -> None:
        self.url = url
        learn_value("FRONTIER_URL", url)  # `crawlframe job` has it from its command line
        self.name = f"Redis at {redact(url)}"
        self._redis = require("redis.asyncio", "redis")
        self._errors = require("redis.exceptions", "redis")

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
        self.client = self._client_of(self._redis.Redis)
        await self.client.ping()
        with suppress(self._errors.ResponseError):
            await self.client.execute_command("CLUSTER SLOTS")
            self.is_cluster = True
        if self.is_cluster:
            await self.close()
            self.client = self._client_of(self._redis.RedisCluster)

    def _client_of(self, kind: Any) -> Any:
        # The client's own retries would only keep an outage from the log.
        backoff = require("redis.backoff", "redis").NoBackoff()
        retry = require("redis.asyncio.retry", "redis").Retry(backoff, 1, (self._errors.ConnectionError,))
        timeouts = {"socket_connect_timeout": _CONNECT_SECONDS, "socket_timeout": _REPLY_SECONDS}
        return kind.from_url(self.url, retry=retry, decode_responses=True, protocol=2, **timeouts)

    async def evicts(self) -> bool:
        """Tell whether the server drops keys when it is full. A hosted one may refuse to say."""
        with suppress(self._errors.ResponseError):
            memory = await self.client.info("memory")
            return bool(memory.get("maxmemory")) and str(memory.get("maxmemory_policy")).startswith("allkeys")
        return False

    async def run_script(self, key: str, ask: dict[str, Any]) -> dict[str, Any]:
        text, digest = _script()
        try:
            reply = await self.client.execute_command("EVALSHA", digest, 1, key, _write(ask))
        except self._errors.NoScriptError:
            reply = await self.client.execute_command("EVAL", text, 1, key, _write(ask))
        answer: dict[str, Any] = json.loads(reply)
        return answer

    async def close(self) -> None:
        client, self.client = self.client, None
        if client is not None:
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
