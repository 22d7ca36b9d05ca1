"""Finding credentials in text by their place or their name. Each step takes time in proportion to the text."""

from __future__ import annotations

import re
from collections.abc import Callable
from functools import cache
from urllib.parse import unquote

from crawlframe.redaction.names import ENDINGS, is_secret, looks_random, may_be_secret, words_of

MARK = "***"

# A text with none of these has no name of a credential. Most lines of a log have none.
_HINTS = (
    *("auth", "key", "pass", "token", "sess", "sig", "sid"),
    *("secret", "cookie", "cred", "pwd", "jwt", "srf", "http_user"),
)
_WEB_SCHEMES = ("http", "https", "ws", "wss", "ftp", "ftps")
_CLOSERS = "'.,:;)]}\\"  # after a value, these belong to the sentence

_URL = r"""(?<![\w+.-])([\w+.-]+):(/+)((?:[^\s"<>']|'(?=[\w@%]))+)"""
_BARE_LOGIN = r"""(["'])(?!mailto:)([^\s"'/:@]+:)(?!/)[^\s"']+@"""  # a proxy's URL needs no scheme
_HOST_AND_PORT = r"(?:\[[^\]]*\]|[^:]*)(?::\d*)?"
_OPTION = r"[?&;#]((?:[\w.\[\]-]|%5[BDbd]){1,80})="
_OPTION_VALUE = r"""(?:[^\s&#"'<>]|'(?=\w))+"""
_ESCAPED_OPTION = r"%(?:3[Ff]|26)([\w.-]{1,80})%3[Dd]"  # of a URL that is the value of another's option
_ESCAPED_VALUE = r"""(?:(?!%26)[^\s&#"'<>])+"""
_SCHEME_AND_TOKEN = r"\b(Basic|Bearer) (?![a-z.]+(?![\w+/=.~-]))[\w+/=~-][\w+/=.~-]{7,}"
_HEADER = r"(?i)(?<![\w-])(authorization|cookie|\w{1,30}-[\w-]{1,60}): (?=\S)"
_HEADER_VALUE = r"""(?:[^\r\n\\'"]|(?<==)"[^"\r\n]*")+"""
_COOKIE_VALUE = r"=[^;]+"
_FIELD = r"""(["'])([\w.-]{1,80})\1\s?:\s*|(?<![\w.?&;#-])([\w.-]{1,80})(?:=| = (?=b?["']))"""
_TEXT = r"""b?'(?:[^'\\\n]|\\.)*'?|b?"(?:[^"\\\n]|\\.)*"?"""
_TEXTS = rf"(?:{_TEXT})(?:\n +(?:{_TEXT}))*"  # pprint breaks a long one over lines
_PIECE = rf"{_TEXT}|[\[\]{{}}()]"
_WORD = r"""[^\s,;&"'<>()\[\]{}]+"""

# Compiling them all would slow the start of a crawl, which seldom needs more than two.
_compiled: Callable[[str], re.Pattern[str]] = cache(re.compile)
# From where a name ends: where its value ends and what is shown in its place, or None if the value stays.
_Hider = Callable[[str, re.Match[str]], tuple[int, str] | None]


def hide_by_pattern(text: str) -> str:
    lowered = text.lower()
    for hint in _HINTS:
        if hint in lowered and _name_with(hint).search(lowered):
            text = _hide_named(text)
            break
    if "@" in text:
        text = _compiled(_URL).sub(_hide_login, text)
        text = _compiled(_BARE_LOGIN).sub(rf"\1\2{MARK}@", text)
    if "Basic " in text or "Bearer " in text:
        text = _compiled(_SCHEME_AND_TOKEN).sub(rf"\1 {MARK}", text)
    return text


@cache
def _name_with(hint: str) -> re.Pattern[str]:
    """Return a quick pattern for the end of a name with that hint, before a value. It passes over "author"."""
    tails = {ending.rpartition(hint)[2].replace("_", "[_.-]?") for ending in ENDINGS if hint in ending}
    return re.compile(rf"""{hint}(?:{"|".join(tails)})[\d_.\]-]*["']?\s?[=:%]""")


def _hide_named(text: str) -> str:
    if "=" in text:
        text = _replace(text, _OPTION, _option)
    if "%" in text:
        text = _replace(text, _ESCAPED_OPTION, _option)
    return _replace(_replace(text, _HEADER, _header), _FIELD, _field)


def _replace(text: str, names: str, hider: _Hider) -> str:
    """Return a match with its credential hidden. A value that stays is searched too, as it may hold others."""
    pieces: list[str] = []
    search, copied = _compiled(names).search, 0
    name = search(text)
    while name:
        position = name.end()
        if hidden := hider(text, name):
            pieces += text[copied:position], hidden[1]
            copied = position = hidden[0]
        name = search(text, position)
    return "".join([*pieces, text[copied:]])


def login_of(scheme: str, rest: str) -> str:
    """Return the `user:password` of a URL, given what follows its `scheme://`, or "" if it has none.

    A password is often pasted with / ? # or @ unescaped. Then it runs to the last @, unless the URL reads well without.
    """
    authority = re.split(r"[/?#]", rest, maxsplit=1)[0]
    if ":" in authority.partition("]")[2 if authority.startswith("[") else 0]:
        reads_well = _compiled(_HOST_AND_PORT).fullmatch(authority.rstrip(".,;)}")) or "@" in authority
        if not (reads_well and scheme.lower() in _WEB_SCHEMES):
            return rest.rpartition("@")[0]
    return authority.rpartition("@")[0]


def _hide_login(url: re.Match[str]) -> str:
    """Return a URL with its login hidden. A later part may be another URL, as in a list or a web archive."""
    pieces = re.split(r"(?<![\w+.-])([\w+.-]+)(://)", url[0])
    if len(pieces) == 1:
        pieces = ["", url[1], f":{url[2]}", url[3]]
    for at in range(3, len(pieces), 3):
        scheme, rest = pieces[at - 2], pieces[at]
        if login := login_of(scheme, rest):
            pieces[at] = shown_login(scheme, login) + rest[len(login) :]
    return "".join(pieces)


def shown_login(scheme: str, login: str) -> str:
    """Return a login as it may be shown. The user is often an API key, and to Redis a lone word is the password."""
    user, colon, password = login.partition(":")
    if looks_random(user) or (colon and not password) or (not colon and scheme.startswith("redis")):
        user = user and MARK
    return f"{user}{colon}{password and MARK}"


def _option(text: str, name: re.Match[str]) -> tuple[int, str] | None:
    if not may_be_secret(unquote(name[1])):
        return None
    value = _compiled(_OPTION_VALUE if name[0].endswith("=") else _ESCAPED_VALUE).match(text, name.end())
    return _without_closers(value)


def _without_closers(value: re.Match[str] | None) -> tuple[int, str] | None:
    if value is None:
        return None
    secret = value[0].rstrip(_CLOSERS)
    return value.end(), (secret and MARK) + value[0][len(secret) :]


def _header(text: str, name: re.Match[str]) -> tuple[int, str] | None:
    if not may_be_secret(name[1]) or not (value := _compiled(_HEADER_VALUE).match(text, name.end())):
        return None
    return value.end(), _header_value(name[1], value[0])


def _header_value(name: str, value: str) -> str:
    """Return a header's value as shown: with the names and attributes of cookies, or an Authorization's scheme."""
    words = words_of(name)
    if words.endswith("_cookie") and "=" in value:
        return _compiled(_COOKIE_VALUE).sub(f"={MARK}", value, count=int(words == "_set_cookie"))
    scheme, space, _ = value.partition(" ")
    return f"{scheme} {MARK}" if words.endswith("_authorization") and space and scheme.istitle() else MARK


def _field(text: str, found: re.Match[str]) -> tuple[int, str] | None:
    """Hide the value of a dict's member, a keyword argument, an assignment, or a word of a command."""
    name, start = found[2] or found[3], found.end()
    if not may_be_secret(name):
        return None
    if text.startswith(("[", "{"), start):
        return _container(text, start) if is_secret(name, "") or words_of(name).endswith("_key") else None
    if quoted := _compiled(_TEXTS).match(text, start):
        opening = quoted[0][: 1 + quoted[0].startswith("b")]
        value = quoted[0][len(opening) :].removesuffix(opening[-1])
        if value and is_secret(name, value):
            return quoted.end(), opening + _header_value(name, value) + opening[-1] * quoted[0].endswith(opening[-1])
        return quoted.end(), quoted[0]
    is_code = found[3] and text.endswith(("(", ", "), 0, found.start())  # its value is the name of a variable
    if is_code or not (word := _compiled(_WORD).match(text, start)):
        return None
    if word[0].lower() in ("none", "null", "true", "false") or not is_secret(name, word[0]):
        return word.end(), word[0]
    if found[2]:  # of a count, as in the stats, only a password is a secret
        return (word.end(), MARK) if is_secret(name, word[0], in_item=True) else None
    return _without_closers(word)


def _container(text: str, start: int) -> tuple[int, str]:
    depth = 0
    for piece in _compiled(_PIECE).finditer(text, start):
        depth += (piece[0] in "[{(") - (piece[0] in "]})")
        if not depth:
            return piece.end(), text[start] + MARK * (piece.start() > start + 1) + piece[0]
    return len(text), MARK
