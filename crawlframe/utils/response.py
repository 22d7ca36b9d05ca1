"""Questions about responses."""

from __future__ import annotations

from http import HTTPStatus

from crawlframe.http.response.text import get_base_url, get_meta_refresh

__all__ = ["get_base_url", "get_meta_refresh", "reason_phrase", "response_status_message"]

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
    """Give a status with its phrase, such as "404 Not Found"."""
    return f"{int(status)} {reason_phrase(int(status))}"
