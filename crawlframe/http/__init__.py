"""Requests, responses and their parts: values that need no network and no reactor."""

from typing import TYPE_CHECKING, Any

from crawlframe.http.headers import Headers
from crawlframe.http.multipart import FormFile
from crawlframe.http.request import Request
from crawlframe.http.request.form import FormRequest
from crawlframe.http.request.json_request import JsonRequest
from crawlframe.http.response import Response
from crawlframe.http.response.text import HtmlResponse, JsonResponse, TextResponse, XmlResponse

if TYPE_CHECKING:
    from crawlframe.http.request.rpc import XmlRpcRequest

__all__ = [
    "FormFile",
    "FormRequest",
    "Headers",
    "HtmlResponse",
    "JsonRequest",
    "JsonResponse",
    "Request",
    "Response",
    "TextResponse",
    "XmlResponse",
    "XmlRpcRequest",
]


def __getattr__(name: str) -> Any:
    if name == "XmlRpcRequest":  # few crawls need xmlrpc loaded
        from crawlframe.http.request.rpc import XmlRpcRequest

        return XmlRpcRequest
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
