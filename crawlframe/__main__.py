"""The `crawlframe` program, and `python -m crawlframe`."""

import sys
from typing import NoReturn

from crawlframe.cmdline import execute


def main() -> NoReturn:
    """Unlike `execute`, which a user's script may call, this has the process to itself. So it can fork."""
    if any(argument.startswith("--workers") for argument in sys.argv):
        from crawlframe.workers.spares import fork_spares

        fork_spares(sys.argv[1:])
    execute()


if __name__ == "__main__":
    main()
