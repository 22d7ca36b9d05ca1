"""Questions about responses, responses from plain data, and a look at one in a browser."""

from __future__ import annotations

import re
from collections.abc import Callable
from http import HTTPStatus
from typing import Any

from crawlframe.http import Headers, HtmlResponse, Response, TextResponse
from crawlframe.http.navigation import get_base_url, get_meta_refresh
from crawlframe.responsetypes import responsetypes
from crawlframe.utils.misc import load_object

__all__ = [
    "get_base_url",
    "get_meta_refresh",
    "open_in_browser",
    "reason_phrase",
    "response_from_dict",
    "response_status_message",
]

_DOCTYPE = re.compile(r"\s*<!doctype[^>]*>|", re.IGNORECASE)
# The system may run a file of another type instead of showing it.
_VIEWABLE = ("application/pdf", "audio/", "image/", "video/")

# Stats keys hold these phrases, so they are fixed here to Twisted's wording where Python's differs or changes.
_PHRASES = {status.value: status.phrase for status in HTTPStatus} | {
    408: "Request Time-out",
    413: "Request Entity Too Large",
    414: "Request-URI Too Long",
    416: "Requested Range not satisfiable",
    422: "Unprocessable Entity",
    504: "Gateway Time-out",
    505: "HTTP Version not supported",
}


def reason_phrase(status: int) -> str:
    return _PHRASES.get(status, "Unknown Status")


def response_status_message(status: bytes | float | str) -> str:
    """Return a status with its phrase, such as "404 Not Found"."""
    return f"{int(status)} {reason_phrase(int(status))}"


def response_from_dict(d: dict[str, Any]) -> Response:
    """Undo `Response.to_dict`. Where the data names no class, its headers, URL and body decide."""
    cls: type[Response] = load_object(
        d.get("_class") or responsetypes.from_args(Headers(d.get("headers")), d["url"], body=d.get("body"))
    )
    return cls.from_dict(d)


def open_in_browser(response: Response, _openfunc: Callable[[str], Any] | None = None) -> Any:
    """Show a response in the web browser, from a temporary file. A page's links still lead to its site."""
    import webbrowser
    from pathlib import Path
    from tempfile import NamedTemporaryFile

    extension, content = _as_file(response)
    with NamedTemporaryFile(suffix=extension, delete=False) as file:
        file.write(content)
    return (_openfunc or webbrowser.open)(Path(file.name).as_uri())


def _as_file(response: Response) -> tuple[str, bytes]:
    from html import escape
    from mimetypes import guess_extension

    if isinstance(response, HtmlResponse):
        # The first <base> and the first charset of a page win, and a browser makes up the <head> around them.
        head = f'<base href="{escape(get_base_url(response))}"><meta charset="utf-8">'
        return ".html", _DOCTYPE.sub(lambda doctype: doctype[0] + head, response.text, count=1).encode()
    if isinstance(response, TextResponse):
        return ".txt", response.text.encode("ascii" if response.text.isascii() else "utf-8-sig")
    media_type = (response.headers.get(b"Content-Type") or b"").decode("latin-1").partition(";")[0].strip().lower()
    if media_type.startswith(_VIEWABLE) and (extension := guess_extension(media_type)):
        return extension, response.body
    raise TypeError(f"A browser cannot show {response!r}, which has {media_type or 'no Content-Type'}")
