"""`JsonRequest`: a request that carries JSON."""

from __future__ import annotations

import copy
import json
import warnings
from typing import Any, TypeVar

from crawlframe.http.request import Request

_J = TypeVar("_J", bound="JsonRequest")


class JsonRequest(Request):
    """POSTs `data` as JSON. `dumps_kwargs` go to `json.dumps`."""

    attributes = (*Request.attributes, "dumps_kwargs")

    def __init__(self, *args: Any, data: Any = None, dumps_kwargs: dict[str, Any] | None = None, **kwargs: Any) -> None:
        # Sorted keys give equal data the same fingerprint.
        self._dumps_kwargs = {"sort_keys": True, **copy.deepcopy(dumps_kwargs or {})}
        if self._put_in_body(data, kwargs) and len(args) < 3:
            kwargs.setdefault("method", "POST")
        super().__init__(*args, **kwargs)
        self.headers.setdefault(b"Content-Type", b"application/json")
        self.headers.setdefault(b"Accept", b"application/json, text/javascript, */*; q=0.01")

    @property
    def dumps_kwargs(self) -> dict[str, Any]:
        return self._dumps_kwargs

    def replace(self: _J, *args: Any, cls: type[_J] | None = None, data: Any = None, **kwargs: Any) -> _J:
        self._put_in_body(data, kwargs)
        return super().replace(*args, cls=cls, **kwargs)

    def _put_in_body(self, data: Any, kwargs: dict[str, Any]) -> bool:
        if data is None:
            return False
        if kwargs.get("body") is not None:
            warnings.warn("JsonRequest was given both body and data. The data is ignored", stacklevel=3)
            return False
        kwargs["body"] = json.dumps(data, **self._dumps_kwargs)
        return True
