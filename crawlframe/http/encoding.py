"""Finding the character encoding of a body, in the order that browsers use."""

from __future__ import annotations

import codecs
from functools import lru_cache

from w3lib.encoding import (
    html_body_declared_encoding,
    http_content_type_encoding,
    read_bom,
    resolve_encoding,
    to_unicode,
)

_WEB_DEFAULT = "cp1252"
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


def _guess(body: bytes) -> str:
    if body.isascii():
        return _WEB_DEFAULT
    try:
        # Not `final`: a body that was cut inside a character is still UTF-8.
        if not codecs.utf_8_decode(body, "strict", False)[0].isascii():
            return "utf-8"
    except UnicodeDecodeError:
        pass
    from charset_normalizer import from_bytes

    candidates = from_bytes(body)
    best = candidates.best()
    if best is None:
        return _WEB_DEFAULT
    # Western text reads equally well in many code pages, and the detector breaks such ties by name.
    for rival in candidates:
        tied = rival.chaos <= best.chaos and rival.coherence >= best.coherence
        if tied and not best.multi_byte_usage and _WEB_DEFAULT in rival.could_be_from_charset:
            return _WEB_DEFAULT
    return resolve_encoding(best.encoding) or best.encoding


def decode(body: bytes, encoding: str) -> str:
    """Give the text, without a byte order mark and with U+FFFD for what is invalid."""
    marked, bom = read_bom(body)
    if marked and bom:
        return to_unicode(body[len(bom) :], marked)
    return to_unicode(body, resolve_encoding(encoding) or encoding)
