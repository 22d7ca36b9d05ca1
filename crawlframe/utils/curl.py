"""Requests from curl commands, and curl commands from requests."""

from __future__ import annotations

import re
import warnings
from base64 import b64encode
from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING, Any
from urllib.parse import quote_plus

from crawlframe.http.multipart import encode_multipart
from crawlframe.utils.url import add_http_if_no_scheme

if TYPE_CHECKING:
    from crawlframe.http import Request

_SHORT_NAMES = {
    "A": "user-agent", "b": "cookie", "c": "cookie-jar", "d": "data", "D": "dump-header", "e": "referer", "E": "cert",
    "F": "form", "g": "globoff", "G": "get", "H": "header", "i": "include", "I": "head", "k": "insecure",
    "L": "location", "m": "max-time", "o": "output", "r": "range", "s": "silent", "S": "show-error", "T": "upload-file",
    "u": "user", "U": "proxy-user", "v": "verbose", "w": "write-out", "x": "proxy", "X": "request", "#": "progress-bar",
}  # fmt: skip
_DATA_OPTIONS = {"data", "data-ascii", "data-binary", "data-raw", "data-urlencode", "json"}
_FORM_OPTIONS = {"form", "form-string"}
_HEADER_OPTIONS = {"referer": b"Referer", "user-agent": b"User-Agent"}
_VALUE_OPTIONS = {"cookie", "header", "request", "url", "user", *_DATA_OPTIONS, *_FORM_OPTIONS, *_HEADER_OPTIONS}
# These ask for what a crawl does anyway, or only change what curl prints.
_HARMLESS_FLAGS = {"compressed", "globoff", "include", "location", "progress-bar", "show-error", "silent", "verbose"}
_KNOWN_OPTIONS = {"get", "head", *_VALUE_OPTIONS, *_HARMLESS_FLAGS}
# A request has no place for these. They are listed so that their values are not taken for the URL.
_OTHER_VALUE_OPTIONS = {
    *("cacert", "cert", "connect-timeout", "connect-to", "cookie-jar", "dump-header", "interface", "key", "limit-rate"),
    *("max-redirs", "max-time", "output", "proxy", "proxy-user", "range", "resolve", "retry", "upload-file"),
    "write-out",
}
_TAKES_A_VALUE = _VALUE_OPTIONS | _OTHER_VALUE_OPTIONS

_Options = list[tuple[str, bytes]]
_PIECE = re.compile(
    rb"""
      (?P<space> \s+ )
    | (?P<continuation> \\\r?\n )
    | \$' (?P<escaped> (?:[^'\\]|\\.)* ) '
    | ' (?P<single> [^']* ) '
    | " (?P<double> (?:[^"\\]|\\.)* ) "
    | \\ (?P<character> . )
    | (?P<bare> [^\s'"\\$]+ | \$ )
    """,
    re.VERBOSE | re.DOTALL,
)
_DOUBLE_QUOTED_ESCAPE = re.compile(rb'\\(?:\r?\n|([$`"\\]))')
_C_ESCAPE = re.compile(
    rb"\\(?:x([\da-fA-F]{1,2})|([0-7]{1,3})|u([\da-fA-F]{4})|U(000[\da-fA-F]{5}|0010[\da-fA-F]{4})|(.))", re.DOTALL
)


def curl_to_request_kwargs(curl_command: str, ignore_unknown_options: bool = True) -> dict[str, Any]:
    """Return the arguments of the `Request` that a curl command describes. An unknown option warns, or else raises."""
    words = split(curl_command)
    if words[:1] not in ([b"curl"], [b"curl.exe"]):
        raise ValueError(f"A curl command starts with the word curl, not with {curl_command.strip()[:20]!r}")
    options = list(_options(iter(words[1:])))
    if unknown := [("-" if len(name) == 1 else "--") + name for name, _ in options if name not in _KNOWN_OPTIONS]:
        message = f"Unrecognized options: {', '.join(unknown)}"
        if not ignore_unknown_options:
            raise ValueError(message)
        warnings.warn(f"{message}. The request is built without them", stacklevel=2)

    last = dict(options)
    url, headers, body = _url(options), _headers(options), _data(options)
    if fields := [_form_field(name, value) for name, value in options if name in _FORM_OPTIONS]:
        content_type, body = encode_multipart(fields)
        headers = [*(pair for pair in headers if pair[0].lower() != "content-type"), ("Content-Type", content_type)]
    if "get" in last and body is not None:
        url, body = f"{url.partition('#')[0]}{'&' if '?' in url else '?'}{body.decode(errors='replace')}", None
    usual_method = b"HEAD" if "head" in last else b"GET" if body is None else b"POST"
    optional = {"headers": headers, "cookies": _cookies(options), "body": body and _text_if_possible(body)}
    method = last.get("request", usual_method).decode("latin-1").upper()
    return {"method": method, "url": url} | {name: value for name, value in optional.items() if value}


def _options(words: Iterator[bytes]) -> Iterator[tuple[str, bytes]]:
    """Yield each option's long name and value. A word that is no option is a `url`."""
    for word in words:
        if word.startswith(b"--"):
            long_name, equals, value = word[2:].partition(b"=")
            name = long_name.decode(errors="replace")
            yield name, _value_of(name, words) if name in _TAKES_A_VALUE and not equals else value
        elif word.startswith(b"-"):
            for end, letter in enumerate(word[1:].decode("latin-1"), 2):  # as in -sSL and -XPOST
                name = _SHORT_NAMES.get(letter, letter)
                if name in _TAKES_A_VALUE:
                    yield name, word[end:] or _value_of(name, words)
                    break
                yield name, b""
        else:
            yield "url", word


def _value_of(name: str, words: Iterator[bytes]) -> bytes:
    value = next(words, None)
    if value is None:
        raise ValueError(f"The curl command ends before the value of --{name}")
    return value


def _url(options: _Options) -> str:
    # The value of an unknown option looks like a URL with no scheme.
    words = [value.decode(errors="replace") for name, value in options if name == "url"]
    urls = [word for word in words if "://" in word] or words
    if len(urls) != 1:
        raise ValueError(f"A curl command must have one URL, but this has {' and '.join(map(repr, urls)) or 'none'}")
    return add_http_if_no_scheme(urls[0])


def _header_lines(options: _Options) -> Iterator[tuple[bytes, bytes | None]]:
    for name, line in options:
        if name in _HEADER_OPTIONS:
            yield _HEADER_OPTIONS[name], line or None
        elif name == "header":
            # For curl, "Name:" removes a header and "Name;" sends an empty one.
            header, colon, value = line.partition(b":")
            if not (header.strip() if colon else line.endswith(b";")):
                raise ValueError(f"The curl header {line.decode(errors='replace')!r} is not of the form 'Name: value'")
            yield (header.strip(), value.strip() or None) if colon else (line[:-1].strip(), b"")


def _headers(options: _Options) -> list[tuple[str, Any]]:
    headers: list[tuple[str, Any]] = [
        (name.decode("latin-1"), None if value is None else _text_if_possible(value))
        for name, value in _header_lines(options)
        if name.lower() != b"cookie"
    ]
    last = dict(options)
    implied: list[tuple[str, Any]] = []
    if "user" in last:
        user, _, password = last["user"].partition(b":")
        implied.append(("Authorization", b"Basic " + b64encode(user + b":" + password)))
    if "json" in last:
        implied += [("Content-Type", "application/json"), ("Accept", "application/json")]
    given = {name.lower() for name, _ in headers}
    return headers + [(name, value) for name, value in implied if name.lower() not in given]


def _cookies(options: _Options) -> dict[str | bytes, str | bytes]:
    lines = [value for name, value in _header_lines(options) if value and name.lower() == b"cookie"]
    lines += [value for name, value in options if name == "cookie"]  # one with no "=" names a file, which is not read
    pairs = (pair.partition(b"=") for pair in b";".join(lines).split(b";"))
    return {_text_if_possible(name.strip()): _text_if_possible(value.strip()) for name, eq, value in pairs if eq}


def _data(options: _Options) -> bytes | None:
    pieces = []
    for name, value in options:
        if name == "data-urlencode":
            key, equals, content = value.partition(b"=")
            if not equals and b"@" in value:
                raise _reads_a_file(name, value)
            encoded = quote_plus(content if equals else value).encode()
            pieces.append(key + equals + encoded if key and equals else encoded)
        elif name in _DATA_OPTIONS:
            if name != "data-raw" and value.startswith(b"@"):
                raise _reads_a_file(name, value)
            pieces.append(value)
    return b"&".join(pieces) if pieces else None


def _form_field(option: str, field: bytes) -> tuple[bytes, bytes]:
    name, _, value = field.partition(b"=")
    if option == "form" and value.startswith((b"@", b"<")):
        raise _reads_a_file(option, field)
    return name, value


def _reads_a_file(option: str, value: bytes) -> ValueError:
    given = f"--{option} {value.decode(errors='replace')}"
    return ValueError(f"curl would read a file for {given}, which a request does not. Pass its content as body=")


def _text_if_possible(data: bytes) -> str | bytes:
    try:
        return data.decode()
    except UnicodeDecodeError:
        return data


def request_to_curl(request: Request) -> str:
    """Return a command that sends the request, quoted for bash or zsh."""
    words = ["curl", "-X", quote(request.method.encode()), quote(request.url.encode())]
    if re.search(r"[\[\]{}]", request.url):
        words.append("--globoff")
    if request.method == "HEAD":
        words.append("--head")  # or else curl waits for a body
    if b"\0" in request.body:  # which no argument can hold
        words = ["printf", f"'{octal_escaped(request.body)}'", "|", *words, "--data-binary", "@-"]
    elif request.body:
        words += ["--data-raw", quote(request.body, always=True)]
    for name, values in request.headers.items():
        for line in [name + b": " + value if value else name + b";" for value in values] or [name + b":"]:
            words += ["-H", quote(line, always=True)]
    if cookies := request.cookies:
        pairs = cookies.items() if isinstance(cookies, Mapping) else [(one["name"], one["value"]) for one in cookies]
        words += ["--cookie", quote(b"; ".join(b"=".join(map(_octets, pair)) for pair in pairs), always=True)]
    return " ".join(words)


def _octets(value: object) -> bytes:
    return value if isinstance(value, bytes) else str(value).encode()


_C_LETTERS = {bytes([k]): bytes([v]) for k, v in zip(b"abefnrtv\\'\"?", b"\a\b\x1b\f\n\r\t\v\\'\"?", strict=True)}
_WINDOWS_FORM = re.compile(r'\s*curl(?:\.exe)?(?: [\w-]+)* (?:\^"|"[^"\n]*" \^\r?\n)')
_WINDOWS_ESCAPE = re.compile(r"\^\r?\n(\r?\n)?|\^(.)")
_BARE_WORD = re.compile(rb"[\w@%+=:,./-]+")


def split(command: str) -> list[bytes]:
    """Return the words of a POSIX shell's command line, or of the form that browsers write for cmd.exe.

    Nothing is run or expanded. `shlex` lacks the `$'...'` strings that browsers use for quotes and control characters.
    Words are bytes, since those strings can spell any.
    """
    if _WINDOWS_FORM.match(command):
        command = _WINDOWS_ESCAPE.sub(lambda found: found[2] or ("\n" if found[1] else ""), command)
    line = command.encode("utf-8", "surrogateescape")
    words: list[bytes] = []
    position, in_word = 0, False
    while position < len(line):
        piece = _PIECE.match(line, position)
        if piece is None:
            rest = line[position : position + 40].decode(errors="replace")
            raise ValueError(f"The command ends inside a quote or an escape, which starts at: {rest}")
        position = piece.end()
        if piece.lastgroup == "space":
            in_word = False
        elif piece.lastgroup != "continuation":
            words.append((words.pop() if in_word else b"") + _unquoted(piece))
            in_word = True
    return words


def _unquoted(piece: re.Match[bytes]) -> bytes:
    text = piece[piece.lastgroup or 0]
    if piece.lastgroup == "escaped":
        return _C_ESCAPE.sub(_unescaped, text)
    return _DOUBLE_QUOTED_ESCAPE.sub(rb"\1", text) if piece.lastgroup == "double" else text


def _unescaped(escape: re.Match[bytes]) -> bytes:
    hexadecimal, octal, short, long, letter = escape.groups()
    if hexadecimal or octal:
        return bytes([int(hexadecimal, 16) if hexadecimal else int(octal, 8) % 256])
    if short or long:
        return chr(int(short or long, 16)).encode("utf-8", "surrogatepass")
    return _C_LETTERS.get(letter, escape[0])


def quote(word: bytes, *, always: bool = False) -> str:
    """Write one word, on one line, so that a shell passes it on unchanged."""
    if not always and _BARE_WORD.fullmatch(word):
        return word.decode()
    text = word.decode("utf-8", "surrogateescape")
    if text.isprintable():
        return "'" + text.replace("'", "'\\''") + "'"
    return f"$'{octal_escaped(word)}'"


def octal_escaped(data: bytes) -> str:
    """Escape all that is special in a `$'...'` string or in the format of `printf`."""
    return re.sub(rb"[^ -~]|[\\'%!]|\A-", lambda found: b"\\%03o" % found[0][0], data).decode("ascii")
