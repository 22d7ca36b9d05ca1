"""The `crawlframe` program, and `python -m crawlframe`."""

import sys
from typing import NoReturn

from crawlframe.cmdline import INTERRUPTED, execute


def main() -> NoReturn:
    """Unlike `execute`, which a user's script may call, this has the process to itself. So it can fork."""
    if any(argument.startswith("--workers") for argument in sys.argv):
        from crawlframe.workers.local.prefork import prefork

        try:
            prefork(sys.argv[1:])
        except KeyboardInterrupt:
            sys.exit(INTERRUPTED)
    execute()


if __name__ == "__main__":
    main()
