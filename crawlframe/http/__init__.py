"""Requests, responses and their parts: values with no I/O."""

from crawlframe.http.headers import Headers
from crawlframe.http.request import Request
from crawlframe.http.request.form import FormRequest
from crawlframe.http.request.json_request import JsonRequest
from crawlframe.http.response import Response
from crawlframe.http.response.text import HtmlResponse, JsonResponse, TextResponse, XmlResponse

__all__ = [
    "FormRequest",
    "Headers",
    "HtmlResponse",
    "JsonRequest",
    "JsonResponse",
    "Request",
    "Response",
    "TextResponse",
    "XmlResponse",
]
