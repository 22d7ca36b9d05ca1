"""The pipeline that turns bytes into text, and repairs text that was decoded with the wrong encoding."""

from __future__ import annotations

import codecs
import re
from contextlib import suppress
from typing import Any

from w3lib.encoding import resolve_encoding

from crawlframe._internal.extras import require
from crawlframe.pipelines.processing.base import Rule, RulePipeline
from crawlframe.pipelines.processing.options import Options, flag, names_in, paths_in

# Where the web's choice does not serve. Python's big5hkscs lacks characters that Windows has in Big5, such as €.
_CODECS = {"big5": "cp950", "cp950": "cp950", "utf-16": "utf-16", "utf-32": "utf-32"}
_WESTERN = "cp1252"

# What is not ASCII in real Western text: a letter or two in a word, and a mark that stands alone.
_MARKS = "\xa0¡£¥§©«®°±²³·»¼½¾¿×–—‘’‚“”„•…€™"
_ALONE = r"(?<![^\x00-\x7f]){}(?![^\x00-\x7f])"
_WESTERN_RUN = re.compile(
    "|".join(
        [
            _ALONE.format(f"(?<=[A-Za-z])[À-ÿŒœŠšŽž]{{1,2}}[{_MARKS}]?"),
            _ALONE.format(f"[{_MARKS}]?[À-ÿŒœŠšŽž]{{1,2}}(?=[A-Za-z])"),
            _ALONE.format(r"[^\x00-\x7f]"),
            _ALONE.format("[\xa0«»–—‘’“”…€]+"),
        ]
    )
)


def codec_named(label: Any) -> str:
    """Return the codec that browsers use for a label: GB2312 and GBK mean GB18030, which contains them."""
    try:
        name = _CODECS.get(label.lower()) or resolve_encoding(label) or label
        b"a".decode(name, "ignore")
    except (LookupError, AttributeError, TypeError, ValueError):
        raise ValueError(f"{label!r} is not an encoding. Some that are: utf-8, gbk, gb18030, big5, shift_jis") from None
    return codecs.lookup(name).name


class _Decode(Rule):
    option_names = ("encoding", "fields", "repair", "misread_as")

    def read(self, options: Options) -> None:
        self._codecs = list(map(codec_named, names_in(options.get("encoding"), "encoding")))
        self.paths = paths_in(options, default="*")
        self._repairs = flag(options, "repair", default=True)
        self._misread_as = codec_named(options.get("misread_as", _WESTERN))
        if "misread_as" in options and self._misread_as in self._codecs:
            raise ValueError(
                "misread_as is the wrong encoding that the text was read with, so it cannot be in encoding"
            )
        if self._repairs and self._misread_as == _WESTERN:
            self._ftfy = require("ftfy", "repair")

    def apply(self, item: Any) -> Any:
        return self.change_values(item, self._convert)

    def _convert(self, value: Any) -> Any:
        if isinstance(value, bytes | bytearray):
            if (text := self._decoded(bytes(value))) is None:
                self.tally.warn("unreadable", f"{value!r:.60} is not {self._codecs[0]}, so it is left as it is")
                return value
            self.tally.count("decoded")
            return text
        if not (self._repairs and isinstance(value, str)) or value.isascii():
            return value
        if "\ufffd" in value:
            self.tally.warn("damaged", f"{value!r:.60} has lost bytes to a wrong decoding, which nothing brings back")
        text = self._from_western(value) if self._misread_as == _WESTERN else self._from_other(value)
        if text is None or text == value:
            return value
        self.tally.count("repaired")
        return text

    def _decoded(self, data: bytes) -> str | None:
        for codec in self._codecs:
            with suppress(UnicodeError):
                return data.decode(codec).removeprefix("\ufeff")
        return None

    def _from_western(self, text: str) -> str | None:
        """Return text repaired from a Western decoding. `Müller` is valid GBK too, so what reads well stays."""
        data = None if _WESTERN_RUN.sub("", text).isascii() else _western_bytes(text)
        if data is not None and (repaired := self._decoded(data)) is not None:
            text = repaired
        # ftfy finds UTF-8 that was misread twice, or only in a part of the text.
        return self._ftfy.fix_encoding(text) if "utf-8" in self._codecs else text

    def _from_other(self, text: str) -> str | None:
        try:
            data = text.encode(self._misread_as)
        except UnicodeError:
            return None
        repaired = self._decoded(data)
        # One Chinese character in six is by chance a two-byte letter of UTF-8, so a few alone prove nothing.
        if repaired and max(repaired) < "\u0800" and len(text) < 6 and not re.search("[A-Za-z]", text):
            return None
        return repaired


def _western_bytes(text: str) -> bytes | None:
    """Undo a decoding as Latin-1 or as Windows-1252. Importing ftfy has registered the second codec."""
    for codec in ("latin-1", "sloppy-windows-1252"):
        with suppress(UnicodeError):
            return None if "\ufffd" in text else text.encode(codec)
    return None


class DecodePipeline(RulePipeline):
    """Makes proper text of the fields, which feeds then write as UTF-8."""

    runs_in_workers = True
    setting = "ITEMPROCESS_DECODE"
    rule_class = _Decode
