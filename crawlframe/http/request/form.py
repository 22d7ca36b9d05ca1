"""`FormRequest`: a request that carries URL-encoded form fields."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import Any
from urllib.parse import urlencode, urlsplit

from crawlframe.http.request import Request
from crawlframe.utils.python import to_bytes


class FormRequest(Request):
    """POSTs `formdata`, a mapping or pairs. With `method="GET"` it becomes the URL's query."""

    def __init__(self, *args: Any, formdata: Any = None, **kwargs: Any) -> None:
        if formdata and len(args) < 3 and kwargs.get("method") is None:
            kwargs["method"] = "POST"
        super().__init__(*args, **kwargs)
        if not formdata:
            return
        encoded = _encode_form(formdata.items() if isinstance(formdata, Mapping) else formdata, self.encoding)
        if self.method == "POST":
            self.headers.setdefault(b"Content-Type", b"application/x-www-form-urlencoded")
            self._set_body(encoded.encode("ascii"))
        else:
            self._set_url(urlsplit(self.url)._replace(query=encoded).geturl())


def _encode_form(fields: Iterable[tuple[Any, Any]], encoding: str) -> str:
    pairs = []
    for name, given in fields:
        for value in [given] if isinstance(given, str | bytes) or not isinstance(given, Iterable) else given:
            if not isinstance(value, str | bytes):
                raise TypeError(f"The form field {name!r} must be str or bytes, not {type(value).__name__}")
            pairs.append((to_bytes(name, encoding), to_bytes(value, encoding)))
    return urlencode(pairs)
