"""The values that a worker must have before it sends a request: cookies, the spider's own sites, and the
attributes that `start()` gave it.

They have one version. A shard knows the highest that its requests were made under.
"""

from __future__ import annotations

import logging
from contextlib import suppress
from typing import TYPE_CHECKING, Any

from crawlframe.frontier.codec import Unstorable
from crawlframe.frontier.redis.messages import Batch, Reply
from crawlframe.workers.messages import CookieChange

if TYPE_CHECKING:
    from crawlframe.workers.redis.job import RedisCoordinator

_NONE_YET = "0" * 16  # versions have this width, so that they compare as text


class SharedValues:
    def __init__(self, job: RedisCoordinator) -> None:
        self._job = job
        self.version = _NONE_YET  # this worker has every change up to here
        self._unsent: dict[str, str] = {}
        self._spare: dict[str, str] = {}  # to be stored only where Redis has none
        self._warned: set[str] = set()

    @property
    def has_news(self) -> bool:
        return bool(self._unsent or self._spare)

    def note_cookie(self, change: CookieChange, *, is_spare: bool = False) -> None:
        pending = self._spare if is_spare else self._unsent
        self._note(pending, [change[0], change[1], change[3], change[4]], change, "A cookie jar")

    def note_sites(self, sites: dict[str, int]) -> None:
        for site, rank in sites.items():
            self._note(self._unsent, [site], {site: rank}, "A site")

    def note_attributes(self, before: dict[str, Any]) -> None:
        """Share the spider's attributes that were assigned since they were `before`."""
        for name, value in vars(self._job.crawler.spider).items():
            if before.get(name, before) is not value:
                self._note(self._unsent, name, [name, value], f"The spider's attribute {name}")

    def _note(self, pending: dict[str, str], identity: Any, value: Any, what: str) -> None:
        dumps = self._job.request_codec.dumps
        try:
            pending[dumps(identity).decode()] = dumps(value).decode()
        except Unstorable as error:
            if what not in self._warned:
                self._warned.add(what)
                self._job.log(logging.WARNING, "%s is not shared with the other workers: %s", what, error)

    def start_over(self) -> None:
        """Redis may have lost cookies, and one that a site sets again to the same value is no change."""
        self.version = _NONE_YET
        for change in self._job.jars.as_changes():
            self.note_cookie(change, is_spare=True)
        self.note_sites(self._job.crawler.provenance.sites.snapshot())

    def add_to(self, ask: Batch) -> None:
        ask["control"]["since"] = self.version
        if self.has_news:
            ask["put_cookies"], ask["spare_cookies"] = dict(self._unsent), dict(self._spare)

    def take(self, ask: Batch, reply: Reply) -> None:
        for sent, pending in ((ask.get("put_cookies", {}), self._unsent), (ask.get("spare_cookies", {}), self._spare)):
            for identity, text in sent.items():
                if pending.get(identity) == text:
                    del pending[identity]
        for identity, text in reply.get("cookies", {}).items():
            if identity not in self._unsent:  # that change is the later one
                with suppress(Unstorable):  # it needs a class that this process lacks
                    self._apply(self._job.request_codec.loads(text.encode()))
        self.version = max(self.version, reply["version"])

    def _apply(self, value: Any) -> None:
        spider = self._job.crawler.spider
        if isinstance(value, tuple):
            self._job.jars.merge([value])
        elif isinstance(value, dict):
            self._job.crawler.provenance.sites.restore(value)
        elif not callable(getattr(type(spider), value[0], None)):
            vars(spider)[value[0]] = value[1]
