"""Keeps a browser context's cookies and a jar in step."""

from __future__ import annotations

import asyncio
from contextlib import suppress
from dataclasses import replace

from crawlframe.http.cookies import Cookie, CookieJar
from crawlframe.sessions.browser.driver import Message, Tab
from crawlframe.sessions.browser.errors import DevToolsError

_Key = tuple[str, bool, str, bytes]
_Cookies = dict[_Key, Cookie]


class CookieBridge:
    """Only changes cross, so the browser keeps what the jar has no field for, such as HttpOnly and SameSite."""

    def __init__(self, jar: CookieJar) -> None:
        self._jar = jar
        self._jar_had: _Cookies = {}
        self._browser_had: _Cookies = {}
        self._lock = asyncio.Lock()

    async def exchange(self, tab: Tab) -> None:
        """Give each side what the other has set or removed since the last time. If both did, the jar wins."""
        jar = self._jar
        async with self._lock:
            in_browser = await _read(tab)
            in_jar = _index(jar)
            for_browser = {key for key in _changed(self._jar_had, in_jar) if not _agree(key, in_jar, in_browser)}
            for key in _changed(self._browser_had, in_browser):
                if key in in_browser and key not in for_browser:
                    jar.put(replace(in_browser[key], host_only=in_jar.get(key, in_browser[key]).host_only))
                elif key in in_jar and key not in for_browser:
                    jar.remove(in_jar[key])
            jar_has = _index(jar)
            if for_browser:
                await asyncio.gather(*(_write(tab, in_browser.pop(key, None), in_jar.get(key)) for key in for_browser))
                in_browser |= {key: cookie for key, cookie in (await _read(tab)).items() if key in for_browser}
            self._jar_had, self._browser_had = jar_has, in_browser


def _key(cookie: Cookie) -> _Key:
    return cookie.domain, _is_for_one_host(cookie), cookie.path, cookie.name


def _is_for_one_host(cookie: Cookie) -> bool:
    """In Chromium, every cookie of an IP address is."""
    return cookie.host_only or ":" in cookie.domain or cookie.domain.replace(".", "").isdigit()


def _index(jar: CookieJar) -> _Cookies:
    return {_key(cookie): replace(cookie, age_rank=0) for cookie in jar.stored()}


def _changed(before: _Cookies, now: _Cookies) -> list[_Key]:
    return [key for key in now | before if before.get(key) != now.get(key)]


def _agree(key: _Key, in_jar: _Cookies, in_browser: _Cookies) -> bool:
    """Each side works out Max-Age by itself, so the two never have quite the same expiry."""
    if key not in in_jar or key not in in_browser:
        return key not in in_jar and key not in in_browser
    ours, theirs = in_jar[key], in_browser[key]
    return ours.value == theirs.value and abs((ours.expires or 0) - (theirs.expires or 0)) < 300


async def _read(tab: Tab) -> _Cookies:
    cookies = [_from_browser(each) for each in await tab.cookies() if each["name"] and not each.get("partitionKey")]
    return {_key(cookie): cookie for cookie in cookies}


def _from_browser(fields: Message) -> Cookie:
    domain, expires = fields["domain"], None if fields["expires"] < 0 else fields["expires"]
    name, value = fields["name"].encode(errors="replace"), fields["value"].encode(errors="replace")
    return Cookie(name, value, domain.strip(".[]"), fields["path"], fields["secure"], expires, domain[:1] != ".")


async def _write(tab: Tab, old: Cookie | None, new: Cookie | None) -> None:
    # A cookie that the browser cannot hold (too long, or not UTF-8) stays in the jar alone.
    with suppress(DevToolsError, UnicodeDecodeError):
        if old is not None:
            await tab.send("Network.deleteCookies", **_address(old))
        if new is not None:
            expiry = {} if new.expires is None else {"expires": new.expires}
            await tab.send("Network.setCookie", **_address(new), value=new.value.decode(), secure=new.secure, **expiry)


def _address(cookie: Cookie) -> Message:
    host = f"[{cookie.domain}]" if ":" in cookie.domain else cookie.domain
    domain = host if _is_for_one_host(cookie) else f".{host}"
    return {"name": cookie.name.decode(), "domain": domain, "path": cookie.path}
