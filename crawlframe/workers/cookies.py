"""Keeping the cookie jars of several processes alike. Cookies are merged one by one."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import Any

from crawlframe.http.cookies.jar import CookieJar
from crawlframe.http.cookies.store import Cookie
from crawlframe.workers.messages import CookieChange


class _WatchedJar(CookieJar):
    def __init__(self, key: Any, report: Callable[[CookieChange], None]) -> None:
        super().__init__()
        self._key = key
        self._report = report

    def put(self, cookie: Cookie) -> None:
        old = self._domains.get(cookie.domain, {}).get(cookie.key)
        super().put(cookie)
        change = _change(self._key, cookie)
        if old is None or _change(self._key, old) != change:
            self._report(change)

    def remove(self, cookie: Cookie) -> None:
        super().remove(cookie)
        self._report((self._key, cookie.name, b"", cookie.domain, cookie.path, False, 0.0, cookie.host_only))

    def clear(self, domain: str | None = None, path: str | None = None, name: str | None = None) -> None:
        for cookie in self.stored() if domain is None else ():
            self.remove(cookie)
        super().clear(domain, path, name)


def _change(key: Any, cookie: Cookie) -> CookieChange:
    return key, cookie.name, cookie.value, cookie.domain, cookie.path, cookie.secure, cookie.expires, cookie.host_only


class SharedJars(dict[Any, Any]):
    """Takes the place of `jars` in the components that have them, and reports each change made in this process."""

    def __init__(self, components: Iterable[Any], report: Callable[[CookieChange], None]) -> None:
        super().__init__()
        self._report = report
        for component in components:
            if getattr(component, "checkpoint_name", None) == "cookies":
                self.merge(_change(key, cookie) for key, jar in component.jars.items() for cookie in jar.stored())
                component.jars = self

    def __missing__(self, key: Any) -> CookieJar:
        jar = self[key] = _WatchedJar(key, self._report)
        return jar

    def merge(self, changes: Iterable[CookieChange]) -> None:
        for change in changes:
            CookieJar.put(self[change[0]], Cookie(*change[1:]))

    def as_changes(self) -> list[CookieChange]:
        return [_change(key, cookie) for key, jar in self.items() for cookie in jar.stored()]
