"""An item's path. Its fields are scraped text, so each becomes a part of a name, and never a way to another folder."""

from __future__ import annotations

import os
import re
from hashlib import blake2b
from typing import Any

from crawlframe.pipelines.storage.keys import is_empty
from crawlframe.pipelines.storage.values import Unstorable, as_text
from crawlframe.settings.spelling import did_you_mean

_FIELD = re.compile(r"%\((\w+)\)s")
# A dot at either end would hide the file or name a parent. Windows takes the first words for devices.
_UNSAFE = re.compile(r"\A(?=(?i:con|prn|aux|nul|com\d|lpt\d)(?:\.|\Z)).|\A\.|\.\Z|[^\w.-]")
# File systems take 255 for a name, which can hold two fields.
_MOST_BYTES = 120


class PathPattern:
    """Such as `threads/%(thread)s.json`. All its paths lie in or below `folder`."""

    def __init__(self, pattern: str) -> None:
        if not pattern.endswith(".json") or "%" in _FIELD.sub("", pattern):
            raise ValueError(f"{pattern!r} must end in .json, and name its fields like this: %(thread)s")
        folder = os.path.dirname(_FIELD.split(pattern)[0])
        self.folder = os.path.abspath(folder)
        self._rest = pattern[len(folder) :].lstrip("/" + os.sep)

    def path_for(self, fields: dict[str, Any]) -> str:
        def fill(found: re.Match[str]) -> str:
            name = found[1]
            if is_empty(fields.get(name)):
                hint = "" if name in fields else did_you_mean(name, list(fields))
                raise Unstorable(f"it has no value for {name!r}, which names its file.{hint}")
            return safe_name(as_text(fields[name]))

        return os.path.join(self.folder, _FIELD.sub(fill, self._rest))


def safe_name(text: str) -> str:
    """Percent-encode what is unsafe, and end a long name in a hash. Texts that differ get names that differ."""
    name = _UNSAFE.sub(lambda found: "".join(f"%{byte:02X}" for byte in found[0].encode()), text)
    if len(encoded := name.encode()) <= _MOST_BYTES:
        return name
    digest = blake2b(encoded, digest_size=16).hexdigest()
    return f"{encoded[: _MOST_BYTES - len(digest) - 1].decode(errors='ignore')}~{digest}"
