"""Splitting and quoting command lines as browsers' "Copy as cURL" writes them. Nothing is run or expanded.

`shlex` lacks the `$'...'` strings that browsers use for quotes and control characters. Words are bytes, since those
strings can spell any.
"""

from __future__ import annotations

import re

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
_C_LETTERS = {bytes([k]): bytes([v]) for k, v in zip(b"abefnrtv\\'\"?", b"\a\b\x1b\f\n\r\t\v\\'\"?", strict=True)}
_WINDOWS_FORM = re.compile(r'\s*curl(?:\.exe)?(?: [\w-]+)* (?:\^"|"[^"\n]*" \^\r?\n)')
_WINDOWS_ESCAPE = re.compile(r"\^\r?\n(\r?\n)?|\^(.)")
_BARE_WORD = re.compile(rb"[\w@%+=:,./-]+")


def split(command: str) -> list[bytes]:
    """Give the words of a POSIX shell's command line, or of the form that browsers write for cmd.exe."""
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
