"""`FormRequest`: a request that carries form fields."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING, Any, TypeVar
from urllib.parse import urlencode, urlsplit

from crawlframe.http.headers import Headers
from crawlframe.http.multipart import FormFile, encode_multipart
from crawlframe.http.request import Request, checked_sid
from crawlframe.http.urls import wire_encoding
from crawlframe.utils.python import to_bytes

if TYPE_CHECKING:
    from crawlframe.http import TextResponse

_F = TypeVar("_F", bound="FormRequest")
_Fields = list[tuple[bytes, bytes | FormFile]]

URLENCODED = "application/x-www-form-urlencoded"
MULTIPART = "multipart/form-data"
PLAIN_TEXT = "text/plain"
ENCTYPES = (URLENCODED, MULTIPART, PLAIN_TEXT)


class FormRequest(Request):
    """POSTs `formdata`, a mapping or pairs. With `method="GET"` it becomes the URL's query.

    `enctype` is that of an HTML form. It is multipart by default if a value is a `FormFile`.
    """

    valid_form_methods = ["GET", "POST"]

    def __init__(self, *args: Any, formdata: Any = None, enctype: str | None = None, **kwargs: Any) -> None:
        if enctype not in (None, *ENCTYPES):
            raise ValueError(f"A form's enctype is one of {', '.join(ENCTYPES)}, not {enctype!r}")
        if formdata and len(args) < 3 and kwargs.get("method") is None:
            kwargs["method"] = "POST"
        super().__init__(*args, **kwargs)
        if formdata:
            self._set_form(_encoded_fields(formdata, wire_encoding(self.encoding)), enctype)

    def _set_form(self, fields: _Fields, enctype: str | None) -> None:
        encoding = wire_encoding(self.encoding)
        if enctype is None and any(isinstance(value, FormFile) for _, value in fields):
            enctype = MULTIPART
        if enctype == MULTIPART and self.method != "GET":
            self.headers[b"Content-Type"], body = encode_multipart(fields, encoding)
            self._set_body(body)
            return
        pairs = [(name, _flat(name, value)) for name, value in fields]
        if self.method != "POST":
            self._set_url(urlsplit(self.url)._replace(query=urlencode(pairs)).geturl())
            return
        self.headers.setdefault(b"Content-Type", enctype or URLENCODED)
        self._set_body(
            b"".join(b"%s=%s\r\n" % pair for pair in pairs) if enctype == PLAIN_TEXT else urlencode(pairs).encode()
        )

    @classmethod
    def from_response(
        cls: type[_F],
        response: TextResponse,
        formname: str | None = None,
        formid: str | None = None,
        formnumber: int = 0,
        formdata: Any = None,
        clickdata: Mapping[str, Any] | None = None,
        dont_click: bool = False,
        formxpath: str | None = None,
        formcss: str | None = None,
        **kwargs: Any,
    ) -> _F:
        """Submit a form of the page as a browser would, with `formdata` typed in. A value of None drops its field.

        The form's first button is clicked, or the one whose attributes are `clickdata`, where `nr` is its position.
        Other arguments go to the constructor, and override what the form says. The session is the page's.
        """
        from crawlframe.http.htmlform import find_form

        form = find_form(response, formname, formid, formnumber, formxpath, formcss)
        if not dont_click:
            form.click(clickdata)
        encoding = kwargs.setdefault("encoding", form.encoding)
        method = kwargs.setdefault("method", form.method if form.method in cls.valid_form_methods else "GET")
        url = kwargs.pop("url", None)
        url = form.target(keep_query=method != "GET") if url is None else response.urljoin(url)
        if form.enctype in (MULTIPART, PLAIN_TEXT) and _leaves_enctype_open(kwargs.get("headers")):
            kwargs.setdefault("enctype", form.enctype)
        entries = form.entries(_pairs(formdata), encoding, with_files=kwargs.get("enctype") == MULTIPART)
        sid = checked_sid(kwargs.pop("sid", None))
        request = cls(url=url, formdata=entries, **kwargs)
        if sid := sid or request.sid or response._sid:
            request.sid = sid
        return request


def _leaves_enctype_open(headers: Any) -> bool:
    return not (Headers(headers).get(b"Content-Type") or b"").lower().startswith(URLENCODED.encode())


def _pairs(formdata: Any) -> list[tuple[Any, Any]]:
    try:
        return [(name, value) for name, value in (formdata.items() if hasattr(formdata, "items") else formdata or ())]
    except (TypeError, ValueError):
        raise ValueError(f"formdata must be a mapping or (name, value) pairs, not {type(formdata).__name__}") from None


def _encoded_fields(formdata: Any, encoding: str) -> _Fields:
    """A character that the encoding lacks goes as a character reference, as from a browser."""
    fields: _Fields = []
    for name, given in _pairs(formdata):
        if hasattr(given, "read"):
            raise TypeError(f"The form field {name!r} is an open file. Upload it as FormFile(name, file.read())")
        for value in [given] if isinstance(given, str | bytes) or not isinstance(given, Iterable) else given:
            if not isinstance(value, str | bytes | FormFile):
                raise TypeError(f"The form field {name!r} must be str or bytes, not {type(value).__name__}")
            content = value if isinstance(value, FormFile) else to_bytes(value, encoding, "xmlcharrefreplace")
            fields.append((to_bytes(name, encoding, "xmlcharrefreplace"), content))
    return fields


def _flat(name: bytes, value: bytes | FormFile) -> bytes:
    if not isinstance(value, FormFile):
        return value
    if value.filename or value.content:
        field = name.decode(errors="replace")
        raise ValueError(f"The form field {field!r} is a file, which needs method='POST' and enctype={MULTIPART!r}")
    return b""
