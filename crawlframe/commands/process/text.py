"""Converting a whole file to UTF-8, with nothing else changed."""

from __future__ import annotations

import re
import shutil
import sys
from contextlib import ExitStack
from pathlib import Path
from tempfile import TemporaryFile

from crawlframe.commands.process.source import PIECE, BrokenFile, Source
from crawlframe.files import is_stream, replacing

_DECLARATION = re.compile(r"""(<\?xml\s[^>]*?encoding\s*=\s*["']|<meta\s[^>]*?charset\s*=\s*["']?)[\w.:-]+""", re.I)


def convert(path: str, encoding: str | None, target: str) -> str:
    """Give the encoding that the file had. The target, or "-", is written only once all of it is converted."""
    with ExitStack() as stack:
        source, converted = Source(path, encoding, stack), stack.enter_context(TemporaryFile())
        declares = source.first_text.startswith("<")
        try:
            for piece in source.lines(PIECE):
                if declares:  # or its readers would take it for what it was
                    piece = _DECLARATION.sub(r"\1utf-8", piece)
                    declares = converted.tell() < PIECE
                converted.write(piece.encode())
        except BrokenFile as fault:
            raise ValueError(f"Cannot read {source.name}: {fault}") from None
        converted.seek(0)
        if target == "-":
            shutil.copyfileobj(converted, sys.stdout.buffer)
        else:
            with open(target, "wb") if is_stream(target) else replacing(Path(target).resolve()) as output:
                shutil.copyfileobj(converted, output)
        return source.encoding
