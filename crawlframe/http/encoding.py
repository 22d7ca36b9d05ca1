"""Finding the character encoding of a body, in the order that browsers use."""

from __future__ import annotations

import re
from functools import lru_cache

from w3lib.encoding import (
    html_body_declared_encoding,
    http_content_type_encoding,
    read_bom,
    resolve_encoding,
    to_unicode,
)

from crawlframe.http.panics import without_panics

_MULTIBYTE = ("big5", "cp932", "cp949", "cp950", "euc", "gb", "iso2022", "shift")
_LONG_UTF8_START = re.compile(rb"[\xe0-\xf4]")
# chardet weighs only the first 16 KB, and a few KB of markup drown the text. So it gets the ends of each run of ASCII.
_LONG_ASCII = re.compile(rb"([\t-\r -~]{64})[\t-\r -~]+([\t-\r -~]{64})")
_BOM_STARTS = (b"\xef", b"\xff", b"\xfe", b"\x00")
_read_declaration = without_panics(html_body_declared_encoding)


def detect_encoding(body: bytes, content_type: bytes | None, *, is_json: bool = False) -> str:
    """Return the encoding that the byte order mark, the Content-Type or the markup names, or else chardet's guess."""
    return (
        (read_bom(body)[0] if body.startswith(_BOM_STARTS) else None)
        or (content_type and _header_encoding(content_type))
        or (_json_encoding(body) if is_json else declared_encoding(body))
        or guess_encoding(body)[0]
    )


def declared_encoding(markup: bytes) -> str | None:
    """Return the encoding that a `<meta>` tag or an XML declaration names."""
    # frostwork, which w3lib asks, panics at markup that ends in "<meta".
    return _read_declaration(markup + b" " if markup[-5:].lower() == b"<meta" else markup)


def _json_encoding(body: bytes) -> str | None:
    """Return UTF-8, as RFC 8259 has it, unless the body cannot be that."""
    try:
        body.decode()
    except UnicodeDecodeError:
        return None
    return "utf-8"


@lru_cache(maxsize=256)
def _header_encoding(content_type: bytes) -> str | None:
    return http_content_type_encoding(content_type.decode("latin-1"))


def is_legacy_cjk(body: bytes, encoding: str | None, content_type: bytes | None) -> bool:
    """Return whether one of the older Chinese, Japanese or Korean encodings is named, and the body bears that out.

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


def guess_encoding(body: bytes) -> tuple[str, float]:
    """Return chardet's guess, and its confidence from 0 to 1."""
    import chardet

    sample, era = _LONG_ASCII.sub(rb"\1\2", body), chardet.EncodingEra.MODERN_WEB
    found = chardet.detect(sample, encoding_era=era, prefer_superset=True, compat_names=False)
    return found["encoding"] or "utf-8", found["confidence"]


def decode(body: bytes, encoding: str) -> str:
    """Return the text, without a byte order mark and with U+FFFD for what is invalid."""
    marked, bom = read_bom(body)
    if marked and bom:
        return to_unicode(body[len(bom) :], marked)
    return to_unicode(body, resolve_encoding(encoding) or encoding)
