"""Opening the best Python console that is installed."""

from __future__ import annotations

import asyncio
import code
import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from importlib.util import find_spec
from typing import Any


def _ptpython(namespace: dict[str, Any], banner: str) -> None:
    from ptpython.repl import embed

    print(banner)
    embed(globals=namespace, locals=namespace)


def _ipython(namespace: dict[str, Any], banner: str) -> None:
    from IPython.terminal.interactiveshell import TerminalInteractiveShell
    from IPython.terminal.ipapp import load_default_config

    # Not `IPython.embed`, where a comprehension or a function cannot see the console's own names.
    print(banner)
    try:
        TerminalInteractiveShell.instance(user_ns=namespace, config=load_default_config()).mainloop()
    finally:
        TerminalInteractiveShell.clear_instance()  # the next console gets its own namespace


def _bpython(namespace: dict[str, Any], banner: str) -> None:
    import bpython

    bpython.embed(locals_=namespace, banner=banner)


def _python(namespace: dict[str, Any], banner: str) -> None:
    with suppress(ImportError):
        import readline
        from rlcompleter import Completer

        readline.set_completer(Completer(namespace).complete)
        readline.parse_and_bind("tab: complete")
    # The built-in ones close standard input, which a later console needs.
    namespace.update(exit=sys.exit, quit=sys.exit)
    code.interact(banner, local=namespace, exitmsg="")


# In order of preference: the module that each needs, and how it is opened.
_CONSOLES: dict[str, tuple[str, Callable[[dict[str, Any], str], None]]] = {
    "ptpython": ("ptpython", _ptpython),
    "ipython": ("IPython", _ipython),
    "bpython": ("bpython", _bpython),
    "python": ("code", _python),
}


def start_python_console(
    namespace: dict[str, Any] | None = None, banner: str = "", shells: Iterable[str] | None = None
) -> None:
    """Open the first of `shells` that is installed, and return when it is left."""
    # The others read keys from a terminal, and make a mess of piped input.
    for name in shells or (_CONSOLES if sys.stdin.isatty() else ["python"]):
        if name in _CONSOLES and find_spec(_CONSOLES[name][0]):
            with _no_running_loop(), suppress(SystemExit):
                _CONSOLES[name][1]({} if namespace is None else namespace, banner)
            return
        if shells:
            way_out = f"Install it with: pip install {name}" if name in _CONSOLES else f"There are {list(_CONSOLES)}"
            print(f"The console {name!r} is not available. {way_out}", file=sys.stderr)


@contextmanager
def _no_running_loop() -> Iterator[None]:
    """Consoles run an event loop of their own, which asyncio forbids inside another, even one that stands still."""
    loop = asyncio._get_running_loop()
    asyncio._set_running_loop(None)
    if loop is not None:
        asyncio.set_event_loop(None)
    try:
        yield
    finally:
        asyncio._set_running_loop(loop)
        if loop is not None:
            asyncio.set_event_loop(loop)
