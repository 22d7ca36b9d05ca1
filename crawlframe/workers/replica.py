"""`Replica`: one process's copy of what all must have before they send a request.

That is the cookies, and the spider's own sites, attributes and login. A change goes to each peer but its source.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from functools import partial
from typing import TYPE_CHECKING, Any, Literal, NamedTuple, Protocol

from crawlframe.workers.attributes import Change, Key, SharedAttributes
from crawlframe.workers.cookies import SharedJars

if TYPE_CHECKING:
    from crawlframe.crawler import Crawler

Kind = Literal["cookie", "sites", "attribute", "login"]


class Update(NamedTuple):
    kind: Kind
    change: Any  # a `CookieChange`, new sites with their ranks, an attribute's `Change`, or `Login.current`


class Peer(Protocol):
    def share(self, update: Update) -> None:
        """Pass an update on, ahead of any request that follows from it."""


class Replica:
    attributes: SharedAttributes | None = None

    def __init__(self, crawler: Crawler, components: Iterable[Any]) -> None:
        self.peers: list[Peer] = []
        self._sites = crawler.provenance.sites
        self._sites.report = partial(self._tell, "sites")
        self._jars = SharedJars(components, partial(self._tell, "cookie"))
        self._early: list[Change] = []
        self._login = crawler.login
        if self._login is not None:
            self._login.report, self._login.withhold_cookies = self._tell_of_login, self._jars.withhold

    def _tell_of_login(self, login: tuple[int, str]) -> None:
        if self.attributes is not None:  # such as its token
            self.attributes.collect()
        self._tell("login", login)

    def share_attributes(self, build: Callable[..., SharedAttributes]) -> SharedAttributes:
        """Begin to share them, once the spider is open. `build` is given `send`."""
        self.attributes = build(send=partial(self._tell, "attribute"))
        for change in self._early:
            self.attributes.merge(change)
        return self.attributes

    def _tell(self, kind: Kind, change: Any, source: Peer | None = None) -> None:
        for peer in self.peers:
            if peer is not source:
                peer.share(Update(kind, change))

    def receive(self, update: Update, source: Peer) -> None:
        kind, change = update
        if kind == "cookie":
            self._jars.merge([change])
        elif kind == "sites":
            self._sites.restore(change)
        elif kind == "login":
            if self._login is not None:
                self._login.restore(change)
        elif self.attributes is None:
            self._early.append(change)
        else:
            self.attributes.merge(change)
        self._tell(kind, change, source)

    def cookies_and_sites(self) -> Iterator[Update]:
        yield from (Update("cookie", change) for change in self._jars.as_changes())
        yield Update("sites", self._sites.snapshot())

    def catch_up(self, attributes: dict[Key, bytes]) -> Iterator[Update]:
        """Yield all that a new peer lacks, whose attributes have those digests."""
        yield from self.cookies_and_sites()
        if self.attributes is not None:
            yield from (Update("attribute", change) for change in self.attributes.catch_up(attributes))
        if self._login is not None:
            yield Update("login", self._login.current)
