"""Runs the command line, and writes to the file `share` what part of its CPU time fell to `crawlframe.monitor`."""

import atexit
import signal
from pathlib import Path

samples = []


def sample(number, frame):
    while frame is not None and not frame.f_globals.get("__name__", "").startswith("crawlframe.monitor"):
        frame = frame.f_back
    samples.append(frame is not None)


@atexit.register
def report():
    signal.setitimer(signal.ITIMER_PROF, 0)
    Path("share").write_text(str(sum(samples) / len(samples)))


if __name__ == "__main__":
    signal.signal(signal.SIGPROF, sample)
    signal.setitimer(signal.ITIMER_PROF, 0.002, 0.002)
    from crawlframe.cmdline import execute

    execute()
