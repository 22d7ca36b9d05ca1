"""URL handling on the hot path.

Links are resolved and escaped as the URL Standard says, and the canonical form is w3lib's. Each function here has a
shortcut for the plain URLs that make up most of a crawl, and property tests hold the shortcut to the general answer.
"""

from __future__ import annotations

import re
from collections.abc import Callable
from contextlib import suppress
from functools import lru_cache
from typing import NamedTuple
from urllib.parse import quote, urljoin, urlsplit

from w3lib.url import canonicalize_url, safe_url_string

DEFAULT_PORTS = {"http": 80, "https": 443, "ftp": 21}

_OCTET = r"(?:25[0-5]|2[0-4]\d|1\d\d|[1-9]?\d)"
_HOST = rf"(?:(?:[a-z0-9-]{{1,63}}\.)*[a-z][a-z0-9-]{{0,62}}|{_OCTET}(?:\.{_OCTET}){{3}})"
_PLAIN_ROOT = re.compile(rf"https?://(?![^/]*xn--){_HOST}(?::(?:[1-9]\d{{0,3}}|[1-5]\d{{4}}|6[0-4]\d{{3}}))?", re.ASCII)

# Spelt out, since a class that holds \w is matched at half the speed.
_UNRESERVED = r"A-Za-z0-9_\-.~"
# A query and a fragment with nothing to escape.
_PLAIN_TEXT = re.compile(rf"[{_UNRESERVED}!$&()*+,;=:@%/?]+")
_TAIL = rf"(?:\?{_PLAIN_TEXT.pattern})?(?:#{_PLAIN_TEXT.pattern})?"
_SAFE_REST = re.compile(rf"[{_UNRESERVED}!$&'()*+,;=:@%/]+{_TAIL}")
_CANONICAL_PATH = re.compile(rf"[{_UNRESERVED}!$&'()*+,=:@/]+")
_CANONICAL_QUERY = re.compile(rf"[{_UNRESERVED}]+=[{_UNRESERVED}]*(?:&[{_UNRESERVED}]+=[{_UNRESERVED}]*)*")

_SEGMENTS = rf"(?:(?!\.)[{_UNRESERVED}%+,=@]+/)*"
_FILE = rf"(?!\.)[{_UNRESERVED}%+,=@]*"
_PLAIN_REFERENCE = re.compile(rf"(/|(?:\.\./)*)({_SEGMENTS}{_FILE}{_TAIL})")
_PLAIN_BASE = re.compile(rf"(https?://[{_UNRESERVED}:]+)(/{_SEGMENTS}){_FILE}{_TAIL}")
_IGNORED_IN_LINKS = re.compile(r"\A[\x00-\x20]+|[\t\r\n]")
_WEB_ADDRESS = re.compile(r"(?:https?:|(?![a-z][a-z\d+.-]*:))[^?#]*", re.IGNORECASE)
_SURPLUS_SLASHES = re.compile(r"\A(https?:)?///+", re.IGNORECASE)
_NOT_ASCII = re.compile(r"[^\x00-\x7f]")
_SPACE_AND_CONTROLS = "".join(map(chr, range(0x21)))
# A script reads "#/tea", "#!tea" and "#page=2". "#top", a bare "#/" and "#:~:text=tea" are places in one view.
_HASH_ROUTE = re.compile(r"(?![!/]*\Z|:~:)(?:!|.*[/=?])")

LONGEST_REMEMBERED_URL = 500
_MAX_RESOLVED = 8192
# What `link_resolver` gave lately, so that a request for it need not check it again.
_resolved: set[str] = set()


class Origin(NamedTuple):
    """Where a URL points. `authority` is what the Host header says: the host, and the port unless it is the default."""

    scheme: str
    host: str
    port: int | None
    authority: str

    @property
    def key(self) -> tuple[str, str, int | None]:
        """Equal for the same origin, whether or not a default port is written out."""
        return self.scheme, self.host, self.port


def root_length(url: str) -> int:
    """Return the length of `scheme://authority`, or 0 if no path follows one."""
    slashes = url.find("://", 0, 40)
    return max(url.find("/", slashes + 3), 0) if slashes > 0 else 0


def origin_of(url: str) -> Origin:
    global _last_origin
    root, origin = _last_origin
    if url.startswith(root):  # a request is asked for its origin several times in a row
        return origin
    length = root_length(url)
    if not length:
        return _origin(url)
    origin = _cached_origin(url[:length])
    _last_origin = url[: length + 1], origin
    return origin


def may_lead_to(page_url: str, url: str) -> bool:
    """Return whether a document may send the crawl to a URL: one on the web, or one of the document's scheme."""
    return url.partition(":")[0].lower() in ("http", "https", "ftp", page_url.partition(":")[0].lower())


def _origin(url: str) -> Origin:
    parts = urlsplit(url)
    try:
        port = parts.port
    except ValueError:
        port = None
    authority, default_port = parts.netloc.rpartition("@")[2], DEFAULT_PORTS.get(parts.scheme)
    if port is not None and port == default_port:
        authority = authority.rpartition(":")[0]
    return Origin(parts.scheme, parts.hostname or "", default_port if port is None else port, authority)


_cached_origin = lru_cache(maxsize=4096)(_origin)
_last_origin = "http://localhost/", _origin("http://localhost")


@lru_cache(maxsize=4096)
def _is_plain_root(root: str) -> bool:
    return len(root) < 250 and _PLAIN_ROOT.fullmatch(root) is not None


def _is_safe(url: str) -> bool:
    length = url.find("/", 8)
    if length < 0 or "/." in url or "/%2" in url:  # it may have a dot segment
        return False
    return _SAFE_REST.fullmatch(url, length) is not None and _is_plain_root(url[:length])


def safe_url(url: str, encoding: str = "utf-8") -> str:
    """Return the URL with what cannot go on the wire escaped. `encoding` is that of its query.

    It is `w3lib.url.safe_url_string`, except that an empty query keeps its "?", a fragment is UTF-8, and a character
    that the encoding lacks becomes a numeric character reference.
    """
    if type(url) is str and (url in _resolved or _is_safe(url)):  # w3lib makes a plain str of a subclass
        return url
    encoding = wire_encoding(encoding)
    address, question_mark, query, fragment = _split_tail(url.strip(_SPACE_AND_CONTROLS))
    if not url.isascii():
        query = _NOT_ASCII.sub(lambda found: _in_encoding(found[0], encoding), query)
        url = address + question_mark + query + _NOT_ASCII.sub(lambda found: quote(found[0]), fragment)
    address, _, query, fragment = _split_tail(safe_url_string(url, encoding))
    return address + question_mark + query + fragment


def _split_tail(url: str) -> tuple[str, str, str, str]:
    """Return what precedes the query, the "?" if there is one, the query, and the fragment with its "#"."""
    rest, mark, fragment = url.partition("#")
    return *rest.partition("?"), mark + fragment


def _in_encoding(character: str, encoding: str) -> str:
    """Return a character of a query, or an escaped reference to it if the encoding lacks it."""
    try:
        character.encode(encoding)
    except UnicodeEncodeError:
        character.encode()  # half a surrogate pair is no character, and stays an error
        return f"%26%23{ord(character)}%3B"
    return character


@lru_cache(maxsize=4096)
def ascii_domain(domain: str) -> str:
    """Return a domain, with or without a port, as a request's URL has it: in lower case, and in Punycode."""
    if not domain.isascii():
        with suppress(ValueError):
            return safe_url(f"http://{domain}/")[len("http://") : -1]
    return domain.lower()


def hash_route(url: str) -> str:
    """Return the fragment with its "#" if it chooses a view of a single-page application, or else ""."""
    fragment = url.partition("#")[2]
    return f"#{fragment}" if fragment and _HASH_ROUTE.match(fragment) else ""


@lru_cache(maxsize=64)
def wire_encoding(encoding: str) -> str:
    """Queries and header values go in the page's encoding, unless ASCII is not a part of that."""
    return "utf-8" if encoding.lower().replace("_", "-").startswith(("utf-16", "utf-32")) else encoding


def canonical_url(url: str) -> str:
    """Return the form that equivalent URLs share, like `w3lib.url.canonicalize_url`."""
    address, mark, query = url.partition("#")[0].partition("?")
    length = address.find("/", 8)
    is_plain = length > 0 and "/." not in address and _CANONICAL_PATH.fullmatch(address, length)
    if is_plain and _is_plain_root(address[:length]):
        if not mark:
            return address
        if _CANONICAL_QUERY.fullmatch(query):
            pairs = sorted(pair.partition("=") for pair in query.split("&"))
            return f"{address}?{'&'.join(map(''.join, pairs))}"
    return canonicalize_url(url)


@lru_cache(maxsize=64)
def _folders(base: str) -> tuple[str, ...]:
    """Return the base's folder and those above it up to the root, or nothing if the base is not plain."""
    plain = _PLAIN_BASE.fullmatch(base)
    if plain is None:
        return ()
    root, path = plain.groups()
    return tuple(root + path[: end + 1] for end in reversed(range(len(path))) if path[end] == "/")


def join_url(base: str, reference: str) -> str:
    """Return a link resolved against a base URL, with nothing escaped.

    It differs from `urllib.parse.urljoin` where a browser does: surplus slashes before a host are skipped and those in
    a path are kept, a backslash before the query is a slash, and a final "?" or ";" is kept.
    """
    plain = _PLAIN_REFERENCE.fullmatch(reference)
    if plain is not None and (folders := _folders(base)):
        climb, rest = plain.groups()
        if climb == "/":
            return folders[-1] + rest
        if climb or rest[:1] not in "?#":
            return folders[min(len(climb) // 3, len(folders) - 1)] + rest
        if rest[:1] == "#":
            return base.partition("#")[0] + rest
    if type(reference) is str and _is_safe(reference):
        return reference
    return _join_any(base, reference)


def link_resolver(base: str, encoding: str) -> Callable[[str], str]:
    """Return what gives `safe_url` of `join_url` for the links of one page, many of which differ only in a fragment."""
    targets: dict[str, str | None] = {}
    is_plain, remember = _PLAIN_TEXT.fullmatch, _resolved.add
    if len(_resolved) >= _MAX_RESOLVED:
        _resolved.clear()

    def resolve(reference: str) -> str:
        address, mark, fragment = reference.partition("#")
        if address not in targets:
            targets[address] = _target(base, address)
        url = targets[address]
        if url is None or not (is_plain(fragment) if mark else address):
            return safe_url(join_url(base, reference), encoding)
        remember(url := f"{url}{mark}{fragment}")
        return url

    return resolve


def _target(base: str, address: str) -> str | None:
    """Return where a link with no fragment leads, if it is plain. A site's pages have most of them in common."""
    if not (folders := _folders(base)) or len(address) >= LONGEST_REMEMBERED_URL:
        return None
    if address[:1] in "?":
        return _plain_target(base.partition("#")[0], address)
    return _plain_target(folders[-1 if address.startswith(("/", "https://", "http://")) else 0], address)


@lru_cache(maxsize=4096)
def _plain_target(base: str, address: str) -> str | None:
    if not (_PLAIN_REFERENCE.fullmatch(address) or _is_safe(address)):
        return None
    url = join_url(base, address) if address else base
    return url if _is_safe(url) else None


def _join_any(base: str, reference: str) -> str:
    page = urlsplit(base)
    if page.scheme not in ("http", "https") or not page.netloc:
        return urljoin(base, reference)
    reference = _IGNORED_IN_LINKS.sub("", reference)
    if "\\" in reference and (before_query := _WEB_ADDRESS.match(reference)):
        reference = before_query[0].replace("\\", "/") + reference[before_query.end() :]
    if "///" in reference:
        reference = _SURPLUS_SLASHES.sub(r"\1//", reference)
    link = urlsplit(reference)
    if link.scheme not in ("", page.scheme):
        return reference
    _, question_mark, query, _ = _split_tail(reference)
    if link.netloc:
        path = link.path
    elif link.path:
        path = _without_dots(link.path if link.path[0] == "/" else f"{page.path.rpartition('/')[0]}/{link.path}")
    else:
        path = page.path
        if not question_mark:
            question_mark, query = _split_tail(base)[1], page.query
    fragment = f"#{link.fragment}" if link.fragment else ""
    return f"{page.scheme}://{link.netloc or page.netloc}{path}{question_mark}{query}{fragment}"


def _without_dots(path: str) -> str:
    """Apply the "." and ".." segments of an absolute path, also where a dot is written "%2e"."""
    kept: list[str] = []
    for segment in path[1:].split("/"):
        dots = segment.lower().replace("%2e", ".")
        if dots == "..":
            del kept[-1:]
        elif dots != ".":
            kept.append(segment)
    if dots in (".", ".."):
        kept.append("")
    return "/" + "/".join(kept)
