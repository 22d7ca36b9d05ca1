"""The replica's values in Redis: cookies, the spider's own sites, and its attributes.

They have one version. A shard knows the highest that its requests were made under.
"""

from __future__ import annotations

import logging
from contextlib import suppress
from typing import TYPE_CHECKING, Any

from crawlframe.frontier.codec import Unserializable
from crawlframe.frontier.redis.messages import Batch, Reply
from crawlframe.workers.attributes import Change
from crawlframe.workers.replica import Update

if TYPE_CHECKING:
    from crawlframe.workers.redis.job import RedisCoordinator

_NONE_YET = "0" * 16  # versions have this width, so that they compare as text


class SharedValues:
    def __init__(self, job: RedisCoordinator) -> None:
        self._job = job
        self.version = _NONE_YET  # this worker has every change up to here
        self._unsent: dict[str, str] = {}
        self._spare: dict[str, str] = {}  # to be stored only where Redis has none
        self._has_warned = False

    @property
    def has_news(self) -> bool:
        return bool(self._unsent or self._spare)

    def note(self, update: Update, *, is_spare: bool = False) -> None:
        kind, change = update
        if kind == "cookie":
            self._note(self._spare if is_spare else self._unsent, [change[0], change[1], change[3], change[4]], change)
        elif kind == "sites":
            for site, rank in change.items():
                self._note(self._unsent, [site], {site: rank})
        elif kind == "login":
            self._note(self._unsent, None, f"{change[0]} {change[1]}")
        else:
            owner, name = change.key
            self._note(self._unsent, f"{owner}.{name}" if owner else name, list(change))

    def _note(self, pending: dict[str, str], identity: Any, value: Any) -> None:
        dumps = self._job.request_codec.dumps
        try:
            pending[dumps(identity).decode()] = dumps(value).decode()
        except Unserializable as error:
            if not self._has_warned:
                self._has_warned = True
                self._job.log(logging.WARNING, "A cookie jar is not shared with the other workers: %s", error)

    def start_over(self) -> None:
        """Redis may have lost cookies, and one that a site sets again to the same value is no change."""
        self.version = _NONE_YET
        for update in self._job.replica.cookies_and_sites():
            self.note(update, is_spare=True)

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
            with suppress(Unserializable):  # it needs a class that this process lacks
                update = self._read(self._job.request_codec.loads(text.encode()))
                if identity not in self._unsent or update.kind == "attribute":  # an unsent cookie is the later one
                    self._job.replica.receive(update, self._job)
        self.version = max(self.version, reply["version"])

    def _read(self, value: Any) -> Update:
        if isinstance(value, str):
            number, name = value.split()
            return Update("login", (int(number), name))
        if not isinstance(value, list):
            return Update("cookie" if isinstance(value, tuple) else "sites", value)
        if len(value) == 2:  # a name and a value, as the first release stored them
            value = [("", value[0]), {}, self._job.request_codec.dumps([value[1]])]
        return Update("attribute", Change(*value))
