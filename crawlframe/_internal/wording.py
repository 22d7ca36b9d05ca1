"""Putting counts, and text that may come from a site, into a message."""

from __future__ import annotations

from crawlframe.redaction import redact

LONGEST_TEXT = 300


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'s' * (number != 1)}"


def printable(text: str) -> str:
    """Escape what a terminal would act on."""
    return text if text.isprintable() else "".join(each if each.isprintable() else repr(each)[1:-1] for each in text)


def one_line(text: str, longest: int = LONGEST_TEXT) -> str:
    """Make text safe to show: short, printable, and with no credentials."""
    text = printable(" ".join(redact(text[: 20 * LONGEST_TEXT]).split())[: longest + 1])
    return text if len(text) <= longest else f"{text[: longest - 3]}..."
