"""Examples of what a crawl lost or left out, for its ending.

They are kept among the stats, so that they reach the parent of `--workers`, a job's next run and Redis as counts do.
"""

from __future__ import annotations

import re
from typing import Any

from crawlframe.settings.passwords import without_passwords

PREFIX = "ending/"
EXAMPLE = f"{PREFIX}example/"  # followed by the name of the stat that counts such cases
ERRORS = f"{PREFIX}errors"  # the requests, items and hooks that failed
LAST_LOGGED_ERROR = f"{EXAMPLE}log_count/ERROR"

LONGEST_TEXT = 300

_URL = r"\b[\w+.-]{1,20}://\S+"
_KEY_OPTION = r"(?i)([?&;][\w-]*(?:auth|credential|key|pass|pwd|session|sessionid|sig|signature)=)[^&\s]*"
_HEADER_VALUE = r"\b(Basic|Bearer) [\w+/=.~-]{12,}"


def keep_example(stats: Any, counter: str, example: str) -> None:
    """Keep the first example of what the stat `counter` counts. On a hot path, call this only once."""
    if EXAMPLE + counter not in stats.get_stats():
        stats.set_value(EXAMPLE + counter, one_line(example))


def one_line(text: str, longest: int = LONGEST_TEXT) -> str:
    """Make text that may come from a site safe to show: short, printable, and with no credentials."""
    text = without_credentials(" ".join(text[: 20 * LONGEST_TEXT].split()))
    text = "".join(each if each.isprintable() else ascii(each)[1:-1] for each in text[: longest + 1])
    return text if len(text) <= longest else f"{text[: longest - 3]}..."


def without_credentials(text: str) -> str:
    text = re.sub(_URL, lambda url: re.sub(_KEY_OPTION, r"\1***", without_passwords(url[0])), text)
    return re.sub(_HEADER_VALUE, r"\1 ***", text)
