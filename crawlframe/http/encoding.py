"""Finding the character encoding of a body, in the order that browsers use."""

from __future__ import annotations

import codecs
import re
from functools import lru_cache

import w3lib
from w3lib.encoding import (
    html_body_declared_encoding,
    http_content_type_encoding,
    read_bom,
    resolve_encoding,
    to_unicode,
)

# Older versions, the only ones for Python 3.10, cannot guess an encoding.
_W3LIB_GUESSES = w3lib.version_info >= (2, 6)

_WEB_DEFAULT = "cp1252"
_LEGACY_WEB_ENCODINGS = [
    *(f"cp{page}" for page in (874, 932, 949, *range(1250, 1259))),
    *("big5", "euc_jp", "gb18030", "koi8_r"),
]
_MULTIBYTE = ("big5", "cp932", "cp949", "cp950", "euc", "gb", "iso2022", "shift")
_LONG_UTF8_START = re.compile(rb"[\xe0-\xf4]")
_BOM_STARTS = (b"\xef", b"\xff", b"\xfe", b"\x00")


def detect_encoding(body: bytes, content_type: bytes | None) -> str:
    """Ask the byte order mark, the Content-Type header, the markup, and at last the bytes themselves."""
    return (
        (read_bom(body)[0] if body.startswith(_BOM_STARTS) else None)
        or (content_type and _header_encoding(content_type))
        or html_body_declared_encoding(body)
        or _guess(body)
    )


@lru_cache(maxsize=256)
def _header_encoding(content_type: bytes) -> str | None:
    return http_content_type_encoding(content_type.decode("latin-1"))


def is_legacy_cjk(body: bytes, encoding: str | None, content_type: bytes | None) -> bool:
    """Tell whether one of the older Chinese, Japanese or Korean encodings is named, and the body bears that out.

    A few characters in one of them can pass for UTF-8, but only for its sequences of two bytes. Real UTF-8 in those
    languages has longer ones.
    """
    named = resolve_encoding(encoding) if encoding else content_type and _header_encoding(content_type)
    if not (named and named.startswith(_MULTIBYTE)):
        return False
    try:
        body.decode()
    except UnicodeDecodeError:
        return True
    return not _LONG_UTF8_START.search(body)


def _guess(body: bytes) -> str:
    if body.isascii():
        return _WEB_DEFAULT
    try:
        # Not `final`: a body that was cut inside a character is still UTF-8.
        if not codecs.utf_8_decode(body, "strict", False)[0].isascii():
            return "utf-8"
    except UnicodeDecodeError:
        pass
    if _W3LIB_GUESSES:
        from w3lib.encoding import html_encoding

        return html_encoding(None, body)
    from charset_normalizer import from_bytes

    # Western text reads about as well in the other Latin code pages, and is far more common on the web.
    candidates = from_bytes(body, cp_isolation=_LEGACY_WEB_ENCODINGS)
    best = candidates.best()
    western = [each for each in candidates if _WEB_DEFAULT in each.could_be_from_charset]
    if best is None or (western and not best.multi_byte_usage and western[0].chaos <= best.chaos + 0.1):
        return _WEB_DEFAULT
    return resolve_encoding(best.encoding) or best.encoding


def decode(body: bytes, encoding: str) -> str:
    """Give the text, without a byte order mark and with U+FFFD for what is invalid."""
    marked, bom = read_bom(body)
    if marked and bom:
        return to_unicode(body[len(bom) :], marked)
    return to_unicode(body, resolve_encoding(encoding) or encoding)
