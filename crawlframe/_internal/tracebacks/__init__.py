"""Errors as a user needs them: the cause and their own frames, without the framework's."""

from __future__ import annotations

import os
import sysconfig
import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from types import TracebackType

import twisted

from crawlframe.exceptions import ContractError
from crawlframe.redaction import redact

ExcInfo = tuple[type[BaseException], BaseException, TracebackType | None]

_FRAMEWORK = (
    str(Path(__file__).parents[2]) + os.sep,
    os.path.dirname(twisted.__file__) + os.sep,
    os.path.join(sysconfig.get_path("stdlib"), "importlib", ""),
    "<frozen ",
)
_LIBRARIES = tuple(sysconfig.get_path(name) + os.sep for name in ("stdlib", "purelib", "platlib"))


@contextmanager
def blame(doing: str) -> Iterator[None]:
    """Note on an exception what was being done, or with "" that its message says all. Callers can still catch it."""
    try:
        yield
    except Exception as error:
        error.__notes__ = [*getattr(error, "__notes__", ()), doing]
        raise


def add_detail(error: BaseException, sentence: str) -> None:
    """Have `explain` give a further line."""
    vars(error).setdefault("_details", []).append(sentence)


def user_traceback(error: BaseException) -> TracebackType | None:
    """Return the traceback from the first frame of user code on, without the frames that only pass the call along."""
    entries = [
        entry for entry in _entries(error.__traceback__) if not entry.tb_frame.f_code.co_filename.startswith(_FRAMEWORK)
    ]
    kept = None
    for entry in reversed(entries):
        kept = TracebackType(kept, entry.tb_frame, entry.tb_lasti, entry.tb_lineno)
    return kept


def _entries(entry: TracebackType | None) -> Iterator[TracebackType]:
    while entry is not None:
        yield entry
        entry = entry.tb_next


def user_exc_info(error: BaseException) -> ExcInfo:
    """The `exc_info` to log. Where no user code took part, the framework's frames are all that there is to show."""
    return type(error), error, user_traceback(error) or error.__traceback__


def is_users_file(path: str) -> bool:
    return not path.startswith(_FRAMEWORK + _LIBRARIES) and "site-packages" not in path


def user_place(error: BaseException) -> str | None:
    """Return the user's file and line that are nearest to where it was raised, or failing those, a library's."""
    places = [(entry.tb_frame.f_code.co_filename, entry.tb_lineno) for entry in _entries(user_traceback(error))]
    places = [place for place in places if is_users_file(place[0])] or places
    return f"{os.path.basename(places[-1][0])}:{places[-1][1]}" if places else None


def frames_of(error: BaseException) -> list[str]:
    """Name the user's lines that an error came through. Their source is left out, as it may hold a password."""
    frames = traceback.extract_tb(user_traceback(error))
    return [f'File "{frame.filename}", line {frame.lineno}, in {frame.name}' for frame in frames]


def raising_module(error: BaseException) -> str:
    entries = list(_entries(error.__traceback__))
    return str(entries[-1].tb_frame.f_globals.get("__name__", "")) if entries else ""


def describe(error: BaseException) -> str:
    """Return the type and message in one line."""
    return f"{type(error).__name__}: {error}" if str(error) else type(error).__name__


def explain(error: BaseException, *, with_frames: bool = True) -> str:
    """Say why a command could not start: what it was doing, the cause, and the user's lines that led there."""
    frames = [
        frame
        for frame in traceback.extract_tb(user_traceback(error))
        if not frame.filename.startswith(sysconfig.get_path("stdlib")) or "site-packages" in frame.filename
    ]
    if isinstance(error, SyntaxError) and error.filename:
        frames.append(traceback.FrameSummary(error.filename, error.lineno, "<module>"))
    if frames or not str(error):
        cause = describe(error)
    else:
        cause = str(error.args[0]) if isinstance(error, KeyError) else str(error)
    summary = ": ".join(filter(None, [*getattr(error, "__notes__", ())[:1], cause]))  # the innermost note says most
    lines = (line.rstrip() for line in traceback.format_list(frames) if with_frames)
    return redact("\n".join([summary, *getattr(error, "_details", ()), *lines]))


def is_from_framework_fault(error: BaseException) -> bool:
    """Return whether an error is neither a refusal of bad input nor the user's. Only then does a traceback help."""
    refusal = hasattr(error, "__notes__") or isinstance(
        error, ValueError | KeyError | OSError | RuntimeError | ContractError
    )
    return not refusal and user_traceback(error) is None
