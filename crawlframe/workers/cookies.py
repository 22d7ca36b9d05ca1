"""Keeping the cookie jars of several processes alike. Cookies are merged one by one."""

from __future__ import annotations

from collections.abc import Callable, Coroutine, Iterable
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import Any, TypeVar

from crawlframe._internal.waiting import with_value
from crawlframe.http.cookies.jar import CookieJar
from crawlframe.http.cookies.store import Cookie
from crawlframe.workers.messages import CookieChange

_T = TypeVar("_T")
_Place = tuple[Any, str, Any]  # a jar's key, and a cookie's domain and key


@dataclass(eq=False)
class _Visit:
    """A login, or a download that may turn out to need one. Its cookies are withheld until it ends."""

    is_login: bool
    places: list[_Place] = field(default_factory=list)  # of the cookies that it has set
    outdated: set[_Place] | None = None  # of those that another process has set since its request was sent


_visit: ContextVar[_Visit | None] = ContextVar("visit", default=None)


class _WatchedJar(CookieJar):
    def __init__(self, key: Any, jars: SharedJars) -> None:
        super().__init__()
        self._key = key
        self._jars = jars
        self._refused: set[_Place] | None = None

    def header_for(self, url: str) -> bytes | None:
        """Return a request's Cookie header, and from now on note the cookies that other processes change."""
        if (visit := self._jars.visit) and not visit.is_login:
            visit.outdated = set()
        return super().header_for(url)

    def receive(self, header: bytes, url: str) -> None:
        """Store a Set-Cookie header's cookie, unless another process has changed it since the request was sent."""
        self._refused = visit.outdated if (visit := self._jars.visit) else None
        try:
            super().receive(header, url)
        finally:
            self._refused = None

    def put(self, cookie: Cookie) -> None:
        if not (self._refused and _place(self._key, cookie) in self._refused):
            old = self._domains.get(cookie.domain, {}).get(cookie.key)
            super().put(cookie)
            self._jars.note(self._key, cookie, old)

    def remove(self, cookie: Cookie) -> None:
        super().remove(cookie)
        removal = Cookie(cookie.name, b"", cookie.domain, cookie.path, expires=0.0, host_only=cookie.host_only)
        self._jars.note(self._key, removal, None)

    def clear(self, domain: str | None = None, path: str | None = None, name: str | None = None) -> None:
        for cookie in self.stored() if domain is None else ():
            self.remove(cookie)
        super().clear(domain, path, name)


def _place(key: Any, cookie: Cookie) -> _Place:
    return key, cookie.domain, cookie.key


def _change(key: Any, cookie: Cookie) -> CookieChange:
    return key, cookie.name, cookie.value, cookie.domain, cookie.path, cookie.secure, cookie.expires, cookie.host_only


class SharedJars(dict[Any, Any]):
    """Takes the place of `jars` in the components that have them, and reports each change made in this process."""

    def __init__(self, components: Iterable[Any], report: Callable[[CookieChange], None]) -> None:
        super().__init__()
        self._report = report
        self._visits: set[_Visit] = set()
        self._withheld: dict[_Place, CookieChange] = {}
        for component in components:
            if getattr(component, "checkpoint_name", None) == "cookies":
                self.merge(_change(key, cookie) for key, jar in component.jars.items() for cookie in jar.stored())
                component.jars = self

    def __missing__(self, key: Any) -> CookieJar:
        jar = self[key] = _WatchedJar(key, self)
        return jar

    @property
    def visit(self) -> _Visit | None:
        """The open visit that the running code is a part of."""
        return visit if (visit := _visit.get()) in self._visits else None

    async def withhold(self, work: Coroutine[Any, Any, _T], *, is_login: bool = False) -> _T:
        """Run a login or a download, and tell the other processes of its cookies only when it has ended.

        A download returns None if it gets the login page. Its cookies are then those of an anonymous session, and would
        undo another process's login. They are shared after this process's next login, which may use that session.
        """
        self._visits.add(visit := _Visit(is_login))
        try:
            if (result := await with_value(_visit, visit, work)) is None:
                visit.places.clear()
            return result
        finally:
            self._visits.remove(visit)
            self._release(list(self._withheld) if is_login else visit.places)

    def note(self, key: Any, cookie: Cookie, old: Cookie | None) -> None:
        """Report a cookie that this process has set in place of `old`, or withhold it during a visit."""
        place, change = _place(key, cookie), _change(key, cookie)
        if old is None or _change(key, old) != change:
            self._withheld[place] = change
        if visit := self.visit:
            visit.places.append(place)
        else:
            self._release([place])

    def _release(self, places: Iterable[_Place]) -> None:
        for place in places:
            if change := self._withheld.pop(place, None):
                self._report(change)

    def merge(self, changes: Iterable[CookieChange]) -> None:
        for change in changes:
            key, cookie = change[0], Cookie(*change[1:])
            CookieJar.put(self[key], cookie)
            self._withheld.pop(place := _place(key, cookie), None)
            for visit in self._visits:
                if visit.outdated is not None:
                    visit.outdated.add(place)

    def as_changes(self) -> list[CookieChange]:
        return [_change(key, cookie) for key, jar in self.items() for cookie in jar.stored()]
