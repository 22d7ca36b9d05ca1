"""The crawls that a Redis holds, and the names of their keys."""

from __future__ import annotations

import json
import secrets
from binascii import crc_hqx
from functools import cache
from itertools import count
from zlib import crc32

from crawlframe.exceptions import JobError
from crawlframe.frontier.redis.link import Link
from crawlframe.frontier.redis.messages import Batch, Reply

FORMAT = 1
# A hash of each crawl's name and description. This key is the same in every format.
REGISTER = "crawlframe:crawls"
CLUSTER_SHARDS = 12
MOST_SHARDS = 256

_SLOTS = 16384
_KEYS = (
    *("state", "queue", "later", "seen", "outputs", "starts", "hosts", "ready", "resting", "busy", "leases"),
    *("suspects", "failed", "workers", "batches", "hungry", "members", "votes", "cookies", "jar", "stats", "reports"),
    *("receipts", "issued", "watch", "absent"),
)


@cache
def _tag(shard: int, shards: int) -> int:
    """Find a hash tag in the middle of the shard's part of the slots, so that a cluster's nodes get equal numbers."""
    middle, margin = _SLOTS * (shard + 0.5) / shards, _SLOTS / shards / 8
    return next(tag for tag in count() if abs(crc_hqx(b"%d" % tag, 0) % _SLOTS - middle) < margin)


class Crawl:
    """One crawl's keys. They have its id, so nothing of a cleared crawl can reach the next one of that name."""

    def __init__(self, link: Link, name: str, id: str, spider: str, shards: int) -> None:
        self.link, self.name, self.id, self.spider, self.shards = link, name, id, spider, shards
        self._prefixes = [f"crawlframe:{FORMAT}:{id}:{{{_tag(shard, shards)}}}:" for shard in range(shards)]
        self._keys = [[prefix + name for name in _KEYS] for prefix in self._prefixes]

    @classmethod
    async def find(cls, link: Link, name: str) -> Crawl | None:
        text = await link.client.hget(REGISTER, name)
        if text is None:
            return None
        entry = json.loads(text)
        if entry["format"] != FORMAT:
            raise JobError(
                f"The crawl {name!r} in {link.name} has format {entry['format']}, and this crawlframe reads {FORMAT}. "
                "Install a newer one"
            )
        return cls(link, name, entry["id"], entry["spider"], entry["shards"])

    @classmethod
    async def find_or_create(cls, link: Link, name: str, spider: str, shards: int) -> Crawl:
        """Of workers that start together, one wins. Its shards exist before any other can learn of them."""
        while (crawl := await cls.find(link, name)) is None:
            crawl = cls(link, name, secrets.token_hex(6), spider, shards or (CLUSTER_SHARDS if link.is_cluster else 1))
            for shard in range(crawl.shards):
                await link.client.hset(crawl.key(shard, "state"), "id", crawl.id)
            entry = {"format": FORMAT, "id": crawl.id, "spider": spider, "shards": crawl.shards}
            if not await link.client.hsetnx(REGISTER, name, json.dumps(entry)):
                await crawl._remove_shards()
        return crawl

    def through(self, link: Link) -> Crawl:
        return Crawl(link, self.name, self.id, self.spider, self.shards)

    def key(self, shard: int, name: str) -> str:
        return self._prefixes[shard] + name

    def shard_of(self, host: str) -> int:
        """Return the shard of a host, which is a word as `entries.word` makes it."""
        return crc32(host.encode()) % self.shards

    async def ask(self, shard: int, batch: Batch, *, replicated: bool = False) -> Reply:
        """Run `exchange.lua` on a shard. With `replicated`, return only once its replicas have the changes."""
        batch["crawl"] = self.id
        reply = await self.link.run_script(self._keys[shard], batch, replicated=replicated)
        if "gone" in reply:
            raise JobError(
                f"The crawl {self.name!r} is gone from {self.link.name}, in whole or in part: it was cleared, or the "
                "server has lost its data. `crawlframe job URL --clear` removes what is left of it"
            )
        return reply

    async def remove(self) -> None:
        await self._remove_shards()
        await self.link.client.hdel(REGISTER, self.name)

    async def _remove_shards(self) -> None:
        for keys in self._keys:
            await self.link.client.unlink(*keys)
