"""The files of a recording. Each page is a JSON file that needs no other but its body, which lies beside it.

With no index to keep up, several processes can record into one folder, branches merge, and any page can be deleted.
"""

from __future__ import annotations

import json
import re
from dataclasses import dataclass
from hashlib import sha256
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from crawlframe import http
from crawlframe._internal.files.private import private_folder, replace_privately
from crawlframe._internal.tracebacks import describe
from crawlframe.redaction.redactor import Redactor
from crawlframe.replay.values import ReplayError, Values, restored_headers, stored_headers, without_addresses

FORMAT = 1

# A class comes before its bases. The extension is that of the body's file.
_KINDS: dict[str, type[http.Response]] = {
    "html": http.HtmlResponse,
    "xml": http.XmlResponse,
    "json": http.JsonResponse,
    "txt": http.TextResponse,
    "bin": http.Response,
}
_MEMBERS = {"spider": str, "setup": dict, "recorded": str, "request": dict, "response": dict}
_REQUEST_MEMBERS = {
    **dict.fromkeys(("url", "method", "body", "callback", "errback", "rule"), str),
    **dict.fromkeys(("headers", "meta", "cb_kwargs"), dict),
}
# The members of a request that hold data. The others name code.
_DATA = ("url", "headers", "body", "cookies", "meta", "cb_kwargs", "flags")
# These differ from one run to the next, and no callback's result should hang on them.
_PASSING_META = ("cache_timestamp", "download_latency", "download_not_before", "_crawlframe_session", "_history_step")
_OUR_FILES = r"\.gitattributes|.+-[0-9a-f]{10}\b.*"
_ATTRIBUTES = "# Git must not change the line ends of a recorded body.\n*.body.* -text\n"


@dataclass
class Page:
    """One recorded page; `data` is its JSON. One with "is_download" was fetched by a callback, and has no "output"."""

    path: Path
    data: dict[str, Any]

    @classmethod
    def read(cls, path: Path) -> Page:
        try:
            data = json.loads(path.read_bytes())
        except (OSError, ValueError) as error:
            raise ReplayError(f"it cannot be read ({describe(error)}). Restore it, or delete it") from None
        if not isinstance(data, dict) or "format" not in data:
            raise ReplayError("it is not a recorded page. Move it out of the recording")
        if data["format"] != FORMAT:
            raise ReplayError(
                f"it has format {data['format']!r}, and this crawlframe reads {FORMAT}. Upgrade crawlframe"
            )
        if fault := _fault_in(data):
            raise ReplayError(f"its {fault} is missing or malformed. Restore it, or delete it")
        return cls(path, data)

    @property
    def request(self) -> dict[str, Any]:
        request: dict[str, Any] = self.data["request"]
        return request

    @property
    def body_path(self) -> Path:
        return self.path.with_suffix(f".body.{self.data['response']['kind']}")

    def read_body(self) -> bytes:
        try:
            return self.body_path.read_bytes()
        except OSError as error:
            raise ReplayError(f"its body {self.body_path.name} cannot be read: {error.strerror}") from None

    def response(self, request: http.Request, body: bytes) -> http.Response:
        stored = self.data["response"]
        options = {"encoding": stored["encoding"]} if "encoding" in stored else {}
        return _KINDS[stored["kind"]](
            stored["url"],
            stored["status"],
            restored_headers(stored["headers"]),
            body,
            stored.get("flags"),
            request,
            protocol=stored.get("protocol"),
            **options,
        )

    def write(self, body: bytes | None = None) -> None:
        if body is not None:
            self.data["response"]["sha256"] = checksum(body)
            _replace(self.body_path, body)
        # A lone surrogate becomes the escape that JSON has for it.
        text = json.dumps(self.data, indent=2, ensure_ascii=False) + "\n"
        _replace(self.path, text.encode(errors="backslashreplace"))


def _fault_in(data: dict[str, Any]) -> str | None:
    if name := next((name for name, kind in _MEMBERS.items() if not isinstance(data.get(name), kind)), None):
        return name
    if not _is_request(data["request"]):
        return "request"
    match data["response"]:
        case {"url": str(), "status": int(), "headers": dict(), "sha256": str(), "kind": str(kind)} if kind in _KINDS:
            pass
        case _:
            return "response"
    outputs = data.get("output", [] if data.get("is_download") else None)
    return None if isinstance(outputs, list) and all(map(_is_output, outputs)) else "output"


def _is_request(request: Any) -> bool:
    if not (isinstance(request, dict) and "url" in request):
        return False
    return all(isinstance(request[name], kind) for name, kind in _REQUEST_MEMBERS.items() if name in request)


def _is_output(output: Any) -> bool:
    match output:
        case {"request": request}:
            return len(output) == 1 and _is_request(request)
        case {"item": _} | {"error": str()}:
            return len(output) == 1
    return False


def _replace(path: Path, content: bytes) -> None:
    replace_privately(path, content, is_shared=True, durably=False)


def checksum(body: bytes) -> str:
    return sha256(body).hexdigest()


def prepare_folder(recording: Path, spider_name: str) -> Path:
    folder = recording / (_slug(spider_name) or "spider")
    private_folder(folder, ours=_OUR_FILES)
    _replace(folder / ".gitattributes", _ATTRIBUTES.encode())
    return folder


def page_paths(recording: Path) -> list[Path]:
    """Return the pages of a recording, of one spider's folder in it, or the one page that is named."""
    if recording.is_file():
        return [recording]
    if not recording.is_dir():
        raise ReplayError(
            f"There is no recording at {recording}. Make one with: crawlframe crawl NAME --record {recording}"
        )
    return sorted(path for path in recording.rglob("*.json") if not path.name.endswith(".body.json"))


def file_stem(url: str, identity: Any) -> str:
    """Return a name that is the same in each recording, is valid on each system, and says which page it is."""
    parts = urlsplit(url)
    digest = checksum(json.dumps(identity, sort_keys=True).encode())[:10]
    return f"{_slug(f'{parts.path}-{parts.query}')[:60].strip('-') or 'index'}-{digest}"


def _slug(text: str) -> str:
    return "-".join(re.findall(r"[a-z0-9_]+", text.lower()))


def stored_response(response: http.Response) -> dict[str, Any]:
    stored = {
        "url": response.url,
        "status": response.status,
        "headers": stored_headers(response.headers),
        "kind": next(kind for kind, cls in _KINDS.items() if isinstance(response, cls)),
    }
    optional = {name: getattr(response, name, None) for name in ("encoding", "protocol", "flags")}
    return stored | {name: value for name, value in optional.items() if value}


def stored_request(request: http.Request, values: Values) -> dict[str, Any]:
    stored = values.store_request(request)
    meta = {key: value for key, value in stored.pop("meta", {}).items() if key not in _PASSING_META}
    return stored | {"meta": meta} if meta else stored


def stored_output(output: Any, values: Values) -> dict[str, Any]:
    if isinstance(output, http.Request):
        return {"request": stored_request(output, values)}
    return {"item": values.store(output)}


def stored_error(error: BaseException) -> dict[str, Any]:
    return {"error": without_addresses(describe(error))}


def hidden_message(stored: dict[str, Any], redactor: Redactor) -> dict[str, Any]:
    """Return a stored request or response without its credentials."""
    return {**stored, **redactor.hide({name: stored[name] for name in _DATA if name in stored})}


def hidden_output(output: dict[str, Any], redactor: Redactor) -> dict[str, Any]:
    if "request" in output:
        return {"request": hidden_message(output["request"], redactor)}
    return dict(redactor.hide(output, in_item=True))
