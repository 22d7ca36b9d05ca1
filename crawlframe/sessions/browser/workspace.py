"""The temporary folder of one browser, which a guard process removes however the crawl ends."""

from __future__ import annotations

import os
import subprocess
import sys
import tempfile
from contextlib import suppress
from pathlib import Path

from crawlframe.sessions.browser.threads import in_thread


class Workspace:
    """The guard runs `command`, if there is one. `output` reads what it prints."""

    def __init__(self, *command: str) -> None:
        self.folder = Path(tempfile.mkdtemp(prefix="crawlframe-", dir=_short_temporary_folder()))
        self.environment = {**os.environ, "TMPDIR": str(self.folder)}
        guard = [sys.executable, "-I", "-S", str(Path(__file__).with_name("guard.py")), str(self.folder)]
        path = self.folder / "driver.log"
        with path.open("wb") as log:
            self.output = path.open("rb")  # now, since a guard that ends at once removes it
            # In a session of its own, it is out of reach of a signal to the crawl's process group.
            self._guard = subprocess.Popen(
                [*guard, *command],
                stdin=subprocess.PIPE,
                stdout=log,
                stderr=log,
                env=self.environment,
                start_new_session=True,
            )

    @property
    def has_ended(self) -> bool:
        return self._guard.poll() is not None

    async def close(self) -> None:
        """End the command and all that it started, and remove the folder."""
        assert self._guard.stdin is not None
        with suppress(BrokenPipeError), self._guard.stdin as pipe:
            pipe.write(b"end")  # closing is not enough if a forked process has the pipe too
        self.output.close()
        await in_thread(self._guard.wait)


def _short_temporary_folder() -> str:
    """Chromium makes a socket some 65 bytes below it, and does not start if that path has over 103."""
    usual = tempfile.gettempdir()
    return usual if len(os.fsencode(usual)) <= 36 else "/tmp"
