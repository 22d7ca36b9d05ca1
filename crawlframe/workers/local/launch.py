"""Starting a worker: the parent's own command line once more, with a configuration in the environment."""

from __future__ import annotations

import json
import os
import signal
import socket
import subprocess
import sys
import threading
import time
from typing import NamedTuple

from crawlframe.workers.local.prefork import CONFIG_VARIABLE, STOP_SIGNALS, ForkedProcess, preforked

# How long a worker whose parent is gone has, to notice that by its pipe and let its components end.
ORPHAN_SECONDS = 3.0
_WATCH_SECONDS = 0.5


class CommandLine(NamedTuple):
    arguments: list[str]
    directory: str | None  # where it was given


class WorkerConfig(NamedTuple):
    number: int
    job_directory: str | None  # for the worker's own snapshots
    resuming: bool
    restores: bool
    filtering: str  # "here": the parent's dupe filter is the stock one. "parent": it is another. "none"
    log_level: int
    left_out: list[tuple[str, str]]  # see `Roles`
    sends_responses: bool
    descriptor: int = -1
    parent: int = 0  # its process id

    @classmethod
    def take(cls) -> WorkerConfig:
        """Read it, and keep it from the processes that the worker starts."""
        return cls(*json.loads(os.environ.pop(CONFIG_VARIABLE)))


def die_with(parent: int) -> None:
    """End this worker soon after its parent, even if a callback blocks its reactor."""

    def watch() -> None:
        while os.getppid() == parent:
            time.sleep(_WATCH_SECONDS)
        time.sleep(ORPHAN_SECONDS)
        os._exit(1)

    threading.Thread(target=watch, name="parent watch", daemon=True).start()


def launch(
    command_line: CommandLine, config: WorkerConfig
) -> tuple[subprocess.Popen[bytes] | ForkedProcess, socket.socket]:
    """Return the new process and our end of its pipe."""
    while preforked:
        forked = preforked.pop(0)
        try:
            forked.wake(_environment(config, forked.descriptor))
        except OSError:  # it was killed in its sleep
            forked.pipe.close()
            forked.process.poll()
        else:
            return forked.process, forked.pipe
    return _run_again(command_line, config)


def _environment(config: WorkerConfig, descriptor: int) -> dict[str, str]:
    return os.environ | {
        CONFIG_VARIABLE: json.dumps(config._replace(descriptor=descriptor, parent=os.getpid())),
        "PYTHONPATH": os.pathsep.join(filter(None, sys.path)),
    }


def _run_again(command_line: CommandLine, config: WorkerConfig) -> tuple[subprocess.Popen[bytes], socket.socket]:
    ours, theirs = socket.socketpair()
    command = [sys.executable, "-m", "crawlframe", *command_line.arguments]
    # The worker inherits the mask, and lifts it once it has handlers.
    before = signal.pthread_sigmask(signal.SIG_BLOCK, STOP_SIGNALS)
    try:
        with theirs:
            return subprocess.Popen(
                command,
                cwd=command_line.directory,
                env=_environment(config, theirs.fileno()),
                stdin=subprocess.DEVNULL,
                pass_fds=[theirs.fileno()],
            ), ours
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, before)
