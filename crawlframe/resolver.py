"""DNS lookups in the reactor's thread pool, with a cache and a timeout."""

from __future__ import annotations

import logging
import socket
from collections import OrderedDict
from collections.abc import Sequence
from typing import Any

from twisted.internet.address import IPv4Address, IPv6Address
from twisted.internet.defer import Deferred
from twisted.internet.error import DNSLookupError
from twisted.internet.interfaces import IHostnameResolver, IHostResolution
from twisted.internet.threads import deferToThread
from zope.interface import implementer

from crawlframe._internal.capabilities import predictable
from crawlframe._internal.components import name_of
from crawlframe._internal.tracebacks import user_exc_info
from crawlframe._internal.waiting import Latch, as_deferred, begin, spawn, wait_for

logger = logging.getLogger(__name__)

_Address = tuple[type[IPv4Address] | type[IPv6Address], str]

# The cache of the installed resolver. Plugins take a name out of it to have it looked up again, or enter an address.
dnscache: OrderedDict[str, list[_Address] | str] = OrderedDict()


@implementer(IHostResolution)
class HostResolution:
    def __init__(self, name: str) -> None:
        self.name = name

    def cancel(self) -> None:
        """A lookup in a thread cannot be stopped."""


@implementer(IHostnameResolver)
class CachingHostnameResolver:
    """Returns addresses in the system's order. Requests that need the same name at the same time share one lookup."""

    def __init__(self, reactor: Any, cache_size: int, timeout: float = 60) -> None:
        self.reactor = reactor
        self.timeout = timeout
        self._cache_size = cache_size
        self._cache: OrderedDict[str, list[_Address] | str] = OrderedDict()
        self._lookups: dict[str, tuple[Latch, list[_Address]]] = {}

    @classmethod
    def from_crawler(cls, crawler: Any, reactor: Any) -> CachingHostnameResolver:
        settings = crawler.settings
        size = settings.getint("DNSCACHE_SIZE") if settings.getbool("DNSCACHE_ENABLED") else 0
        return cls(reactor, size, settings.getfloat("DNS_TIMEOUT"))

    def install_on_reactor(self) -> None:
        self._cache = dnscache
        self.reactor.installNameResolver(self)

    def resolveHostName(
        self,
        resolutionReceiver: Any,
        hostName: str,
        portNumber: int = 0,
        addressTypes: Any = None,
        transportSemantics: str = "TCP",
    ) -> HostResolution:
        resolution = HostResolution(hostName)

        async def answer() -> None:
            for kind, host in await self._resolve(hostName):
                if addressTypes is None or kind in addressTypes:
                    resolutionReceiver.addressResolved(kind(transportSemantics, host, portNumber))  # type: ignore[arg-type]
            resolutionReceiver.resolutionComplete()

        resolutionReceiver.resolutionBegan(resolution)
        spawn(answer())
        return resolution

    async def _resolve(self, name: str) -> list[_Address]:
        return await self._addresses(name)

    async def _addresses(self, name: str) -> list[_Address]:
        if name in self._cache:
            self._cache.move_to_end(name)
            known = self._cache[name]
            return [_address(known)] if isinstance(known, str) else known
        if name in self._lookups:
            done, found = self._lookups[name]
            await done.wait()
            return found
        done, found = self._lookups[name] = Latch(), []
        lookup = begin(deferToThread(self._look_up, name))
        timer = self.reactor.callLater(self.timeout, lookup.resolve, [])
        found += await lookup
        if timer.active():
            timer.cancel()
        if found:
            self._cache[name] = found
            if len(self._cache) > self._cache_size:
                self._cache.popitem(last=False)
        del self._lookups[name]
        done.set()
        return found

    def _look_up(self, name: str) -> list[_Address]:
        try:
            records = socket.getaddrinfo(name, None, type=socket.SOCK_STREAM)
        except (OSError, ValueError):
            return []
        return [(IPv6Address if family == socket.AF_INET6 else IPv4Address, str(at[0])) for family, *_, at in records]


@predictable("getHostByName")
class CachingThreadedResolver(CachingHostnameResolver):
    """The default: IPv4 addresses first, since a broken IPv6 route costs a timeout for every connection."""

    def getHostByName(self, name: str, timeout: Sequence[int] = ()) -> Deferred[str]:
        """Return the name's first address. A subclass may override this to choose another."""

        async def first() -> str:
            if not (found := await self._addresses(name)):
                raise DNSLookupError(name)
            return found[0][1]

        return as_deferred(first())

    async def _resolve(self, name: str) -> list[_Address]:
        if predictable.holds_for(self):
            return await self._addresses(name)
        try:
            return [_address(await wait_for(self.getHostByName(name, ())))]
        except DNSLookupError:
            return []
        except Exception as error:
            logger.error("%s cannot look up %s", name_of(type(self)), name, exc_info=user_exc_info(error))
            return []

    def _look_up(self, name: str) -> list[_Address]:
        return sorted(super()._look_up(name), key=lambda address: address[0] is IPv6Address)


def _address(host: str) -> _Address:
    return IPv6Address if ":" in host else IPv4Address, host
