"""`XmlRpcRequest`: a request that carries an XML-RPC call."""

from __future__ import annotations

from typing import Any
from xmlrpc.client import dumps

from crawlframe.http.request import Request

_CALL_ARGUMENTS = ("params", "methodname", "methodresponse", "allow_none")


class XmlRpcRequest(Request):
    """POSTs `params` to `methodname`. These, `methodresponse` and `allow_none` go to `xmlrpc.client.dumps`."""

    def __init__(self, *args: Any, encoding: str | None = None, **kwargs: Any) -> None:
        call = {name: kwargs.pop(name) for name in _CALL_ARGUMENTS if name in kwargs}
        if "params" in call and "body" not in kwargs:
            kwargs["body"] = dumps(encoding=encoding, **call)
        # Repeating a call is usual, as in polling.
        defaults: dict[str, Any] = {"method": "POST", "dont_filter": True, "encoding": encoding or "utf-8"}
        super().__init__(*args, **defaults | kwargs)
        self.headers.setdefault(b"Content-Type", b"text/xml")
