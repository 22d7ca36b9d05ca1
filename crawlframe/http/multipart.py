"""multipart/form-data bodies (RFC 7578), and the files that they carry."""

from __future__ import annotations

from collections.abc import Iterable
from hashlib import sha256

_NAME_ESCAPES = ((b'"', b"%22"), (b"\r", b"%0D"), (b"\n", b"%0A"))


class FormFile:
    """A file to upload, as a value in `formdata`. Without `content_type`, the file's name decides it."""

    __slots__ = ("content", "content_type", "filename")

    def __init__(self, filename: str, content: bytes | str, content_type: str | None = None) -> None:
        if not isinstance(content, bytes | str):
            raise TypeError(f"The content of {filename!r} must be bytes or str, not {type(content).__name__}")
        if content_type is None:
            from mimetypes import guess_type

            guessed, compression = guess_type(filename)
            content_type = guessed if guessed and not compression else "application/octet-stream"
        if not (content_type.isascii() and content_type.isprintable()):
            raise ValueError(f"The content type of {filename!r} must be one line of ASCII, not {content_type!r}")
        self.filename = filename
        self.content = content.encode() if isinstance(content, str) else content
        self.content_type = content_type


def encode_multipart(fields: Iterable[tuple[bytes, bytes | FormFile]], encoding: str = "utf-8") -> tuple[str, bytes]:
    """Return the Content-Type and the body."""
    parts = [_part(name, value, encoding) for name, value in fields]
    # A boundary made from the content cannot occur in it, and gives equal forms equal fingerprints.
    boundary = "----FormBoundary" + sha256(b"".join(parts)).hexdigest()[:32]
    delimiter = b"--" + boundary.encode()
    body = b"".join(delimiter + b"\r\n" + part + b"\r\n" for part in parts) + delimiter + b"--\r\n"
    return f"multipart/form-data; boundary={boundary}", body


def _part(name: bytes, value: bytes | FormFile, encoding: str) -> bytes:
    head = b"Content-Disposition: form-data; name=" + _quoted(name)
    if isinstance(value, FormFile):
        head += b"; filename=" + _quoted(value.filename.encode(encoding, "xmlcharrefreplace"))
        head += b"\r\nContent-Type: " + value.content_type.encode()
        value = value.content
    return head + b"\r\n\r\n" + value


def _quoted(name: bytes) -> bytes:
    for character, escape in _NAME_ESCAPES:
        name = name.replace(character, escape)
    return b'"' + name + b'"'
